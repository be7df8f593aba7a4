//! Parsers and helpers for the fields that several kinds share.

use std::{ops::RangeInclusive, time::Duration};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::{
    api::{FieldPath, Findings, ObjectRef},
    common::{Invalid, Name, invalid, is_dns_label, text::quoted},
    ir::Token,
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

/// Parses an optional duration that must lie in a range. `bounds` states the range in words, such as `1s or more`.
pub fn duration_within(
    text: Option<&str>,
    (range, bounds): (RangeInclusive<Duration>, &str),
    at: FieldPath,
    findings: &mut Findings,
) -> Option<Option<Duration>> {
    optional(duration(text, at.clone(), findings)?, |it| {
        range
            .contains(&it)
            .then_some(it)
            .or_else(|| findings.invalid(at, format!("this is out of range; use {bounds}")))
    })
}

pub fn number_within<T: TryFrom<i64>>(
    number: i64,
    range: RangeInclusive<i64>,
    at: FieldPath,
    findings: &mut Findings,
) -> Option<T> {
    let message = || format!("{number} is out of range; use {} to {}", range.start(), range.end());
    T::try_from(number).ok().filter(|_| range.contains(&number)).or_else(|| findings.invalid(at, message()))
}

/// Refuses a list that has more than `limit` entries.
pub fn at_most(len: usize, limit: usize, at: &FieldPath, findings: &mut Findings) -> Option<()> {
    let message = || format!("there are {len} entries, and the limit is {limit}; remove some, or merge them");
    (len <= limit).then_some(()).or_else(|| findings.invalid(at.clone(), message()))
}

/// Parses each entry of a list that may have up to `limit` of them.
pub fn parse_each<T: std::str::FromStr<Err = Invalid>>(
    texts: &[String],
    limit: usize,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Vec<T>> {
    at_most(texts.len(), limit, at, findings)?;
    all(texts.iter().enumerate().map(|(index, text)| findings.check(at.index(index), text.parse())))
}

pub fn bytes(Quantity(text): &Quantity) -> Option<u64> {
    // Kubernetes reads the suffix `m` as a thousandth, but `parse_size` would read it as a million.
    parse_size::parse_size(text).ok().filter(|_| !text.ends_with('m'))
}

/// Parses the name of a header that a policy reads or writes, and returns it in lower case.
pub fn header_name(text: &str) -> Result<Token, Invalid> {
    // Changing these would break the framing of a message, or let a policy steer Envoy or another policy's guards.
    const RESERVED: [&str; 6] = ["host", "connection", "content-length", "te", "transfer-encoding", "upgrade"];
    const RESERVED_PREFIXES: [&str; 2] = ["x-envoy-", "x-fleetgate-"];
    let is_allowed = |it: u8| it.is_ascii_alphanumeric() || b"-_.".contains(&it);
    let Some(name) = text.parse::<Token>().ok().filter(|_| text.bytes().all(is_allowed)) else {
        return invalid!("{} is not a header's name; use letters, digits, `-`, `_` and `.`", quoted(text));
    };
    let name = name.as_str().to_ascii_lowercase();
    if RESERVED.contains(&name.as_str()) || RESERVED_PREFIXES.iter().any(|it| name.starts_with(it)) {
        return invalid!("{} is a header that Envoy manages itself; name another", quoted(text));
    }
    name.parse()
}
