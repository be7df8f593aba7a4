//! Removes the resources that have left the snapshot, once no request can need them.

use std::time::{Duration, Instant};

use super::{MAX_REMOVAL_GRACE, Session};
use crate::{
    snapshot::ResourceType::{self, Cluster, Endpoints},
    xds::channel::{BEFORE_CONNECTING, Channel},
};

/// How long a removal waits after the RDS ACK. That ACK comes from Envoy's main thread, and both its workers and the
/// requests that are already routed lag behind.
const REMOVAL_GRACE: Duration = Duration::from_secs(2);
/// Removals that are due this close together are sent in one batch.
const REMOVAL_BATCH: Duration = Duration::from_millis(250);
/// Each stream starts the wait for inherited clusters anew, so they would pile up behind a proxy that ends streams early. More
/// than this many therefore get a shorter wait.
const MANY_INHERITED: usize = 500;
const GRACE_OF_MANY_INHERITED: Duration = Duration::from_secs(30);
const BACKEND_TYPES: [ResourceType; 2] = [Cluster, Endpoints];

impl Session {
    pub(super) fn remove_old(&mut self, now: Instant) -> bool {
        let Some(step) = self.released.as_ref().map(|(released, _)| released.number) else { return false };
        let is_rejected = self.routing().any(Channel::is_rejected);
        if self.removal_is_unscheduled && !self.awaits_scopes && !is_rejected && self.routing().all(Channel::is_idle) {
            self.removal_is_unscheduled = false;
            self.schedule_removal(step, now);
        }
        let Some((_, step)) = self.removals.pop_front_if(|(at, _)| *at <= now) else { return false };
        if is_rejected {
            self.removal_is_unscheduled = true;
            return true;
        }
        for kind in ResourceType::ALL {
            let first = BEFORE_CONNECTING + u64::from(BACKEND_TYPES.contains(&kind));
            self.channel_mut(kind).retire(first..=step);
        }
        // Nothing tells how long the requests that another server's routes have sent on may be retried, or whether
        // connections are still draining with those routes.
        let inherited = BACKEND_TYPES.map(|kind| self.channel(kind).count_kept_from_another_server());
        if inherited != [0, 0] {
            let grace = if inherited[0] > MANY_INHERITED { GRACE_OF_MANY_INHERITED } else { MAX_REMOVAL_GRACE };
            self.inherited_until.get_or_insert(if self.fleet_exists { now + grace } else { now });
        }
        true
    }

    pub(super) fn remove_inherited(&mut self, now: Instant) -> bool {
        let is_due = self.inherited_until.take_if(|until| *until <= now).is_some();
        for kind in BACKEND_TYPES.into_iter().filter(|_| is_due) {
            self.channel_mut(kind).retire(BEFORE_CONNECTING..=BEFORE_CONNECTING);
        }
        is_due
    }

    fn schedule_removal(&mut self, step: u64, now: Instant) {
        let window = std::mem::take(&mut self.in_use_for);
        if window.is_zero() && !self.channels.iter().any(Channel::has_kept) {
            return;
        }
        // An entry with nothing to remove still delays later ones until the retries are over.
        let at = now + (REMOVAL_GRACE + window).min(MAX_REMOVAL_GRACE);
        match self.removals.back_mut() {
            Some(last) if last.0 >= at => last.1 = step,
            _ => self.removals.push_back((at + REMOVAL_BATCH, step)),
        }
    }
}
