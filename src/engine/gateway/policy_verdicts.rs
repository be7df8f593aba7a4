//! The verdicts on BackendTLSPolicies, which depend on the routes that use their targets.

use crate::{
    api::{FieldPath, Reason, Refusal},
    common::{
        Name,
        text::{closest, listed, quoted},
    },
    engine::Engine,
};

impl Engine {
    /// Records the policies' verdicts. Call it after reconciling the routes, which tell which Services are in use.
    pub(in crate::engine) fn record_backend_tls_verdicts(&mut self) {
        let policies = &self.gateways.policies;
        for (name, (policy, findings)) in &policies.written {
            let rejection = policies.state(name).and_then(|state| state.rejection.clone());
            let mut findings = findings.clone();
            findings.refusals.extend(rejection.into_iter().chain(self.missing_targets(name)));
            self.verdicts.decide(&policy.rank.key, None, findings, false);
        }
    }

    /// Returns a refusal for each target of the policy that names an unknown Service or port. The backend that the
    /// author meant would get plaintext, so the policy must not be reported as accepted.
    pub fn missing_targets(&self, policy: &Name) -> Vec<Refusal> {
        let Some((policy, _)) = self.gateways.policies.written.get(policy) else { return Vec::new() };
        let refusals = policy.targets.iter().zip(&policy.target_fields).filter_map(|((service, section), at)| {
            // In a cluster, a policy that none of fleetgate's Gateways uses may be meant for another controller.
            let is_ours = self.options.sees_everything() || self.routes.gateways_using(service).next().is_some();
            let (at, message) = is_ours.then(|| self.problem_with_target(service, section.as_deref(), at))??;
            Some(Refusal::for_gateway_api("TargetNotFound", Reason::BackendNotFound, at, message))
        });
        refusals.collect()
    }

    fn problem_with_target(
        &self,
        service: &Name,
        section: Option<&str>,
        at: &FieldPath,
    ) -> Option<(FieldPath, String)> {
        // With files, a route may name a Service that no file defines, and reach it through DNS.
        let is_in_dns = self.options.sees_everything() && self.routes.uses(service);
        if !self.services.exists(service) && !is_in_dns {
            let remedy = closest(&service.name, self.services.names_in(&service.namespace))
                .map_or("correct this name".to_owned(), |meant| format!("did you mean `{meant}`?"));
            return Some((at.key("name"), format!("Service {service} does not exist; create it, or {remedy}")));
        }
        let ports = self.services.ports(service);
        let section = section.filter(|section| !ports.iter().any(|port| *port.name == **section))?;
        let named = ports.iter().filter(|port| !port.name.is_empty()).map(|port| &port.name);
        let message = format!(
            "Service {service} has no known port {}; name one of its ports ({}), or remove this field",
            quoted(section),
            listed(named, "and")
        );
        Some((at.key("sectionName"), message))
    }
}
