//! Reads manifests from files, and turns them into events. docs/files.md states what is read, and when.

mod catalog;
mod documents;
mod error;
mod fingerprint;
mod foreign;
mod links;
mod manifests;
mod read;
mod walk;
mod watch;

pub use error::FileError;
pub use foreign::{ForeignResource, ForeignRole};
pub use manifests::{Manifests, Text, load, read_all};
pub use read::{is_standard_input, read_text};
pub use watch::{Update, Waiter, Watcher};
