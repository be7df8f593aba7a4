//! Picks the replica that writes. Losing the Lease stops the writing, and nothing else.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::time;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    api::{ApiError, CONFLICT, Reply},
    context::Context,
};
use crate::common::is_dns_label;

const LEASE: &str = "fleetgate-leader";
const TRIES_PER_DURATION: u32 = 7;

pub fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").ok().filter(|host| is_dns_label(host) && host.len() <= 63);
    format!("{}-{:08x}", host.as_deref().unwrap_or("replica"), RandomState::new().hash_one(std::process::id()) >> 32)
}

/// The `spec` of a Lease that this replica holds as of now.
pub fn held_now(context: &Context) -> Value {
    json!({
        "holderIdentity": context.identity,
        "leaseDurationSeconds": context.settings.lease_duration.as_secs(),
        "renewTime": format!("{:.6}", jiff::Timestamp::now()),
    })
}

/// How long a Lease counts after it was seen to change. Only our own clock is trusted.
pub fn duration_of(lease: &Value) -> Duration {
    Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0).min(u32::MAX.into()))
}

pub async fn campaign(context: Arc<Context>, shutdown: CancellationToken) -> anyhow::Result<()> {
    let mut candidate = Candidate { context: &context, last_seen: None };
    shutdown.run_until_cancelled(candidate.run()).await;
    if *context.is_leading.borrow() {
        candidate.set_leading(false);
        _ = candidate.release().await;
    }
    Ok(())
}

struct Candidate<'a> {
    context: &'a Context,
    /// The Lease's `spec`, and when it was first seen so.
    last_seen: Option<(Value, Instant)>,
}

impl Candidate<'_> {
    async fn run(&mut self) {
        // A replica that has not read everything would write nonsense.
        self.context.control.loaded().await;
        let duration = self.context.settings.lease_duration;
        // We stop well before another replica may start.
        let term = duration * 2 / 3;
        let (mut leads_until, mut last_fault) = (None::<Instant>, None);
        loop {
            let start = Instant::now();
            let deadline = leads_until.unwrap_or(start + term);
            let outcome = time::timeout_at(deadline.into(), self.try_to_hold()).await;
            match outcome.unwrap_or_else(|_| Err(ApiError::unanswered("no answer came in time"))) {
                Ok(holds) => (leads_until, last_fault) = (holds.then_some(start + term), None),
                Err(error) if error.code == CONFLICT => {}
                Err(error) if last_fault.replace(error.code) != Some(error.code) => {
                    warn!("cannot read or write Lease {}/{LEASE}: {error}", self.context.namespace);
                }
                Err(_) => {}
            }
            leads_until = leads_until.filter(|until| *until > Instant::now());
            self.set_leading(leads_until.is_some());
            let next_try = Instant::now() + duration / TRIES_PER_DURATION;
            time::sleep_until(leads_until.map_or(next_try, |until| until.min(next_try)).into()).await;
        }
    }

    fn set_leading(&self, leads: bool) {
        self.context.health.is_leading.store(leads, Relaxed);
        if self.context.is_leading.send_if_modified(|old| std::mem::replace(old, leads) != leads) {
            info!("this replica {} status and workloads", if leads { "now writes" } else { "no longer writes" });
        }
    }

    async fn try_to_hold(&mut self) -> Reply<bool> {
        let leases = self.context.leases();
        let mut spec = held_now(self.context);
        let Some(mut lease) = leases.get(LEASE).await? else {
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE}, "spec": spec});
            return leases.create(&lease).await.map(|_| true);
        };
        let unchanged = self.last_seen.take().filter(|(seen, _)| *seen == lease["spec"]);
        let (_, since) = self.last_seen.insert(unchanged.unwrap_or_else(|| (lease["spec"].clone(), Instant::now())));
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let is_ours = holder == self.context.identity;
        if !is_ours && !holder.is_empty() && since.elapsed() < duration_of(&lease) {
            return Ok(false);
        }
        spec["acquireTime"] = if is_ours { &lease["spec"]["acquireTime"] } else { &spec["renewTime"] }.clone();
        spec["leaseTransitions"] =
            (lease["spec"]["leaseTransitions"].as_u64().unwrap_or(0) + u64::from(!is_ours)).into();
        lease["spec"] = spec;
        leases.replace(LEASE, &lease).await.map(|_| true)
    }

    /// Lets another replica take over without waiting for the Lease to expire.
    async fn release(&self) -> Reply<()> {
        let leases = self.context.leases();
        if let Some(mut lease) =
            leases.get(LEASE).await?.filter(|it| it["spec"]["holderIdentity"] == self.context.identity)
        {
            lease["spec"]["holderIdentity"] = "".into();
            leases.replace(LEASE, &lease).await?;
        }
        Ok(())
    }
}
