//! Reconciles the fleets, the Gateways and the CustomDomains together, since they depend on each other and on Secrets.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Engine,
    gateway::{ListenerProtocol, ListenerProtocols},
    inputs::labels_of_namespace,
    ir_builder::Configuration,
    placement::Dependency,
    termination::terminate,
};
use crate::{
    common::{FleetId, Name},
    compile::ClientAuth,
    ir::{FleetSettings, ValidatorLocation},
};

impl Engine {
    pub(super) fn reconcile_fleets(&mut self) {
        let mut gateways = self.gateways.decide(&self.inputs());
        self.gateways.adopt(&mut gateways).iter().for_each(|changed| self.routes.requeue(changed));
        let trust = &self.options.trust;
        let incumbents = if self.options.sees_everything() { &self.decided_domains[..] } else { &[] };
        let mut domains = self.domains.decide(trust, incumbents, |id| self.is_taken(id));
        self.fleets.set_generated(
            domains
                .iter()
                .filter_map(|it| it.dedicated())
                .map(|(id, it)| (id.clone(), it.fleet.clone()))
                .chain(gateways.fleets)
                .collect(),
        );
        for update in self.fleets.reconcile() {
            if update.affects_routes {
                self.routes.requeue(&Dependency::Fleet(update.id.clone()));
                self.routes.requeue(&Dependency::EveryFleet);
            }
            if self.fleets.served(&update.id).is_none() {
                self.states.retire(&update.id);
            }
        }
        for domain in &mut domains {
            let labels = labels_of_namespace(&self.namespaces, &domain.form.rank.key.name.namespace);
            domain.attach(domain.fleet().and_then(|id| self.fleets.served(id)), &labels, trust);
        }
        for domain in self.fleets.set_domains(domains.iter().filter_map(|it| it.claim.as_ref())) {
            self.routes.requeue_within(&domain);
        }

        let mut by_fleet = BTreeMap::<_, Vec<_>>::new();
        domains
            .iter()
            .for_each(|it| it.fleet().into_iter().for_each(|id| by_fleet.entry(id).or_default().push(&*it.form)));
        let (mut findings, mut on_last_good, mut in_use) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        let without_fleet: Vec<_> = domains
            .iter()
            .filter_map(|it| it.claim.as_ref())
            .filter(|it| it.checks_clients && it.fleet.as_ref().is_none_or(|id| self.fleets.served(id).is_none()))
            .collect();
        for (id, fleet) in self.fleets.all_served() {
            let mut outcome = terminate(fleet, by_fleet.get(id).map_or(&[], Vec::as_slice), &self.secrets, trust);
            // The routes under a domain that has lost its fleet may name this fleet, and must not be served without the
            // domain's client certificate check.
            for claim in without_fleet.iter().filter(|claim| trust.reaches(&claim.owner.namespace, &id.0.namespace)) {
                outcome.termination.requirements.check_clients(&claim.domain, ClientAuth::Closed);
            }
            outcome.findings.entry(fleet.rank.key.clone()).or_default().extend(self.fleets.tunnel_findings(fleet));
            outcome.findings.entry(fleet.rank.key.clone()).or_default().extend(self.adoption_findings(
                fleet,
                &self.secrets,
                false,
            ));
            findings.extend(outcome.findings);
            on_last_good.extend(outcome.on_last_good);
            let protocols = gateways.protocols.remove(id);
            let of_listeners = protocols
                .iter()
                .flat_map(ListenerProtocols::values)
                .filter_map(ListenerProtocol::tls)
                .flat_map(|it| &it.certificates);
            let for_backends =
                self.gateways.parent(&fleet.rank.key).and_then(|it| it.client_certificate.as_ref()?.as_ref().ok());
            let expiry = |name: &Name| Some((name.clone(), self.secrets.last_good_certificate(name)?.expires));
            let client = for_backends.and_then(|(name, _)| Some((name.clone(), self.secrets.client_expiry(name)?)));
            outcome.expiries.extend(client.into_iter().chain(of_listeners.filter_map(expiry)));
            in_use.extend(outcome.expiries.keys().cloned());
            in_use.extend(self.states.get(id).into_iter().flat_map(|(_, it)| it.ingress_expiries().keys().cloned()));
            let has_sidecar = fleet.is_managed && self.options.has_sidecars;
            let validator = if has_sidecar { ValidatorLocation::Sidecar } else { ValidatorLocation::ControlPlane };
            let mut settings = FleetSettings { validator, ..fleet.settings.clone() };
            // A listener stays for as long as a port of the fleet's Service targets it.
            settings.ports.extend(self.services.listeners_behind(&id.0).filter(|_| fleet.is_managed));
            let configuration = Configuration {
                settings: settings.into(),
                ownership: fleet.host_ownership,
                termination: outcome.termination,
                gateway_listeners: protocols,
            };
            self.states.configure(id, configuration, outcome.expiries, &self.options);
        }
        self.secrets.forget_certificates_except(&in_use);

        let of_fleets =
            self.fleets.decisions().map(|it| (&it.key, it.fleet.as_ref(), &it.findings, it.serves_older_form));
        let of_domains = domains.iter().map(|it| {
            (
                &it.form.rank.key,
                it.fleet().filter(|id| self.fleets.served(id).is_some()),
                &it.findings,
                it.serves_older_form,
            )
        });
        for (key, fleet, own, serves_older_form) in of_fleets.chain(of_domains) {
            let mut all = own.clone();
            all.extend(findings.remove(key).unwrap_or_default());
            self.verdicts.decide(key, fleet.cloned(), all, serves_older_form || on_last_good.contains(key));
        }
        for (key, fleet, findings, serves_older_form) in gateways.verdicts {
            self.verdicts.decide(&key, fleet, findings, serves_older_form);
        }
        self.decided_domains = domains;
    }

    /// Tells whether a user's EnvoyFleet or a Gateway has this id, so that no CustomDomain can use it for a dedicated
    /// fleet.
    pub(super) fn is_taken(&self, id: &FleetId) -> bool {
        self.fleets.is_taken(id) || self.gateways.has_fleet(id)
    }
}
