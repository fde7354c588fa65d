use std::{fmt, path::Path};

/// Input that cannot be read. Its text names the file, the place and the cause.
#[derive(Debug)]
pub struct Error {
    file: String,
    line: Option<usize>,
    cause: String,
}

impl Error {
    pub(crate) fn in_file(file: &Path, cause: impl fmt::Display) -> Self {
        Self { file: file.display().to_string(), line: None, cause: cause.to_string() }
    }

    pub(super) fn at_line(file: &Path, line: usize, cause: impl fmt::Display) -> Self {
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

/// The start of a value that may be of any length, to quote in a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
