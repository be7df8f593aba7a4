//! Reconciles each managed fleet's Deployment, Service and other objects with the fleet's spec.

mod adopt;
mod dedicated;
mod objects;
mod outcome;
mod pod;
mod readiness;
mod reconcile;
mod resource;
mod upgrade;

use std::{collections::HashMap, mem, time::Duration};

use futures_util::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    time::{self, Instant},
};
use tracing::warn;

pub use self::{
    dedicated::REFUSED_DEDICATED_FLEET,
    outcome::{DedicatedFleet, Failure, WorkloadStatus},
    upgrade::Upgrades,
};
use self::{
    reconcile::{Applied, reconcile},
    resource::{ACCOUNT, COMMON_RESOURCES, IDENTITY, ManagedResource, NAME_LABEL, OPTIONAL_RESOURCES},
};
use super::{
    api::ApiError,
    context::Context,
    reflect::{Reflector, WatchBatch},
};
use crate::{
    common::{FleetId, Name},
    identity::Tls,
    kube::reflect::Presence,
};

const CONCURRENT_FLEETS: usize = 4;
/// The controller's own writes come back as watch events, and this window lets one pass handle them together.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
/// A failed fleet is retried after this long, because some fixes raise no watched event, such as the removal of an
/// unrelated object that has the same name.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Watches and reconciles the workloads until its future is dropped.
pub async fn run_reconciler(context: &Context) -> anyhow::Result<()> {
    let (sender, mut batches) = mpsc::channel::<WatchBatch<(&ManagedResource, Name)>>(CONCURRENT_FLEETS);
    let selector = format!("{}={}", NAME_LABEL.0, NAME_LABEL.1);
    let has_tls = context.control.identities.security.tls != Tls::Off;
    let resources =
        COMMON_RESOURCES.iter().chain(&OPTIONAL_RESOURCES).chain([&IDENTITY, &ACCOUNT].into_iter().filter(|_| has_tls));
    let watched = resources.flat_map(|resource| {
        context.watched(resource.api_version, resource.plural).into_iter().map(move |it| (resource, it))
    });
    let reflectors = watched.map(|(resource, collection)| {
        let convert = move |name, _: Option<&RawValue>| Some((resource, name));
        let (collection, timeout) = (collection.labelled(&selector), context.settings.watch_timeout);
        Reflector {
            collection,
            timeout,
            last_response: None,
            presence: if OPTIONAL_RESOURCES.contains(resource) { Presence::Optional } else { Presence::Required },
            convert,
            sender: sender.clone(),
        }
        .run()
    });
    let reflectors: Vec<_> = reflectors.collect();
    let marking = async {
        while let Some(batch) = batches.recv().await {
            let mut store = context.store.lock();
            for (resource, object) in batch.changes {
                let fleets = store
                    .fleets_and_domains
                    .iter()
                    .filter(|key| key.kind.is_fleet() && key.name.namespace == object.namespace);
                let owner = fleets.map(|key| FleetId(key.name.clone())).find(|id| resource.name(id) == *object.name);
                store.stale_workloads.extend(owner);
            }
            context.workloads_are_due.notify_one();
        }
    };
    tokio::join!(join_all(reflectors), marking, reconcile_stale_fleets(context));
    anyhow::bail!("the watches of the workloads stopped")
}

async fn reconcile_stale_fleets(context: &Context) {
    context.control.loaded().await;
    context.store.lock().mark_workloads();
    *context.upgrades.lock() = Upgrades::default();
    let mut applied = HashMap::<FleetId, Applied>::new();
    let (mut failed, mut retry_at) = (Vec::new(), Instant::now());
    loop {
        let mut stale = mem::take(&mut context.store.lock().stale_workloads);
        if retry_at <= Instant::now() {
            stale.extend(failed.drain(..));
            retry_at = Instant::now() + RETRY_AFTER;
        }
        let due = applied
            .iter_mut()
            .filter_map(|(id, it)| it.due_at.take_if(|at| *at <= Timestamp::now()).map(|_| id.clone()));
        stale.extend(due);
        let jobs: Vec<_> = stale.into_iter().map(|id| (applied.remove(&id).unwrap_or_default(), id)).collect();
        let running = stream::iter(jobs).map(|(mut applied, id)| async move {
            let dedicated = dedicated::reconcile(context, &id).await;
            let retries = dedicated.is_err_and(|error| record(context, &id, Err(error)));
            let outcome = reconcile(context, &id, &mut applied).await;
            (record(context, &id, outcome) || retries, id, applied)
        });
        for (retries, id, fleet_applied) in running.buffer_unordered(CONCURRENT_FLEETS).collect::<Vec<_>>().await {
            if retries && !failed.contains(&id) {
                failed.push(id.clone());
            }
            applied.extend(context.store.lock().workloads.contains_key(&id).then_some((id, fleet_applied)));
        }
        let next = context.upgrades.lock().admit(context.settings.upgrades_at_once);
        if !next.is_empty() {
            context.store.lock().stale_workloads.extend(next);
            continue;
        }
        let due_at = applied.values().filter_map(|it| it.due_at).min();
        let until_due = due_at.and_then(|at| Timestamp::now().duration_until(at).try_into().ok());
        tokio::select! {
            () = time::sleep(until_due.unwrap_or_default()), if due_at.is_some() => {}
            () = context.workloads_are_due.notified() => time::sleep(BATCH_WINDOW).await,
            () = time::sleep_until(retry_at), if !failed.is_empty() => {}
        }
    }
}

/// Records the outcome of a reconciliation, and returns whether to retry the fleet without waiting for an event.
fn record(context: &Context, id: &FleetId, outcome: Result<Option<WorkloadStatus>, ApiError>) -> bool {
    let workload = match outcome {
        Ok(Some(workload)) => workload,
        Ok(None) => return false,
        Err(error) => {
            warn!(fleet = %id, "cannot reconcile the fleet's workload, and will try again: {error}");
            return true;
        }
    };
    let failure = workload.outcome.clone().and_then(Result::err);
    let mut store = context.store.lock();
    let key = store.fleet_key(id);
    if store.objects.contains_key(&key) && store.workloads.insert(id.clone(), workload.clone()) != Some(workload) {
        failure
            .iter()
            .filter(|it| it.is_fault())
            .for_each(|failure| warn!(fleet = %id, reason = failure.reason, "{}", failure.message));
        store.mark_fleets_and_domains();
        context.status_is_due.notify_one();
    }
    failure.is_some_and(|failure| failure.is_retryable)
}
