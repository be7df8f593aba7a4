//! Rate limits, which each Envoy counts by itself or a rate limit service counts for the fleet.

use std::{sync::Arc, time::Duration};

use super::{Token, Upstream};
use crate::common::FleetId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub rate: Rate,
    pub by: CountedBy,
    pub scope: RateLimitScope,
}

impl RateLimit {
    /// Envoy rejects a status that it has no name for.
    pub fn allows_status(status: u16) -> bool {
        matches!(status, 400..=417 | 421..=424 | 426 | 428 | 429 | 431 | 500..=508 | 510 | 511)
    }

    /// Tells whether Envoy keeps this limit's token buckets apart from the routes, where no edit of a route refills
    /// them.
    pub fn has_own_buckets(&self) -> bool {
        self.scope == RateLimitScope::Envoy && self.by != CountedBy::Connection
    }
}

/// The token buckets of a limit last for as long as its rate stays the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate {
    /// This names the resource that has the limit, so that no other resource's clients can evict its buckets.
    pub owner: Arc<str>,
    pub requests: u32,
    pub period: Duration,
    pub status: u16,
    /// A full bucket has this many tokens, or `requests` if that is more.
    pub burst: u32,
}

/// Each value of this has a token bucket of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CountedBy {
    /// Each host and operation of an API has a bucket.
    Operation,
    /// Each downstream connection has a bucket for an API's operation.
    Connection,
    /// Each route resource has a bucket.
    Route,
    ClientIp,
    /// Each name that a guard gives a client has a bucket.
    Client,
    Header(Token),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RateLimitScope {
    Envoy,
    /// The service is `None` only until the engine has put the rule on a fleet.
    Fleet {
        service: Option<RateLimitService>,
        denies_on_failure: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RateLimitService {
    /// Several fleets may share a service, and each has its own counts there.
    pub fleet: FleetId,
    pub upstream: Upstream,
    pub timeout: Duration,
}
