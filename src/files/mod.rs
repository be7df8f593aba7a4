//! Manifests in files, as events. docs/files.md states what is read, and when.

mod catalog;
mod follow;
mod links;
mod read;
mod walk;
mod watch;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use follow::{Follower, MissingFleet, POLL_PERIOD};
pub use read::read_text;
pub use watch::{Update, Waiter, Watcher};

use self::catalog::Catalog;
use crate::resources::{Event, Place};

/// Why a file gives no resources at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileError {
    pub place: Place,
    pub message: String,
}

impl FileError {
    fn of_io(path: &Path, error: &std::io::Error) -> Self {
        let message = format!("cannot read this: {error}; check the path and its permissions");
        Self { place: Place { file: path.into(), line: None }, message }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// The files in these paths. A file that is named counts whatever its extension.
pub fn list(paths: &[PathBuf]) -> (Vec<Arc<Path>>, Vec<FileError>) {
    let mut errors = Vec::new();
    // Keyed by the real path, so that naming a file and its directory is no duplicate.
    let mut files = BTreeMap::new();
    for path in paths {
        let found: Vec<Arc<Path>> = if path.is_dir() {
            let listing = walk::list(path, |_| {});
            errors.extend(listing.errors.into_iter().chain(listing.dangling));
            listing.files.into_keys().collect()
        } else {
            vec![path.as_path().into()]
        };
        for file in found {
            files.entry(file.canonicalize().unwrap_or_else(|_| file.to_path_buf())).or_insert(file);
        }
    }
    (files.into_values().collect(), errors)
}

/// Reads files and directories once.
pub fn load(paths: &[PathBuf]) -> (Vec<Event>, Vec<FileError>) {
    let (files, mut errors) = list(paths);
    let mut catalog = Catalog::default();
    for file in files {
        match read::read(&file) {
            Ok(objects) => catalog.set_file(&file, objects),
            Err(error) => errors.push(error),
        }
    }
    errors.sort();
    errors.dedup();
    (catalog.take_edits(), errors)
}
