//! Picks the replica that writes. Losing the Lease stops the writing, and nothing else.
//!
//! `kube-lease-manager` compares a Lease's `renewTime` with the local clock, so two replicas whose clocks differ could both
//! write. Here a Lease expires only once it has been seen unchanged for its duration, and its holder stops before that.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use tokio::time;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    api::{ApiError, CONFLICT, Reply},
    context::Context,
};
use crate::{
    common::is_dns_label,
    kube::api::{in_time, named, post_params},
};

const LEASE: &str = "fleetgate-leader";
const TRIES_PER_DURATION: u32 = 7;

pub fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").ok().filter(|host| is_dns_label(host) && host.len() <= 63);
    format!("{}-{:08x}", host.as_deref().unwrap_or("replica"), RandomState::new().hash_one(std::process::id()) >> 32)
}

/// The `spec` of a Lease that this replica holds as of now.
pub fn held_now(context: &Context) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(context.identity.clone()),
        lease_duration_seconds: context.settings.lease_duration.as_secs().try_into().ok(),
        renew_time: Some(MicroTime(jiff::Timestamp::now())),
        ..LeaseSpec::default()
    }
}

/// How long a Lease counts after it was seen to change. Only our own clock is trusted.
pub fn duration_of(spec: &LeaseSpec) -> Duration {
    Duration::from_secs(spec.lease_duration_seconds.and_then(|it| it.try_into().ok()).unwrap_or(0))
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
    last_seen: Option<(LeaseSpec, Instant)>,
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
        let (leases, mut spec) = (self.context.own::<Lease>(), held_now(self.context));
        let Some(Lease { metadata, spec: stored }) = in_time(leases.get_opt(LEASE)).await? else {
            return in_time(leases.create(&post_params(), &Lease { metadata: named(LEASE), spec: Some(spec) }))
                .await
                .map(|_| true);
        };
        let stored = stored.unwrap_or_default();
        let unchanged = self.last_seen.take().filter(|(seen, _)| *seen == stored);
        let (_, since) = self.last_seen.insert(unchanged.unwrap_or_else(|| (stored.clone(), Instant::now())));
        let holder = stored.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.context.identity;
        if !is_ours && !holder.is_empty() && since.elapsed() < duration_of(&stored) {
            return Ok(false);
        }
        spec.acquire_time = if is_ours { stored.acquire_time } else { spec.renew_time.clone() };
        spec.lease_transitions = Some(stored.lease_transitions.unwrap_or(0).saturating_add((!is_ours).into()));
        in_time(leases.replace(LEASE, &post_params(), &Lease { metadata, spec: Some(spec) })).await.map(|_| true)
    }

    /// Lets another replica take over without waiting for the Lease to expire.
    async fn release(&self) -> Reply<()> {
        let leases = self.context.own::<Lease>();
        let mut lease = in_time(leases.get(LEASE)).await?;
        if let Some(spec) = lease.spec.as_mut().filter(|it| it.holder_identity.as_ref() == Some(&self.context.identity))
        {
            spec.holder_identity = Some(String::new());
            in_time(leases.replace(LEASE, &post_params(), &lease)).await?;
        }
        Ok(())
    }
}
