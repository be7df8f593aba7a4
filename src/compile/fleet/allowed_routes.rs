//! The rules that decide which routes a fleet accepts.

use crate::{
    common::{Labels, Selector},
    compile::ingress::Adoption,
    ir::{DnsName, Host},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowedRoutes {
    pub routes: Option<Selector>,
    pub namespaces: Option<Selector>,
    pub domains: Vec<DnsName>,
    pub is_default: bool,
    /// The fleet was generated for a CustomDomain, and is a candidate only for that domain's routes.
    pub is_dedicated: bool,
    /// The fleet belongs to a Gateway, and accepts only the routes that name it.
    pub is_gateway: bool,
    /// This is false if the whole fleet is refused. Such a fleet still competes for the routes that name no fleet,
    /// because otherwise a typo in it would move those routes to another fleet.
    pub is_served: bool,
    pub adoption: Adoption,
}

/// The reason why a fleet does not accept a route.
pub enum Exclusion<'a> {
    RouteLabels(&'a Selector),
    NamespaceLabels(&'a Selector),
    Host(&'a Host),
}

impl AllowedRoutes {
    pub fn is_selective(&self) -> bool {
        self.routes.is_some() || self.namespaces.is_some() || !self.domains.is_empty()
    }

    pub fn exclusion<'a>(
        &'a self,
        labels: &Labels,
        namespace_labels: &Labels,
        mut hosts: impl Iterator<Item = &'a Host>,
    ) -> Option<Exclusion<'a>> {
        let unmatched = |selector: &'a Option<Selector>, labels| selector.as_ref().filter(|it| !it.matches(labels));
        let is_outside =
            |host: &&Host| !self.domains.is_empty() && !self.domains.iter().any(|domain| host.is_within(domain));
        unmatched(&self.routes, labels)
            .map(Exclusion::RouteLabels)
            .or_else(|| unmatched(&self.namespaces, namespace_labels).map(Exclusion::NamespaceLabels))
            .or_else(|| hosts.find(is_outside).map(Exclusion::Host))
    }
}
