//! Parsers and helpers for the fields that several kinds share.

use std::time::Duration;

use crate::{
    api::{FieldPath, Findings, ObjectRef},
    common::{Name, is_dns_label, text::quoted},
};

/// Checks that `text` is a name that Kubernetes would allow for a Service or a namespace.
pub fn label<'a>(text: &'a str, at: FieldPath, findings: &mut Findings) -> Option<&'a str> {
    if text.len() <= 63 && is_dns_label(text) {
        return Some(text);
    }
    findings
        .invalid(at, format!("{} is not a valid name; use up to 63 lower-case letters, digits and `-`", quoted(text)))
}

pub fn reference(reference: &ObjectRef, kind: &str, at: &FieldPath, findings: &mut Findings) -> Option<Name> {
    let namespace = label(&reference.namespace, at.key("namespace"), findings)?;
    if reference.name.len() > 253 || !reference.name.split('.').all(is_dns_label) {
        let message = format!("{} is not a valid name; copy the {kind}'s metadata.name", quoted(&reference.name));
        return findings.invalid(at.key("name"), message);
    }
    Some(Name::new(namespace, &reference.name))
}

/// Builds an optional field. Returns `Some(None)` if the field is absent, and `None` if it is invalid.
pub fn optional<W, T>(written: Option<W>, build: impl FnOnce(W) -> Option<T>) -> Option<Option<T>> {
    written.map_or(Some(None), |written| build(written).map(Some))
}

pub fn is_plain_text(text: &str) -> bool {
    const MAX_TEXT_LEN: usize = 4096;
    (1..=MAX_TEXT_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Collects the items, or returns `None` if any is `None`. Unlike `collect`, this does not stop at the first `None`, so
/// every error is reported.
pub fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}

/// Parses an optional duration in Gateway API's format. The outer `None` means that the duration is invalid.
pub fn duration(text: Option<&str>, at: FieldPath, findings: &mut Findings) -> Option<Option<Duration>> {
    optional(text, |text| {
        let millis = text.parse::<gateway_api::Duration>().ok().and_then(|it| u64::try_from(it.as_millis()).ok());
        millis.map(Duration::from_millis).or_else(|| {
            findings.invalid(at, format!("{} is not a duration; write one such as `500ms` or `1m30s`, in whole numbers of `h`, `m`, `s` and `ms`", quoted(text)))
        })
    })
}
