//! This module finds the changes between two inputs that affect traffic, and that their routings do not show.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    gap::{Cause, Gap},
    input::Input,
};
use crate::{
    api::{Key, Kind, Object},
    common::Name,
    compile::{SERVICE_NAME_LABEL, Secret},
    engine::Engine,
    files::ForeignRole,
};

/// Returns a gap for each skipped resource that changes. `gaps` has those of each input.
pub fn changes_of_skipped(gaps: [&[Gap]; 2]) -> Vec<Gap> {
    let mut all = Vec::new();
    let [old, new] = gaps.map(|it| {
        it.iter().filter(|it| it.cause == Cause::Skipped).map(|it| (&it.subject, it)).collect::<BTreeMap<_, _>>()
    });
    for subject in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&old, &new].map(|it| it.get(subject));
        if let Some(gap) =
            after.or(before).filter(|_| before.map(|it| it.fingerprint) != after.map(|it| it.fingerprint))
        {
            let message =
                format!("{}, and it is {}; review that change yourself", gap.message, change_of(before, after));
            all.push(Gap::new(Cause::Changed, subject, message, after.and_then(|it| it.place.clone())));
        }
    }
    all
}

/// Returns a gap for each Secret, Service or the like that changes while routes use it.
pub fn changes_of_content(inputs: [(&Input, &Engine); 2]) -> Vec<Gap> {
    let mut all = Vec::new();
    let needed_by_both = inputs.map(|(_, engine)| engine.prerequisites());
    let [old, new] = inputs.map(|(input, _)| {
        let opaque = input.objects.iter().filter(|it| is_opaque(it));
        opaque.map(|it| (it.key(), it)).collect::<BTreeMap<_, _>>()
    });
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&old, &new].map(|it| it.get(key));
        // A resource that comes or goes with the routes that need it shows in their changes.
        let needed = before.or(after).map(|it| needed_as(it));
        let stays_needed = needed.is_some_and(|key| needed_by_both.iter().all(|it| it.contains_key(&key)));
        if stays_needed && before.map(|it| &it.content) != after.map(|it| &it.content) {
            let message = format!(
                "{key} is {}, and `diff` does not compare its content; review that change yourself",
                change_of(before, after)
            );
            all.push(Gap::new(Cause::Changed, key, message, after.and_then(|it| it.origin.start())));
        }
    }
    all
}

/// Returns a gap for each cert-manager Certificate that is edited or removed while its Secret stays in use.
pub fn changes_of_certificates(old: &Input, new: &Input, new_engine: &Engine) -> Vec<Gap> {
    let needed = new_engine.prerequisites();
    let changed = old.foreign.iter().filter_map(|before| {
        let ForeignRole::Certificate { secret, .. } = &before.role else { return None };
        let secret = Key { kind: Kind::Secret, name: Name::new(&before.name.namespace, secret) };
        let after = new
            .foreign
            .iter()
            .find(|it| (&it.group, &it.kind, &it.name) == (&before.group, &before.kind, &before.name));
        if !needed.contains_key(&secret) || after.is_some_and(|it| it.fingerprint == before.fingerprint) {
            return None;
        }
        let subject = format!("{}.{} {}", before.kind, before.group, before.name);
        let message = format!(
            "{subject} is {}, and {secret}, which it issued, is still in use; review that change yourself",
            change_of(Some(before), after)
        );
        Some(Gap::new(Cause::Changed, subject, message, after.and_then(|it| it.place.clone())))
    });
    changed.collect()
}

/// Returns a gap if the input, which is compared with a server, has resources whose content no server reports.
pub fn unchecked_content(input: &Input) -> Option<Gap> {
    let message = "the Services, EndpointSlices, Secrets and CAs in the files were not compared with the server's; \
                   compare two sets of files to see whether they change";
    let gap = Gap::new(Cause::Unchecked, "Services, EndpointSlices and Secrets", message.to_owned(), None);
    input.objects.iter().any(|it| is_opaque(it)).then_some(gap)
}

pub(super) fn change_of<T>(before: Option<T>, after: Option<T>) -> &'static str {
    match (before, after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "edited",
    }
}

/// Tells whether the object affects requests through content that no routing holds.
pub(super) fn is_opaque(object: &Object) -> bool {
    match object.key().kind {
        Kind::Secret | Kind::Service | Kind::EndpointSlice => true,
        Kind::ConfigMap => object.content.contains(Secret::ROOTS),
        _ => false,
    }
}

/// Returns the resource that a route names in order to use this one.
fn needed_as(object: &Object) -> Key {
    match object.labels.get(SERVICE_NAME_LABEL).filter(|_| object.key().kind == Kind::EndpointSlice) {
        Some(service) => Key { kind: Kind::Service, name: Name::new(&object.key().name.namespace, service) },
        None => object.key().clone(),
    }
}
