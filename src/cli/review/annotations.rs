//! This module prints findings as the workflow commands from which GitHub Actions makes annotations.

use std::{env, fmt, path::Path};

use crate::{
    api::Location,
    files::{FileError, is_standard_input},
    inspect::diff::Severity,
};

pub struct Annotation {
    pub severity: Severity,
    pub title: String,
    pub message: String,
    pub place: Option<Location>,
}

impl Annotation {
    /// Prints one line for each annotation, and then the summary. GitHub shows only the first few of each severity,
    /// so their order is kept.
    pub fn report(all: impl IntoIterator<Item = Self>, summary: &str) -> String {
        all.into_iter().map(|it| it.to_string()).chain([summary.to_owned()]).map(|it| it + "\n").collect()
    }
}

impl From<&FileError> for Annotation {
    fn from(error: &FileError) -> Self {
        let (title, message) = ("Unreadable file".to_owned(), error.to_string());
        Self { severity: Severity::Error, title, message, place: Some(error.place.clone()) }
    }
}

impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.severity {
            Severity::Error => "::error ",
            Severity::Warning => "::warning ",
            Severity::Notice => "::notice ",
        })?;
        if let Some(Location { file, line }) = self.place.as_ref().filter(|it| !is_standard_input(&it.file)) {
            write!(f, "file={},", escaped_property(&in_workspace(file).to_string_lossy()))?;
            line.iter().try_for_each(|line| write!(f, "line={line},"))?;
        }
        write!(f, "title={}::{}", escaped_property(&self.title), escaped(&self.message))
    }
}

/// GitHub finds a file only by its path from the top of the repository.
fn in_workspace(file: &Path) -> &Path {
    let below_workspace = env::var_os("GITHUB_WORKSPACE").and_then(|top| file.strip_prefix(top).ok());
    below_workspace.or(file.strip_prefix(".").ok()).unwrap_or(file)
}

/// Escapes a message, so that a manifest's text cannot end the command or start another.
fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escaped_property(text: &str) -> String {
    escaped(text).replace(':', "%3A").replace(',', "%2C")
}
