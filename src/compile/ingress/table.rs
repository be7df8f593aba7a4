//! Gives every annotation of ingress-nginx its verdict. The table is `annotations.tsv`, from which the manual's page is
//! generated too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use super::values;
use crate::{
    api::{
        FieldPath, Findings, Reason,
        ingress::{IGNORE_ANNOTATION, NGINX_PREFIX, is_of_another_controller, resembles_nginx},
    },
    common::text::{closest, quoted},
};

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Honoured,
    /// The annotation is honoured, and may decide who gets in.
    Guard,
    NoEffect,
    Refused,
}

pub struct Row {
    pub name: &'static str,
    pub verdict: Verdict,
    /// The note of an honoured annotation says what it does. That of any other is a clause that gives the cause, and
    /// for a refused one the remedy.
    pub note: &'static str,
}

pub static ANNOTATIONS: LazyLock<Vec<Row>> = LazyLock::new(|| rows(include_str!("annotations.tsv")));

pub(super) fn rows(table: &'static str) -> Vec<Row> {
    let row = |line: &'static str| {
        let mut cells = line.split('\t');
        Some(Row { name: cells.next()?, verdict: cells.next()?.parse().ok()?, note: cells.next()? })
    };
    table.lines().filter_map(row).collect()
}

pub fn find(name: &str) -> Option<&'static Row> {
    ANNOTATIONS.iter().find(|it| it.name == name)
}

/// Returns the name of an annotation of ingress-nginx, without its prefix.
pub fn name_of(annotation: &str) -> Option<&str> {
    annotation.strip_prefix(NGINX_PREFIX)
}

/// Returns the annotation without which this one does nothing.
pub(super) fn needed_by(name: &str) -> Option<&'static str> {
    let families = [
        ("affinity-", "affinity"),
        ("auth-realm", "auth-type"),
        ("auth-secret", "auth-type"),
        ("auth-tls-", "auth-tls-secret"),
        ("auth-", "auth-url"),
        ("canary-by-header-", "canary-by-header"),
        ("canary-", "canary"),
        ("cors-", "enable-cors"),
        ("mirror-", "mirror-target"),
        ("proxy-ssl-verify", "proxy-ssl-secret"),
        ("proxy-ssl-", "backend-protocol"),
        ("session-cookie-", "affinity"),
    ];
    families.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, needed)| needed)
}

pub const OF_ANOTHER_CONTROLLER: &str =
    "this annotation belongs to another controller, and has no effect; if it guards the Ingress, add a RoutePolicy";

fn skipped(annotations: &BTreeMap<String, String>) -> BTreeSet<&str> {
    let skipped = annotations.get(IGNORE_ANNOTATION).into_iter().flat_map(|it| it.split([',', ' ', '\n']));
    skipped.map(|it| name_of(it.trim()).unwrap_or(it.trim())).collect()
}

/// Returns the names and the values of ingress-nginx's annotations, without those that the Ingress asks to skip.
pub(super) fn written(annotations: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    let skipped = skipped(annotations);
    let all = annotations.iter().filter_map(|(key, value)| Some((name_of(key)?, value.trim())));
    all.filter(move |(name, _)| !skipped.contains(name))
}

/// Tells whether a value turns its feature off, so that fleetgate need not have the feature.
pub(super) fn is_off(value: &str) -> bool {
    value.is_empty() || values::flag(value) == Ok(false)
}

/// Returns the annotations that are honoured, and adds the verdicts on the others to the findings.
pub(super) fn honoured(
    annotations: &BTreeMap<String, String>,
    findings: &mut Findings,
) -> BTreeMap<&'static str, String> {
    let skipped = skipped(annotations);
    for key in annotations.keys().filter(|it| name_of(it).is_none() && !skipped.contains(it.as_str())) {
        let at = FieldPath::from("metadata.annotations").key(key);
        if resembles_nginx(key) {
            findings.warn(at, format!("this annotation has no effect, since its prefix is not `{NGINX_PREFIX}`"));
        } else if is_of_another_controller(key) {
            findings.warn(at, OF_ANOTHER_CONTROLLER);
        }
    }
    let mut honoured = BTreeMap::new();
    for (name, value) in written(annotations) {
        let skipping = format!("To serve without it, list {} in the annotation `{IGNORE_ANNOTATION}`", quoted(name));
        let Some(row) = find(name) else {
            let meant = closest(name, ANNOTATIONS.iter().map(|it| it.name)).map(|it| format!(", or write `{it}`"));
            let message = format!(
                "ingress-nginx has no such annotation, and it may be meant as a guard; remove it{}. {skipping}",
                meant.unwrap_or_default()
            );
            findings.refuse(Reason::Invalid, field(name), message);
            continue;
        };
        match row.verdict {
            // Charts often write an annotation with an empty value.
            Verdict::Honoured if value.is_empty() => {}
            Verdict::Honoured | Verdict::Guard => _ = honoured.insert(row.name, value.to_owned()),
            Verdict::NoEffect => {
                findings.warn(field(name), format!("this annotation has no effect, since {}", row.note))
            }
            Verdict::Refused if is_off(value) => {}
            Verdict::Refused => findings.refuse(Reason::Unsupported, field(name), format!("{}. {skipping}", row.note)),
        }
    }
    honoured
}

pub fn field(annotation: &str) -> FieldPath {
    FieldPath::from("metadata.annotations").key(&format!("{NGINX_PREFIX}{annotation}"))
}
