//! Service-account tokens. The API server judges them, and its answers are kept for a while.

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

use super::Refusal;
use crate::{
    common::{FleetId, Name},
    ir::Subject,
};

/// Each request that is validated brings the token anew.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(60);
/// So that Envoys can reconnect while the API server is down.
const USABLE_IN_AN_OUTAGE_FOR: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED: usize = 50_000;
const CONCURRENT_REVIEWS: usize = 8;

pub enum Reviewed {
    As(FleetId),
    Refused,
    Unanswered,
}

/// Gets a token and an audience.
type Reviewer = Box<dyn Fn(String, String) -> BoxFuture<'static, Reviewed> + Send + Sync>;

pub struct Tokens {
    reviewer: Reviewer,
    places: Semaphore,
    /// By a hash of the audience and the token.
    accepted: Mutex<HashMap<Vec<u8>, Instant>>,
}

impl Tokens {
    pub fn new(reviewer: Reviewer) -> Self {
        Self { reviewer, places: Semaphore::new(CONCURRENT_REVIEWS), accepted: Mutex::default() }
    }

    /// A fleet's service account has its name and its namespace.
    pub fn fleet_of_user(user: &str) -> Option<FleetId> {
        let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some(FleetId(Name::new(namespace, name)))
    }

    /// Unverified. It only picks the audience to ask for.
    pub(super) fn claimed_fleet(token: &str) -> Option<FleetId> {
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
        Self::fleet_of_user(claims["sub"].as_str()?)
    }

    pub(super) async fn check(&self, token: &str, subject: &Subject) -> Result<(), Refusal> {
        let key = digest(&SHA256, format!("{} {token}", subject.audience()).as_bytes()).as_ref().to_vec();
        let was_accepted_within = |span| self.accepted.lock().get(&key).is_some_and(|at| at.elapsed() < span);
        if was_accepted_within(FRESH_FOR) {
            return Ok(());
        }
        let _place = self.places.acquire().await;
        if was_accepted_within(FRESH_FOR) {
            return Ok(());
        }
        match (self.reviewer)(token.to_owned(), subject.audience()).await {
            Reviewed::As(fleet) if fleet == subject.fleet => {
                let mut accepted = self.accepted.lock();
                if accepted.len() >= MAX_REMEMBERED {
                    accepted.clear();
                }
                accepted.insert(key, Instant::now());
                Ok(())
            }
            Reviewed::Unanswered if was_accepted_within(USABLE_IN_AN_OUTAGE_FOR) => Ok(()),
            Reviewed::Unanswered => Err(Refusal::TokenUnchecked),
            Reviewed::As(_) | Reviewed::Refused => {
                self.accepted.lock().remove(&key);
                Err(Refusal::BadToken)
            }
        }
    }
}
