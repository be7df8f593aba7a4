//! Which Secrets and ConfigMaps to watch. A cluster may hold gigabytes of them, so each that a resource names has a watch of its own,
//! and no other is ever read.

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
    kube::api::{in_time, named, post_params},
};

pub fn root_key_name(namespace: &str) -> Name {
    Name::new(namespace, &format!("{NAME}-keys"))
}

/// `None` for a namespace that is not watched.
pub fn beside(context: &Context, key: &Key) -> Option<Collection> {
    let secret = &key.name;
    let watched = &context.settings.watched_namespaces;
    let is_in_reach = watched.is_empty()
        || watched.iter().any(|it| *it == *secret.namespace)
        || *secret == root_key_name(&context.namespace);
    is_in_reach.then(|| context.beside(key))
}

/// Of each resource that names any.
#[derive(Default)]
pub struct Needs(HashMap<Key, BTreeSet<Key>>);

impl Needs {
    /// True if they have changed.
    pub fn note(&mut self, context: &Context, event: &Event) -> bool {
        let source = |usage: SecretRef| match usage {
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

/// Any replica may try. The first one's key stays, and all read that.
pub async fn make_root_key(context: &Context) {
    let (name, mut backoff) = (root_key_name(&context.namespace), Backoff::default());
    let Ok(key) = keys::new_root_key().inspect_err(|error| warn!("cannot make a key: {error}")) else { return };
    let string_data = Some([(Secret::ROOT_KEY.to_owned(), key)].into());
    let secret = v1::Secret { metadata: named(&name.name), immutable: Some(true), string_data, ..Default::default() };
    while let Err(error) = in_time(context.own().create(&post_params(), &secret)).await {
        match error.code {
            CONFLICT => return,
            0 | 429 | 500.. => tokio::time::sleep(backoff.next()).await,
            _ => return warn!("cannot create Secret {name}, which routes with `oauth2` need: {error}"),
        }
    }
}
