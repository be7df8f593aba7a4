//! This module records where a resource came from, so that a finding can name a file and a line.

use std::{fmt, path::Path, sync::Arc};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{FieldPath, finding::Segment};
use crate::common::text::on_one_line;

/// A line key is the hash of a field path. Hashes take less memory than the paths would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineKey(u64);

impl LineKey {
    pub fn key(self, key: &str) -> Self {
        Self(xxh3_64_with_seed(key.as_bytes(), self.0))
    }

    pub fn index(self, index: usize) -> Self {
        Self(xxh3_64_with_seed(&index.to_le_bytes(), !self.0))
    }
}

/// Each entry of [`Lines`] holds the line number in the bits of this mask, and a [`LineKey`] in the bits above them.
const LINE_MASK: u64 = (1 << 25) - 1;

/// This table gives the line number of every field under one root value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lines {
    sorted: Arc<[u64]>,
    root: LineKey,
    /// The text that was parsed follows this many lines of its file.
    offset: u32,
}

impl Lines {
    pub fn new(lines: Vec<(LineKey, u32)>) -> Self {
        let mut entries: Vec<_> =
            lines.into_iter().map(|(key, line)| key.0 & !LINE_MASK | LINE_MASK.min(line.into())).collect();
        entries.sort_unstable();
        Self { sorted: entries.into(), root: LineKey::default(), offset: 0 }
    }

    /// Returns the number of values that have a line.
    pub fn count(&self) -> usize {
        self.sorted.len()
    }

    /// Returns the same table with the value at `path` as its root.
    pub fn within(&self, path: &FieldPath) -> Self {
        Self { root: self.keys_along(path).last().unwrap_or(self.root), ..self.clone() }
    }

    /// Returns the line of `path`, or of its nearest ancestor that is in the document.
    pub fn of(&self, path: &FieldPath) -> Option<u32> {
        let line = |key: LineKey| {
            let at = self.sorted.binary_search_by_key(&(key.0 & !LINE_MASK), |entry| entry & !LINE_MASK).ok()?;
            u32::try_from(self.sorted[at] & LINE_MASK).ok()?.checked_add(self.offset)
        };
        [self.root].into_iter().chain(self.keys_along(path)).map_while(line).last()
    }

    fn keys_along<'a>(&self, path: &'a FieldPath) -> impl Iterator<Item = LineKey> + 'a {
        path.segments().iter().scan(self.root, |key, segment| {
            *key = match segment {
                Segment::Key(name) => key.key(name),
                Segment::Index(index) => key.index(*index),
            };
            Some(*key)
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub file: Option<Arc<Path>>,
    /// In a cluster, this is the field manager that last changed the spec.
    pub author: Option<Arc<str>>,
    pub lines: Lines,
    /// This is the number of the line before an API's embedded OpenAPI document. It is set only if the document's lines
    /// correspond one to one to lines of the file.
    pub document_after: Option<u32>,
    /// The manifest has no `metadata.namespace`, although its kind has a namespace.
    pub omits_namespace: bool,
    /// This hashes the annotations in a file, which another controller may read although fleetgate does not.
    pub annotations_hash: u64,
}

impl Origin {
    /// Notes that the text which was parsed now follows this many lines of its file.
    pub fn move_below(&mut self, lines: u32) {
        let before = std::mem::replace(&mut self.lines.offset, lines);
        self.document_after = self.document_after.map(|line| line - before + lines);
    }

    pub fn place_of(&self, field: &FieldPath) -> Option<Location> {
        Some(Location { file: self.file.clone()?, line: self.lines.of(field) })
    }

    pub fn start(&self) -> Option<Location> {
        self.place_of(&FieldPath::default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&on_one_line(&self.file.to_string_lossy()))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}
