//! Without a cluster, the authority and the record of deleted fleets are kept in the state directory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use tracing::{error, warn};
use xxhash_rust::xxh3::xxh3_128;

use super::{Incarnations, Material};
use crate::{
    keys::{make_private_directory, replace_file},
    model::FleetId,
};

const AUTHORITY: &str = "xds-ca";
/// A file for each fleet id, with the number of times that it was deleted.
const DELETIONS: &str = "deleted-fleets";
/// A file for each directory of manifests, with the fleets that it last had.
const SERVED: &str = "served-fleets";

/// Processes that share the directory end with the same authority.
pub fn authority(state: &Path, may_make: bool) -> anyhow::Result<Material> {
    let home = state.join(AUTHORITY);
    let reading = || {
        if may_make && !home.exists() {
            make_private_directory(state)?;
            let fresh = tempfile::tempdir_in(state)?;
            for (name, content) in Material::generate()?.entries() {
                replace_file(&fresh.path().join(name), content, 0o600)?;
            }
            fs::rename(&fresh, &home).or_else(|error| if home.exists() { Ok(()) } else { Err(error) })?;
            warn!(
                "made a new authority for xDS in {}; `serve` and `bootstrap` must share it, through --state-dir",
                home.display()
            );
        }
        Material::from_entries(|name| Ok(read_if_any(&home.join(name))?))
    };
    reading().with_context(|| format!("cannot keep it in {}; correct that or --state-dir", home.display()))
}

fn read_if_any(file: &Path) -> io::Result<Vec<u8>> {
    fs::read(file).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}

/// An id can be longer than a file's name may be.
fn record_of(state: &Path, id: &FleetId) -> PathBuf {
    let id = id.to_string();
    state.join(DELETIONS).join(format!("{id:.200}-{:032x}", xxh3_128(id.as_bytes())))
}

pub fn deletions(state: &Path, id: &FleetId) -> anyhow::Result<u64> {
    let file = record_of(state, id);
    let text = read_if_any(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let count = if text.is_empty() { Some(0) } else { String::from_utf8_lossy(&text).trim().parse().ok() };
    count.with_context(|| format!("{} holds no number; write a higher one than it had", file.display()))
}

/// Counts the deletions of one directory's fleets, also those made while no server ran.
pub struct Register {
    state: PathBuf,
    list: PathBuf,
    /// `None` before the first load.
    served: Option<BTreeMap<FleetId, u64>>,
    /// In case they cannot be written.
    deleted: BTreeMap<FleetId, u64>,
}

impl Register {
    pub fn new(state: PathBuf, manifests: &Path) -> Self {
        let manifests = std::path::absolute(manifests).unwrap_or_else(|_| manifests.to_owned());
        let key = xxh3_128(manifests.components().collect::<PathBuf>().as_os_str().as_bytes());
        Self { list: state.join(SERVED).join(format!("{key:032x}")), state, served: None, deleted: BTreeMap::new() }
    }

    fn last_served(&self) -> BTreeMap<FleetId, u64> {
        let entry =
            |line: &str| line.split_once(' ').and_then(|(id, count)| Some((id.parse().ok()?, count.parse().ok()?)));
        fs::read_to_string(&self.list).unwrap_or_default().lines().filter_map(entry).collect()
    }

    fn write(file: &Path, text: &str) {
        let written = file
            .parent()
            .map_or(Ok(()), make_private_directory)
            .and_then(|()| replace_file(file, text.as_bytes(), 0o600));
        if let Err(error) = written {
            error!(
                "cannot write {}, so after a restart a deleted fleet's identity may be valid again: {error}",
                file.display()
            );
        }
    }

    /// A fleet whose record cannot be read is left out, so that no identity opens it.
    pub fn update(&mut self, fleets: BTreeSet<FleetId>) -> Incarnations {
        let before = self.served.take().unwrap_or_else(|| self.last_served());
        for (id, count) in before.iter().filter(|(id, _)| !fleets.contains(id)) {
            // Every replica sees the deletion, and all come to the same number.
            let count = count.saturating_add(1).max(deletions(&self.state, id).unwrap_or(0));
            Self::write(&record_of(&self.state, id), &format!("{count}\n"));
            self.deleted.insert(id.clone(), count);
        }
        let counted = fleets.into_iter().filter_map(|id| {
            let stored =
                deletions(&self.state, &id).inspect_err(|error| error!("no identity opens fleet {id}: {error:#}"));
            let count = stored.ok()?.max(self.deleted.get(&id).copied().unwrap_or(0));
            Some((id, count))
        });
        let now = self.served.insert(counted.collect());
        if *now != before {
            Self::write(&self.list, &now.iter().map(|(id, count)| format!("{id} {count}\n")).collect::<String>());
        }
        now.iter().map(|(id, count)| (id.clone(), count.to_string().into())).collect()
    }
}
