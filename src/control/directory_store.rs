//! Keeps the segments of the store of revisions as files in the state directory.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::task::block_in_place;
use xxhash_rust::xxh3::xxh3_64;

use super::{Control, POLL_PERIOD, Recorder, Segments};
use crate::{
    identity::keys::{make_private_directory, write_for_owner_of},
    revision::Segment,
};

const FOLDER: &str = "revisions";

pub struct DirectoryStore(PathBuf);

impl DirectoryStore {
    /// Several servers may share a state directory, so each directory of manifests has its own store.
    pub fn of(state_dir: &Path, manifests: &Path) -> Self {
        let manifests = std::path::absolute(manifests).unwrap_or_else(|_| manifests.to_owned());
        Self(
            state_dir
                .join(FOLDER)
                .join(format!("{:016x}", xxh3_64(manifests.components().collect::<PathBuf>().as_os_str().as_bytes()))),
        )
    }

    pub fn all_in(state_dir: &Path) -> Vec<Self> {
        fs::read_dir(state_dir.join(FOLDER)).into_iter().flatten().flatten().map(|it| Self(it.path())).collect()
    }

    /// Reads the segments that have appeared, and forgets those that are gone. Returns whether there is news.
    pub fn read_into(&self, recorder: &Recorder) -> bool {
        let known: BTreeSet<_> = recorder.store().names().cloned().collect();
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let present: BTreeSet<Arc<str>> =
            files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".json")?.into())).collect();
        let (mut has_news, mut fault) = (false, None);
        for name in present.difference(&known) {
            let file = self.file(name);
            match fs::read(&file) {
                Ok(text) => has_news |= recorder.read(name, &text),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // The file may be whole, so it stays unknown, and the next call tries it again.
                Err(error) => {
                    fault.get_or_insert_with(|| {
                        format!("{} cannot be opened: {error}; make it readable for fleetgate's user", file.display())
                    });
                }
            }
        }
        recorder.set_read_fault(fault);
        known.difference(&present).for_each(|name| recorder.forget(name));
        has_news
    }

    /// Writes the history, and takes in what `fleetgate rollout` or another server adds, until its future is dropped.
    pub async fn follow(self, control: Arc<Control>) -> anyhow::Result<()> {
        let reading = async {
            loop {
                tokio::time::sleep(POLL_PERIOD).await;
                if block_in_place(|| self.read_into(&control.recorder)) {
                    control.request_batch();
                }
            }
        };
        tokio::join!(control.lead(&self, std::time::Duration::ZERO, || std::future::ready(Vec::new())), reading);
        Ok(())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    fn described(&self, outcome: io::Result<()>) -> Result<(), String> {
        outcome.map_err(|error| format!("{}: {error}; make that directory usable", self.0.display()))
    }
}

impl Segments for DirectoryStore {
    async fn write(&self, segment: &Segment) -> Result<(), String> {
        self.described(block_in_place(|| {
            make_private_directory(&self.0)?;
            write_for_owner_of(&self.0, &self.file(&segment.name), segment.text.as_bytes())?;
            // The new name must be on disk before any segment that it replaces is deleted.
            File::open(&self.0)?.sync_all()
        }))
    }

    async fn delete(&self, name: &str) -> Result<(), String> {
        self.described(
            fs::remove_file(self.file(name))
                .or_else(|it| if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(it) }),
        )
    }
}
