//! Which routes a fleet takes.

use crate::{
    common::{Labels, Selector},
    ir::{DnsName, Host},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowedRoutes {
    pub routes: Option<Selector>,
    pub namespaces: Option<Selector>,
    pub domains: Vec<DnsName>,
    pub is_default: bool,
    /// It was made for a CustomDomain, and is a candidate only for the routes of that.
    pub is_dedicated: bool,
    /// It takes only the routes that name it.
    pub is_gateway: bool,
    /// False for a fleet that is refused whole. It still competes for the routes that name no
    /// fleet, or a typo in it would hand them to another.
    pub is_served: bool,
}

/// Why a fleet does not admit a route.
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
