//! Stores small records in the annotations of Leases, for a replica that starts later and could not work them out again.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::sleep;
use tracing::warn;

use super::{
    api::{FORBIDDEN, Reply, record_metadata},
    backoff::Backoff,
    context::Context,
};
use crate::kube::api::force_apply;

const BATCH_WINDOW: Duration = Duration::from_millis(100);

/// Maps the name of each Lease to the text of its record.
pub type Records = BTreeMap<String, String>;

pub struct RecordStore {
    pub label: &'static str,
    pub annotation: &'static str,
    /// This says in a log message what the records are.
    pub subject: &'static str,
}

impl RecordStore {
    /// Keeps the Leases in step with what `wanted` returns. It runs on the leader until its future is dropped.
    pub async fn run_writer(&self, context: &Context, wanted: fn(&Context) -> Records) -> anyhow::Result<()> {
        let (mut stored, mut batches) = (self.read(context).await, context.control.batches());
        let mut backoff = Backoff::default();
        loop {
            let revision = context.control.revision();
            if let Err(error) = self.store(context, wanted(context), &mut stored).await {
                let wait = backoff.next();
                if backoff.is_new() {
                    warn!("cannot store {}, and will try again: {error}", self.subject);
                }
                sleep(wait).await;
                continue;
            }
            backoff = Backoff::default();
            while context.control.revision() == revision {
                batches.changed().await?;
            }
            sleep(BATCH_WINDOW).await;
        }
    }

    pub async fn read(&self, context: &Context) -> Records {
        let mut backoff = Backoff::default();
        loop {
            let error = match self.read_once(context).await {
                Ok(records) => return records,
                Err(error) => error,
            };
            let wait = backoff.next();
            if backoff.is_new() {
                warn!("cannot read {} from the API server: {error}", self.subject);
            }
            // A replica that may not read Leases can still serve.
            if error.code == FORBIDDEN {
                return Records::new();
            }
            sleep(wait).await;
        }
    }

    async fn read_once(&self, context: &Context) -> Reply<Records> {
        let (leases, mut records, mut token) = (context.leases().labelled(self.label), Records::new(), String::new());
        loop {
            let page = leases.page(&token).await?;
            records.extend(page.items.iter().flatten().filter_map(|lease| {
                let metadata = serde_json::from_str::<Lease>(lease.get()).ok()?.metadata;
                Some((metadata.name?, metadata.annotations?.remove(self.annotation)?))
            }));
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(records);
            }
        }
    }

    /// Writes and deletes Leases to match `wanted`. A Lease that cannot be written does not block the others.
    async fn store(&self, context: &Context, wanted: Records, stored: &mut Records) -> Reply<()> {
        let (leases, mut outcome) = (context.leases(), Ok(()));
        for name in stored.keys().filter(|name| !wanted.contains_key(*name)).cloned().collect::<Vec<_>>() {
            outcome = outcome.and(leases.delete(&name, None).await.map(|()| _ = stored.remove(&name)));
        }
        for (name, text) in wanted {
            if stored.get(&name) != Some(&text) {
                let lease =
                    Lease { metadata: record_metadata(&name, self.label, self.annotation, text.clone()), spec: None };
                outcome = outcome.and(
                    force_apply(&context.own_namespace_api(), &name, &lease)
                        .await
                        .map(|_| _ = stored.insert(name, text)),
                );
            }
        }
        outcome
    }
}
