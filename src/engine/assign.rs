//! Decides which fleet serves a route. docs/fleet-assignment.md states the rule for users.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use crate::{
    api::{Reason, Refusal},
    common::{
        FleetId, Labels, Name,
        text::{closest, listed, quoted},
    },
    compile::{AllowedRoutes, Exclusion},
    ir::{DnsName, Host},
};

const FIELD: &str = "spec.fleet";

/// The namespaces that belong to operators rather than to tenants. With `None`, every namespace is an operator's.
#[derive(Clone, Debug, Default)]
pub struct OperatorNamespaces(pub Option<BTreeSet<String>>);

impl OperatorNamespaces {
    pub fn includes(&self, namespace: &str) -> bool {
        self.0.as_ref().is_none_or(|trusted| trusted.contains(namespace))
    }

    /// Without the flag every namespace counts as an operator's, but that default must not hand out privileged pods.
    pub fn lists(&self, namespace: &str) -> bool {
        self.0.is_some() && self.includes(namespace)
    }

    /// Tells whether a resource in the namespace `owner` has authority over `namespace`. For example, a fleet or a
    /// CustomDomain may then take routes there that do not name it.
    pub fn reaches(&self, owner: &str, namespace: &str) -> bool {
        owner == namespace || self.includes(owner)
    }
}

/// The parts of a route that decide which fleet serves it.
pub struct RouteToAssign<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
    pub namespace_labels: &'a Labels,
    pub hosts: Vec<&'a Host>,
    pub named_fleet: Option<&'a FleetId>,
}

/// The claim that a CustomDomain holds on its domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainClaim {
    pub owner: Name,
    pub domain: DnsName,
    pub fleet: Option<FleetId>,
    pub checks_clients: bool,
}

/// The fleets and CustomDomains that decide where routes are assigned.
#[derive(Clone, Debug, Default)]
pub struct FleetIndex {
    pub fleets: BTreeMap<FleetId, AllowedRoutes>,
    /// No file defines these fleets any more, but they are still in their grace period.
    pub missing: BTreeSet<FleetId>,
    /// The key is the claim's domain, without a trailing dot.
    pub domains: BTreeMap<String, DomainClaim>,
    pub trust: OperatorNamespaces,
}

/// The reason why a route was assigned to its fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AssignmentReason {
    #[default]
    Parent,
    Named,
    Class(Arc<str>),
    AdoptedClass(Arc<str>),
    Domain(Box<Name>),
    OnlySelecting,
    OnlyAdmitting,
    Default,
}

impl fmt::Display for AssignmentReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parent => "the route's `parentRefs` lead to it",
            Self::Named => "the route names it in `spec.fleet`",
            Self::Domain(owner) => return write!(f, "the route's hosts are under its CustomDomain {owner}"),
            Self::Class(class) => return write!(f, "the Ingress's class `{class}` names it"),
            Self::AdoptedClass(class) => return write!(f, "it has adopted the Ingress's class `{class}`"),
            Self::OnlySelecting => "the route names no fleet, and only this fleet's selectors or `domains` match it",
            Self::OnlyAdmitting => "the route names no fleet, and only this one admits it",
            Self::Default => "the route names no fleet, and this fleet is the default among those that could serve it",
        })
    }
}

pub fn assign(route: &RouteToAssign, index: &FleetIndex) -> Result<(FleetId, AssignmentReason), Refusal> {
    let ((id, scope), assignment_reason) = match route.named_fleet {
        Some(id) => ((id, admit(route, id, index)?), AssignmentReason::Named),
        None => choose(route, index).and_then(|chosen| check_client_auth(route, chosen.0.0, index).map(|()| chosen))?,
    };
    if !scope.is_served {
        return refuse(Reason::FleetNotFound, format!("fleet `{id}` is itself refused; correct that EnvoyFleet"));
    }
    Ok((id.clone(), assignment_reason))
}

fn refuse<T>(reason: Reason, message: String) -> Result<T, Refusal> {
    Err(Refusal::new(reason, FIELD, message))
}

impl RouteToAssign<'_> {
    fn exclusion_from<'a>(&'a self, scope: &'a AllowedRoutes) -> Option<Exclusion<'a>> {
        scope.exclusion(self.labels, self.namespace_labels, self.hosts.iter().copied())
    }

    /// Returns the cause and the remedy if a fleet with this `scope` does not admit the route.
    pub fn why_excluded(&self, scope: &AllowedRoutes) -> Option<(String, &'static str)> {
        Some(self.explain(&self.exclusion_from(scope)?, scope))
    }

    fn explain(&self, exclusion: &Exclusion, scope: &AllowedRoutes) -> (String, &'static str) {
        let needs = |unmet: Option<String>| quoted(&unmet.unwrap_or_default());
        match exclusion {
            Exclusion::RouteLabels(selector) => {
                (format!("its routeSelector needs {}", needs(selector.first_unmet(self.labels))), "label the route")
            }
            Exclusion::NamespaceLabels(selector) => (
                format!("its namespaceSelector needs {}", needs(selector.first_unmet(self.namespace_labels))),
                "label the namespace",
            ),
            Exclusion::Host(host) => {
                (format!("host `{host}` is not under {}", listed(&scope.domains, "or")), "change `hosts`")
            }
        }
    }
}

impl FleetIndex {
    pub(super) fn fleets_reaching<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a FleetId, &'a AllowedRoutes)> {
        self.fleets.iter().filter(move |(id, _)| self.trust.reaches(&id.0.namespace, namespace))
    }

    /// Returns the claims whose domain holds the host, the innermost first.
    pub fn domains_around<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a DomainClaim> {
        host.enclosing_names().filter_map(|name| self.domains.get(name))
    }

    fn domains_reaching<'a>(&'a self, namespace: &str, host: &Host) -> impl Iterator<Item = &'a DomainClaim> {
        self.domains_around(host).filter(move |claim| self.trust.reaches(&claim.owner.namespace, namespace))
    }
}

fn admit<'a>(route: &RouteToAssign, id: &FleetId, index: &'a FleetIndex) -> Result<&'a AllowedRoutes, Refusal> {
    let Some(scope) = index.fleets.get(id) else {
        let known: Vec<_> = index.fleets_reaching(route.namespace).map(|(id, _)| id.to_string()).collect();
        let same_name = known.iter().map(String::as_str).find(|other| other.starts_with(&format!("{}.", id.0.name)));
        let remedy = match same_name.or_else(|| closest(&id.to_string(), known.iter().map(String::as_str))) {
            Some(meant) => format!("create it, or did you mean `{meant}`?"),
            None if known.is_empty() => "create it".to_owned(),
            None => format!("create it, or name {}", listed(&known, "or")),
        };
        return refuse(Reason::FleetNotFound, format!("fleet `{id}` does not exist; {remedy}"));
    };
    let Some((cause, remedy)) = route.why_excluded(scope) else { return Ok(scope) };
    let message = format!("fleet `{id}` does not admit this route: {cause}; {remedy}, or name another fleet");
    refuse(Reason::NotAllowedByFleet, message)
}

/// Refuses an automatically chosen fleet that would serve a host without the client certificate check of the host's
/// CustomDomain. Only a route that names its fleet may bypass that check.
fn check_client_auth(route: &RouteToAssign, fleet: &FleetId, index: &FleetIndex) -> Result<(), Refusal> {
    for host in &route.hosts {
        let innermost = index.domains_reaching(route.namespace, host).next();
        if let Some(claim) = innermost.filter(|claim| claim.checks_clients && claim.fleet.as_ref() != Some(fleet)) {
            let message = format!(
                "fleet `{fleet}` would serve `{host}` without the client certificate validation of CustomDomain {}; \
                 change the route so that the domain's fleet admits it, or set spec.fleet",
                claim.owner
            );
            return refuse(Reason::NotAllowedByFleet, message);
        }
    }
    Ok(())
}

fn choose<'a>(
    route: &RouteToAssign,
    index: &'a FleetIndex,
) -> Result<((&'a FleetId, &'a AllowedRoutes), AssignmentReason), Refusal> {
    let mut around_first =
        route.hosts.first().into_iter().flat_map(|host| index.domains_reaching(route.namespace, host));
    let claim = around_first.find(|claim| route.hosts.iter().all(|host| host.is_within(&claim.domain)));
    let fleet_of_domain = claim.and_then(|claim| claim.fleet.as_ref());
    // The domain has no fleet, and any other fleet would serve the hosts without its certificate and checks.
    if let Some(DomainClaim { owner, .. }) =
        claim.filter(|_| !fleet_of_domain.is_some_and(|id| index.fleets.contains_key(id)))
    {
        return refuse(
            Reason::FleetNotFound,
            format!(
                "the route's hosts are under CustomDomain {owner}, which has no fleet; correct that CustomDomain, or \
                 set spec.fleet"
            ),
        );
    }
    let admits = |(_, scope): &(&FleetId, &AllowedRoutes)| route.exclusion_from(scope).is_none();
    let of_domain = fleet_of_domain.and_then(|id| index.fleets.get_key_value(id)).filter(admits);
    if let Some((fleet, claim)) = of_domain.zip(claim) {
        return Ok((fleet, AssignmentReason::Domain(claim.owner.clone().into())));
    }
    let admitting = index
        .fleets_reaching(route.namespace)
        .filter(|(_, scope)| !scope.is_dedicated && !scope.is_gateway)
        .filter(admits);
    let (selecting, others): (Vec<_>, Vec<_>) = admitting.partition(|(_, scope)| scope.is_selective());
    let mut candidates = if selecting.is_empty() { others } else { selecting };
    // A missing fleet keeps its routes, but never makes a choice ambiguous. Otherwise renaming a fleet would cause an
    // outage.
    let is_ambiguous = candidates.iter().filter(|(_, scope)| scope.is_default).count() != 1;
    if is_ambiguous && candidates.iter().any(|(id, _)| !index.missing.contains(id)) {
        candidates.retain(|(id, _)| !index.missing.contains(id));
    }
    let defaults: Vec<_> = candidates.iter().copied().filter(|(_, scope)| scope.is_default).collect();

    match (&candidates[..], &defaults[..]) {
        ([only], _) => Ok((
            *only,
            if only.1.is_selective() { AssignmentReason::OnlySelecting } else { AssignmentReason::OnlyAdmitting },
        )),
        (_, [only]) => Ok((*only, AssignmentReason::Default)),
        ([], _) => refuse(Reason::NoFleet, no_fleet_message(route, index)),
        ([(example, _), ..], _) => refuse(
            Reason::AmbiguousFleet,
            format!(
                "this route names no fleet, and {} could serve it; set spec.fleet, as in `fleet: {}`, or give exactly \
                 one of them `default: true`",
                listed(candidates.iter().map(|(id, _)| id), "or"),
                example.as_reference(),
            ),
        ),
    }
}

fn no_fleet_message(route: &RouteToAssign, index: &FleetIndex) -> String {
    const MAX_EXPLAINED: usize = 5;
    let causes: Vec<_> = index
        .fleets_reaching(route.namespace)
        .filter_map(|(id, scope)| Some(format!("`{id}`: {}", route.why_excluded(scope)?.0)))
        .take(MAX_EXPLAINED)
        .collect();
    if causes.is_empty() {
        return "there is no fleet to serve this route; create an EnvoyFleet, or name one in spec.fleet".to_owned();
    }
    format!(
        "no fleet admits this route ({}); change the route or a fleet, then set spec.fleet if several admit it",
        causes.join("; ")
    )
}
