//! The requests that bring one stored object up to date.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use tracing::warn;

use super::conditions::NewStatus;
use crate::{
    api::Key,
    common::text::printable,
    kube::{
        api::{ApiError, CONFLICT, Collection, INVALID, NAME, NOT_FOUND, Reply},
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
        let events = Collection::new(&context.client, "v1", "events").within(&self.key.name.namespace);
        for (reason, message) in news {
            if let Err(error) = events.create(&self.event(reason, message)).await {
                warn!(resource = %self.key, "cannot raise an Event: {error}");
            }
        }
    }

    fn event(&self, reason: &str, message: &str) -> Value {
        let (kind, name) = (self.key.kind, &self.key.name);
        let now = format!("{:.0}", jiff::Timestamp::now());
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", name.name)},
            "involvedObject": {
                "apiVersion": kind.api_version(),
                "kind": kind.as_str(),
                "namespace": &*name.namespace,
                "name": &*name.name,
                "uid": self.uid,
            },
            "type": "Warning",
            "reason": reason,
            "message": printable(message, MAX_EVENT_CHARS),
            "source": {"component": NAME},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        })
    }
}
