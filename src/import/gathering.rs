//! Imports all of a selection's files and joins their labels. It holds back the findings that later ones may change.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::Path,
};

use super::{
    ImportOptions, Joiner, Role, Selected, Selection,
    evidence::is_blank,
    files::import_path,
    held::{Held, Linked, Packed, Waiting, no_room},
    join, leaks, pages,
    pipeline::{Arrival, Importer, repeated_id},
    updates::Fate,
};
use crate::{
    digest,
    read::{Error, InOrder},
    suite::{Finding, RECIPE, Recipe},
    text::listed,
};

/// Records whose keys are data could name fields without end.
const MOST_DECISION_FIELDS: usize = 100;

type Visit<'a> = dyn FnMut(Linked) -> Result<(), Error> + 'a;

pub(super) struct Gathered<'a, T> {
    selected: Selected,
    held: Option<Held<T>>,
    /// The fields that held a decision in some finding.
    decision_fields: Vec<String>,
    keep_fields: &'a [String],
    first_path: &'a Path,
}

impl Selection {
    /// `visit` gets the findings that come before any must be held back. `study` sees each of the others on any core.
    pub(super) fn gather<T: Send>(
        &self,
        study: impl Fn(&Finding) -> T + Sync,
        visit: &mut Visit,
    ) -> Result<Gathered<'_, T>, Error> {
        let mut joiner = self.labels.as_ref().map(Joiner::open).transpose()?;
        let keep_records = self.import.keep_records || joiner.is_some() || !self.case_by.is_empty();
        let options = ImportOptions { keep_records, ..self.import.clone() };
        let mut importer = Importer::new(&options)?;
        // Under a policy, the evidence is what was calibrated.
        let screens = !self.is_as_stored && !options.follows_policy;
        let mut selected = Selected { accepts_unread: options.skip_bad, ..Selected::default() };
        let mut decision_fields = BTreeSet::new();
        let mut unmet_links = Vec::from_iter(&self.case_by);

        let mut held = None;
        let mut is_holding = false;
        let hold = |packed: io::Result<Packed<T>>| match &mut held {
            Some(held) => Held::add(held, packed?),
            None => held.insert(Held::new()?).add(packed?),
        };
        let mut waiting = InOrder::new(|waiting: Waiting| waiting.pack(&study), hold);
        let mut arrive = |arrival: Arrival| {
            let Arrival { mut finding, version, tally, may_leak, .. } = arrival;
            if screens && decision_fields.len() < MOST_DECISION_FIELDS {
                decision_fields.extend(arrival.decision_fields);
            }
            // Labels are joined first, so that the label of a finding that is filtered out is not listed as unmatched.
            let is_joined = joiner.as_mut().is_some_and(|joiner| joiner.apply(&mut finding));
            let links = self.links_of(&finding, &mut unmet_links);
            if !self.import.keep_records {
                finding.record = None;
            }
            let earlier = finding.other.get(RECIPE).and_then(|recipe| recipe["leaks"].as_array());
            selected.earlier_leaks.extend(
                earlier.into_iter().flatten().filter_map(|field| Some(field.as_str()?.to_owned())),
            );
            is_holding |= version.is_some() || (screens && (may_leak || joiner.is_some()));
            if !is_holding {
                return visit((finding, links));
            }
            waiting
                .push(
                    Waiting { linked: (finding, links), version, tally, is_joined },
                    arrival.bytes,
                )
                .map_err(no_room)
        };
        let labels = self.labels.as_ref().map(|labels| &*labels.file);
        let mut files = Vec::new();
        for path in &self.paths {
            files.extend(import_path(&mut importer, path, labels, &mut arrive)?);
        }
        waiting.flush().map_err(no_room)?;

        pages::check(&mut files);
        for file in &mut files {
            file.withheld
                .extend(file.blanked.extract_if(.., |path| decision_fields.contains(path)));
        }
        selected.files = files;
        selected.labels = joiner.map(Joiner::finish);
        if selected.files.iter().any(|file| file.findings > 0) {
            self.ensure_named_fields(&importer, &selected, &unmet_links)?;
        }
        if let Some(held) = &mut held {
            selected.count_updates(held)?;
            if screens && let Some(screening) = held.screen().map_err(no_room)? {
                let leaks = screening.finish(&options.keep_fields);
                selected.has_too_few_labels = leaks.is_none();
                selected.leaks = leaks.unwrap_or_default();
            }
        }
        Ok(Gathered {
            selected,
            held,
            decision_fields: Vec::from_iter(decision_fields),
            keep_fields: &self.import.keep_fields,
            first_path: self.paths.first().map_or(Path::new(""), |path| path),
        })
    }

    /// Returns a finding's values in the fields of `--case-by`, and takes those fields from `unmet`.
    fn links_of(&self, finding: &Finding, unmet: &mut Vec<&String>) -> Vec<String> {
        let mut links = Vec::new();
        for field in &self.case_by {
            let value = join::value_of(finding, &field.to_lowercase());
            if !is_blank(&value.as_str().into()) {
                unmet.retain(|unmet| *unmet != field);
                links.push(format!("{field} {}", digest::short(&digest::of_bytes(value))));
            }
        }
        links
    }

    /// Fails if a flag names a field that no record has. A field that is misspelt would stay in the
    /// evidence, answer and all.
    fn ensure_named_fields(
        &self,
        importer: &Importer,
        selected: &Selected,
        unmet_links: &[&String],
    ) -> Result<(), Error> {
        let options = &self.import;
        let is_met = |role: &Role| {
            selected
                .files
                .iter()
                .filter_map(|file| file.fields.get(role))
                .any(|met| met.with_named() > 0)
        };
        let roles = Role::ALL.into_iter().filter(|role| !is_met(role));
        let roles =
            roles.filter_map(|role| Some((options.fields.paths(role).first()?, role.flag())));
        let dropped =
            importer.fields_never_dropped().map(|field| (field, "--drop-field".to_owned()));
        let label = if importer.met_label_field() { None } else { options.label_field.as_ref() };
        let label = label.map(|field| (field, "--label-field".to_owned()));
        // What a policy hides is often what analysts write, and new findings lack that.
        let unmet =
            if options.follows_policy { None } else { dropped.chain(label).chain(roles).next() };
        let unmet_link = unmet_links.first().map(|field| (*field, "--case-by".to_owned()));
        if let Some((field, flag)) = unmet.or(unmet_link) {
            let cause = format!("no record has the field {field:?}, which {flag} names");
            return Err(Error::in_file(&self.paths[0], cause));
        }
        if !options.follows_policy
            && let Some(report) = &selected.labels
        {
            report.ensure_matched()?;
        }
        Ok(())
    }
}

impl Selected {
    /// Takes the rows that are no findings out of `held`, and counts each under its reason.
    fn count_updates<T>(&mut self, held: &mut Held<T>) -> Result<(), Error> {
        let places = HashMap::<_, _>::from_iter(
            self.files.iter().enumerate().map(|(place, file)| (file.number, place)),
        );
        for (slot, fate) in held.take_out_updates() {
            let file = &mut self.files[places[&slot.facts.tally.file]];
            file.uncount(&slot.facts.tally);
            if let Fate::Clashes(ending) = fate {
                let finding = held.finding_in(&slot).map_err(no_room)?;
                let id = finding.originals().next().map_or("", |original| original.alert_id());
                file.refuse(repeated_id(slot.facts.tally.line, id, ending), self.accepts_unread)?;
            } else {
                file.updates += 1;
                file.repeats += usize::from(fate == Fate::Repeated);
            }
            if let Some(report) = &mut self.labels {
                report.joined -= usize::from(slot.facts.is_joined);
            }
        }
        Ok(())
    }
}

impl<T> Gathered<'_, T> {
    /// Visits the findings that were held, if they must lose a field or gain a note. Otherwise it returns them.
    pub fn release_changed(self, visit: &mut Visit) -> Result<(Selected, Option<Held<T>>), Error> {
        let Self { selected, held, decision_fields, keep_fields, first_path } = self;
        let held = match held {
            Some(held) if !selected.leaks.is_empty() || !decision_fields.is_empty() => held,
            unchanged => return Ok((selected, unchanged)),
        };
        let has_kept_leak = selected.leaks.iter().any(|leak| leak.kept);
        let withheld = selected.leaks.iter().filter(|leak| !leak.kept);
        let withheld = Vec::from_iter(withheld.map(|leak| leak.field.clone()));
        let without_leaks = |(mut finding, links): Linked| {
            leaks::withhold(&mut finding, &withheld, &decision_fields)?;
            if has_kept_leak {
                leaks::amend_recipe(&mut finding, |recipe| {
                    Recipe::add(&mut recipe.keep_fields, keep_fields)
                });
            }
            Ok((finding, links))
        };
        let with_remedy = |cause: String| {
            let fields = listed(&[&withheld[..], &decision_fields].concat());
            let remedy = format!(
                "without {fields}, which nearly give the label; --keep-field shows a field after all"
            );
            Error::in_file(first_path, format!("{cause} {remedy}"))
        };
        for linked in held.release(without_leaks) {
            visit(linked.map_err(no_room)?.map_err(with_remedy)?)?;
        }
        Ok((selected, None))
    }
}
