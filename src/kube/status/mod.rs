//! Status, written by the leader alone, off the xDS path, and only where it differs.

mod conditions;
mod gateway;
mod peers;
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

use self::{
    conditions::Facts,
    peers::Peers,
    sync_status::{SyncStatus, summarise},
    write::Write,
};
use super::{backoff::Backoff, context::Context, store::Store};
use crate::{
    api::{Key, Kind},
    common::FleetId,
    engine::Engine,
};

pub use self::peers::report_envoys;

/// Long enough for Envoy to acknowledge a change, so that one write tells of both.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
/// Writes in one pass. The rest are decided afresh in the next, so none goes out stale.
const BATCH_LEN: usize = 200;
const CONCURRENT_WRITES: usize = 8;
/// An Envoy that has just connected has acknowledged nothing. Without this much patience, each new
/// pod and each restart of fleetgate would rewrite the status of every route twice.
const DOUBT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tracker {
    sync_status: SyncStatus,
    routes_and_hint: (usize, Option<&'static str>),
    /// Until then, what is `Programmed` stays so.
    doubt_until: Option<Instant>,
    /// Its accepted routes that are not known to be programmed.
    awaiting: BTreeSet<Key>,
}

struct Writer<'a> {
    context: &'a Context,
    peers: Peers,
    trackers: HashMap<FleetId, Tracker>,
    /// Each waits for its own next try, so that one that cannot be written holds up no other.
    failed: HashMap<Key, (Instant, Backoff)>,
}

/// Runs until it is dropped.
pub async fn keep_written(context: &Context) -> anyhow::Result<()> {
    let (sender, mut reports) = mpsc::channel(CONCURRENT_WRITES);
    let writing = async {
        let mut writer = Writer { context, peers: Peers::default(), trackers: HashMap::new(), failed: HashMap::new() };
        // Without the other replicas' Envoys, `Programmed` could be a lie.
        writer.peers.note(reports.recv().await, context);
        let mut streams = context.control.registry.changes();
        loop {
            time::sleep(BATCH_WINDOW).await;
            streams.mark_unchanged();
            while let Ok(sighting) = reports.try_recv() {
                writer.peers.note(Some(sighting), context);
            }
            writer.peers.drop_expired(context).await;
            writer.pass().await;
            if !context.store.lock().stale_statuses.is_empty() {
                continue;
            }
            let deadline = writer
                .trackers
                .values()
                .filter_map(|it| it.doubt_until)
                .chain(writer.peers.next_expiry())
                .chain(writer.failed.values().map(|(at, _)| *at))
                .min();
            tokio::select! {
                () = context.status_is_due.notified() => {}
                _ = streams.changed() => {}
                sighting = reports.recv() => writer.peers.note(sighting, context),
                () = async { time::sleep_until(deadline.unwrap_or_else(Instant::now).into()).await }, if deadline.is_some() => {}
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
                warn!(resource = %write.key, "cannot write its status, and will try again: {error}");
                write.report_failure(context, &error).await;
            }
            self.failed.insert(write.key, (at, backoff));
        }
    }

    fn decide(&mut self) -> Vec<Write> {
        let own = summarise(&self.context.control.registry);
        let mut store = self.context.store.lock();
        let engine = self.context.control.engine();
        self.track_fleets(&own, &mut store, &engine);

        let mut writes = Vec::new();
        while writes.len() < BATCH_LEN
            && let Some(key) = store.stale_statuses.pop_first()
        {
            let (Some(live), Some(verdict)) = (store.objects.get(&key), engine.verdict(&key)) else { continue };
            let mut untracked = Tracker::default();
            let tracker = verdict.fleet.as_ref().and_then(|id| self.trackers.get_mut(id)).unwrap_or(&mut untracked);
            let facts =
                Facts { verdict, live, sync_status: &tracker.sync_status, is_in_doubt: tracker.doubt_until.is_some() };
            let view = verdict.fleet.as_ref().and_then(|id| engine.fleet(id));
            let status = match key.kind {
                Kind::EnvoyFleet => facts.fleet_status(view, store.built.get(&FleetId(key.name.clone()))),
                Kind::CustomDomain => {
                    let domain = engine.domains().iter().find(|domain| domain.form.rank.key == key);
                    facts.domain_status(view, domain.and_then(|it| it.form.certificate.as_ref()), &store)
                }
                kind if kind.is_gateway_api() => facts.gateway_api_status(&engine, &store),
                _ => facts.route_status(&engine),
            };
            let shows_progress = if key.kind.is_ours() { verdict.is_accepted() } else { key.kind.shapes_fleets() };
            if shows_progress && !facts.is_acknowledged() {
                tracker.awaiting.insert(key.clone());
            }
            writes.extend(Write::new(key, live, status));
        }
        writes
    }

    /// Marks the statuses that a change in some fleet's Envoys bears on.
    fn track_fleets(&mut self, own: &sync_status::Summaries, store: &mut Store, engine: &Engine) {
        let now = Instant::now();
        let mut set_back = BTreeSet::new();
        self.trackers.retain(|id, _| store.histories.contains_key(id));
        for view in engine.fleets() {
            let Some(history) = store.histories.get(view.id) else { continue };
            let sync_status = self.peers.sync_status(view.id, own, history);
            let reach = (sync_status.connected, sync_status.floor);
            if store.reach.insert(view.id.clone(), reach) != Some(reach) && store.awaiting_envoys.remove(view.id) {
                store.stale_workloads.insert(view.id.clone());
                self.context.workloads_are_due.notify_one();
            }
            let is_new = !self.trackers.contains_key(view.id);
            let tracker = self.trackers.entry(view.id.clone()).or_default();
            let is_doubt_over = tracker.doubt_until.take_if(|until| *until <= now).is_some();
            if is_new || sync_status.floor < tracker.sync_status.floor {
                tracker.doubt_until = Some(now + DOUBT);
                set_back.insert(view.id);
            }
            if sync_status.too_old != tracker.sync_status.too_old {
                set_back.insert(view.id);
            }
            let has_moved = mem::replace(&mut tracker.sync_status, sync_status.clone()) != sync_status || is_doubt_over;
            if has_moved {
                store.stale_statuses.append(&mut tracker.awaiting);
            }
            let routes_and_hint = (view.routes, view.hint());
            if mem::replace(&mut tracker.routes_and_hint, routes_and_hint) != routes_and_hint || has_moved {
                store.stale_statuses.insert(view.fleet.rank.key.clone());
                tracker.awaiting.retain(|key| store.objects.contains_key(key));
            }
        }
        if !set_back.is_empty() {
            let affected = engine.verdicts().filter(|it| it.fleet.as_ref().is_some_and(|id| set_back.contains(id)));
            store.stale_statuses.extend(affected.map(|verdict| verdict.key.clone()));
        }
    }
}
