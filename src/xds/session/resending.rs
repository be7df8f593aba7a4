//! Sends unchanged resources again, in the cases where Envoy needs them but does not request them.

use super::Session;
use crate::snapshot::{
    ResourceName,
    ResourceType::{Cluster, Endpoints, Extension, Listener, Secret},
};

impl Session {
    /// Envoy may drop a secret or an ECDS resource and subscribe to it again without sending a request. That cannot happen to
    /// one that its last listeners already named, since it builds new listeners before it lets go of the old ones.
    pub(super) fn resend_what_listeners_name(&mut self) {
        let offered = self.of_offered_listeners.clone();
        let sent = self.of_sent_listeners.replace(offered.clone()).filter(|_| !self.channel(Listener).is_rejected());
        for kind in [Secret, Extension] {
            let channel = self.channel(kind);
            let names: Vec<_> = match &sent {
                Some(sent) => sent[kind].added_in(&offered[kind]).cloned().collect(),
                None => channel.subscribed_names().filter(|name| channel.offers(name)).cloned().collect(),
            };
            names.iter().for_each(|name| self.channel_mut(kind).resend(name));
        }
    }

    /// Resends the rejected listeners and clusters after a search for bad secrets. Envoy rejects each one that uses a
    /// bad secret until that secret has been overwritten.
    pub(super) fn retry_after_bad_secret(&mut self) -> bool {
        let has_recovered = self.isolation.take_recovery();
        for kind in [Cluster, Listener].into_iter().filter(|_| has_recovered) {
            let rejected: Vec<_> = self.channel(kind).rejected_names().cloned().collect();
            rejected.iter().for_each(|name| self.channel_mut(kind).resend(name));
        }
        has_recovered
    }

    pub(super) fn await_clusters(&mut self, mut names: Vec<ResourceName>) {
        names.retain(|name| self.channel(Cluster).offers(name));
        for name in names {
            let has_endpoints = self.channel(Endpoints).offers(&name);
            if has_endpoints {
                // A changed cluster warms until it gets its endpoints again, but Envoy does not request them.
                self.channel_mut(Endpoints).resend(&name);
            }
            // Envoy may have dropped a secret with an earlier cluster, and still count as subscribed to it.
            let secrets = self.channel(Cluster).lookup(&name).map(|it| it.secrets_of_cluster().to_vec());
            secrets.iter().flatten().for_each(|secret| self.channel_mut(Secret).resend(secret));
            if let Some(warming) = &mut self.warming {
                warming.awaited.extend(has_endpoints.then(|| ((Endpoints, name.clone()), self.nonce)));
                warming.awaited.insert((Cluster, name), self.nonce);
            }
        }
    }
}
