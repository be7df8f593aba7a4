//! Reads manifests from files, and turns them into events. docs/files.md states what is read, and when.

mod catalog;
mod documents;
mod error;
mod links;
mod read;
mod walk;
mod watch;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use error::FileError;
pub use read::read_text;
pub use watch::{Update, Waiter, Watcher};

use self::{catalog::Catalog, documents::Documents};
use crate::{api::Event, common::parallel};

/// Lists the manifests under these paths. A file that is named directly is included whatever its extension is.
pub fn list(paths: &[PathBuf]) -> (Vec<Arc<Path>>, Vec<FileError>) {
    let mut errors = Vec::new();
    // The key is the canonical path, so that naming both a file and its directory lists the file once.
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
    for (outcome, file) in parallel::map(files, 2, |file| (Documents::default().read(&file), file)) {
        match outcome {
            Ok(objects) => catalog.set_file(&file, objects),
            Err(error) => errors.push(error),
        }
    }
    errors.sort();
    errors.dedup();
    (catalog.take_edits(), errors)
}
