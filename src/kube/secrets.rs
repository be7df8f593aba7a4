//! Decides which Secrets and ConfigMaps to watch. A cluster may hold gigabytes of them, so each one that a resource
//! refers to has its own watch, and no other is ever read.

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
    compile::{Secret, keys_named_by, secrets_used_by},
    identity::keys,
    ir::SecretRef,
    kube::api::{named, post_params, with_default_timeout},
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

/// The Secrets and ConfigMaps that each resource refers to. A resource that refers to none has no entry.
#[derive(Default)]
pub struct SecretReferences(HashMap<Key, BTreeSet<Key>>);

impl SecretReferences {
    /// Records the references of the event's resource, and returns whether they changed.
    pub fn update(&mut self, context: &Context, event: &Event) -> bool {
        let source = |secret_ref: SecretRef| match secret_ref {
            SecretRef::CookieKey { .. } => Some(root_key_name(&context.namespace)),
            other => other.stored_in().cloned(),
        };
        let names: BTreeSet<_> = match event {
            Event::Put(object) => secrets_used_by(object)
                .into_iter()
                .filter_map(source)
                .map(|name| Key { kind: Kind::Secret, name })
                .chain(keys_named_by(object))
                .collect(),
            Event::Delete(_) => BTreeSet::new(),
        };
        if names.is_empty() {
            return self.0.remove(event.key()).is_some();
        }
        self.0.insert(event.key().clone(), names.clone()) != Some(names)
    }

    pub fn all(&self) -> BTreeSet<&Key> {
        self.0.values().flatten().collect()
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
