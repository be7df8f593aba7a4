//! Writes the statuses of resources. Only the leader writes, it does so outside the xDS path, and it writes only the
//! statuses that changed.

mod conditions;
mod gateway;
mod ingress;
mod peers;
mod policy;
mod sync_status;
mod write;

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use tokio::{sync::mpsc, time};
use tracing::warn;

pub use self::peers::report_envoys;
use self::{
    conditions::StatusBuilder,
    peers::Peers,
    sync_status::{SyncStatus, summarise},
    write::Write,
};
use super::{backoff::Backoff, context::Context, store::Store};
use crate::{
    api::{Key, Kind},
    common::FleetId,
    engine::{Engine, IngressOwnership},
};

/// This window is long enough for Envoy to acknowledge a change, so that one write reports both the change and the ACK.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
/// One pass makes at most this many writes. The remaining statuses are computed in the next pass, so none is stale when
/// it is sent.
const BATCH_LEN: usize = 200;
const CONCURRENT_WRITES: usize = 8;
/// An Envoy that has just connected has acknowledged nothing. Without this grace period, each new pod and each restart
/// of fleetgate would rewrite the status of every route twice.
const PROGRAMMED_GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tracker {
    sync_status: SyncStatus,
    routes_and_hint: (usize, Option<&'static str>),
    /// These are the addresses of the fleet's Ingresses, and whether those of its adopted classes get them.
    ingress_addresses: (Vec<serde_json::Value>, bool),
    /// A resource that is `Programmed` stays so until this time.
    grace_until: Option<Instant>,
    /// This set holds the fleet's accepted routes that are not known to be programmed.
    awaiting: BTreeSet<Key>,
}

struct Writer<'a> {
    context: &'a Context,
    peers: Peers,
    trackers: HashMap<FleetId, Tracker>,
    /// Each failed write has its own retry time, so that a status that cannot be written does not block the others.
    failed: HashMap<Key, (Instant, Backoff)>,
}

/// Writes statuses until its future is dropped.
pub async fn run_writer(context: &Context) -> anyhow::Result<()> {
    let (sender, mut reports) = mpsc::channel(CONCURRENT_WRITES);
    let writing = async {
        let mut writer = Writer { context, peers: Peers::default(), trackers: HashMap::new(), failed: HashMap::new() };
        // The writer first waits for the other replicas' reports, because `Programmed` could be wrong without their
        // Envoys.
        writer.peers.update(reports.recv().await, context);
        let mut streams = context.control.registry.changes();
        loop {
            time::sleep(BATCH_WINDOW).await;
            streams.mark_unchanged();
            while let Ok(batch) = reports.try_recv() {
                writer.peers.update(Some(batch), context);
            }
            writer.peers.drop_expired(context).await;
            writer.pass().await;
            if !context.store.lock().stale_statuses.is_empty() {
                continue;
            }
            let deadline = writer
                .trackers
                .values()
                .filter_map(|it| it.grace_until)
                .chain(writer.peers.next_expiry())
                .chain(writer.failed.values().map(|(at, _)| *at))
                .min();
            let until_deadline = async { time::sleep_until(deadline.unwrap_or_else(Instant::now).into()).await };
            tokio::select! {
                () = context.status_is_due.notified() => {}
                _ = streams.changed() => {}
                batch = reports.recv() => writer.peers.update(batch, context),
                () = until_deadline, if deadline.is_some() => {}
            }
        }
    };
    tokio::select! {
        () = peers::watch(context, sender) => anyhow::bail!("the watch of the replicas' Leases stopped"),
        never = writing => never,
    }
}

impl Writer<'_> {
    async fn pass(&mut self) {
        let context = self.context;
        let mut retried: HashMap<_, _> = self.failed.extract_if(|_, (at, _)| *at <= Instant::now()).collect();
        context.store.lock().stale_statuses.extend(retried.keys().cloned());
        let sending = stream::iter(self.decide()).map(|write| async move { (write.send(context).await, write) });
        for (outcome, write) in sending.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await {
            let Err(error) = outcome else { continue };
            let mut backoff = retried.remove(&write.key).map(|(_, backoff)| backoff).unwrap_or_default();
            let at = Instant::now() + backoff.next();
            if backoff.is_new() {
                warn!(resource = %write.key, "cannot write the resource's status, and will try again: {error}");
                write.report_failure(context, &error).await;
            }
            self.failed.insert(write.key, (at, backoff));
        }
    }

    fn decide(&mut self) -> Vec<Write> {
        let own = summarise(&self.context.control.registry);
        let mut store = self.context.store.lock();
        let engine = self.context.control.engine();
        let staging = self.context.control.staging();
        self.track_fleets(&own, &mut store, &engine);

        let mut writes = Vec::new();
        while writes.len() < BATCH_LEN
            && let Some(key) = store.stale_statuses.pop_first()
        {
            let (Some(cached), Some(verdict)) = (store.objects.get(&key), engine.verdict(&key)) else { continue };
            let mut untracked = Tracker::default();
            let tracker = verdict.fleet.as_ref().and_then(|id| self.trackers.get_mut(id)).unwrap_or(&mut untracked);
            let builder = StatusBuilder {
                verdict,
                cached,
                sync_status: &tracker.sync_status,
                is_in_grace_period: tracker.grace_until.is_some(),
                hold: staging.holds.get(&key),
            };
            let view = verdict.fleet.as_ref().and_then(|id| engine.fleet(id));
            let mut reported = None;
            let status = match key.kind {
                Kind::Ingress => {
                    let is_own = engine.ingress_ownership(&key) == IngressOwnership::Own;
                    let (status, hash) =
                        builder.ingress_status(if is_own { &tracker.ingress_addresses.0 } else { &[] });
                    reported = Some(hash);
                    status
                }
                Kind::EnvoyFleet => builder.fleet_status(view, store.workloads.get(&FleetId(key.name.clone()))),
                Kind::CustomDomain => builder.domain_status(view, engine.certificate_of_domain(&key.name), &store),
                kind if kind.is_policy() => builder.policy_status(&engine),
                kind if kind.is_gateway_api() => builder.gateway_api_status(&engine, &store),
                _ => builder.route_status(&engine),
            };
            let shows_progress = if key.kind.is_ours() {
                verdict.is_accepted() && !key.kind.is_policy()
            } else {
                key.kind.affects_assignment()
            };
            if shows_progress && !builder.is_acknowledged() {
                tracker.awaiting.insert(key.clone());
            }
            writes.extend(Write::new(key.clone(), cached, status));
            if let (Some(hash), Some(cached)) = (reported, store.objects.get_mut(&key)) {
                cached.reported = hash;
            }
        }
        writes
    }

    /// Queues the statuses that are affected by a change in a fleet's Envoys.
    fn track_fleets(&mut self, own: &sync_status::Summaries, store: &mut Store, engine: &Engine) {
        let now = Instant::now();
        let mut fleets_to_recheck = BTreeSet::new();
        self.trackers.retain(|id, _| store.histories.contains_key(id));
        for view in engine.fleets() {
            let Some(history) = store.histories.get(view.id) else { continue };
            let sync_status = self.peers.sync_status(view.id, own, history);
            let envoy_progress = (sync_status.connected, sync_status.min_revision);
            if store.envoy_progress.insert(view.id.clone(), envoy_progress) != Some(envoy_progress)
                && store.awaiting_envoys.remove(view.id)
            {
                store.stale_workloads.insert(view.id.clone());
                self.context.workloads_are_due.notify_one();
            }
            let is_new = !self.trackers.contains_key(view.id);
            let tracker = self.trackers.entry(view.id.clone()).or_default();
            let is_grace_over = tracker.grace_until.take_if(|until| *until <= now).is_some();
            if is_new || sync_status.min_revision < tracker.sync_status.min_revision {
                tracker.grace_until = Some(now + PROGRAMMED_GRACE_PERIOD);
                fleets_to_recheck.insert(view.id);
            }
            let addresses = (ingress::addresses(&view, store), view.fleet.scope.adoption.publishes_status);
            let has_moved = mem::replace(&mut tracker.ingress_addresses, addresses.clone()) != addresses;
            if has_moved || sync_status.too_old != tracker.sync_status.too_old {
                fleets_to_recheck.insert(view.id);
            }
            let has_changed =
                mem::replace(&mut tracker.sync_status, sync_status.clone()) != sync_status || is_grace_over;
            if has_changed {
                store.stale_statuses.append(&mut tracker.awaiting);
            }
            let routes_and_hint = (view.routes, view.hint());
            if mem::replace(&mut tracker.routes_and_hint, routes_and_hint) != routes_and_hint || has_changed {
                store.stale_statuses.insert(view.fleet.rank.key.clone());
                tracker.awaiting.retain(|key| store.objects.contains_key(key));
            }
        }
        if !fleets_to_recheck.is_empty() {
            let affected =
                engine.verdicts().filter(|it| it.fleet.as_ref().is_some_and(|id| fleets_to_recheck.contains(id)));
            store.stale_statuses.extend(affected.map(|verdict| verdict.key.clone()));
        }
    }
}
