//! Unpacks gzip and zip files and workbooks into temporary files that have no name.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;

use super::{Error, Input, input::MAX_COPY_GIB, workbook};
use crate::text::listed;

const ZIP: &[u8] = b"PK\x03\x04";
const MAX_MEMBERS: usize = 100_000;

impl Input {
    /// Unpacks the input if it is packed with gzip or is a workbook of one sheet, and otherwise returns it as it is.
    /// A zip archive is only checked.
    pub fn unpacked(self) -> Result<Self, Error> {
        if let Some(mut sheets) = self.sheets()? {
            return Ok(if sheets.len() == 1 { sheets.remove(0).1 } else { self });
        }
        let Some(file) = self.file_with(b"\x1f\x8b") else { return Ok(self) };
        Self::copied(&self.name, &mut MultiGzDecoder::new(BufReader::new(file)), MAX_COPY_GIB << 30)
            .map_err(|error| self.cannot_unpack(error))
    }

    /// Returns nothing for a file that is no workbook.
    fn sheets(&self) -> Result<Option<Vec<(String, Self)>>, Error> {
        let is_workbook = self.members()?.iter().any(|(name, _)| name == "xl/workbook.xml");
        let (true, Some(file)) = (is_workbook, self.file_with(ZIP)) else { return Ok(None) };
        let unreadable =
            |error| Error::in_file(&self.name, format!("cannot read the workbook: {error:#}"));
        let sheets = workbook::sheets(&self.name, file).map_err(unreadable)?;
        if sheets.is_empty() {
            Err(Error::in_file(&self.name, "is empty"))
        } else {
            Ok(Some(sheets))
        }
    }

    /// Fails on an archive or a workbook of several sheets, where one table is needed.
    pub fn ensure_single(&self) -> Result<(), Error> {
        let cause = match self.sheets()? {
            Some(sheets) => {
                let names = Vec::from_iter(sheets.iter().map(|(name, _)| format!("{name:?}")));
                format!(
                    "it has the sheets {}; save the one that is meant by itself",
                    listed(&names)
                )
            }
            None if self.is_zip() => "it is a zip archive; unpack it".to_owned(),
            None => return Ok(()),
        };
        Err(Error::in_file(&self.name, cause))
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
        if let Some(sheets) = self.sheets()? {
            return sheets.into_iter().try_for_each(|(name, mut sheet)| {
                sheet.name.push(name);
                visit(sheet)
            });
        }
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
