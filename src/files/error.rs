//! Defines the error for a file from which no resource can be read.

use std::{fmt, path::Path};

use crate::api::Location;

/// The reason why a file yields no resources at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileError {
    pub place: Location,
    pub message: String,
}

impl FileError {
    pub(super) fn from_io(path: &Path, error: &std::io::Error) -> Self {
        let message = format!("cannot read the file or directory: {error}; check the path and its permissions");
        Self { place: Location { file: path.into(), line: None }, message }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}
