use serde::Serialize;
use serde_json::Value;

use super::{Label, case, fields::Fields, json_stream::Object};

/// One line of a suite.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id, and what is known to be true. None of it reaches the model.
    #[serde(flatten)]
    pub label: Label,
    /// What the model is shown: an object or a string.
    pub evidence: Value,
    /// Every other key, such as `source`, as it was read.
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
}

impl Finding {
    pub(super) fn from_object(object: Object) -> Result<Self, String> {
        let mut fields = Fields(object);
        let label = Label::take_from(&mut fields)?;
        let evidence = match fields.take("evidence")? {
            Some(Value::Object(object)) if !object.is_empty() => Value::Object(object),
            Some(text @ Value::String(_)) => text,
            Some(Value::Object(_)) | None => return Err("\"evidence\" is missing or empty".into()),
            Some(_) => return Err("\"evidence\" must be an object or a string".into()),
        };
        Ok(Self { label, evidence, other: fields.0 })
    }

    pub(crate) fn derived_case(&self) -> String {
        case::of_evidence(&self.evidence)
    }

    /// The label to score by: where the suite names no case, the evidence decides it.
    pub fn label_with_case(&self) -> Label {
        let case = self.label.case.clone().unwrap_or_else(|| self.derived_case());
        Label { case: Some(case), ..self.label.clone() }
    }
}
