//! A row is what `check` says about one resource.

use std::{collections::BTreeSet, path::Path};

use crate::{
    api::{FieldPath, Findings, Kind, Location, Reason},
    engine::{Engine, Verdict},
    inspect::{
        UnreachableRule, config_dump,
        proto::{FleetRouting, Routing, Rule, action, role},
        unreachable,
    },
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
pub fn rows(engine: &Engine) -> Vec<Row<'_>> {
    let routing = config_dump(engine);
    let (mut unreachable, serving, idle) =
        (unreachable(&routing), serving_routes(&routing), engine.idle_https_redirects());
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
            false if serves_the_rest(verdict, engine, &routing, &serving) => State::ServedInPart,
            false => State::Refused,
        };
        Row { verdict, state, refusals: refusals.iter().map(|it| message(&it.field, &it.message)).collect(), warnings }
    });
    rows.collect()
}

/// Returns the routes that have a rule which Envoy gets, and which does not just answer with an error.
fn serving_routes(routing: &Routing) -> BTreeSet<String> {
    let rules = routing.fleets.iter().flat_map(FleetRouting::hosts).flat_map(|(_, host)| &host.rules);
    let serves = |rule: &&Rule| {
        let is_error =
            rule.action.as_ref().is_none_or(|it| [action::CLOSED, action::REFUSE].contains(&it.kind.as_str()));
        rule.is_written() && !is_error
    };
    let mut resources: Vec<_> = rules.filter(serves).filter_map(|it| it.resource.as_ref()).collect();
    resources.dedup();
    resources.into_iter().map(ToString::to_string).collect()
}

fn serves_the_rest(verdict: &Verdict, engine: &Engine, routing: &Routing, serving_routes: &BTreeSet<String>) -> bool {
    let fleet = || routing.fleet(&verdict.fleet.as_ref()?.to_string());
    match verdict.key.kind {
        Kind::EnvoyFleet => fleet().is_some_and(|it| !fails_every_request(it)),
        Kind::Gateway | Kind::ListenerSet => {
            engine.parent(&verdict.key).is_some_and(|it| it.listeners.iter().any(|it| it.serves()))
        }
        kind if kind.is_policy() => verdict.findings.refusals.iter().all(|it| it.reason == Reason::Conflicted),
        _ => serving_routes.contains(&verdict.key.to_string()),
    }
}

/// A fleet answers 500 on every host if its TLS settings or its check of clients cannot be built.
fn fails_every_request(fleet: &FleetRouting) -> bool {
    let fails_all = |rule: &Rule| {
        rule.role == role::PRE_ROUTE
            && rule.headers.is_empty()
            && rule.action.as_ref().is_some_and(|it| it.status == 500)
    };
    fleet.hosts().next().is_some() && fleet.hosts().all(|(_, host)| host.rules.iter().any(fails_all))
}
