//! Finds the manifests under a directory.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    FileError,
    links::{identity, target_of},
};

/// The metadata of a file that changes whenever the file's content may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub len: u64,
    identity: (u64, u64),
    changed: (i64, i64),
}

impl Stamp {
    /// Returns `None` for anything but a regular file, because reading a pipe could block for ever.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        metadata.is_file().then(|| Self { len: metadata.len(), identity: identity(metadata), changed })
    }

    pub fn is_other_file_than(&self, other: &Self) -> bool {
        self.identity != other.identity
    }
}

/// Tells whether a name starts with a dot. Such names include editors' scratch files, `.git`, and the inner copies of a
/// mounted ConfigMap.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub fn is_manifest(path: &Path) -> bool {
    let has_extension = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    !is_hidden(path) && ["yaml", "yml", "json"].into_iter().any(has_extension)
}

#[derive(Default)]
pub struct Listing {
    pub files: BTreeMap<Arc<Path>, Stamp>,
    /// These paths could not be read, so their content is unknown rather than absent.
    pub errors: Vec<FileError>,
    /// These symlinks point to manifests that do not exist.
    pub dangling: Vec<FileError>,
    /// This map holds the root and the directories that symlinks lead to or into, each with the device and the inode
    /// that it had before it was read.
    pub linked: BTreeMap<PathBuf, Option<(u64, u64)>>,
}

impl Listing {
    fn record_link(&mut self, link: &Path) {
        let parent_of_target = || Some(link.parent()?.join(fs::read_link(link).ok()?).parent()?.to_owned());
        // Many links to files share a few directories, which are cheaper to check than the files.
        if let Some(directory) = if is_manifest(link) { parent_of_target() } else { Some(link.to_owned()) } {
            self.linked.entry(directory).or_insert_with_key(|directory| target_of(directory));
        }
    }
}

/// Lists the manifests under `root`, following symlinks. Calls `entering` with each directory before reading it.
pub fn list(root: &Path, mut entering: impl FnMut(&Path)) -> Listing {
    let mut listing = Listing::default();
    listing.linked.insert(root.to_owned(), target_of(root));
    let mut seen = HashSet::new();
    let mut directories = vec![root.to_path_buf()];
    while let Some(directory) = directories.pop() {
        let entries = fs::metadata(&directory).and_then(|metadata| {
            if !seen.insert(identity(&metadata)) {
                return Ok(Vec::new());
            }
            entering(&directory);
            let described = |entry: fs::DirEntry| (entry.path(), entry.file_type().is_ok_and(|it| it.is_symlink()));
            fs::read_dir(&directory)?.map(|entry| entry.map(described)).collect::<io::Result<Vec<_>>>()
        });
        let mut entries = entries.unwrap_or_else(|error| {
            listing.errors.push(FileError::from_io(&directory, &error));
            Vec::new()
        });
        entries.sort_by(|a, b| b.cmp(a));
        for (path, is_link) in entries.into_iter().filter(|(path, _)| !is_hidden(path)) {
            if is_link {
                listing.record_link(&path);
            }
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => directories.push(path),
                _ if !is_manifest(&path) => {}
                Ok(metadata) => listing.files.extend(Stamp::of(&metadata).map(|stamp| (path.into(), stamp))),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    listing.errors.push(FileError::from_io(&path, &error))
                }
                Err(error) if is_link => listing.dangling.push(FileError::from_io(&path, &error)),
                Err(_) => {}
            }
        }
    }
    listing
}
