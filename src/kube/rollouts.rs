//! While a rollout is under way, each follower reports what its Envoys say to the leader, through a Lease of its own.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde_json::json;
use tokio::task::block_in_place;
use tracing::debug;

use super::{
    api::{force_apply, record_metadata},
    context::Context,
    election::held_now,
    revisions::ClusterStore,
};

const LABEL: &str = "fleetgate.dev/rollout-report";
const ANNOTATION: &str = "fleetgate.dev/report";
const REPORT_PERIOD: Duration = Duration::from_millis(500);
/// A replica whose Lease has not changed for this long counts as dead.
const REPORT_LIFETIME: Duration = Duration::from_secs(4);

pub async fn report(context: Arc<Context>) -> anyhow::Result<()> {
    let (name, mut has_lease) = (format!("fleetgate-rollout-{}", context.identity), false);
    loop {
        tokio::time::sleep(REPORT_PERIOD).await;
        let (control, is_leading) = (&context.control, *context.is_leading.borrow());
        let report = (!is_leading).then(|| block_in_place(|| control.rollout_report())).flatten();
        let outcome = match report {
            Some(report) => {
                has_lease = true;
                let metadata = record_metadata(&name, LABEL, ANNOTATION, json!(report.shortened()).to_string());
                force_apply(&context.own_namespace_api(), &name, &Lease { metadata, spec: Some(held_now(&context)) })
                    .await
                    .map(drop)
            }
            None if has_lease => context.leases().delete(&name, None).await.inspect(|()| has_lease = false),
            None => Ok(()),
        };
        _ = outcome.inspect_err(|error| debug!("cannot report on the rollouts to the leader: {error}"));
    }
}

/// Writes the history and decides about the rollouts, until its future is dropped.
pub async fn lead(context: &Context) -> anyhow::Result<()> {
    let changes = parking_lot::Mutex::new(HashMap::<String, (Option<String>, Instant)>::new());
    let others = || async {
        // No decision is taken without the reports, since a canary would seem to be gone.
        let page = loop {
            match context.leases().labelled(LABEL).page("").await {
                Ok(page) => break page,
                Err(_) => tokio::time::sleep(REPORT_PERIOD).await,
            }
        };
        let mut reports = Vec::new();
        for lease in page.items.iter().flatten().filter_map(|it| serde_json::from_str::<Lease>(it.get()).ok()) {
            let (name, version) = (lease.name_any(), lease.resource_version());
            let known = changes.lock().get(&name).filter(|(known, _)| *known == version).map(|(_, at)| *at);
            changes.lock().insert(name.clone(), (version.clone(), known.unwrap_or_else(Instant::now)));
            if known.is_some_and(|at| at.elapsed() > REPORT_LIFETIME) {
                _ = context.leases().delete(&name, version.as_deref()).await;
            } else {
                reports.extend(lease.annotations().get(ANNOTATION).and_then(|it| serde_json::from_str(it).ok()));
            }
        }
        reports
    };
    context.control.lead(&ClusterStore::new(&context.client, &context.namespace), 3 * REPORT_PERIOD, others).await;
    Ok(())
}
