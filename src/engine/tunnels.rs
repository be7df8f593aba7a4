//! Pairs the sites of reverse tunnels with their hubs, and decides which routes may use a site.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Changes, Engine, assign::RouteToAssign, fleets::Fleets, inputs::labels_of_namespace, options::GATE_IS_OFF,
    placement::Dependency, plan::Planner, restrictions::BackendRestrictions,
};
use crate::{
    api::{Findings, Reason, Refusal},
    common::FleetId,
    compile::{Fleet, Route},
    ir::{Incarnations, ServerAddress, Subject, Transport, Tunnel, TunnelEnd, Upstream},
};

/// A site, and the hub that accepts it.
pub struct Link<'a> {
    pub site: &'a FleetId,
    pub hub: &'a FleetId,
    pub address: &'a ServerAddress,
}

impl Fleets {
    fn is_hub(&self, id: &FleetId) -> bool {
        self.served(id).is_some_and(|fleet| matches!(fleet.settings.tunnel, Some(Tunnel::Hub { .. })))
    }

    fn links(&self) -> impl Iterator<Item = Link<'_>> {
        self.all_served().filter_map(|(site, fleet)| match &fleet.settings.tunnel {
            Some(Tunnel::Site { hub, address }) if self.is_hub(hub) => Some(Link { site, hub, address }),
            _ => None,
        })
    }

    /// Reports a site whose hub is missing. The site still serves its own routes, and connects once the hub appears.
    pub fn tunnel_findings(&self, fleet: &Fleet) -> Findings {
        let mut findings = Findings::default();
        if let Some(hub) = fleet.settings.tunnel.as_ref().and_then(Tunnel::hub).filter(|hub| !self.is_hub(hub)) {
            let message = format!(
                "fleet `{hub}` is not served, or has no usable `tunnel.acceptPort`; correct that fleet, or this name"
            );
            findings.refuse(Reason::BackendNotFound, "spec.tunnel.hub", message);
        }
        findings
    }
}

impl Planner<'_> {
    /// Returns the reason why a route on `hub` cannot reach this upstream through `site`, if there is one.
    pub(super) fn problem_with_site(
        &self,
        route: &Route,
        hub: Option<&FleetId>,
        (upstream, site): (&Upstream, &FleetId),
        dependencies: &mut BTreeSet<Dependency>,
    ) -> Option<Refusal> {
        if !self.inputs.options.gates.reverse_tunnel {
            return Some(Refusal::without_field(Reason::Unsupported, format!("`via`: {GATE_IS_OFF}")));
        }
        dependencies.insert(Dependency::Fleet(site.clone()));
        let fleet = self.inputs.fleets.served(site);
        let Some((fleet, its_hub)) = fleet.zip(fleet.and_then(|it| it.settings.tunnel.as_ref()?.hub())) else {
            let message = format!(
                "`via` names fleet `{site}`, which is not served or has no usable `tunnel.hub`; correct `via` or \
                 that fleet"
            );
            return Some(Refusal::without_field(Reason::BackendNotFound, message));
        };
        if let Some(hub) = hub.filter(|hub| *hub != its_hub) {
            let message = format!(
                "site `{site}` dials `{its_hub}`, but this route is on `{hub}`; set `fleet: {}`, or name another site",
                its_hub.as_reference()
            );
            return Some(Refusal::without_field(Reason::BackendNotAllowed, message));
        } else if hub.is_some() && !self.inputs.fleets.is_hub(its_hub) {
            return Some(Refusal::without_field(
                Reason::BackendNotFound,
                format!("fleet `{its_hub}` accepts no tunnels; give it a usable `tunnel.acceptPort`"),
            ));
        }
        let namespace = &route.rank.key.name.namespace;
        let namespace_labels = &labels_of_namespace(self.inputs.namespaces, namespace);
        let hosts = route.by_host.hosts().collect();
        let to_assign = RouteToAssign { namespace, labels: &route.labels, namespace_labels, hosts, named_fleet: None };
        if let Some((cause, remedy)) = to_assign.why_excluded(&fleet.scope) {
            return Some(Refusal::without_field(
                Reason::BackendNotAllowed,
                format!("site `{site}` does not admit this route: {cause}; {remedy}, or name another site"),
            ));
        }
        let restrictions =
            BackendRestrictions { options: self.inputs.options, fleet: Some(fleet), route_namespace: namespace };
        self.problem_with(&upstream.at_site(), &restrictions, dependencies)
    }
}

impl Engine {
    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        self.fleets.links()
    }

    /// Returns the upstreams that a site exposes to its hub.
    pub fn exposed_by(&self, site: &FleetId) -> impl Iterator<Item = &Upstream> {
        let clusters = self.fleet(site).into_iter().flat_map(|view| view.ir.clusters.values());
        clusters.map(|cluster| &cluster.upstream).filter(|it| it.transport == Transport::Exposed)
    }

    /// Returns the address that a site dials. `fleetgate dev` moves a hub whose port is taken, and its sites must
    /// follow.
    fn dialled(&self, hub: &FleetId, written: &ServerAddress) -> ServerAddress {
        let declared = self.fleets.served(hub).and_then(|it| it.settings.tunnel.as_ref()?.accept_port());
        let binder = self.options.binder.as_ref().filter(|_| declared == Some(written.port));
        let moved = binder.and_then(|bind| bind(hub, written.port).to_string().parse().ok());
        moved.unwrap_or_else(|| written.clone())
    }

    /// Sets the tunnel end in the IR of each hub and site, and adds the changed fleets to `changes`. Each end accepts
    /// only the current incarnation of the other, so a fleet without an incarnation has no tunnel.
    pub fn reconcile_tunnels(&mut self, incarnations: &Incarnations, changes: &mut Changes) {
        let subject = |id: &FleetId| Some(Subject { fleet: id.clone(), incarnation: incarnations.get(id)?.clone() });
        let (mut sites, mut ends) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for Link { site, hub, address } in self.fleets.links() {
            let Some((own, its_hub)) = subject(site).zip(subject(hub)) else { continue };
            sites.entry(hub).or_default().push(own.clone());
            ends.insert(site, TunnelEnd::Site { own, hub: its_hub, address: self.dialled(hub, address) });
        }
        for (id, fleet) in self.fleets.all_served() {
            let accepting = fleet.settings.tunnel.as_ref().and_then(Tunnel::accept_port).map(|port| TunnelEnd::Hub {
                address: self.options.listen_address(id, port, fleet.settings.ip_family).address,
                sites: sites.remove(id).unwrap_or_default(),
            });
            self.states.set_tunnel(id, accepting.or_else(|| ends.remove(id)));
        }
        changes.fleets.extend(self.states.flush(&mut self.services, &self.secrets, &self.policies));
    }
}
