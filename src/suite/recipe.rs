//! The flags with which a finding's evidence was made. Each finding carries them, so that they
//! travel with a suite however it is cut or joined.

use std::{path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Class;

pub(crate) const RECIPE: &str = "recipe";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generic: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_field: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop_fields: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep_fields: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
    /// The name of a bundled description or the path of the user's own, and the digest of its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importer: Option<(String, String)>,
    /// The team's words for the labels, wherever the records hold the labels. A value that is one
    /// of these words is withheld.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub label_map: Vec<(String, Option<Class>)>,
    /// The paths of the fields that were withheld since they nearly gave the label.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leaks: Vec<String>,
    /// The paths of the fields that were withheld from all findings since they held a decision in some.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decision_fields: Vec<String>,
    /// A policy needs this field and those after it to find the rules, levels and bursts again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level_field: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub level_map: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
}

/// How a date such as 3/4/2026 is meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |order: &Self| order.name().eq_ignore_ascii_case(text);
        [Self::DayFirst, Self::MonthFirst]
            .into_iter()
            .find(is_named)
            .ok_or("it is day-first or month-first")
    }
}

impl DateOrder {
    pub fn name(self) -> &'static str {
        match self {
            Self::DayFirst => "day-first",
            Self::MonthFirst => "month-first",
        }
    }
}

impl Recipe {
    /// Appends each of `more` that `fields` does not have yet.
    pub fn add(fields: &mut Vec<String>, more: &[String]) {
        for field in more {
            if !fields.contains(field) {
                fields.push(field.clone());
            }
        }
    }

    /// Each field that is kept from the model, in lower case, with the flag that names it.
    pub fn hidden(&self) -> impl Iterator<Item = (String, &'static str)> {
        let named = [(&self.id_field, "--id-field"), (&self.label_field, "--label-field")];
        let named = named.into_iter().filter_map(|(field, flag)| Some((field.as_ref()?, flag)));
        let dropped =
            self.drop_fields.iter().chain(&self.leaks).map(|field| (field, "--drop-field"));
        named.chain(dropped).map(|(field, flag)| (field.to_lowercase(), flag))
    }
}
