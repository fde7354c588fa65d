//! Unpacks gzip and zip files into temporary files that have no name.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;

use super::{Error, Input, input::MAX_COPY_GIB};

const ZIP: &[u8] = b"PK\x03\x04";
const MAX_MEMBERS: usize = 100_000;

impl Input {
    /// Unpacks the input if it is packed with gzip, and otherwise returns it as it is. A zip
    /// archive is only checked.
    pub fn unpacked(self) -> Result<Self, Error> {
        self.members()?;
        let Some(file) = self.file_with(b"\x1f\x8b") else { return Ok(self) };
        Self::copied(&self.name, &mut MultiGzDecoder::new(BufReader::new(file)), MAX_COPY_GIB << 30)
            .map_err(|error| self.cannot_unpack(error))
    }

    pub fn is_zip(&self) -> bool {
        self.file_with(ZIP).is_some()
    }

    /// Returns the name and the index of each file in a zip archive that is not hidden, sorted by
    /// name.
    fn members(&self) -> Result<Vec<(String, usize)>, Error> {
        let Some(file) = self.file_with(ZIP) else { return Ok(Vec::new()) };
        let mut archive = ZipArchive::new(file).map_err(|error| self.cannot_unpack(error))?;
        if archive.len() > MAX_MEMBERS {
            return Err(self.cannot_unpack(format!("it has over {MAX_MEMBERS} files")));
        }
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(|error| self.cannot_unpack(error))?;
            let name = member.name().map_err(|error| self.cannot_unpack(error))?.replace('\\', "/");
            if name == "xl/workbook.xml" {
                return Err(Error::in_file(
                    &self.name,
                    "it is a workbook; save it as \"CSV UTF-8\"",
                ));
            }
            let is_hidden = |part: &str| {
                (part.starts_with('.') && !matches!(part, "." | "..")) || part == "__MACOSX"
            };
            if !name.ends_with('/') && !name.split('/').any(is_hidden) {
                members.push((name, index));
            }
        }
        members.sort_unstable();
        Ok(members)
    }

    pub fn for_each_member(
        &self,
        mut visit: impl FnMut(Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let members = self.members()?;
        let Some(file) = self.file_with(ZIP) else { return Ok(()) };
        let mut archive = ZipArchive::new(file).map_err(|error| self.cannot_unpack(error))?;
        let mut room = MAX_COPY_GIB << 30;
        for (name, index) in members {
            let name = format!("{}/{name}", self.name.display());
            let mut unpack = || {
                let mut member = archive.by_index(index).map_err(io::Error::other)?.take(u64::MAX);
                let copy = Self::copied(name.as_ref(), &mut member, room)?;
                room -= u64::MAX - member.limit();
                io::Result::Ok(copy)
            };
            let copy = unpack().map_err(|error| {
                Error::in_file(name.as_ref(), format!("cannot unpack it: {error}"))
            });
            visit(copy?.unpacked()?)?;
        }
        Ok(())
    }

    fn cannot_unpack(&self, cause: impl std::fmt::Display) -> Error {
        Error::in_file(&self.name, format!("cannot unpack it: {cause}"))
    }
}
