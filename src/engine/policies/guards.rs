//! Checks that a policy's guard can be built on a fleet: that its Secrets are usable and its servers are allowed.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    api::{Key, Reason, Refusal},
    compile::{Fleet, policy::WrittenGuard},
    engine::{placement::Dependency, plan::Planner, restrictions::BackendRestrictions},
    ir::{Check, Guard, RateLimit, RateLimitScope},
};

impl Planner<'_> {
    /// Returns the guard as it applies on this fleet. The fleet is `None` if no fleet serves the policy's targets.
    pub(super) fn guard_on(
        &self,
        fleet: Option<&Fleet>,
        policy: &Key,
        WrittenGuard { guard, at, other_backends, .. }: &WrittenGuard,
        dependencies: &mut BTreeSet<Dependency>,
    ) -> Result<Guard, Refusal> {
        let restrictions =
            BackendRestrictions { options: self.inputs.options, fleet, route_namespace: &policy.name.namespace };
        let mut backends = guard.check.upstreams().cloned().chain(other_backends.iter().cloned().map(Into::into));
        if let Some(refusal) = backends.find_map(|it| self.problem_with(&it, &restrictions, dependencies)) {
            return Err(refusal.at(at.clone()));
        }
        for secret in guard.check.secrets() {
            self.check_secret(secret, policy, dependencies).map_err(|refusal| refusal.at(at.clone()))?;
        }
        let (Some(limit @ RateLimit { scope: RateLimitScope::Fleet { denies_on_failure, .. }, .. }), Some(fleet)) =
            (guard.rate_limit(), fleet)
        else {
            return Ok(guard.clone());
        };
        let Some(service) = &fleet.settings.rate_limit_service else {
            let message = format!(
                "{} has no rate limit service; set `rateLimitService` in its EnvoyFleet, or use `scope: Envoy`",
                fleet.rank.key
            );
            return Err(Refusal::new(Reason::BackendNotFound, at.key("scope"), message));
        };
        let scope = RateLimitScope::Fleet { service: Some(service.clone()), denies_on_failure: *denies_on_failure };
        Ok(Guard { check: Arc::new(Check::RateLimit(RateLimit { scope, ..limit.clone() })), ..guard.clone() })
    }
}
