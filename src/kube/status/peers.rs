//! Each follower reports the state of its Envoys to the leader through a Lease of its own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde_json::{json, value::RawValue};
use tokio::{sync::mpsc, time};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::sync_status::{Summaries, SyncStatus, summarise};
use crate::{
    common::{FleetId, Name},
    kube::{
        api::{Reply, force_apply, record_metadata},
        backoff::Backoff,
        context::Context,
        election::{duration_of, held_now},
        reflect::{Presence, Reflector, WatchBatch},
        store::History,
    },
};

const LABEL: &str = "fleetgate.dev/replica";
const ANNOTATION: &str = "fleetgate.dev/envoys";
const BATCH_WINDOW: Duration = Duration::from_millis(50);

fn lease_name(context: &Context) -> String {
    format!("fleetgate-replica-{}", context.identity)
}

/// Keeps this replica's report in its Lease. The leader has no such Lease, and neither has a replica without Envoys.
pub async fn report_envoys(context: Arc<Context>, shutdown: CancellationToken) -> anyhow::Result<()> {
    let mut reported = Summaries::new();
    let reporting = async {
        let (mut streams, mut is_leading) = (context.control.registry.changes(), context.is_leading.subscribe());
        let (mut renew_at, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let leads = *is_leading.borrow_and_update();
            let summaries = if leads { Summaries::new() } else { summarise(&context.control.registry) };
            if summaries != reported || (!summaries.is_empty() && renew_at <= Instant::now()) {
                if let Err(error) = publish(&context, &summaries).await {
                    let wait = backoff.next();
                    if backoff.is_new() {
                        warn!("cannot report this replica's Envoys to the leader, and will try again: {error}");
                    }
                    time::sleep(wait).await;
                    continue;
                }
                (reported, backoff) = (summaries, Backoff::default());
                renew_at = Instant::now() + context.settings.lease_duration / 3;
            }
            tokio::select! {
                _ = streams.changed() => time::sleep(BATCH_WINDOW).await,
                _ = is_leading.changed() => {}
                () = time::sleep_until(renew_at.into()), if !reported.is_empty() => {}
            }
        }
    };
    shutdown.run_until_cancelled(reporting).await;
    if !reported.is_empty() {
        _ = publish(&context, &Summaries::new()).await;
    }
    Ok(())
}

async fn publish(context: &Context, summaries: &Summaries) -> Reply<()> {
    let name = lease_name(context);
    if summaries.is_empty() {
        return context.leases().delete(&name, None).await;
    }
    let metadata = record_metadata(&name, LABEL, ANNOTATION, json!(summaries).to_string());
    force_apply(&context.own_namespace_api(), &name, &Lease { metadata, spec: Some(held_now(context)) }).await.map(drop)
}

type Report = (Name, Option<Lease>);

pub async fn watch(context: &Context, sender: mpsc::Sender<WatchBatch<Report>>) {
    let convert = |name, raw: Option<&RawValue>| Some((name, raw.and_then(|raw| serde_json::from_str(raw.get()).ok())));
    let collection = context.leases().labelled(LABEL);
    Reflector {
        collection,
        timeout: context.settings.watch_timeout,
        last_response: None,
        presence: Presence::Required,
        convert,
        sender,
    }
    .run()
    .await;
}

#[derive(Default)]
struct Peer {
    summaries: Summaries,
    min_revisions: HashMap<String, u64>,
    version: String,
    expires_at: Option<Instant>,
}

#[derive(Default)]
pub struct Peers(BTreeMap<Arc<str>, Peer>);

impl Peers {
    pub fn update(&mut self, batch: Option<WatchBatch<Report>>, context: &Context) {
        for (Name { name, .. }, lease) in batch.into_iter().flat_map(|batch| batch.changes) {
            let Some(lease) = lease.filter(|_| *name != lease_name(context)) else {
                self.0.remove(&name);
                continue;
            };
            let peer = self.0.entry(name).or_default();
            let report = lease.annotations().get(ANNOTATION).map_or("", String::as_str);
            peer.summaries = serde_json::from_str(report).unwrap_or_default();
            peer.min_revisions.retain(|fleet, _| peer.summaries.contains_key(fleet));
            peer.version = lease.resource_version().unwrap_or_default();
            peer.expires_at = Some(Instant::now() + duration_of(&lease.spec.unwrap_or_default()));
        }
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.0.values().filter_map(|peer| peer.expires_at).min()
    }

    /// Forgets the replicas that stopped renewing their Leases. Such a replica is presumed dead, and its Envoys will
    /// connect to another.
    pub async fn drop_expired(&mut self, context: &Context) {
        let expired: Vec<_> = self.0.extract_if(.., |_, peer| peer.expires_at <= Some(Instant::now())).collect();
        for (name, peer) in expired {
            _ = context.leases().delete(&name, Some(&peer.version)).await;
        }
    }

    pub fn sync_status(&mut self, fleet: &FleetId, own: &Summaries, history: &History) -> SyncStatus {
        let (fleet, mut sync_status) = (fleet.to_string(), SyncStatus::default());
        own.get(&fleet).into_iter().for_each(|summary| sync_status.add(summary, history, &mut 0));
        for peer in self.0.values_mut() {
            if let Some(summary) = peer.summaries.get(&fleet) {
                sync_status.add(summary, history, peer.min_revisions.entry(fleet.clone()).or_default());
            }
        }
        sync_status
    }
}
