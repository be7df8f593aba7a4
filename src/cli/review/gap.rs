//! A gap is something that a review could not judge, or had to assume.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::annotations::Annotation;
use crate::{
    api::{Key, Location},
    common::text::counted,
    inspect::diff::Severity,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// A resource that others need is not among the manifests, or cannot be used.
    Absent,
    /// A resource changes in a way that `diff` cannot follow.
    Changed,
    /// A resource routes traffic, but through another controller.
    Skipped,
    /// The files hold resources that `diff` cannot compare, because a server does not report their content.
    Unchecked,
    Assumed,
}

pub struct Gap {
    pub cause: Cause,
    /// The resource that is absent, changed, skipped or assumed.
    pub subject: String,
    pub needed_by: BTreeSet<Key>,
    /// The message is a whole sentence that names the subject.
    pub message: String,
    pub place: Option<Location>,
    /// This hashes the content of a skipped resource.
    pub(super) fingerprint: u128,
}

impl Gap {
    pub(super) fn new(cause: Cause, subject: impl ToString, message: String, place: Option<Location>) -> Self {
        Self { cause, subject: subject.to_string(), needed_by: BTreeSet::new(), message, place, fingerprint: 0 }
    }

    /// Tells whether the command's result may be wrong because of this gap. The command then fails.
    pub fn is_blocking(&self) -> bool {
        matches!(self.cause, Cause::Absent | Cause::Changed)
    }

    pub fn line(&self) -> String {
        let label = match self.cause {
            Cause::Absent => "ABSENT",
            Cause::Changed => "CHANGED",
            Cause::Skipped => "skipped",
            Cause::Unchecked => "unchecked",
            Cause::Assumed => "assumed",
        };
        format!("{label:<9} {}{}", self.place.as_ref().map(|it| format!("{it}: ")).unwrap_or_default(), self.message)
    }

    pub fn annotation(&self) -> Annotation {
        let (severity, title) = match self.cause {
            Cause::Absent | Cause::Changed => (Severity::Error, "Not judged"),
            Cause::Skipped => (Severity::Warning, "Skipped"),
            Cause::Unchecked => (Severity::Warning, "Not compared"),
            Cause::Assumed => (Severity::Notice, "Assumed"),
        };
        let (title, message) = (format!("{title}: {}", self.subject), self.message.clone());
        Annotation { severity, title, message, place: self.place.clone() }
    }
}

impl Serialize for Gap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (place, needed_by) = (self.place.as_ref(), Vec::from_iter(self.needed_by.iter().map(ToString::to_string)));
        json!({
            "cause": self.cause, "resource": self.subject, "neededBy": needed_by, "message": self.message,
            "file": place.map(|it| it.file.to_string_lossy()), "line": place.and_then(|it| it.line),
        })
        .serialize(serializer)
    }
}

/// Returns the lines that list the gaps under a heading, or none if there is no gap.
pub fn section(gaps: &[Gap]) -> Vec<String> {
    let lines = ["Not judged".to_owned()].into_iter().chain(gaps.iter().map(Gap::line)).chain([String::new()]);
    if gaps.is_empty() { Vec::new() } else { lines.collect() }
}

/// Returns the sentence that a summary needs if a gap may make the result wrong, or if resources are left out.
pub fn incomplete_summary(gaps: &[Gap]) -> Option<String> {
    let count = |cause| gaps.iter().filter(|it| it.cause == cause).count();
    let blocking = gaps.iter().filter(|it| it.is_blocking()).count();
    let parts = [
        (blocking > 0).then(|| format!("THE RESULT IS INCOMPLETE, because of {}.", counted(blocking, "resource"))),
        (count(Cause::Skipped) > 0).then(|| format!("{} skipped.", counted(count(Cause::Skipped), "resource"))),
        (count(Cause::Unchecked) > 0).then(|| "Services, EndpointSlices and Secrets were not compared.".to_owned()),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
}
