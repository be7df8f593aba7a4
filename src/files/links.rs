//! Detects that a path leads to a different directory than before. A watch follows the directory and not its path, so
//! pointing a symlink at a new release raises no event.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Instant,
};

/// The pause between checks is this many times as long as a check, so checking takes about 1% of the time at most.
const PERIOD_PER_CHECK_TIME: u32 = 100;

pub struct Links {
    /// Each path is stored with the device and the inode that it led to.
    targets: Vec<(PathBuf, Option<(u64, u64)>)>,
    next_check: Instant,
}

impl Links {
    pub fn new(targets: impl IntoIterator<Item = (PathBuf, Option<(u64, u64)>)>) -> Self {
        Self { targets: targets.into_iter().collect(), next_check: Instant::now() }
    }

    pub fn has_one_moved(&mut self, now: Instant) -> bool {
        if now < self.next_check {
            return false;
        }
        let began = Instant::now();
        let has_moved = self.targets.iter().any(|(path, target)| target_of(path) != *target);
        self.next_check = now + began.elapsed() * PERIOD_PER_CHECK_TIME;
        has_moved
    }
}

pub fn target_of(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| identity(&metadata))
}

pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
