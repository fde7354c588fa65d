//! The error for input that cannot be read.

use std::{fmt, path::Path};

/// Input that cannot be read. Its text names the file, the place and the cause.
#[derive(Debug)]
pub struct Error {
    file: String,
    line: Option<usize>,
    pub(crate) cause: String,
}

impl Error {
    pub(crate) fn in_file(file: &Path, cause: impl fmt::Display) -> Self {
        Self { file: file.display().to_string(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn at_line(file: &Path, line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::in_file(file, cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}, line {line}: {}", self.file, self.cause),
            None => write!(formatter, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}
