//! This module finds the edits of fleetgate's own resources whose effect a diff does not show.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    edited_fields::{Field, edited_fields},
    gap::{Cause, Gap},
    input::Input,
    unseen_changes::{change_of, is_opaque},
};
use crate::{
    api::{Key, Kind, Object, policy::REQUIRES_POLICY},
    common::{
        FleetId,
        text::{counted, listed, printable},
    },
    engine::Engine,
    inspect::diff::Diff,
};

const MAX_NAMED_FIELDS: usize = 10;
const MAX_FIELD_CHARS: usize = 120;

/// A routing describes these fields of an EnvoyFleet. Any other field, including one that is added later, is named.
const FOLLOWED_FLEET_FIELDS: [&str; 22] = [
    "accesslog",
    "agent",
    "connections",
    "default",
    "domains",
    "external",
    "front",
    "hostOwnership",
    "ingressClasses",
    "ingressNginxConfigMap",
    "ipFamily",
    "managed",
    "namespaceSelector",
    "paths",
    "rateLimitService",
    "routeSelector",
    "routeTables",
    "service",
    "servicePatch",
    "telemetry",
    "tls",
    "tunnel",
];

/// No routing holds the value of a field with one of these names, whatever its kind and its depth are.
const UNFOLLOWED_KEYS: [&str; 5] =
    ["caCertificateRefs", "caSecretRef", "clientCertificateRef", "client_secret", "parametersRef"];

/// Returns a gap for each resource that differs between the inputs in a way that `diff` has not followed.
pub fn unfollowed_edits(inputs: [(&Input, &Engine); 2], diff: &Diff) -> Vec<Gap> {
    let engines = inputs.map(|(_, engine)| engine);
    let (shown, unshown, needed) =
        (shown_resources(diff), Unshown::find(engines, diff), engines.map(Engine::prerequisites));
    let [old, new] = inputs.map(|(input, _)| {
        input.objects.iter().filter(|it| !is_opaque(it)).map(|it| (it.key(), &**it)).collect::<BTreeMap<_, _>>()
    });
    let gap = |key: &Key| {
        let [before, after] = [&old, &new].map(|it| it.get(key).copied());
        let is_unused = key.kind == Kind::ConfigMap && !needed.iter().any(|it| it.contains_key(key));
        if is_unused || before.map(|it| it.fingerprint) == after.map(|it| it.fingerprint) {
            return None;
        }
        let fields = before.zip(after).map(|(old, new)| edited_fields(old, new)).unwrap_or_default();
        let unfollowed: BTreeSet<_> = fields.iter().filter_map(|it| unfollowed_part(before?, it)).collect();
        let [was_refused, is_refused] = engines.map(|it| it.verdict(key).is_some_and(|it| !it.is_accepted()));
        let is_shown = shown.contains(&key.to_string())
            || (key.kind.is_fleet() && diff.fleets.iter().any(|it| it.id == FleetId(key.name.clone()).to_string()));
        let has_duplicates = before.iter().chain(&after).any(|it| !it.duplicates.is_empty());

        let (fields, cause) = if was_refused && is_refused && (!fields.is_empty() || has_duplicates) {
            (fields, "it is refused on both sides, so `diff` cannot tell what it would serve")
        } else if was_refused && after.is_none() && !is_shown {
            (fields, "it was refused, so `diff` cannot tell what it would have served")
        } else if !unfollowed.is_empty() {
            (unfollowed, "`diff` does not follow such an edit")
        } else if !is_shown && unshown.may_come_from(key.kind) {
            (fields, "Envoy's configuration changes in a way that `diff` does not show")
        } else {
            return None;
        };
        let message = format!(
            "{key} is {}{}, and {cause}; review that change yourself",
            change_of(before, after),
            named(&fields)
        );
        Some(Gap::new(Cause::Changed, key, message, after.and_then(|it| it.origin.start())))
    };
    old.keys().chain(new.keys()).copied().collect::<BTreeSet<_>>().into_iter().filter_map(gap).collect()
}

/// Returns the start of an edited field, up to the key that no routing describes, if it has such a key.
fn unfollowed_part(old: &Object, field: &Field) -> Option<Field> {
    let is_of_fleet = old.key().kind == Kind::EnvoyFleet;
    let length = match Vec::from_iter(field.iter().map(String::as_str))[..] {
        // A route that gains the annotation loses no protection.
        ["metadata", "annotations", REQUIRES_POLICY] if old.required_policies.is_some() => 3,
        ["spec", "connections", "maxConnections" | "memoryLimit", ..] if is_of_fleet => 3,
        ["spec", name, ..] if is_of_fleet && !FOLLOWED_FLEET_FIELDS.contains(&name) => 2,
        _ => field.iter().position(|it| UNFOLLOWED_KEYS.contains(&it.as_str()))? + 1,
    };
    Some(field.iter().take(length).cloned().collect())
}

fn named(fields: &BTreeSet<Field>) -> String {
    let names = fields.iter().take(MAX_NAMED_FIELDS).map(|it| printable(&it.join("."), MAX_FIELD_CHARS));
    match fields.len() {
        0 => String::new(),
        1..=MAX_NAMED_FIELDS => format!(" in {}", listed(names, "and")),
        count => format!(" in {}, among {}", listed(names, "and"), counted(count, "field")),
    }
}

/// Returns the routes and the policies that a diff names.
fn shown_resources(diff: &Diff) -> BTreeSet<String> {
    let requests = diff.fleets.iter().flat_map(|it| &it.requests);
    let effects = requests.flat_map(|it| it.before.iter().chain(&it.after));
    let policies = effects.clone().flat_map(|it| &it.policies).map(|it| it.source.clone());
    let routes = effects.flat_map(|it| &it.resource).chain(diff.resources.iter().map(|it| &it.resource));
    routes.map(ToString::to_string).chain(policies).collect()
}

/// This records what differs in the IR of the fleets for which a diff shows nothing.
#[derive(Default)]
struct Unshown {
    has_any_difference: bool,
    has_other_clusters_or_secrets: bool,
}

impl Unshown {
    fn find([old, new]: [&Engine; 2], diff: &Diff) -> Self {
        let mut found = Self::default();
        for before in old.fleets().filter(|view| !diff.fleets.iter().any(|it| it.id == view.id.to_string())) {
            let Some(after) = new.fleet(before.id) else { continue };
            found.has_any_difference |= before.ir != after.ir;
            found.has_other_clusters_or_secrets |=
                before.ir.clusters != after.ir.clusters || before.ir.secrets != after.ir.secrets;
        }
        found
    }

    /// A route's rules are compared by their effect on requests, so reordering or renaming them is no difference.
    fn may_come_from(&self, kind: Kind) -> bool {
        if kind.is_route() { self.has_other_clusters_or_secrets } else { self.has_any_difference }
    }
}
