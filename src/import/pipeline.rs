//! Reads a file on one thread, converts its records on all cores, and hands the findings over in
//! order.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashMap},
    sync::mpsc,
};

use rayon::prelude::*;

use super::{
    ImportOptions, Intake, Used,
    convert::{Converted, Converter, Imported},
    dates::{self, Dates, Survey},
    draft::{Body, Piece, Raw, Reading, Skipped},
    fields::{Coverage, Role},
    format::{Format, SUITE},
    identity::Occurrences,
    intake::Tally,
    labels::Remark,
    source_tree::SourceTree,
    sources,
    updates::Version,
};
use crate::{
    digest,
    read::{Error, Fault, Input, RECORDS_OF_A_TASK, records_of_a_batch},
    suite::{DateOrder, Finding, LabelMap},
    text::{alternatives, excerpt},
};

const EMPTY_LOG: &str = "an empty log";
const BATCH_BYTES: usize = 1 << 19;
const MOST_LISTED: usize = 100;

/// A finding on its way out of a file.
pub struct Arrival {
    pub finding: Finding,
    /// It is set if other rows may be of the same alert.
    pub version: Option<Version>,
    pub tally: Tally,
    /// About how long its line is.
    pub bytes: usize,
    /// The fields in which it held a decision.
    pub decision_fields: Vec<String>,
    /// Whether other findings may show that a field of this one gives the answer away.
    pub may_leak: bool,
}

pub type Visit<'a> = dyn FnMut(Arrival) -> Result<(), Error> + 'a;

/// Imports any number of files into one suite, whose ids are distinct.
pub struct Importer<'a> {
    options: &'a ImportOptions,
    source: Option<SourceTree>,
    ids: Ids,
    files: usize,
    /// The indexes of the `--drop-field`s that some record had.
    dropped: BTreeSet<usize>,
    met_label_field: bool,
}

impl<'a> Importer<'a> {
    pub fn new(options: &'a ImportOptions) -> Result<Self, Error> {
        let source = options.source.as_deref().map(SourceTree::open).transpose()?;
        Ok(Self {
            options,
            source,
            ids: Ids::default(),
            files: 0,
            dropped: BTreeSet::new(),
            met_label_field: false,
        })
    }

    pub fn fields_never_dropped(&self) -> impl Iterator<Item = &String> {
        let fields = self.options.drop_fields.iter().enumerate();
        fields.filter(|(index, _)| !self.dropped.contains(index)).map(|(_, field)| field)
    }

    pub fn met_label_field(&self) -> bool {
        self.met_label_field
    }

    pub fn is_for_ledger(&self) -> bool {
        self.options.is_for_ledger
    }

    /// Imports one file. A file of no known format is an error, unless it merely lay in a folder.
    pub fn import(
        &mut self,
        input: &Input,
        is_in_folder: bool,
        visit: &mut Visit,
    ) -> Result<Intake, Error> {
        self.files += 1;
        let mut intake = Intake {
            file: input.name.display().to_string(),
            number: self.files,
            ..Intake::default()
        };
        if self.options.is_for_ledger && !is_in_folder && input.head()?.is_empty() {
            return Ok(Intake { format: Some(EMPTY_LOG.to_owned()), ..intake });
        }
        let format = match Format::detect(input, self.options)? {
            Ok(format) => format,
            Err(cause) if is_in_folder => return Ok(Intake { passed_over: Some(cause), ..intake }),
            Err(cause) => return Err(Error::in_file(&input.name, cause)),
        };
        let description = format.description.as_deref();
        let Self { options, source, ids, dropped, met_label_field, .. } = self;
        intake.describe(&format, options);
        let holds_labels = options.label_field.is_some()
            || intake.wrapper.is_some()
            || format.wraps_unknown_alerts
            || description.is_some_and(|source| !source.label.is_empty());

        let file = input.name.to_string_lossy();
        let team_words =
            &if holds_labels { options.label_map.clone() } else { LabelMap::default() };
        let converter = Converter {
            options,
            recipe: &serde_json::Value::Null,
            team_words,
            source: source.as_ref(),
            format: &format,
            file: &file,
            dates: Dates::Read(None),
        };
        let date_order = converter.date_order_of(input)?;
        let mut recipe = options.recipe(team_words);
        recipe.date_order = date_order.or(recipe.date_order);
        // Tonight's alerts have no label to be recognised by.
        recipe.generic |= format.wraps_unknown_alerts;
        let date_order = recipe.date_order.or(description.and_then(|source| source.date_order));
        let recipe = &serde_json::json!(recipe);
        let converter = Converter { recipe, dates: Dates::Read(date_order), ..converter };

        let may_leak = holds_labels || description.is_none() || format.is_generic();
        let mut has_label_field = false;
        let (sender, batches) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            let reader =
                scope.spawn(move || converter.read(input, |batch| sender.send(batch).is_ok()));
            for converted in batches.into_iter().flatten() {
                let fault = match converted {
                    Converted::Finding(mut imported) => {
                        dropped.extend(&imported.dropped);
                        has_label_field |= imported.has_label_field;
                        let settled = ids.settle(&mut imported);
                        if settled.is_ok() {
                            visit(imported.arrive(&mut intake, may_leak))?;
                        }
                        settled.err()
                    }
                    Converted::Refused(fault) => return Err(fault.in_file(input)),
                    other => other.count(&mut intake).err(),
                };
                if let Some(fault) = fault {
                    intake.refuse(fault, options.skip_bad)?;
                }
            }
            reader.join().expect("the reader does not panic")
        })?;
        *met_label_field |= has_label_field;
        intake.records = intake.findings + intake.not_findings + intake.bad;

        let expects_labels =
            options.label_field.is_none() && !options.follows_policy && intake.findings > 0;
        if let Some(source) =
            description.filter(|source| sources::is_the_users(source) && !source.label.is_empty())
            && expects_labels
            && !has_label_field
        {
            let fields = Vec::from_iter(source.label.iter().map(|field| format!("{field:?}")));
            intake.warnings.push(format!(
                "no record has {}, in which the importer looks for the label",
                alternatives(&fields)
            ));
        }
        Ok(intake)
    }
}

impl Intake {
    /// Notes how the file is read.
    fn describe(&mut self, format: &Format, options: &ImportOptions) {
        let description = format.description.as_deref();
        self.format = Some(description.map_or(SUITE, |description| &description.name).to_owned());
        self.importer =
            description.map(|source| Used { name: source.key.clone(), text: source.text.clone() });
        self.lists = format.lists().to_vec();
        self.wrapper = Some(format.wrapper.join(".")).filter(|keys| !keys.is_empty());
        self.is_generic = format.is_generic();
        for role in Role::ALL {
            let named = options.fields.paths(role).first().cloned();
            let is_expected = description.is_some_and(|source| {
                role == Role::Rule || !source.is_of_code() || !source.paths(role).is_empty()
            });
            if named.is_some() || is_expected {
                let own = description.filter(|source| sources::is_the_users(source));
                let described = own.map(|source| source.paths(role).to_vec()).unwrap_or_default();
                self.fields.insert(role, Coverage { named, described, ..Coverage::default() });
            }
        }
    }
}

#[derive(Default)]
struct Ids {
    occurrences: Occurrences,
    /// The occurrence of each row that other rows may repeat, by its version's name.
    of_versions: HashMap<u64, usize>,
}

impl Ids {
    /// Numbers a finding whose content an earlier one had. An id that the record gave must be new.
    fn settle(&mut self, imported: &mut Imported) -> Result<(), Fault> {
        let id = &mut imported.finding.label.id;
        let digest = imported.content.unwrap_or_else(|| digest::seeded_hash(0, id));
        let mut count = || self.occurrences.count(digest);
        let occurrence = match imported.version {
            Some(version) => *self.of_versions.entry(version.name()).or_insert_with(count),
            None => count(),
        };
        if occurrence > 1 {
            if imported.content.is_none() {
                return Err(repeated_id(imported.line, id, ""));
            }
            *id += &format!("-{occurrence}");
        }
        Ok(())
    }
}

/// `ending` says why the two are not taken for rows of one alert.
pub(super) fn repeated_id(line: usize, id: &str, ending: &str) -> Fault {
    Fault::new(line, format!("the id {:?} is that of an earlier finding{ending}", excerpt(id)))
}

impl Imported<'_> {
    /// Counts the finding in its file's intake.
    fn arrive(self, intake: &mut Intake, file_may_leak: bool) -> Arrival {
        let Self { finding, version, taken_out, remark, line, bytes, paths, lacks, .. } = self;
        if intake.withheld.len() < MOST_LISTED {
            intake.withheld.extend(taken_out.by_name);
        }
        if intake.blanked.len() < MOST_LISTED {
            intake
                .blanked
                .extend(taken_out.blanked.into_iter().chain(taken_out.by_value.iter().cloned()));
        }
        match remark {
            Some(Remark::ClosedByAirgauge) => intake.closed_by_airgauge += 1,
            Some(Remark::Assumed(word, class)) => {
                intake.assumed.insert(word, class);
            }
            Some(Remark::Unknown(text) | Remark::Conflicting(text))
                if intake.unknown_labels.len() < MOST_LISTED =>
            {
                intake.unknown_labels.insert(text);
            }
            _ => {}
        }
        let may_leak = file_may_leak
            || finding.label.class.is_some()
            || taken_out.left_a_status
            || !taken_out.by_value.is_empty();
        Arrival {
            finding,
            version,
            bytes,
            tally: intake.count(line, paths, lacks),
            decision_fields: taken_out.by_value,
            may_leak,
        }
    }
}

impl Converted<'_> {
    fn count(self, intake: &mut Intake) -> Result<(), Fault> {
        match self {
            Self::Notice(Piece::Bad(fault)) => return Err(fault),
            Self::Notice(Piece::ScanFailed(cause)) => {
                intake.scan_failed = true;
                intake.unread.push(format!("the scan FAILED, so it is no clean result: {cause}"));
            }
            Self::Notice(Piece::ScanError(cause)) => {
                intake.scan_errors += 1;
                if intake.scan_errors == 1 {
                    intake.warnings.push(format!("the scanner reports: {cause}"));
                }
            }
            Self::Notice(Piece::Unread(cause)) => intake.unread.push(cause),
            Self::Notice(Piece::Warning(warning)) => intake.warnings.push(warning),
            Self::Notice(Piece::Skipped(why, count)) => intake.skip(why, count),
            Self::Notice(Piece::Paging(paging)) => intake.paging = Some(paging),
            Self::Other(Reading::PassedCheck) => intake.skip(Skipped::Passed, 1),
            Self::Other(reading) => {
                intake.skip(Skipped::NoAlert, 1);
                intake.scan_errors += usize::from(matches!(reading, Reading::ScanError));
                if let Reading::ScanStopped(words) = reading {
                    intake.scan_failed = true;
                    intake.unread.push(format!(
                        "the scan did not finish, so it is no clean result: {words}"
                    ));
                }
            }
            Self::Finding(_) | Self::Refused(_) | Self::Notice(Piece::Record(_)) => {
                unreachable!("records are converted first")
            }
        }
        Ok(())
    }
}

impl<'a> Converter<'a> {
    /// Returns the order that a file's own dates prove. A flag outranks that, and a policy's order does not.
    fn date_order_of(&self, input: &Input) -> Result<Option<DateOrder>, Error> {
        let is_stated = self.options.date_order.is_some() && !self.options.follows_policy;
        if is_stated || !dates::may_be_in(&input.head()?) {
            return Ok(None);
        }
        let survey = Survey::default();
        // Records with no time may come first, but a file whose first thousand have no local date is not read twice.
        let looked_at = Cell::new(0);
        let goes_on = |batch: Vec<Converted>| {
            looked_at.update(|count| count + batch.len());
            survey.proved.get().is_none()
                && (survey.has_any.get().is_some() || looked_at.get() < 1000)
        };
        // Any fault is met again when the file is imported.
        Converter { dates: Dates::Surveyed(&survey), ..*self }.read(input, goes_on).ok();
        Ok(survey.proved.get().copied())
    }

    /// Reads and converts a file's records in batches. It stops when `send` says that nobody
    /// listens.
    fn read(&self, input: &Input, send: impl Fn(Vec<Converted<'a>>) -> bool) -> Result<(), Error> {
        let flush = |batch: Vec<(usize, Piece)>| {
            let convert = |(index, piece)| match piece {
                Piece::Record(raw) => self
                    .convert(raw, index)
                    .unwrap_or_else(|fault| Converted::Notice(Piece::Bad(fault))),
                notice => Converted::Notice(notice),
            };
            send(batch.into_par_iter().with_min_len(RECORDS_OF_A_TASK).map(convert).collect())
        };
        let mut batch = Vec::new();
        let mut bytes = 0;
        let mut records = 0;
        let read = self.format.read(input, &mut |piece| {
            let is_record = matches!(piece, Piece::Record(_) | Piece::Bad(_));
            bytes += match &piece {
                Piece::Record(Raw { body: Body::Json(json), shared, .. }) => {
                    json.len() + shared.as_ref().map_or(0, |shared| shared.bytes / 16)
                }
                Piece::Record(Raw { body: Body::Fields(fields), .. }) => {
                    fields.values().map(|value| value.as_str().map_or(0, str::len) + 32).sum()
                }
                Piece::Bad(_) if !self.options.skip_bad => BATCH_BYTES,
                _ => 0,
            };
            let stops = matches!(piece, Piece::Bad(_)) && !self.options.skip_bad;
            batch.push((records, piece));
            records += usize::from(is_record);
            if bytes >= BATCH_BYTES || batch.len() >= records_of_a_batch() {
                bytes = 0;
                if !flush(std::mem::take(&mut batch)) || stops {
                    return Err(Fault::new(0, "stopped"));
                }
            }
            Ok(())
        });
        flush(batch);
        read
    }
}
