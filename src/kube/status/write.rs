//! Writes the status or the finalizers of one object, and creates its Events.

use std::sync::atomic::Ordering::Relaxed;

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Api;
use serde_json::json;
use tracing::warn;

use super::conditions::NewStatus;
use crate::{
    api::Key,
    common::text::printable,
    kube::{
        api::{ApiError, CONFLICT, INVALID, NAME, NOT_FOUND, Reply, post_params, with_default_timeout},
        context::Context,
        decode::PartialObject,
        store::CachedObject,
    },
};

/// fleetgate removes these finalizers because it replaces Kusk, and no other controller would remove them.
const KUSK_FINALIZERS: [&str; 3] =
    ["gateway.kusk.io/envoyfleetfinalizer", "gateway.kusk.io/apifinalizer", "gateway.kusk.io/srfinalizer"];
const MAX_EVENT_CHARS: usize = 900;

enum Edit {
    Status(NewStatus),
    Finalizers(Vec<String>),
}

pub struct Write {
    pub key: Key,
    uid: String,
    version: u128,
    edit: Edit,
}

impl Write {
    pub fn new(key: Key, cached: &CachedObject, status: Option<NewStatus>) -> Option<Self> {
        let others: Vec<_> =
            cached.finalizers.iter().filter(|it| !KUSK_FINALIZERS.contains(&it.as_str())).cloned().collect();
        let is_stuck = cached.is_deleting && others.len() < cached.finalizers.len();
        let edit = if is_stuck { Edit::Finalizers(others) } else { Edit::Status(status?) };
        Some(Self { key, uid: cached.uid.clone(), version: cached.version, edit })
    }

    pub async fn send(&self, context: &Context) -> Reply<()> {
        if let Edit::Status(NewStatus { value: serde_json::Value::Null, new_faults }) = &self.edit {
            self.create_events(context, new_faults).await;
            return Ok(());
        }
        // The resource version is a precondition, because the patch is valid only for the object as it was cached.
        let mut patch = json!({"metadata": {"resourceVersion": self.version.to_string()}});
        let subresource = match &self.edit {
            Edit::Status(status) => {
                patch["status"] = status.value.clone();
                Some("status")
            }
            Edit::Finalizers(remaining) => {
                patch["metadata"]["finalizers"] = json!(remaining);
                None
            }
        };
        let collection = context.collection_for(&self.key);
        let stored = match collection.merge_raw(&self.key.name.name, subresource, &patch).await {
            Err(error) => {
                // The Events of an Ingress are due again with the next try.
                context.store.lock().objects.entry(self.key.clone()).and_modify(|it| it.reported = 0);
                // An object that was changed or deleted needs no retry, since the watch is about to deliver that change.
                return if [NOT_FOUND, CONFLICT].contains(&error.code) { Ok(()) } else { Err(error) };
            }
            Ok(stored) => stored,
        };
        let Edit::Status(status) = &self.edit else { return Ok(()) };
        context.health.status_writes.fetch_add(1, Relaxed);
        let written = CachedObject::from(PartialObject::of(&stored));
        if let Some(cached) = context.store.lock().objects.get_mut(&self.key).filter(|it| it.version < written.version)
        {
            (cached.version, cached.status) = (written.version, written.status);
        }
        self.create_events(context, &status.new_faults).await;
        Ok(())
    }

    /// Creates Events if the API server rejects the status as invalid, because they are then the only way to inform the
    /// object's author.
    pub async fn report_failure(&self, context: &Context, error: &ApiError) {
        if let (Edit::Status(status), INVALID) = (&self.edit, error.code) {
            let cause =
                format!("the API server refuses this object's status; update the CRDs, or correct this error: {error}");
            self.create_events(context, &[&status.new_faults[..], &[("StatusRejected".to_owned(), cause)]].concat())
                .await;
        }
    }

    async fn create_events(&self, context: &Context, new_faults: &[(String, String)]) {
        let events = Api::namespaced(context.client.clone(), &self.key.name.namespace);
        for (reason, message) in new_faults {
            if let Err(error) = with_default_timeout(events.create(&post_params(), &self.event(reason, message))).await
            {
                warn!(resource = %self.key, "cannot create an Event for the resource: {error}");
            }
        }
    }

    fn event(&self, reason: &str, message: &str) -> Event {
        let (kind, name, now) = (self.key.kind, &self.key.name, Time(jiff::Timestamp::now()));
        Event {
            metadata: ObjectMeta { generate_name: Some(format!("{}-", name.name)), ..Default::default() },
            involved_object: ObjectReference {
                api_version: Some(kind.api_version().to_owned()),
                kind: Some(kind.as_str().to_owned()),
                namespace: Some(name.namespace.to_string()),
                name: Some(name.name.to_string()),
                uid: Some(self.uid.clone()),
                ..Default::default()
            },
            type_: Some("Warning".to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(printable(message, MAX_EVENT_CHARS)),
            source: Some(EventSource { component: Some(NAME.to_owned()), host: None }),
            count: Some(1),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            ..Default::default()
        }
    }
}
