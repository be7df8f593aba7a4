//! These helpers serve both `tests/cli` and `tests/e2e`. They need no program but the built `fleetgate`.
//!
//! A helper that only one of the two uses belongs there, because the other would report it as dead code.

pub mod authority;
pub mod manifest;
pub mod manual;
mod program;
pub mod shop_api;

use std::path::{Path, PathBuf};

pub use authority::Authority;
pub use program::*;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
