//! The policies that a request passes before its rule's action applies.

use std::{sync::Arc, time::Duration};

use super::{
    applied::Applied, cors::Cors, guard::Guard, headers::HeaderModifiers, setting::Setting, validation::Validation,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub cors: Option<Arc<Cors>>,
    /// A request must pass each guard. They are sorted by [`Guard::stage`].
    pub guards: Arc<[Guard]>,
    pub validation: Option<Arc<Validation>>,
    pub cache_seconds: Option<u32>,
    pub headers: Option<Arc<HeaderModifiers>>,
    /// These settings come from RoutePolicies. Those for which a rule has fields of its own, such as headers and
    /// timeouts, are also merged into those fields.
    pub settings: Arc<[Applied<Setting>]>,
}

impl Policy {
    /// This timeout applies to each message that Envoy sends to the validator.
    pub const VALIDATION_TIMEOUT: Duration = Duration::from_secs(10);

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().map(|it| &*it.setting)
    }

    /// Returns the longest time for which these policies may hold a request.
    pub fn longest_wait(&self) -> Duration {
        // Validation holds a request until its whole body has arrived, and only the client limits how long that takes.
        const FOR_A_BODY: Duration = Duration::from_secs(60);
        let validation = if self.validation.is_some() { FOR_A_BODY } else { Duration::ZERO };
        let delays = self.settings().filter_map(|it| if let Setting::Fault(fault) = it { fault.delay } else { None });
        validation + self.guards.iter().map(|it| it.check.longest_wait()).chain(delays).sum::<Duration>()
    }

    pub(super) fn text_len(&self) -> usize {
        self.cors.as_ref().map_or(0, |cors| cors.text_len())
            + self.guards.iter().map(|it| it.check.text_len()).sum::<usize>()
            + self.validation.as_ref().map_or(0, |it| it.text_len())
            + self.headers.as_ref().map_or(0, |it| it.text_len())
    }
}
