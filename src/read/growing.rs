//! Finds how much of a log of JSON Lines is whole, while another program may be writing it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
    time::Duration,
};

use serde::de::IgnoredAny;

use super::MAX_RECORD_MIB;

/// A line that has been unfinished for longer than this was cut, and is an error like any other.
const PATIENCE: Duration = Duration::from_secs(600);
const MOST_LINE_BYTES: u64 = (MAX_RECORD_MIB as u64) << 20;

pub struct Log {
    pub whole_bytes: u64,
    pub has_unfinished_line: bool,
}

impl Log {
    /// Returns nothing for a file that is no such log, or that nobody is writing.
    pub fn of(name: &Path, mut file: &File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        let is_json = |line: &[u8]| serde_json::from_slice::<IgnoredAny>(line).is_ok();
        let mut first = Vec::new();
        file.rewind()?;
        BufReader::new(file.take(MOST_LINE_BYTES)).read_until(b'\n', &mut first)?;
        // Half of a first line could also be an export that was cut, so there the file's name decides.
        let is_named_as_log = name
            .extension()
            .is_some_and(|ending| ["jsonl", "ndjson", "log"].iter().any(|log| ending == *log));
        let is_log = if first.ends_with(b"\n") { is_json(&first) } else { is_named_as_log };
        if !is_log || metadata.modified()?.elapsed().is_ok_and(|age| age > PATIENCE) {
            return Ok(None);
        }

        let length = metadata.len();
        let mut end = Vec::new();
        for bytes in [1 << 16, MOST_LINE_BYTES] {
            end.clear();
            let start = file.seek(SeekFrom::Start(length.saturating_sub(bytes)))?;
            file.take(length - start).read_to_end(&mut end)?;
            if end.contains(&b'\n') {
                break;
            }
        }
        let last = end.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let has_unfinished_line = !last.trim_ascii().is_empty() && !is_json(last);
        let whole_bytes = if has_unfinished_line { length - last.len() as u64 } else { length };
        Ok(Some(Self { whole_bytes, has_unfinished_line }))
    }
}
