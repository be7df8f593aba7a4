//! Decides whether a change can affect the fleets, the CustomDomains, the Gateways or the verdicts on policies. Those are
//! reconciled all together, which a Secret or a Namespace that none of them uses must not cause.

use std::collections::{BTreeSet, HashMap};

use super::{Engine, placement::Dependency, use_counts::UseCounts};
use crate::{
    api::{Key, Kind},
    common::FleetId,
};

/// The Secrets and ConfigMaps that resources other than routes name.
#[derive(Default)]
pub struct References {
    /// Each resource has those of its latest form, and those of the earlier forms that may still be in force.
    by_user: HashMap<Key, [BTreeSet<Key>; 2]>,
    counts: UseCounts<Key>,
}

impl References {
    /// `follows_a_good_form` tells that the form before this one was accepted, so that no earlier one can come back.
    pub fn put(&mut self, user: &Key, named: BTreeSet<Key>, follows_a_good_form: bool) {
        let [mut older, mut oldest] = self.remove(user);
        if !follows_a_good_form {
            older.append(&mut oldest);
        }
        older.retain(|it| !named.contains(it));
        if !named.is_empty() || !older.is_empty() {
            named.iter().chain(&older).for_each(|it| _ = self.counts.count(it, true));
            self.by_user.insert(user.clone(), [named, older]);
        }
    }

    pub fn remove(&mut self, user: &Key) -> [BTreeSet<Key>; 2] {
        let removed = self.by_user.remove(user).unwrap_or_default();
        removed.iter().flatten().for_each(|it| _ = self.counts.count(it, false));
        removed
    }
}

impl Engine {
    /// Call this after the resource has been stored or deleted.
    pub(super) fn concerns_fleets(&self, key: &Key) -> bool {
        let has_any = |kind| self.verdicts.names_in(kind, &key.name.name).next().is_some();
        match key.kind {
            Kind::Namespace => has_any(Kind::CustomDomain) || has_any(Kind::ListenerSet),
            Kind::Service => self.fleets.is_written(&FleetId(key.name.clone())),
            Kind::EndpointSlice => false,
            Kind::ConfigMap => self.references.counts.contains(key),
            Kind::Secret => {
                // Reconciling decides whether the last good certificate of an Ingress is still served.
                let has_lost_certificate =
                    || !self.holds_certificate(key) && self.secrets.last_good_certificate(&key.name).is_some();
                self.references.counts.contains(key)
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
        self.references.counts.contains(secret)
            || self.secrets.has_root_key(&secret.name)
            || self.is_named_by_a_route(secret)
    }

    fn is_named_by_a_route(&self, secret: &Key) -> bool {
        self.routes.dependents_of(&Dependency::Secret(secret.name.clone())).next().is_some()
    }
}
