//! Elects the leader, which is the replica that writes. A replica that loses the Lease stops writing but keeps serving.
//!
//! `kube-lease-manager` is not used because it compares a Lease's `renewTime` with the local clock, so two replicas
//! whose clocks differ could both write. Here a Lease expires only once it has been seen unchanged for its duration,
//! and its holder stops writing before that.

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
    kube::api::{named, post_params, with_default_timeout},
};

const LEASE: &str = "fleetgate-leader";
const TRIES_PER_DURATION: u32 = 7;

pub fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").ok().filter(|host| is_dns_label(host) && host.len() <= 63);
    format!("{}-{:08x}", host.as_deref().unwrap_or("replica"), RandomState::new().hash_one(std::process::id()) >> 32)
}

/// Returns the `spec` of a Lease that this replica holds and has just renewed.
pub fn held_now(context: &Context) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(context.identity.clone()),
        lease_duration_seconds: context.settings.lease_duration.as_secs().try_into().ok(),
        renew_time: Some(MicroTime(jiff::Timestamp::now())),
        ..LeaseSpec::default()
    }
}

/// Returns how long a Lease stays valid after this replica saw it change. Only the local clock is trusted.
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
    /// This field holds the Lease's last observed `spec`, and the time at which that `spec` was first observed.
    last_seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate<'_> {
    async fn run(&mut self) {
        // A replica that has not finished its initial load would write wrong statuses and workloads.
        self.context.control.loaded().await;
        let duration = self.context.settings.lease_duration;
        // The leader stops writing well before another replica may take the Lease.
        let renew_deadline = duration * 2 / 3;
        let (mut leads_until, mut last_error_code) = (None::<Instant>, None);
        loop {
            let start = Instant::now();
            let deadline = leads_until.unwrap_or(start + renew_deadline);
            let outcome = time::timeout_at(deadline.into(), self.try_acquire_or_renew()).await;
            match outcome.unwrap_or_else(|_| Err(ApiError::unanswered("no answer came in time from the API server"))) {
                Ok(holds) => (leads_until, last_error_code) = (holds.then_some(start + renew_deadline), None),
                Err(error) if error.code == CONFLICT => {}
                Err(error) if last_error_code.replace(error.code) != Some(error.code) => {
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

    async fn try_acquire_or_renew(&mut self) -> Reply<bool> {
        let (leases, mut spec) = (self.context.own_namespace_api::<Lease>(), held_now(self.context));
        let Some(Lease { metadata, spec: stored }) = with_default_timeout(leases.get_opt(LEASE)).await? else {
            return with_default_timeout(
                leases.create(&post_params(), &Lease { metadata: named(LEASE), spec: Some(spec) }),
            )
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
        with_default_timeout(leases.replace(LEASE, &post_params(), &Lease { metadata, spec: Some(spec) }))
            .await
            .map(|_| true)
    }

    /// Releases the Lease, so that another replica can take over without waiting for it to expire.
    async fn release(&self) -> Reply<()> {
        let leases = self.context.own_namespace_api::<Lease>();
        let mut lease = with_default_timeout(leases.get(LEASE)).await?;
        if let Some(spec) = lease.spec.as_mut().filter(|it| it.holder_identity.as_ref() == Some(&self.context.identity))
        {
            spec.holder_identity = Some(String::new());
            with_default_timeout(leases.replace(LEASE, &post_params(), &lease)).await?;
        }
        Ok(())
    }
}
