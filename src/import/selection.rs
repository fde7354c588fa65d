//! Turns files and folders into the findings of a suite, by importing, filtering, labelling and thinning.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    ImportOptions, Intake, JoinOptions, JoinReport, Joiner, Role,
    evidence::is_blank,
    files::import_path,
    held::{Held, Linked},
    join, leaks,
    pipeline::{Arrival, Importer},
};
use crate::{
    digest,
    read::Error,
    score::Leak,
    suite::{Dedupe, Draw, Finding, RECIPE, Recipe, Sampler, Severity},
    text::listed,
};

/// Reads a suite, or a scanner's report in any format that `airgauge import` knows by its content.
/// Input that cannot be read whole, such as a scan that failed, is an error and no shorter list.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let selection = Selection { is_as_stored: true, ..Selection::of(path.as_ref()) };
    let selected = selection.for_each(|finding| {
        findings.push(finding);
        Ok(())
    })?;
    selected.ensure_whole()?;
    Ok(findings)
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Bundled suites, files, folders, or `-`.
    pub paths: Vec<PathBuf>,
    pub import: ImportOptions,
    pub min_level: Option<Severity>,
    pub labels: Option<JoinOptions>,
    /// Fields whose equal values make findings one case.
    pub case_by: Vec<String>,
    pub dedupe: Option<Dedupe>,
    pub sample: Option<Draw>,
    pub limit: Option<usize>,
    pub seed: u64,
    /// Whether no field is tested for leaks, since nobody could be told of one.
    pub is_as_stored: bool,
}

/// What was read, kept and skipped.
#[derive(Debug, Default, Serialize)]
pub struct Selected {
    pub files: Vec<Intake>,
    /// The fields that nearly give the label.
    pub leaks: Vec<Leak>,
    /// The leaking fields that were found when a suite was imported, or when its policy was made.
    #[serde(skip)]
    pub earlier_leaks: BTreeSet<String>,
    #[serde(skip)]
    pub has_too_few_labels: bool,
    /// How many findings an earlier night decided.
    #[serde(skip)]
    pub seen: usize,
    pub below_min_level: usize,
    /// How many findings were kept although `--min-level` was given, because the scanner gave them no level.
    pub without_level: usize,
    pub duplicates: usize,
    pub not_sampled: usize,
    #[serde(skip)]
    pub beyond_limit: usize,
    pub kept: usize,
    pub labelled: usize,
    pub labels: Option<JoinReport>,
    /// Whether the user takes input that was not read whole, by `--skip-bad`.
    #[serde(skip)]
    pub accepts_unread: bool,
}

impl Selected {
    pub fn ensure_whole(&self) -> Result<(), Error> {
        match self.files.iter().find(|file| !file.unread.is_empty()) {
            Some(file) => Err(Error::in_file(Path::new(&file.file), file.unread.join("; "))),
            None => Ok(()),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.accepts_unread || self.ensure_whole().is_ok()
    }
}

impl Selection {
    pub fn of(path: &Path) -> Self {
        Self { paths: vec![path.to_owned()], ..Self::default() }
    }

    pub fn for_each(
        &self,
        visit: impl FnMut(Finding) -> Result<(), Error>,
    ) -> Result<Selected, Error> {
        self.for_each_new(&mut |_| Ok(true), visit)
    }

    /// `is_new` sees each finding before any is merged or drawn, with its record if that is kept.
    pub fn for_each_new(
        &self,
        is_new: &mut dyn FnMut(&Finding) -> Result<bool, Error>,
        mut visit: impl FnMut(Finding) -> Result<(), Error>,
    ) -> Result<Selected, Error> {
        let thins = self.dedupe.is_some()
            || self.sample.is_some()
            || self.limit.is_some()
            || !self.case_by.is_empty();
        let mut sampler =
            if thins { Some(Sampler::new(self.dedupe, self.seed).map_err(no_room)?) } else { None };
        let mut kept = 0;
        let mut labelled = 0;
        let mut keep = |finding: Finding| {
            kept += 1;
            labelled += usize::from(finding.label.class.is_some());
            visit(finding)
        };
        let mut passed = 0;
        let mut seen = 0;
        let mut below_min_level = 0;
        let mut without_level = 0;
        let selected = self.read(&mut |(mut finding, links)| {
            if self
                .min_level
                .zip(finding.label.severity)
                .is_some_and(|(least, level)| level < least)
            {
                below_min_level += 1;
                return Ok(());
            }
            if !is_new(&finding)? {
                seen += 1;
                return Ok(());
            }
            without_level +=
                usize::from(self.min_level.is_some() && finding.label.severity.is_none());
            finding.record = None;
            passed += 1;
            match &mut sampler {
                Some(sampler) => sampler.add(finding, links).map_err(no_room),
                None => keep(finding),
            }
        })?;

        let distinct = sampler.as_ref().map_or(passed, Sampler::len);
        if let Some(sampler) = sampler {
            for finding in sampler.finish(self.sample, self.limit).map_err(no_room)? {
                keep(finding.map_err(no_room)?)?;
            }
        }
        let drawn = self.sample.map_or(distinct, |draw| draw.size().min(distinct));
        Ok(Selected {
            beyond_limit: drawn - kept,
            duplicates: passed - distinct,
            not_sampled: distinct - drawn,
            kept,
            labelled,
            seen,
            below_min_level,
            without_level,
            ..selected
        })
    }

    /// Visits all the findings, with their labels and without their leaks.
    fn read(&self, visit: &mut dyn FnMut(Linked) -> Result<(), Error>) -> Result<Selected, Error> {
        let mut joiner = self.labels.as_ref().map(Joiner::open).transpose()?;
        let keep_records = self.import.keep_records || joiner.is_some() || !self.case_by.is_empty();
        let options = ImportOptions { keep_records, ..self.import.clone() };
        let mut importer = Importer::new(&options)?;
        // Under a policy, the evidence is what was calibrated.
        let screens = !self.is_as_stored && !options.follows_policy;
        let mut selected = Selected { accepts_unread: options.skip_bad, ..Selected::default() };
        let mut held = None;
        let mut unmet_links = Vec::from_iter(&self.case_by);

        let mut arrive = |Arrival { mut finding, key, may_have_label }| {
            // Labels are joined first, so that the label of a finding that is filtered out is not listed as unmatched.
            let is_joined = joiner.as_mut().is_some_and(|joiner| joiner.apply(&mut finding));
            let mut links = Vec::new();
            for field in &self.case_by {
                let value = join::value_of(&finding, &field.to_lowercase());
                if !is_blank(&value.as_str().into()) {
                    unmet_links.retain(|unmet| *unmet != field);
                    links.push(format!("{field} {}", digest::short(&digest::of_bytes(value))));
                }
            }
            if !self.import.keep_records {
                finding.record = None;
            }
            let earlier = finding.other.get(RECIPE).and_then(|recipe| recipe["leaks"].as_array());
            selected.earlier_leaks.extend(
                earlier.into_iter().flatten().filter_map(|field| Some(field.as_str()?.to_owned())),
            );
            if held.is_none()
                && (key.is_some() || (screens && (may_have_label || joiner.is_some())))
            {
                held = Some(Held::new().map_err(no_room)?);
            }
            match &mut held {
                Some(held) => held.add((finding, links), key, is_joined).map_err(no_room),
                None => visit((finding, links)),
            }
        };
        let labels = self.labels.as_ref().map(|labels| &*labels.file);
        let mut files = Vec::new();
        for path in &self.paths {
            files.extend(import_path(&mut importer, path, labels, &mut arrive)?);
        }
        selected.files = files;
        selected.labels = joiner.map(Joiner::finish);
        if selected.files.iter().any(|file| file.findings > 0) {
            self.ensure_named_fields(&importer, &selected, &unmet_links)?;
        }
        let Some(held) = held else { return Ok(selected) };
        if let Some(report) = &mut selected.labels {
            report.joined -= held.joins_replaced;
        }

        if screens && let Some(screening) = held.screen().map_err(no_room)? {
            let leaks = screening.finish(&options.keep_fields);
            selected.has_too_few_labels = leaks.is_none();
            selected.leaks = leaks.unwrap_or_default();
        }
        let has_kept_leak = selected.leaks.iter().any(|leak| leak.kept);
        let withheld = selected.leaks.iter().filter(|leak| !leak.kept);
        let withheld = Vec::from_iter(withheld.map(|leak| leak.field.clone()));
        for linked in held.release() {
            let (mut finding, links) = linked.map_err(no_room)?;
            leaks::withhold(&mut finding, &withheld).map_err(|cause| {
                let remedy = format!(
                    "without {}, which nearly give the label; --keep-field shows a field after all",
                    listed(&withheld)
                );
                Error::in_file(&self.paths[0], format!("{cause} {remedy}"))
            })?;
            if has_kept_leak {
                leaks::amend_recipe(&mut finding, |recipe| {
                    Recipe::add(&mut recipe.keep_fields, &options.keep_fields)
                });
            }
            visit((finding, links))?;
        }
        Ok(selected)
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

fn no_room(error: std::io::Error) -> Error {
    Error::in_file(&std::env::temp_dir(), error)
}
