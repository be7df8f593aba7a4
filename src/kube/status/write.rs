//! The requests that bring one stored object up to date.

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
        api::{ApiError, CONFLICT, INVALID, NAME, NOT_FOUND, Reply, in_time, post_params},
        context::Context,
        decode::Head,
        store::Live,
    },
};

/// Only Kusk would remove these, and it is gone.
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
    pub fn new(key: Key, live: &Live, status: Option<NewStatus>) -> Option<Self> {
        let others: Vec<_> =
            live.finalizers.iter().filter(|it| !KUSK_FINALIZERS.contains(&it.as_str())).cloned().collect();
        let is_stuck = live.is_deleting && others.len() < live.finalizers.len();
        let edit = if is_stuck { Edit::Finalizers(others) } else { Edit::Status(status?) };
        Some(Self { key, uid: live.uid.clone(), version: live.version, edit })
    }

    pub async fn send(&self, context: &Context) -> Reply<()> {
        // The write holds only for the object as we saw it.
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
        let collection = context.beside(&self.key);
        let stored = match collection.merge_raw(&self.key.name.name, subresource, &patch).await {
            // The watch is about to bring what changed.
            Err(error) if [NOT_FOUND, CONFLICT].contains(&error.code) => return Ok(()),
            other => other?,
        };
        let Edit::Status(status) = &self.edit else { return Ok(()) };
        context.health.status_writes.fetch_add(1, Relaxed);
        let written = Live::from(Head::of(&stored));
        if let Some(live) = context.store.lock().objects.get_mut(&self.key).filter(|it| it.version < written.version) {
            (live.version, live.status) = (written.version, written.status);
        }
        self.raise_events(context, &status.news).await;
        Ok(())
    }

    /// If the API server finds the object invalid, Events are the only way left to tell its author anything.
    pub async fn report_failure(&self, context: &Context, error: &ApiError) {
        if let (Edit::Status(status), INVALID) = (&self.edit, error.code) {
            let cause =
                format!("the API server refuses this object's status; update the CRDs, or correct this: {error}");
            self.raise_events(context, &[&status.news[..], &[("StatusRejected".to_owned(), cause)]].concat()).await;
        }
    }

    async fn raise_events(&self, context: &Context, news: &[(String, String)]) {
        let events = Api::namespaced(context.client.clone(), &self.key.name.namespace);
        for (reason, message) in news {
            if let Err(error) = in_time(events.create(&post_params(), &self.event(reason, message))).await {
                warn!(resource = %self.key, "cannot raise an Event: {error}");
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
