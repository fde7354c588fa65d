//! A checked copy of the suite on the disk, so that no run holds all its evidence in memory.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Read, Seek},
};

use anyhow::{Context, Result, ensure};

use crate::{
    import::Selection,
    machine::files,
    read::Error,
    record::{Identity, Manifest, Model, SuiteContents},
    report::intake,
    suite::{FieldOrder, Finding, Label, Tally},
    task::{Prompt, Question},
};

pub struct Spool {
    /// Has no name, so nobody else can read it and no crash leaves it behind.
    file: File,
    pub name: String,
    pub sha256: String,
    pub labels: Vec<Label>,
    pub warnings: Vec<String>,
    pub unread: Vec<String>,
    /// With one, the findings are shown in the lean layout.
    pub order: Option<FieldOrder>,
    /// Of an audit: each part's id, and about its tokens.
    pub lengths: Vec<(String, usize)>,
}

impl Spool {
    /// Reads the selection to its end, and keeps its first findings.
    pub fn new(selection: &Selection, limit: Option<usize>) -> Result<Self> {
        Self::of_new(selection, limit, false, &mut |_| Ok(true))
    }

    /// The same of those that are new. The lean layout's order is counted before any is left out.
    pub fn of_new(
        selection: &Selection,
        limit: Option<usize>,
        counts_order: bool,
        is_new: &mut dyn FnMut(&Finding) -> Result<bool, Error>,
    ) -> Result<Self> {
        let no_room = |error| {
            Error::in_file(&std::env::temp_dir(), format!("cannot copy the suite here: {error}"))
        };
        let mut copy = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
        let mut contents = SuiteContents::default();
        let mut tally = counts_order.then(Tally::new).transpose().map_err(no_room)?;
        let is_new = &mut |finding: &Finding| {
            let is_new = is_new(finding)?;
            tally
                .iter_mut()
                .filter(|_| is_new)
                .try_for_each(|tally| tally.add(finding))
                .map_err(no_room)?;
            Ok(is_new)
        };
        let selected =
            Selection { limit, ..selection.clone() }.for_each_new(is_new, |finding| {
                contents.add(&finding);
                files::write_line(&mut copy, &finding).map_err(no_room)
            })?;
        eprint!("{}", intake::to_text(&selected));
        let (sha256, labels) = contents.finish();
        let names = selection
            .paths
            .iter()
            .map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        let name = names.collect::<Vec<_>>().join(", ");
        let has_bad = selected.files.iter().any(|file| file.bad > 0);
        ensure!(
            !(labels.is_empty() && has_bad && selected.seen == 0),
            "{name} gives no findings, since none could be read"
        );
        if selected.beyond_limit > 0 {
            let (kept, all) = (selected.kept, selected.kept + selected.beyond_limit);
            eprintln!("Taking the first {kept} of {all} findings");
        }
        let file = copy.into_inner().map_err(|error| no_room(error.into_error()))?;
        Ok(Self {
            file,
            name,
            sha256,
            labels,
            warnings: intake::warnings(&selected),
            unread: intake::unread(&selected),
            lengths: Vec::new(),
            order: tally.map(Tally::finish).transpose().map_err(no_room)?,
        })
    }

    /// From a copy of one's text.
    pub fn of_copy(
        file: File,
        name: String,
        warnings: Vec<String>,
        unread: Vec<String>,
    ) -> Result<Self> {
        let spool = Self {
            file,
            name,
            sha256: String::new(),
            labels: Vec::new(),
            warnings,
            unread,
            order: None,
            lengths: Vec::new(),
        };
        let mut contents = SuiteContents::default();
        spool.for_each_finding(|finding| {
            contents.add(&finding);
            Ok(())
        })?;
        let (sha256, labels) = contents.finish();
        Ok(Self { sha256, labels, ..spool })
    }

    /// For work that a clean scan gives nothing to do.
    pub fn filled(self) -> Result<Self> {
        ensure!(!self.labels.is_empty(), "{} gives no findings", self.name);
        Ok(self)
    }

    /// The same findings may have come of a scan that worked, or been accepted since.
    pub fn continuing(&self, earlier: Manifest) -> Manifest {
        if earlier.unread == self.unread {
            return earlier;
        }
        Manifest { unread: self.unread.clone(), input_warnings: self.warnings.clone(), ..earlier }
    }

    pub fn of_parts(name: String, parts: Vec<Finding>, warnings: Vec<String>) -> Result<Self> {
        let (mut contents, mut copy) =
            (SuiteContents::default(), BufWriter::new(tempfile::tempfile()?));
        for part in parts {
            contents.add(&part);
            files::write_line(&mut copy, &part)
                .context("cannot copy the code to the temporary folder")?;
        }
        let (sha256, labels) = contents.finish();
        Ok(Self {
            file: copy.into_inner()?,
            name,
            sha256,
            labels,
            warnings,
            unread: Vec::new(),
            order: None,
            lengths: Vec::new(),
        })
    }

    pub fn with_lengths(self, lengths: Vec<(String, usize)>) -> Self {
        Self { lengths, ..self }
    }

    /// Of a run of these findings that starts now.
    pub fn manifest(&self, identity: Identity, model: Model, prompt: Option<&Prompt>) -> Manifest {
        let prompt = prompt.map(|prompt| prompt.name.as_str().into());
        Manifest {
            input_warnings: self.warnings.clone(),
            unread: self.unread.clone(),
            ..Manifest::new(identity, model, prompt, self.name.as_str().into())
        }
    }

    pub fn for_each_finding(&self, mut visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        self.findings()?.try_for_each(|finding| visit(finding?))
    }

    pub fn findings(&self) -> Result<impl Iterator<Item = Result<Finding>>> {
        Ok(findings(self.text()?))
    }

    pub fn questions(
        &self,
        pending: impl Fn(&str) -> Vec<u32>,
    ) -> Result<impl Iterator<Item = Result<Question>>> {
        Ok(questions(self.text()?, self.order.as_ref(), pending))
    }

    pub fn text(&self) -> Result<&File> {
        (&self.file).rewind()?;
        Ok(&self.file)
    }
}

/// Streams the findings of a copy like a spool's for which `pending` wants answers.
pub fn questions(
    copy: impl Read,
    order: Option<&FieldOrder>,
    pending: impl Fn(&str) -> Vec<u32>,
) -> impl Iterator<Item = Result<Question>> {
    let question = move |finding: Result<Finding>| {
        let finding = finding?;
        let repeats = pending(&finding.label.id);
        anyhow::Ok(
            (!repeats.is_empty())
                .then(|| Question::new(&finding.label.id, shown(&finding, order), repeats)),
        )
    };
    findings(copy).filter_map(move |finding| {
        question(finding).context("cannot read the run's copy of the suite").transpose()
    })
}

fn findings(copy: impl Read) -> impl Iterator<Item = Result<Finding>> {
    let lines = serde_json::Deserializer::from_reader(BufReader::new(copy)).into_iter();
    lines.map(|line| Finding::from_object(line?).map_err(anyhow::Error::msg))
}

/// In the lean layout where there is an order, and else as JSON.
pub(super) fn shown(finding: &Finding, order: Option<&FieldOrder>) -> String {
    order.map_or_else(|| finding.evidence.to_string(), |order| order.text_of(finding))
}
