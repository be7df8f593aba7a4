//! This module finds the gaps of one input.

use std::collections::BTreeSet;

use super::{
    gap::{Cause, Gap},
    input::Input,
};
use crate::{
    api::{Key, Kind, Location, Object, Reason},
    cli::migration::Migration,
    common::{FleetId, Name, text::counted},
    compile::{Platform, keys_named_by},
    engine::{Engine, Verdict},
    files::{ForeignResource, ForeignRole},
};

/// A message names this many of the resources that need an absent one.
const MAX_NAMED_USERS: usize = 3;

/// Returns what the input lacks, what it routes through other controllers, and what is assumed in its place.
pub fn gaps(input: &Input, engine: &Engine) -> Vec<Gap> {
    let mut all = absent_resources(input, engine);
    let lacking: BTreeSet<_> = all.iter().filter(|it| it.is_blocking()).flat_map(|it| it.needed_by.clone()).collect();
    let of_other_controllers = input.objects.iter().filter(|it| !lacking.contains(it.key()));
    all.extend(of_other_controllers.filter_map(|it| skipped_object(it, engine)));
    all.extend(input.foreign.iter().filter_map(skipped_kind));
    all.extend(engine.wanted_discoveries().0.into_values().map(|it| {
        let message = format!("the provider {} is assumed to answer with a valid discovery document", it.issuer);
        Gap::new(Cause::Assumed, &it.issuer, message, None)
    }));
    all.sort_by_key(|it| it.cause);
    all
}

fn absent_resources(input: &Input, engine: &Engine) -> Vec<Gap> {
    let options = engine.options();
    let authorities = authority_config_maps(input);
    let of_fleets: BTreeSet<_> =
        engine.fleets().flat_map(|it| &it.fleet.tls.certificates).map(|(secret, _)| secret).collect();
    let mut all = Vec::new();
    for (key, mut users) in engine.prerequisites().into_iter().filter(|(key, _)| !engine.knows(key)) {
        // With files, a Service that is not written is looked up in DNS, and a Namespace has no labels.
        let is_optional = options.platform == Platform::Files && matches!(key.kind, Kind::Service | Kind::Namespace);
        users.retain(|it| !options.assumes_references || it.kind != Kind::Ingress);
        if is_optional || users.is_empty() {
            continue;
        }
        let may_be_assumed =
            key.kind == Kind::Secret || users.iter().all(|it| authorities.contains(&(it, key.name.clone())));
        let (cause, message) = match (may_be_assumed, &options.assumed_secrets) {
            (true, Some(_)) => {
                let is_unnamed = of_fleets.contains(&key.name)
                    && engine.certificate(&key.name).is_some_and(|it| it.names.is_empty());
                let names = if is_unnamed { ", with a certificate for every host" } else { "" };
                (Cause::Assumed, format!("{key} is assumed to exist and to be valid{names}"))
            }
            _ => {
                let flag = if may_be_assumed { ", or pass --assume-secrets" } else { "" };
                let users = named(&users);
                (
                    Cause::Absent,
                    format!("{key} is not in the input, so {users} cannot be judged; add its manifest{flag}"),
                )
            }
        };
        all.push(Gap { needed_by: users.clone(), ..Gap::new(cause, &key, message, first_place(engine, &users)) });
    }
    let has_a_fleet = input.objects.iter().any(|it| it.key().kind == Kind::EnvoyFleet);
    // The fleets that `check` assumes for Ingresses say nothing about the fleet of any other route.
    let has_assumed_fleet = |Verdict { key, fleet, .. }: &Verdict| {
        let is_assumed = |id: &FleetId| Migration::is_assumed(&Key { kind: Kind::EnvoyFleet, name: id.0.clone() });
        let may_get_one = key.kind.is_ours() && key.kind.is_route() && engine.named_fleet(key).is_none();
        options.assumes_references && may_get_one && fleet.as_ref().is_none_or(is_assumed)
    };
    let has_no_fleet = |it: &&Verdict| !has_a_fleet && (it.reason() == Some(Reason::NoFleet) || has_assumed_fleet(it));
    let users: BTreeSet<_> = engine.verdicts().filter(has_no_fleet).map(|it| it.key.clone()).collect();
    if !users.is_empty() {
        let message =
            format!("no EnvoyFleet is in the input, so {} cannot be judged; add the fleets' manifests", named(&users));
        all.push(Gap {
            needed_by: users.clone(),
            ..Gap::new(Cause::Absent, "EnvoyFleet", message, first_place(engine, &users))
        });
    }
    all
}

/// Returns each resource that reads CA certificates from a ConfigMap, with the name of that ConfigMap.
fn authority_config_maps(input: &Input) -> BTreeSet<(&Key, Name)> {
    let users = input.objects.iter().filter(|it| matches!(it.key().kind, Kind::Gateway | Kind::BackendTlsPolicy));
    let named = users.flat_map(|user| keys_named_by(user).into_iter().map(|it| (user.key(), it)));
    named.filter(|(_, it)| it.kind == Kind::ConfigMap).map(|(user, it)| (user, it.name)).collect()
}

fn named(users: &BTreeSet<Key>) -> String {
    let mut names: Vec<_> = users.iter().take(MAX_NAMED_USERS).map(ToString::to_string).collect();
    names.extend((users.len() > MAX_NAMED_USERS).then(|| counted(users.len() - MAX_NAMED_USERS, "more resource")));
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn first_place(engine: &Engine, users: &BTreeSet<Key>) -> Option<Location> {
    users.iter().find_map(|it| engine.verdict(it)?.origin.start())
}

fn skipped_object(object: &Object, engine: &Engine) -> Option<Gap> {
    let key = object.key();
    engine.verdict(key).filter(|it| it.is_accepted() && it.fleet.is_none())?;
    let cause = match key.kind {
        Kind::Ingress => "no fleet in the input claims its class",
        Kind::Gateway => "its GatewayClass is not fleetgate's",
        Kind::ListenerSet => "its Gateway is not fleetgate's",
        kind if kind.is_route() => "none of its `parentRefs` is a Gateway of fleetgate's",
        _ => return None,
    };
    let gap = Gap::new(Cause::Skipped, key, format!("{key} is skipped, since {cause}"), object.origin.start());
    Some(Gap { fingerprint: object.fingerprint ^ u128::from(object.origin.annotations_hash), ..gap })
}

fn skipped_kind(ForeignResource { group, kind, name, place, role, fingerprint }: &ForeignResource) -> Option<Gap> {
    let ForeignRole::Routing = role else { return None };
    let subject = format!("{kind}.{group} {name}");
    let message = format!("{subject} is skipped, since fleetgate does not serve this kind");
    Some(Gap { fingerprint: *fingerprint, ..Gap::new(Cause::Skipped, subject, message, place.clone()) })
}

/// Returns a gap for each resource that is refused for the fault or the absence of another, such as a ReferenceGrant,
/// unless one of `known` explains that. The resource answers 500 or nothing, whatever it says itself.
pub fn unresolved_references(engine: &Engine, known: &[Gap]) -> Vec<Gap> {
    let explained: BTreeSet<_> = known.iter().filter(|it| it.is_blocking()).flat_map(|it| &it.needed_by).collect();
    let is_unresolved = |reason: Reason| {
        (reason.is_about_a_reference() && reason != Reason::BackendNotAllowed)
            || matches!(reason, Reason::FleetNotFound | Reason::TargetNotFound)
    };
    let unexplained = engine.verdicts().filter(|it| !explained.contains(&it.key));
    let found = unexplained.filter_map(|Verdict { key, findings, origin, .. }| {
        let refusal = findings.refusals.iter().find(|it| is_unresolved(it.reason))?;
        let message = format!("{key} cannot be judged, since {}", refusal.message);
        let gap = Gap::new(Cause::Absent, key, message, origin.place_of(&refusal.field));
        Some(Gap { needed_by: [key.clone()].into(), ..gap })
    });
    found.collect()
}
