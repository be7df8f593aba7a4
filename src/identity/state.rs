//! Without a cluster, the authority and the records of served and revoked fleets are kept in the state directory.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, lchown},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Material,
    keys::{make_private_directory, replace_file},
};
use crate::common::FleetId;

const AUTHORITY: &str = "xds-ca";
/// This directory has a file for each fleet id, with the number of times that the fleet was deleted or revoked.
const DELETIONS: &str = "deleted-fleets";
/// This directory has a file for each directory of manifests, with the fleets that were last served from it.
const SERVED: &str = "served-fleets";
/// This directory has a file for each directory of manifests, with the time at which each missing fleet disappeared.
const MISSING: &str = "missing-fleets";

/// Reads the authority, and first creates it if there is none and `may_make` is set. Processes that share the state
/// directory end up with the same authority.
pub fn authority(state: &Path, may_make: bool) -> anyhow::Result<Material> {
    let home = state.join(AUTHORITY);
    let reading = || {
        if may_make && !home.exists() {
            make_private_directory(state)?;
            let fresh = tempfile::tempdir_in(state)?;
            for (name, content) in Material::generate()?.entries() {
                replace_file(&fresh.path().join(name), content, 0o600)?;
                give_to_owner_of(state, [fresh.path().join(name)])?;
            }
            give_to_owner_of(state, [fresh.path().to_owned()])?;
            fs::rename(&fresh, &home).or_else(|error| if home.exists() { Ok(()) } else { Err(error) })?;
            warn!(
                "made a new certificate authority for xDS in {}; `serve` and `bootstrap` must share it, through \
                 --state-dir",
                home.display()
            );
        }
        Material::from_entries(|name| Ok(read_if_any(&home.join(name))?))
    };
    reading().with_context(|| {
        format!(
            "cannot read or store the certificate authority in {}; make that directory usable, or change --state-dir",
            home.display()
        )
    })
}

fn read_if_any(file: &Path) -> io::Result<Vec<u8>> {
    fs::read(file).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}

/// Returns the file that counts a fleet's deletions. The id is truncated and hashed, since it can be too long for a
/// file name.
fn record_of(state: &Path, id: &FleetId) -> PathBuf {
    let id = id.to_string();
    state.join(DELETIONS).join(format!("{id:.200}-{:032x}", xxh3_128(id.as_bytes())))
}

pub fn deletions(state: &Path, id: &FleetId) -> anyhow::Result<u64> {
    let file = record_of(state, id);
    let text = read_if_any(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let count = if text.is_empty() { Some(0) } else { String::from_utf8_lossy(&text).trim().parse().ok() };
    count.with_context(|| {
        format!(
            "{} should hold the fleet's revocation count, but holds no number; write a number higher than the one \
             that it held",
            file.display()
        )
    })
}

/// Stores a fleet's incarnation, which revokes every identity of the fleet that has a lower one.
pub fn set_incarnation(state: &Path, id: &FleetId, incarnation: u64) -> anyhow::Result<()> {
    let record = record_of(state, id);
    write(&record, &format!("{incarnation}\n"))?;
    give_to_owner_of(state, [record, state.join(DELETIONS)])
}

/// After `sudo fleetgate revoke` or `sudo fleetgate bootstrap`, the server's own user must be able to read the new files.
fn give_to_owner_of(state: &Path, paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
    let home = fs::metadata(state)?;
    for path in paths {
        // That user can put a link here, and must not be given what it points to.
        if fs::symlink_metadata(&path)?.uid() == 0 && home.uid() != 0 {
            lchown(&path, Some(home.uid()), Some(home.gid())).with_context(|| {
                format!("cannot change the owner of {} to the owner of the state directory", path.display())
            })?;
        }
    }
    Ok(())
}

/// Returns when any fleet's incarnation was last set.
pub(super) fn last_revocation(state: &Path) -> Option<SystemTime> {
    fs::metadata(state.join(DELETIONS)).and_then(|metadata| metadata.modified()).ok()
}

/// Returns the files that list the served and the missing fleets of one directory of manifests.
pub(super) fn records_of_directory(state: &Path, manifests: &Path) -> (PathBuf, PathBuf) {
    let manifests = std::path::absolute(manifests).unwrap_or_else(|_| manifests.to_owned());
    let name = format!("{:032x}", xxh3_128(manifests.components().collect::<PathBuf>().as_os_str().as_bytes()));
    (state.join(SERVED).join(&name), state.join(MISSING).join(name))
}

pub(super) fn read_served(file: &Path) -> BTreeMap<FleetId, u64> {
    let entry = |line: &str| line.split_once(' ').and_then(|(id, count)| Some((id.parse().ok()?, count.parse().ok()?)));
    fs::read_to_string(file).unwrap_or_default().lines().filter_map(entry).collect()
}

pub(super) fn write_served(file: &Path, fleets: &BTreeMap<FleetId, u64>) -> anyhow::Result<()> {
    write(file, &fleets.iter().map(|(id, incarnation)| format!("{id} {incarnation}\n")).collect::<String>())
}

/// Returns the fleets of every directory of manifests, each with the highest incarnation that was served.
pub fn served_fleets(state: &Path) -> BTreeMap<FleetId, u64> {
    let files = fs::read_dir(state.join(SERVED)).into_iter().flatten().flatten();
    let mut fleets = BTreeMap::<_, u64>::new();
    for (id, incarnation) in files.flat_map(|file| read_served(&file.path())) {
        fleets.entry(id).and_modify(|highest| *highest = incarnation.max(*highest)).or_insert(incarnation);
    }
    fleets
}

pub(super) fn write(file: &Path, text: &str) -> anyhow::Result<()> {
    let directory = file.parent().map_or(Ok(()), make_private_directory);
    let written = directory.and_then(|()| replace_file(file, text.as_bytes(), 0o600));
    written.with_context(|| format!("cannot write {}", file.display()))
}
