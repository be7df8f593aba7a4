//! Decides whether an Ingress is fleetgate's to write to, and whether a fleet may adopt its classes.

use super::IngressOwnership;
use crate::{
    api::{Findings, Key, Object, Reason, Refusal},
    common::{FleetId, text::quoted},
    compile::{
        Compiled, Fleet, FleetChoice,
        ingress::{Ingress, IngressClass},
    },
    engine::{Engine, secrets::Secrets},
};

impl Engine {
    fn ownership_of(&self, ingress: &Ingress) -> IngressOwnership {
        let (index, classes) = (self.fleets.index(), &self.ingress_classes);
        let publishes = |class: &str| {
            index.adopters(class, &ingress.rank.key.name.namespace).iter().any(|(_, it)| it.adoption.publishes_status)
        };
        match &classes.classes_of(ingress, index)[..] {
            [] => IngressOwnership::Foreign,
            claimed if claimed.iter().any(|it| classes.own_choice(it).is_some() || publishes(it)) => {
                IngressOwnership::Own
            }
            _ => IngressOwnership::Shared,
        }
    }

    pub fn ingress_ownership(&self, key: &Key) -> IngressOwnership {
        self.route(key)
            .and_then(|it| it.form.ingress.as_deref())
            .map_or(IngressOwnership::Foreign, |it| self.ownership_of(it))
    }

    /// Works like [`Self::ingress_ownership`], for an Ingress that is not applied yet.
    pub fn ownership_of_new(&self, object: &Object) -> IngressOwnership {
        let Compiled::Route(route) = self.options.compile(object) else { return IngressOwnership::Foreign };
        route.ingress.map_or(IngressOwnership::Foreign, |it| self.ownership_of(&it))
    }

    /// Returns the faults in a fleet's adoption of classes. A second claim is a refusal only if `is_edit`, since a fleet
    /// that is stored goes on serving its other routes.
    pub(in crate::engine) fn adoption_findings(&self, fleet: &Fleet, secrets: &Secrets, is_edit: bool) -> Findings {
        let (id, index, adoption) = (FleetId(fleet.rank.key.name.clone()), self.fleets.index(), &fleet.scope.adoption);
        let mut findings = match secrets.controller_config(fleet).filter(|_| !fleet.scope.is_gateway) {
            Some(Ok(config)) => config.findings(),
            Some(Err(refusal)) => {
                Findings { refusals: vec![refusal.at("spec.ingressNginxConfigMap")], ..Findings::default() }
            }
            None => Findings::default(),
        };
        for class in adoption.classes.iter().filter(|_| !fleet.scope.is_gateway) {
            // A tenant's claim does not count against an operator's fleet of another namespace.
            let mut others = index.adopters(class, &id.0.namespace).into_iter().map(|(other, _)| other);
            let of_class = self
                .ingress_classes
                .own_choice(class)
                .and_then(|it| if let FleetChoice::Named(id) = it { Some(id) } else { None });
            if let Some(other) = others.find(|it| **it != id).or(of_class.filter(|it| **it != id)) {
                let message = format!(
                    "fleet `{other}` also claims the class {}, whose Ingresses no fleet can then serve; remove one of the two claims",
                    quoted(class)
                );
                let is_new = is_edit && !index.fleets.get(&id).is_some_and(|it| it.adoption.classes.contains(class));
                if is_new {
                    findings.refuse(Reason::AmbiguousFleet, "spec.ingressClasses", message)
                } else {
                    findings.warn("spec.ingressClasses", message)
                }
            }
            let is_of_nginx =
                self.ingress_classes.0.get(class).map_or(class.contains("nginx"), |it| it.is_of_ingress_nginx);
            if is_of_nginx && !self.options.sees_everything() && fleet.spec.ingress_nginx_config_map.get().is_none() {
                let message = "the ConfigMap of ingress-nginx may guard every Ingress, and the fleet does not read it; name it in `ingressNginxConfigMap`, or write `{}` there";
                findings.warn("spec.ingressClasses", message);
            }
        }
        findings
    }

    /// Returns a refusal if the class names one fleet while another adopts it.
    pub(in crate::engine) fn second_claim_by(&self, name: &str, class: &IngressClass) -> Option<Refusal> {
        let (Some(FleetChoice::Named(id)), index) = (&class.fleet, self.fleets.index()) else { return None };
        let is_rival = |other: &FleetId| other != id && index.trust.includes(&other.0.namespace);
        let (other, _) =
            index.fleets.iter().find(|(other, it)| is_rival(other) && it.adoption.classes.contains(name))?;
        let message = format!(
            "fleet `{other}` has adopted this class; name that fleet, or remove the class from its `ingressClasses`"
        );
        Some(Refusal::new(Reason::AmbiguousFleet, "spec.parameters", message))
    }
}
