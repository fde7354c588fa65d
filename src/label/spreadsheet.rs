//! Exports findings to a spreadsheet, as text that it will not run.

use std::io::{self, Write};

use super::Queue;
use crate::{
    render::sheet::{self, as_text},
    suite::{ClassNames, Finding},
};

/// Writes a row for each finding, in the order of the labelling program. `correct` may change a
/// finding's label first.
pub fn export(
    queue: &Queue,
    words: ClassNames,
    mut correct: impl FnMut(&mut Finding),
    file: &mut dyn Write,
) -> io::Result<()> {
    let mut sheet = sheet::writer(file)?;
    sheet.write_record(["id", "label", "priority", "evidence"])?;
    for member in queue.members() {
        let mut finding = queue.finding(member).map_err(io::Error::other)?;
        correct(&mut finding);
        let Finding { label, evidence, .. } = finding;
        let priority = label.priority.map(|priority| priority.to_string()).unwrap_or_default();
        let class = label.class.map_or("", |class| words.name(class));
        sheet.write_record([
            &sheet::as_name(&label.id),
            class,
            &priority,
            &as_text(&evidence.to_string()),
        ])?;
    }
    sheet.flush()
}
