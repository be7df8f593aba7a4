//! Checks service account tokens with the API server's TokenReview, and caches the results.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Denial;
use crate::{
    common::{FleetId, Name},
    ir::Subject,
};

/// How long a successful review is reused. Without the cache, every call to the validator would need a review.
pub(super) const REVIEW_TTL: Duration = Duration::from_secs(60);
/// How long a successful review is reused while the API server is down, so that Envoys can still reconnect.
const REVIEW_TTL_IN_OUTAGE: Duration = Duration::from_secs(3600);
const MAX_CACHED_REVIEWS: usize = 50_000;
const CONCURRENT_REVIEWS: usize = 8;

pub enum Reviewed {
    Authenticated(FleetId),
    Refused,
    Unavailable,
}

/// A function that reviews a token, its first argument, for an audience, its second.
type Reviewer = Box<dyn Fn(String, String) -> BoxFuture<'static, Reviewed> + Send + Sync>;

pub struct Tokens {
    reviewer: Reviewer,
    permits: Semaphore,
    /// The time at which each token was last accepted, keyed by a hash of the audience and the token.
    accepted: Mutex<HashMap<Vec<u8>, Instant>>,
}

impl Tokens {
    pub fn new(reviewer: Reviewer) -> Self {
        Self { reviewer, permits: Semaphore::new(CONCURRENT_REVIEWS), accepted: Mutex::default() }
    }

    /// Returns the fleet that a user name stands for. A fleet's service account has the fleet's name and namespace.
    pub fn fleet_of_user(user: &str) -> Option<FleetId> {
        let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some(FleetId(Name::new(namespace, name)))
    }

    /// Returns the fleet that a token claims, without verifying the token. The result only selects the audience to
    /// review.
    pub(super) fn claimed_fleet(token: &str) -> Option<FleetId> {
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
        Self::fleet_of_user(claims["sub"].as_str()?)
    }

    pub(super) async fn check(&self, token: &str, subject: &Subject) -> Result<(), Denial> {
        let key = digest(&SHA256, format!("{} {token}", subject.audience()).as_bytes()).as_ref().to_vec();
        let was_accepted_within = |span| self.accepted.lock().get(&key).is_some_and(|at| at.elapsed() < span);
        if was_accepted_within(REVIEW_TTL) {
            return Ok(());
        }
        let _permit = self.permits.acquire().await;
        if was_accepted_within(REVIEW_TTL) {
            return Ok(());
        }
        match (self.reviewer)(token.to_owned(), subject.audience()).await {
            Reviewed::Authenticated(fleet) if fleet == subject.fleet => {
                let mut accepted = self.accepted.lock();
                if accepted.len() >= MAX_CACHED_REVIEWS {
                    accepted.clear();
                }
                accepted.insert(key, Instant::now());
                Ok(())
            }
            Reviewed::Unavailable if was_accepted_within(REVIEW_TTL_IN_OUTAGE) => Ok(()),
            Reviewed::Unavailable => Err(Denial::TokenUnchecked),
            Reviewed::Authenticated(_) | Reviewed::Refused => {
                self.accepted.lock().remove(&key);
                Err(Denial::BadToken)
            }
        }
    }
}
