//! Stores the IngressClasses, and decides which fleets claim the class of an Ingress.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::{Reason, Refusal, ingress::CONTROLLER},
    common::{
        FleetId,
        text::{listed, quoted},
    },
    compile::{
        AllowedRoutes, FleetChoice,
        ingress::{Ingress, IngressClass},
    },
    engine::assign::FleetIndex,
};

#[derive(Default)]
pub struct IngressClasses(pub BTreeMap<Arc<str>, IngressClass>);

pub(super) enum ClassClaim {
    /// No fleet claims the class, for the reason given.
    None(String),
    One {
        class: Arc<str>,
        choice: FleetChoice,
        is_adopted: bool,
    },
    Refused(Refusal),
}

/// How far fleetgate is responsible for an Ingress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IngressOwnership {
    Foreign,
    /// A fleet has adopted the class, but the old controller still writes the status and decides about admission.
    Shared,
    Own,
}

impl FleetIndex {
    /// Returns the fleets that adopt the class for the Ingresses of a namespace.
    pub(super) fn adopters(&self, class: &str, namespace: &str) -> Vec<(&FleetId, &AllowedRoutes)> {
        let adopts = |(_, scope): &(_, &AllowedRoutes)| !scope.is_gateway && scope.adoption.classes.contains(class);
        let mut adopters: Vec<_> = self.fleets_reaching(namespace).filter(adopts).collect();
        // A missing fleet keeps its Ingresses, but never makes a class ambiguous.
        if adopters.iter().any(|(id, _)| !self.missing.contains(id)) {
            adopters.retain(|(id, _)| !self.missing.contains(id));
        }
        adopters
    }
}

impl IngressClasses {
    pub(super) fn own_choice(&self, class: &str) -> Option<&FleetChoice> {
        self.0.get(class)?.fleet.as_ref()
    }

    /// Returns the class that the Ingress names, or else the default classes that lead to a fleet.
    pub(super) fn classes_of<'a>(&'a self, ingress: &'a Ingress, index: &FleetIndex) -> Vec<&'a Arc<str>> {
        let is_claimed = |name: &str| {
            self.own_choice(name).is_some() || !index.adopters(name, &ingress.rank.key.name.namespace).is_empty()
        };
        match &ingress.class {
            Some(class) => Vec::from_iter(is_claimed(class).then_some(class)),
            None => {
                self.0.iter().filter(|(name, it)| it.is_default && is_claimed(name)).map(|(name, _)| name).collect()
            }
        }
    }

    pub(super) fn claim(&self, ingress: &Ingress, index: &FleetIndex) -> ClassClaim {
        let refused = |reason, message| ClassClaim::Refused(Refusal::without_field(reason, message));
        let class = match (&self.classes_of(ingress, index)[..], &ingress.class) {
            ([only], _) => (*only).clone(),
            ([], Some(class)) => {
                return ClassClaim::None(format!(
                    "this Ingress is skipped, since no fleet claims the class {}; list the class in a fleet's `ingressClasses`, or give it an IngressClass with `controller: {CONTROLLER}`",
                    quoted(class)
                ));
            }
            ([], None) => return ClassClaim::None(
                "this Ingress is skipped, since it has no class and no default class leads to a fleet; add this field"
                    .to_owned(),
            ),
            (several, _) => {
                let message = format!(
                    "this Ingress has no class, and {} are all defaults; set its class, or keep one default",
                    listed(several, "and")
                );
                return refused(Reason::AmbiguousFleet, message);
            }
        };
        let (own, adopters) = (self.own_choice(&class), index.adopters(&class, &ingress.rank.key.name.namespace));
        let mut fleets: Vec<_> = adopters.iter().map(|(id, _)| *id).collect();
        if let Some(FleetChoice::Named(id)) = own {
            fleets.extend((!fleets.contains(&id)).then_some(id));
        }
        match (&fleets[..], own) {
            (_, Some(FleetChoice::Unreadable)) => refused(
                Reason::FleetNotFound,
                format!("IngressClass {class} is itself refused; correct that IngressClass"),
            ),
            ([], _) => ClassClaim::One { class, choice: FleetChoice::Unnamed, is_adopted: false },
            ([only], _) => {
                ClassClaim::One { choice: FleetChoice::Named((*only).clone()), is_adopted: !adopters.is_empty(), class }
            }
            (several, _) => {
                let message = format!(
                    "the fleets {} claim the class {}; remove it from `ingressClasses` until one claim is left",
                    listed(several, "and"),
                    quoted(&class)
                );
                refused(Reason::AmbiguousFleet, message)
            }
        }
    }
}
