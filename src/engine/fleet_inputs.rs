//! Decides whether a change can affect the fleets, the CustomDomains, the Gateways or the verdicts on policies. Those are
//! reconciled all together, which a Secret or a Namespace that none of them uses must not cause.

use super::{Engine, placement::Dependency};
use crate::{
    api::{Key, Kind},
    common::FleetId,
};

impl Engine {
    /// Call this after the resource has been stored or deleted.
    pub(super) fn concerns_fleets(&self, key: &Key) -> bool {
        let has_any = |kind| self.verdicts.names_in(kind, &key.name.name).next().is_some();
        match key.kind {
            Kind::Namespace => has_any(Kind::CustomDomain) || has_any(Kind::ListenerSet),
            Kind::Service => self.fleets.is_written(&FleetId(key.name.clone())),
            Kind::EndpointSlice => false,
            Kind::ConfigMap => self.references.contains(key),
            Kind::Secret => {
                // Reconciling decides whether the last good certificate of an Ingress is still served.
                let has_lost_certificate =
                    || !self.holds_certificate(key) && self.secrets.last_good_certificate(&key.name).is_some();
                self.references.contains(key)
                    || self.secrets.has_root_key(&key.name)
                    || (self.is_named_by_a_route(key) && has_lost_certificate())
            }
            other => !other.is_route() && !other.is_policy(),
        }
    }

    /// Forgets the last good certificates of those Secrets that nothing names.
    pub(super) fn forget_unnamed_certificates<'a>(&mut self, changed: impl Iterator<Item = &'a Key>) {
        for key in changed.filter(|it| it.kind == Kind::Secret) {
            if !self.is_named(key) {
                self.secrets.forget_certificate(&key.name);
            }
        }
    }

    /// Tells whether any fleet may be using the Secret.
    pub(super) fn is_named(&self, secret: &Key) -> bool {
        self.references.contains(secret) || self.secrets.has_root_key(&secret.name) || self.is_named_by_a_route(secret)
    }

    fn is_named_by_a_route(&self, secret: &Key) -> bool {
        self.routes.dependents_of(&Dependency::Secret(secret.name.clone())).next().is_some()
    }
}
