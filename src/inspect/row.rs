//! A row is what `check` says about one resource.

use std::path::Path;

use super::unreachable::{Unreachable, UnreachableRule};
use crate::{
    api::{FieldPath, Findings, Kind, Location},
    engine::{Engine, Verdict},
};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Accepted,
    /// The resource is an Ingress whose class no fleet claims.
    Skipped,
    /// A part of the resource is refused, and the rest of it serves requests.
    ServedInPart,
    Refused,
}

/// A refusal or a warning. Its text starts with the place and the field.
pub struct Message {
    pub text: String,
    pub place: Option<Location>,
}

pub struct Row<'a> {
    pub verdict: &'a Verdict,
    pub state: State,
    pub refusals: Vec<Message>,
    pub warnings: Vec<Message>,
}

/// Returns a row for each of fleetgate's own resources, and for each other one that has a fleet or a finding.
pub fn rows(engine: &Engine, mut unreachable: Unreachable) -> Vec<Row<'_>> {
    let (partial, idle) = (engine.served_in_part(), engine.idle_https_redirects());
    let is_notable = |it: &&Verdict| it.key.kind.is_ours() || it.fleet.is_some() || it.findings != Findings::default();
    let rows = engine.verdicts().filter(is_notable).map(|verdict| {
        let Findings { refusals, warnings: own } = &verdict.findings;
        let message = |field: &FieldPath, text: &str| Message {
            text: verdict.locate(field, text),
            place: verdict.origin.place_of(field),
        };
        let mut warnings: Vec<_> = own.iter().map(|it| message(&it.field, &it.message)).collect();
        for UnreachableRule { source, message: text } in
            unreachable.remove(&verdict.key.to_string()).unwrap_or_default()
        {
            if !own.iter().any(|it| it.is_of_unreachable_rule && it.field.to_string() == source.field) {
                let of_rule = (source.line > 0)
                    .then(|| Location { file: Path::new(&source.file).into(), line: Some(source.line) });
                warnings.push(Message { text, place: of_rule.or(verdict.origin.start()) });
            }
        }
        warnings.extend(idle.iter().filter(|it| it.0.key == verdict.key).map(|(_, field, text)| message(field, text)));
        let state = match verdict.is_accepted() {
            true if verdict.key.kind == Kind::Ingress && verdict.fleet.is_none() => State::Skipped,
            true => State::Accepted,
            false if partial.contains(&verdict.key) => State::ServedInPart,
            false => State::Refused,
        };
        Row { verdict, state, refusals: refusals.iter().map(|it| message(&it.field, &it.message)).collect(), warnings }
    });
    rows.collect()
}
