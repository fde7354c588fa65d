//! Reads a file on one thread, converts its records on all cores, and hands the findings over in
//! order.

use std::{collections::BTreeSet, sync::mpsc};

use rayon::prelude::*;

use super::{
    ImportOptions, Intake, Used,
    convert::{Converted, Converter, Imported},
    draft::{Body, Piece, Raw, Reading},
    fields::{Coverage, Role},
    format::{Format, SUITE},
    identity::Occurrences,
    labels::Remark,
    source_tree::SourceTree,
    updates::{Row, Updates},
};
use crate::{
    digest,
    read::{Error, Fault, Input},
    suite::{Finding, LabelMap},
    text::excerpt,
};

const EMPTY_LOG: &str = "an empty log";
const BATCH_BYTES: usize = 1 << 19;
const BATCH_RECORDS: usize = 512;
const BAD_RECORDS_NAMED: usize = 5;
const MOST_LISTED: usize = 100;

/// A finding on its way out of a file.
pub struct Arrival {
    pub finding: Finding,
    /// The key of the finding's alert. The finding replaces an earlier one that had the same key.
    pub key: Option<u64>,
    pub may_have_label: bool,
}

pub type Visit<'a> = dyn FnMut(Arrival) -> Result<(), Error> + 'a;

/// Imports any number of files into one suite, whose ids are distinct.
pub struct Importer<'a> {
    options: &'a ImportOptions,
    source: Option<SourceTree>,
    ids: Occurrences,
    updates: Updates,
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
            ids: Occurrences::default(),
            updates: Updates::default(),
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
        let mut intake = Intake { file: input.name.display().to_string(), ..Intake::default() };
        if self.options.is_for_ledger && !is_in_folder && input.head()?.is_empty() {
            return Ok(Intake { format: Some(EMPTY_LOG.to_owned()), ..intake });
        }
        let format = match Format::detect(input, self.options)? {
            Ok(format) => format,
            Err(cause) if is_in_folder => return Ok(Intake { passed_over: Some(cause), ..intake }),
            Err(cause) => return Err(Error::in_file(&input.name, cause)),
        };
        let description = format.description.as_deref();
        intake.format = Some(description.map_or(SUITE, |description| &description.name).to_owned());
        intake.importer =
            description.map(|source| Used { name: source.key.clone(), text: source.text.clone() });
        intake.lists.clone_from(&format.lists);
        intake.wrapper = Some(format.wrapper.join(".")).filter(|keys| !keys.is_empty());
        let holds_labels = self.options.label_field.is_some()
            || intake.wrapper.is_some()
            || description.is_some_and(|source| !source.label.is_empty());
        for role in Role::ALL {
            let named = self.options.fields.paths(role).first().cloned();
            if named.is_some() || format.is_generic() {
                intake.fields.insert(role, Coverage { named, ..Coverage::default() });
            }
        }

        let Self { options, source, ids, updates, dropped, met_label_field } = self;
        let file = input.name.to_string_lossy();
        let team_words =
            &if holds_labels { options.label_map.clone() } else { LabelMap::default() };
        let recipe = &serde_json::json!(options.recipe(team_words));
        let converter = Converter {
            options,
            recipe,
            team_words,
            source: source.as_ref(),
            format: &format,
            file: &file,
        };
        let (sender, batches) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            let reader =
                scope.spawn(move || converter.read(input, |batch| sender.send(batch).is_ok()));
            for converted in batches.into_iter().flatten() {
                let outcome = match converted {
                    Converted::Finding(imported) => {
                        dropped.extend(&imported.dropped);
                        *met_label_field |= imported.has_label_field;
                        imported.identify(ids, updates, &mut intake)
                    }
                    Converted::Refused(fault) => return Err(fault.in_file(input)),
                    other => match other.count(&mut intake) {
                        Ok(()) => continue,
                        Err(fault) => Err(fault),
                    },
                };
                match outcome {
                    Ok(None) => {}
                    Ok(Some((finding, key))) => {
                        let may_have_label =
                            holds_labels || description.is_none() || finding.label.class.is_some();
                        visit(Arrival { finding, key, may_have_label })?
                    }
                    Err(fault) => skip(fault, input, options, &mut intake)?,
                }
            }
            reader.join().expect("the reader does not panic")
        })?;
        intake.records = intake.findings + intake.not_findings + intake.updates + intake.bad;
        Ok(intake)
    }
}

fn skip(
    fault: Fault,
    input: &Input,
    options: &ImportOptions,
    intake: &mut Intake,
) -> Result<(), Error> {
    if !options.skip_bad {
        return Err(fault.in_file(input));
    }
    intake.bad += 1;
    if intake.first_bad.len() < BAD_RECORDS_NAMED {
        intake.first_bad.push(format!("line {}: {}", fault.line, fault.cause));
    }
    Ok(())
}

impl Imported<'_> {
    /// Settles the finding's id, counts it, and returns it with its alert's key. Returns `None` for
    /// a row that a later one has outdated.
    fn identify(
        mut self,
        ids: &mut Occurrences,
        updates: &mut Updates,
        intake: &mut Intake,
    ) -> Result<Option<(Finding, Option<u64>)>, Fault> {
        let id = &self.finding.label.id;
        let key = self.version.map(|version| version.key);
        let source_id = self.finding.other.get("source").and_then(|source| source["id"].as_str());
        let shown = if self.content.is_some() { source_id.unwrap_or(id) } else { id };
        let repeated = |cause| {
            Fault::new(
                self.line,
                format!("the id {:?} is that of an earlier finding{cause}", excerpt(shown)),
            )
        };
        let row = match self.version {
            Some(version) => updates.place(version).map_err(repeated)?,
            None => Row::First,
        };
        let occurrence = match row {
            Row::First => ids.count(self.content.unwrap_or_else(|| digest::seeded_hash(0, id))),
            Row::Later | Row::Earlier => 1,
        };
        if occurrence > 1 {
            if self.content.is_none() {
                return Err(repeated(""));
            }
            self.finding.label.id += &format!("-{occurrence}");
        }
        if intake.withheld.len() < MOST_LISTED {
            intake.withheld.extend(self.withheld);
        }
        match self.remark {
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
        if !matches!(row, Row::First) {
            intake.updates += 1;
            return Ok(matches!(row, Row::Later).then_some((self.finding, key)));
        }
        intake.findings += 1;
        for (role, coverage) in &mut intake.fields {
            coverage.count(self.paths[*role as usize], role.is_in(&self.finding));
        }
        intake.without_code += usize::from(self.lacks_code);
        Ok(Some((self.finding, key)))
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
            Self::Other(reading) => {
                intake.not_findings += 1;
                intake.scan_errors += usize::from(matches!(reading, Reading::ScanError));
            }
            Self::Finding(_) | Self::Refused(_) | Self::Notice(Piece::Record(_)) => {
                unreachable!("records are converted first")
            }
        }
        Ok(())
    }
}

impl<'a> Converter<'a> {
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
            send(batch.into_par_iter().with_min_len(16).map(convert).collect())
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
            if bytes >= BATCH_BYTES || batch.len() >= BATCH_RECORDS {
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
