//! Reads a canary Ingress, which has no rules of its own. The Ingress that it joins builds them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    ServiceBackend,
    annotations::Annotations,
    backend::{Balancing, ignores_sessions},
    values,
};
use crate::{
    api::{Findings, Refusal},
    compile::{fields::header_name, route::field_at},
    ir::{HeaderMatch, Host, StringMatch, Token},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Canary {
    /// Each path maps to its backend. A path is left out while its backend cannot take requests.
    pub backends: BTreeMap<Arc<str>, ServiceBackend>,
    /// The first of these that a request meets sends it to the canary if its flag is true, and otherwise past it.
    pub overrides: Vec<(HeaderMatch, bool)>,
    /// The weight is at most the total.
    pub weight: u32,
    pub total: u32,
    pub balancing: Balancing,
    pub ignores_sessions: bool,
}

impl Canary {
    /// The faults of single paths go to `findings`, with those that `fault_of` finds with a path.
    pub fn read(
        annotations: &mut Annotations,
        host: &Host,
        fault_of: impl Fn(&str) -> Option<Refusal>,
        findings: &mut Findings,
    ) -> Self {
        let mut backends = BTreeMap::new();
        for path in annotations.ingress.paths.get(host).into_iter().flatten() {
            let (at, Some(service)) = (field_at(&path.source.position), &path.backend) else { continue };
            findings.refusals.extend(fault_of(&path.text).map(|it| it.at(at.clone())));
            match annotations.surroundings.service(service) {
                Ok(backend) if annotations.surroundings.has_endpoints(&backend) => {
                    _ = backends.insert(path.text.clone(), backend)
                }
                Ok(_) => {}
                Err(refusal) => findings.refusals.push(refusal.at(at)),
            }
        }
        let total = annotations.get("canary-weight-total", values::number(0..=1_000_000)).unwrap_or_default().max(100);
        Self {
            backends,
            overrides: overrides(annotations),
            weight: annotations.get("canary-weight", values::number(0..=1_000_000)).unwrap_or_default().min(total),
            total,
            balancing: Balancing::read(annotations),
            ignores_sessions: ignores_sessions(annotations),
        }
    }
}

fn overrides(annotations: &mut Annotations) -> Vec<(HeaderMatch, bool)> {
    const WORDS: [(&str, bool); 2] = [("always", true), ("never", false)];
    let mut all = Vec::new();
    if let Some(name) = annotations.get("canary-by-header", header_name) {
        let value = annotations.get("canary-by-header-value", |it| {
            values::interpolation(&it.replace('$', "")).map(|_| StringMatch::Exact(it.to_owned()))
        });
        match value.or_else(|| annotations.get("canary-by-header-pattern", values::searching).map(StringMatch::Regex)) {
            Some(value) => all.push((HeaderMatch::new(name.as_str(), Some(value)), true)),
            None => all.extend(WORDS.map(|(word, is_canary)| (HeaderMatch::exact(name.as_str(), word), is_canary))),
        }
    }
    if let Some(name) = annotations.get("canary-by-cookie", str::parse::<Token>) {
        all.extend(WORDS.into_iter().filter_map(|(word, is_canary)| {
            let pattern =
                format!("(?:.*[;,] *)?(?i:{})={word}(?:;.*)?", regex_syntax::escape(name.as_str())).parse().ok()?;
            Some((HeaderMatch::new("cookie", Some(StringMatch::Regex(pattern))), is_canary))
        }));
    }
    all
}
