//! Generates the root key of an installation, and stores keys in files.

use std::{
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::rand::{SecureRandom, SystemRandom};

use crate::{compile::Secret, ir::SecretBytes};

const KEY_LEN: usize = 32;

/// Generates a root key. The key is text, so that it is easy to copy to another replica.
pub fn new_root_key() -> io::Result<String> {
    let mut key = [0; KEY_LEN];
    SystemRandom::new()
        .fill(&mut key)
        .map_err(|_| io::Error::other("the operating system's random number generator failed"))?;
    Ok(BASE64_STANDARD.encode(key))
}

pub fn make_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Replaces a file by renaming, so that no reader sees it half written. The rename also makes Envoy reload the file.
pub fn replace_file(file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    write_with_owner_of(file, file, content, mode)
}

/// Writes a file that only the owner of its directory can read, even if root runs the command for the server's user.
pub fn write_for_owner_of(directory: &Path, file: &Path, content: &[u8]) -> io::Result<()> {
    write_with_owner_of(directory, file, content, 0o600)
}

fn write_with_owner_of(model: &Path, file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut fresh = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    fresh.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    if let Ok(model) = fs::metadata(model) {
        // Only root can change a file's owner, and any other user most likely owns the file already.
        _ = fchown(&fresh, Some(model.uid()), Some(model.gid()));
    }
    fresh.write_all(content).and_then(|()| fresh.as_file().sync_all())?;
    fresh.persist(file).map(drop).map_err(|failure| failure.error)
}

/// Reads the root key, and first creates it if there is none. Replicas that share the directory end up with the same
/// key.
pub fn read_or_make(directory: &Path) -> io::Result<SecretBytes> {
    let file = directory.join(Secret::ROOT_KEY);
    if !file.exists() {
        make_private_directory(directory)?;
        let mut fresh = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(fresh, "{}", new_root_key()?).and_then(|()| fresh.as_file().sync_all())?;
        match fresh.persist_noclobber(&file) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => return Err(failure.error),
            _ => {}
        }
    }
    match fs::read(&file)?.trim_ascii_end() {
        key if key.len() >= KEY_LEN => Ok(key.into()),
        _ => Err(io::Error::other(format!("{} is shorter than {KEY_LEN} bytes", Secret::ROOT_KEY))),
    }
}
