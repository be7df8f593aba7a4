//! The error for a file that gives no resources at all.

use std::{fmt, path::Path};

use crate::api::Place;

/// The reason why a file yields no resources at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileError {
    pub place: Place,
    pub message: String,
}

impl FileError {
    pub(super) fn of_io(path: &Path, error: &std::io::Error) -> Self {
        let message = format!("cannot read this: {error}; check the path and its permissions");
        Self { place: Place { file: path.into(), line: None }, message }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}
