//! Opens files and pipes as text, within limits on their size.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Error, growing};

/// A pipe or a packed file is copied to the temporary folder, which an endless one would fill.
pub(super) const MAX_COPY_GIB: u64 = 4;
const VALUES_IN_A_MIB: usize = 25_000;

/// A file that can be read more than once, as detecting its format needs.
pub struct Input {
    pub name: PathBuf,
    bytes: Bytes,
    /// The limit on a record's size, if airgauge wrote the file. Merging makes such a file's
    /// records grow past the usual limits.
    pub(super) stored_record_mib: Option<usize>,
    /// Whether the file's lines end in a carriage return alone.
    ends_lines_in_cr: bool,
    /// Only so many of the file's bytes are read.
    length: u64,
}

enum Bytes {
    File(File),
    Bundled(&'static str),
}

impl Input {
    /// Opens a file, or standard input for `-`. A pipe is first copied to a file that has no name.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let is_standard = path == Path::new("-");
        let name = if is_standard { Path::new("standard input") } else { path };
        let open = || {
            if is_standard {
                return Self::copied(name, &mut io::stdin(), MAX_COPY_GIB << 30);
            }
            let mut file = File::open(path)?;
            if file.metadata()?.is_file() {
                Ok(Self::of_file(name, file))
            } else {
                Self::copied(name, &mut file, MAX_COPY_GIB << 30)
            }
        };
        open().map_err(|error| Error::in_file(name, error))
    }

    pub fn of_file(name: &Path, file: File) -> Self {
        let input = Self {
            name: name.to_owned(),
            bytes: Bytes::File(file),
            stored_record_mib: None,
            ends_lines_in_cr: false,
            length: u64::MAX,
        };
        // An error is ignored here, since whoever reads the input later is told of it.
        let head = input.head().unwrap_or_default();
        Self { ends_lines_in_cr: head.trim_end().contains('\r') && !head.contains('\n'), ..input }
    }

    /// Copies a stream to a file that has no name. Fails if the stream has over `most` bytes.
    pub(super) fn copied(name: &Path, stream: &mut dyn Read, most: u64) -> io::Result<Self> {
        let mut copy = tempfile::tempfile()?;
        let start = io::copy(&mut stream.take(1 << 16), &mut copy)?;
        if Self::of_file(name, copy.try_clone()?).head().is_ok_and(|text| text.starts_with('\0')) {
            return Err(io::Error::other("it is not text"));
        }
        copy.seek(io::SeekFrom::End(0))?;
        if start + io::copy(&mut stream.take(most), &mut copy)? > most {
            return Err(io::Error::other(format!(
                "a pipe or a packed file may bring {MAX_COPY_GIB} GiB; save it as a plain file, which may be any size"
            )));
        }
        Ok(Self::of_file(name, copy))
    }

    /// Returns the file, rewound, if it begins with the bytes of `magic`.
    pub(super) fn file_with(&self, magic: &[u8]) -> Option<&File> {
        let Bytes::File(file) = &self.bytes else { return None };
        let mut start = vec![0; magic.len()];
        let mut reader = file;
        reader.rewind().ok()?;
        reader.read_exact(&mut start).ok()?;
        reader.rewind().ok()?;
        (start == magic).then_some(file)
    }

    pub fn stored(path: &Path, record_mib: usize) -> Result<Self, Error> {
        Ok(Self { stored_record_mib: Some(record_mib), ..Self::open(path)? })
    }

    pub fn bundled(name: &Path, text: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            bytes: Bytes::Bundled(text),
            stored_record_mib: None,
            ends_lines_in_cr: false,
            length: u64::MAX,
        }
    }

    /// Returns a reader of the text from its start. Use one reader at a time, since they share a
    /// position.
    pub fn text(&self) -> Result<Box<dyn Read + '_>, Error> {
        match &self.bytes {
            Bytes::Bundled(text) => Ok(Box::new(text.as_bytes())),
            Bytes::File(file) => {
                (&*file).rewind().map_err(|error| Error::in_file(&self.name, error))?;
                let file = file.take(self.length);
                if self.ends_lines_in_cr {
                    Ok(Box::new(WithLineFeeds(decoded(file))))
                } else {
                    Ok(Box::new(decoded(file)))
                }
            }
        }
    }

    /// Reads a log of JSON Lines only as far as it is whole now. Says whether a line was left for later.
    pub fn stop_before_unfinished_line(&mut self) -> bool {
        let Some(file) = self.file_with(b"{") else { return false };
        let Ok(Some(log)) = growing::Log::of(&self.name, file) else { return false };
        self.length = log.whole_bytes;
        log.has_unfinished_line
    }

    /// The first 64 KiB, to tell the format by.
    pub fn head(&self) -> Result<String, Error> {
        let mut head = Vec::new();
        let read = self.text()?.take(1 << 16).read_to_end(&mut head);
        read.map_err(|error| Error::in_file(&self.name, error))?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }
}

struct WithLineFeeds<R>(R);

impl<R: Read> Read for WithLineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        for byte in &mut buffer[..length] {
            if *byte == b'\r' {
                *byte = b'\n';
            }
        }
        Ok(length)
    }
}

/// Yields UTF-8 from a file saved as UTF-8 or, with a byte-order mark, as UTF-16.
fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a whole text from a file or a pipe.
pub fn read_text(path: &Path, most_mib: u64) -> io::Result<String> {
    io::read_to_string(decoded(&read_bytes(path, most_mib)?[..]))
}

pub fn read_bytes(path: &Path, most_mib: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let most = most_mib << 20;
    let mut bytes = Vec::new();
    if file.metadata()?.len() > most || file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is over {most_mib} MiB")));
    }
    Ok(bytes)
}

/// Reads JSON that is small enough, in bytes and in values, to be parsed whole.
pub fn read_json_text(path: &Path, most_mib: u64) -> io::Result<String> {
    let text = read_text(path, most_mib)?;
    super::limit_values(text.as_bytes(), most_mib as usize * VALUES_IN_A_MIB)?;
    Ok(text)
}

/// Whether `read_json_text` would take this JSON, so that no file is written which cannot be read.
pub fn is_within(json: &[u8], most_mib: u64) -> bool {
    (json.len() as u64) < most_mib << 20
        && super::limit_values(json, most_mib as usize * VALUES_IN_A_MIB).is_ok()
}

/// Whether a path exists. Unlike `Path::exists`, this does not take a folder that may not be read
/// for an empty one.
pub fn exists(path: &Path) -> Result<bool, Error> {
    match path.try_exists() {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(false),
        known => known.map_err(|error| Error::in_file(path, error)),
    }
}
