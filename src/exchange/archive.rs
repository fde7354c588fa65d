//! A tar file in which a name and a size decide every byte but the contents.
//!
//! A change to any byte outside the contents is therefore seen, and no entry can be a link or a
//! device.

use std::io::{self, BufRead, Read, Write};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::mismatch;

const BLOCK: usize = 512;

pub fn is_program(name: &str) -> bool {
    name.starts_with("bin/")
}

fn header(name: &str, bytes: u64) -> io::Result<tar::Header> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_size(bytes);
    header.set_mode(if is_program(name) { 0o755 } else { 0o644 });
    header.set_uid(0);
    header.set_gid(0);
    header.set_entry_type(tar::EntryType::Regular);
    header.set_cksum();
    Ok(header)
}

fn padding(bytes: u64) -> usize {
    (bytes.wrapping_neg() % BLOCK as u64) as usize
}

/// Copies so many bytes, and returns their digest.
fn copy(
    mut from: impl BufRead,
    to: &mut dyn Write,
    bytes: u64,
    mut advance: impl FnMut(u64),
) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut left = bytes;
    while left > 0 {
        let chunk = from.fill_buf()?;
        let chunk = &chunk[..chunk.len().min(usize::try_from(left).unwrap_or(usize::MAX))];
        if chunk.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        hasher.update(chunk);
        to.write_all(chunk)?;
        let length = chunk.len();
        from.consume(length);
        left -= length as u64;
        advance(length as u64);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Appends one entry, and returns the digest of its contents.
pub fn append(
    to: &mut dyn Write,
    name: &str,
    bytes: u64,
    contents: impl BufRead,
    advance: impl FnMut(u64),
) -> io::Result<String> {
    to.write_all(header(name, bytes)?.as_bytes())?;
    let sha256 = copy(contents, to, bytes, advance)?;
    to.write_all(&[0; BLOCK][..padding(bytes)])?;
    Ok(sha256)
}

pub fn end(to: &mut dyn Write) -> io::Result<()> {
    to.write_all(&[0; 2 * BLOCK])
}

pub struct Reader<R>(pub R);

impl<R: BufRead> Reader<R> {
    /// Reads the next entry's name and size. `contents` must be called before the entry after it is
    /// read.
    pub fn next(&mut self) -> Result<Option<(String, u64)>> {
        let mut block = [0; BLOCK];
        self.0.read_exact(&mut block).map_err(|error| cut_short(error, "its list of files"))?;
        if block == [0; BLOCK] {
            let mut rest = Vec::new();
            (&mut self.0).take(BLOCK as u64 + 1).read_to_end(&mut rest)?;
            return if rest == [0; BLOCK] {
                Ok(None)
            } else {
                Err(mismatch!("its end was cut or changed"))
            };
        }
        let found = tar::Header::from_byte_slice(&block);
        let name = String::from_utf8_lossy(&found.path_bytes()).into_owned();
        if !super::sums::stays_inside(&name) {
            return Err(mismatch!("its entry {name:?} points outside the store"));
        }
        let bytes = found.entry_size().ok().filter(|bytes| {
            header(&name, *bytes).is_ok_and(|expected| *expected.as_bytes() == block)
        });
        let Some(bytes) = bytes else {
            return Err(mismatch!("the header of {name} was changed, or is not a plain file's"));
        };
        Ok(Some((name, bytes)))
    }

    /// Copies the current entry's contents, and returns their digest.
    pub fn contents(
        &mut self,
        name: &str,
        bytes: u64,
        to: &mut dyn Write,
        advance: impl FnMut(u64),
    ) -> Result<String> {
        let sha256 =
            copy(&mut self.0, to, bytes, advance).map_err(|error| cut_short(error, name))?;
        let mut rest = vec![0; padding(bytes)];
        self.0.read_exact(&mut rest).map_err(|error| cut_short(error, name))?;
        if rest.iter().any(|byte| *byte != 0) {
            Err(mismatch!("the padding after {name} was changed"))
        } else {
            Ok(sha256)
        }
    }
}

fn cut_short(error: io::Error, within: &str) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => mismatch!("it is cut off, in {within}"),
        _ => anyhow::Error::from(error).context(format!("cannot copy {within}")),
    }
}
