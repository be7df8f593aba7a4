//! Keeps the discovery documents in the state directory, so that a restart during a provider's outage closes no route.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::{engine::Discovered, identity::keys::replace_file};

/// The documents that have been read, by id.
pub type Documents = BTreeMap<String, Discovered>;

/// There is no file if there is no state directory.
pub struct StoredDocuments(Option<PathBuf>);

impl StoredDocuments {
    /// Several servers may share a state directory, so each directory of manifests has its own file.
    pub fn open(state_dir: Option<PathBuf>, manifests: &Path) -> Self {
        let manifests = std::path::absolute(manifests).unwrap_or_else(|_| manifests.to_owned());
        Self(state_dir.map(|it| it.join(format!("oidc-{:016x}.json", xxh3_64(manifests.as_os_str().as_bytes())))))
    }

    /// A file that is missing or damaged counts as empty, since its providers can be asked again.
    pub fn read(&self) -> Documents {
        self.0.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok()).unwrap_or_default()
    }

    pub fn write(&self, documents: &Documents) {
        let Some(file) = self.0.as_ref().filter(|_| *documents != self.read()) else { return };
        if let Err(error) = replace_file(file, &serde_json::to_vec(documents).unwrap_or_default(), 0o600) {
            warn!("cannot write {}, so a restart needs every `oidc` provider to be up: {error}", file.display());
        }
    }
}
