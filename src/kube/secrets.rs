//! Decides which Secrets and ConfigMaps to follow. A cluster may hold gigabytes of them, so only those that a resource
//! refers to are fetched.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::core::v1;
use tracing::warn;

use super::{
    api::{CONFLICT, Collection, NAME},
    backoff::Backoff,
    context::Context,
};
use crate::{
    api::{Event, Key, Kind},
    common::Name,
    compile::{Secret, classes_named_by, keys_named_by, secrets_used_by},
    identity::keys,
    ir::SecretRef,
    kube::api::{named, post_params, with_default_timeout},
    revision::revision_of,
};

pub fn root_key_name(namespace: &str) -> Name {
    Name::new(namespace, &format!("{NAME}-keys"))
}

/// Returns the collection that holds this Secret or ConfigMap, or `None` if its namespace is not watched.
pub fn watched_collection(context: &Context, key: &Key) -> Option<Collection> {
    let secret = &key.name;
    let watched = &context.settings.watched_namespaces;
    let is_watched = watched.is_empty()
        || watched.iter().any(|it| *it == *secret.namespace)
        || *secret == root_key_name(&context.namespace);
    is_watched.then(|| context.collection_for(key))
}

/// The Secrets and ConfigMaps that each resource refers to, and the IngressClasses that decide whether those of an
/// Ingress are needed. A resource that refers to none has no entry.
#[derive(Default)]
pub struct SecretReferences {
    latest: HashMap<Key, BTreeSet<Key>>,
    /// These are the references of earlier forms, which may still be served.
    older: HashMap<Key, BTreeSet<Key>>,
}

impl SecretReferences {
    /// Records the references of the event's resource, and returns whether they changed.
    pub fn update(&mut self, context: &Context, event: &Event) -> bool {
        let (key, control) = (event.key(), &context.control);
        let (names, mut older) = (Self::of(context, event), BTreeSet::new());
        if let (Event::Put(object), false) = (event, control.is_loaded()) {
            let store = control.recorder.store();
            let good = store.history.since_last_good(key).filter(|(it, _)| it.revision != revision_of(object));
            older.extend(
                good.and_then(|(it, _)| it.object()).into_iter().flat_map(|it| Self::of(context, &Event::Put(it))),
            );
        }
        let before =
            if names.is_empty() { self.latest.remove(key) } else { self.latest.insert(key.clone(), names.clone()) };
        let has_changed = !older.is_empty() || before.as_ref().unwrap_or(&BTreeSet::new()) != &names;
        older.extend(before.into_iter().flatten().filter(|it| !names.contains(it)));
        if !older.is_empty() {
            self.older.entry(key.clone()).or_default().append(&mut older);
        }
        has_changed
    }

    /// Forgets the references of the earlier forms that are not served, and returns whether there were any.
    pub fn drop_unused_older(&mut self, context: &Context) -> bool {
        let (engine, staging) = (context.control.engine(), context.control.staging());
        // A policy that has been removed may go on guarding a route that is held back.
        let is_served = |key: &Key| {
            engine.verdict(key).is_some_and(|it| it.serves_older_form)
                || staging.holds.get(key).is_some()
                || staging.holds.keeps_guard(key)
        };
        self.older.extract_if(|key, _| !is_served(key)).count() > 0
    }

    fn of(context: &Context, event: &Event) -> BTreeSet<Key> {
        let source = |secret_ref: SecretRef| match secret_ref {
            SecretRef::CookieKey { .. } => Some(root_key_name(&context.namespace)),
            other => other.stored_in().cloned(),
        };
        match event {
            Event::Put(object) => secrets_used_by(object)
                .into_iter()
                .filter_map(source)
                .map(|name| Key { kind: Kind::Secret, name })
                .chain(keys_named_by(object))
                .chain(classes_named_by(object))
                .collect(),
            Event::Delete(_) => BTreeSet::new(),
        }
    }

    pub fn all(&self) -> BTreeSet<&Key> {
        let is_class = |key: &&Key| key.kind == Kind::IngressClass;
        let (of_ingresses, others): (Vec<_>, Vec<_>) =
            self.latest.iter().chain(&self.older).partition(|(user, _)| user.kind == Kind::Ingress);
        let (claimed, mut all): (BTreeSet<_>, BTreeSet<_>) =
            others.into_iter().flat_map(|(_, it)| it).partition(is_class);
        // The Secrets of another controller's Ingresses are never read.
        let ours = of_ingresses.into_iter().filter(|(_, it)| it.iter().any(|key| claimed.contains(key)));
        all.extend(ours.flat_map(|(_, it)| it).filter(|it| !is_class(it)));
        all
    }
}

/// Creates the Secret that holds the root key. Any replica may try. The first one succeeds, and all replicas then read
/// its key.
pub async fn create_root_key(context: &Context) {
    let (name, mut backoff) = (root_key_name(&context.namespace), Backoff::default());
    let Ok(key) = keys::new_root_key().inspect_err(|error| warn!("cannot generate the root key for `oauth2`: {error}"))
    else {
        return;
    };
    let string_data = Some([(Secret::ROOT_KEY.to_owned(), key)].into());
    let secret = v1::Secret { metadata: named(&name.name), immutable: Some(true), string_data, ..Default::default() };
    while let Err(error) = with_default_timeout(context.own_namespace_api().create(&post_params(), &secret)).await {
        match error.code {
            CONFLICT => return,
            0 | 429 | 500.. => tokio::time::sleep(backoff.next()).await,
            _ => return warn!("cannot create Secret {name}, which routes with `oauth2` need: {error}"),
        }
    }
}
