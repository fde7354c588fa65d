//! Reads text line by line, within the limit on a record's size.

use std::io::{BufRead, BufReader, Read};

use super::{Fault, MAX_RECORD_MIB};

/// Visits each line that is not blank, with its number. Says whether the last had a line end.
pub fn for_each_line(
    text: impl Read,
    mut visit: impl FnMut(Result<(usize, &str), Fault>) -> Result<(), Fault>,
) -> Result<bool, Fault> {
    let mut reader = BufReader::with_capacity(1 << 16, text);
    let mut bytes = Vec::new();
    let mut ended = true;
    for number in 1.. {
        bytes.clear();
        let unreadable = |error| Fault::new(number, error);
        let mut bounded = (&mut reader).take((MAX_RECORD_MIB as u64) << 20);
        if bounded.read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            break;
        }
        ended = bytes.ends_with(b"\n");
        if !ended && bounded.limit() == 0 {
            visit(Err(Fault::too_large(number)))?;
            reader.skip_until(b'\n').map_err(unreadable)?;
            continue;
        }
        match str::from_utf8(bytes.trim_ascii()) {
            Ok("") => {}
            Ok(line) => visit(Ok((number, line)))?,
            Err(_) => visit(Err(Fault::new(number, "not UTF-8; save the file as UTF-8")))?,
        }
    }
    Ok(ended)
}
