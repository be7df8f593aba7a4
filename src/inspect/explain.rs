//! Explains where a request goes, and why.

use std::collections::BTreeSet;

use super::{
    losers::losers,
    misses::misses,
    outcome::outcome,
    patterns::{Patterns, host_fit},
    proto::{ExplainRequest, Explanation, FleetRouting, Policy, Routing, Rule, count},
    request::Request,
    router::{Router, Trace},
};
use crate::common::text::{listed, quoted};

#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    NoSuchFleet(String),
}

pub struct Explainer<'a> {
    routing: &'a Routing,
    routers: Vec<Router<'a>>,
}

impl<'a> Explainer<'a> {
    pub fn new(routing: &'a Routing, patterns: &'a Patterns) -> Self {
        Self { routing, routers: routing.fleets.iter().map(|fleet| Router::new(fleet, patterns)).collect() }
    }

    pub fn explain(&self, asked: &ExplainRequest) -> Result<Explanation, Unanswerable> {
        let request = Request::parse(asked).map_err(|error| Unanswerable::BadRequest(error.0))?;
        let router = if asked.fleet.is_empty() { self.only_fleet_for(&request) } else { self.fleet(&asked.fleet) }?;
        let trace = router.trace(&request);
        let outcome = outcome(&trace, router.patterns);
        let resource = trace.rule.filter(|rule| !rule.is_hidden()).and_then(|rule| rule.resource.clone());
        let placement = resource.as_ref().and_then(|it| self.routing.placement(it));

        let refusal = placement.filter(|it| !it.reason.is_empty()).map(|it| match it.serves_older_form {
            true => format!(
                "the last accepted form of this route is served, since its latest edit is refused ({}): {}",
                it.reason, it.message
            ),
            false => format!("this route is refused in part ({}): {}", it.reason, it.message),
        });
        // A policy that closes a route leaves a warning on it.
        let warnings = placement.filter(|_| outcome.status == 500).map(|it| it.warnings.clone()).unwrap_or_default();
        let is_terminated_in_front = request.is_https && trace.entrance.is_some_and(|it| it.server_name.is_empty());
        let front = is_terminated_in_front.then(|| {
            "the fleet has no certificate for this name, so TLS is assumed to be terminated in front of the fleet"
                .to_owned()
        });
        let sites = outcome.deliveries.iter().filter_map(|it| self.routing.fleet(&it.upstream.as_ref()?.via));
        let tunnels: BTreeSet<_> = sites
            .map(|it| format!("site {} {}, and gets this request through that tunnel", it.id, it.tunnel))
            .collect();
        let of_tls_route = trace.entrance.filter(|it| it.rule.is_some()).map(|it| &it.server_name);
        let (shadowed, shadowed_total) = losers(self.routing, router, &trace);
        let others = self.routers.iter().filter(|it| asked.fleet.is_empty() && it.fleet.id != router.fleet.id);
        let others = others.filter(|it| it.trace(&request).rule.is_some()).map(|it| &it.fleet.id).collect::<Vec<_>>();
        let others = (!others.is_empty() && !self.port_selects_fleet(&request)).then(|| {
            format!(
                "fleet `{}` names this host most closely; the request would also match a route if it were sent to {}",
                router.fleet.id,
                listed(others, "or")
            )
        });
        let mut explanation = Explanation {
            fleet: router.fleet.id.clone(),
            why_fleet: placement.map(|it| it.why.clone()).unwrap_or_default(),
            host: trace.host.map(|it| &it.name).or(of_tls_route).cloned().unwrap_or_default(),
            rule: trace.rule.cloned(),
            path: format!("{}{}", trace.request.path, trace.request.query),
            shadowed,
            shadowed_total: count(shadowed_total),
            problems: Vec::from_iter(unknown_port(router.fleet, &trace)),
            live: None,
            misses: if outcome.status == 404 && resource.is_none() {
                misses(self.routing, router, &trace)
            } else {
                Vec::new()
            },
            notes: refusal.into_iter().chain(warnings).chain(front).chain(tunnels).chain(others).collect(),
            resource,
            outcome: outcome.summary,
            status: outcome.status,
            location: outcome.location,
            upstreams: outcome.deliveries,
            policies: outcome.policies,
        };
        let candidates = explanation.shadowed.iter_mut().chain(&mut explanation.misses).flat_map(|it| &mut it.rule);
        candidates.chain(&mut explanation.rule).for_each(Rule::hide_secrets);
        explanation.policies.iter_mut().for_each(Policy::hide_secrets);
        Ok(explanation)
    }

    fn fleet(&self, id: &str) -> Result<&Router<'a>, Unanswerable> {
        self.routers.iter().find(|it| it.fleet.id == id).ok_or_else(|| {
            Unanswerable::NoSuchFleet(match self.routing.unserved_fleets.iter().find(|it| it.id == id) {
                Some(unserved) => unserved.message.clone(),
                None => format!("there is no fleet {}; the fleets are: {}", quoted(id), names(&self.routers)),
            })
        })
    }

    /// Ports 80 and 443 identify no fleet, since a fleet's Service usually has them whatever Envoy listens on.
    fn port_selects_fleet(&self, request: &Request) -> bool {
        !matches!(request.port, Some(80 | 443)) && self.routers.iter().any(|it| has_port(it.fleet, request))
    }

    /// Among the fleets that name the request's host most closely, returns the only one, or the only one that has a rule
    /// for the request. If some fleets listen on the port that the request names, only those are considered.
    fn only_fleet_for(&self, request: &Request) -> Result<&Router<'a>, Unanswerable> {
        let is_by_port = self.port_selects_fleet(request);
        let candidates = self.routers.iter().filter(|it| !is_by_port || has_port(it.fleet, request));
        let mut traced: Vec<_> = candidates.map(|router| (router, router.trace(request))).collect();
        let closest = traced.iter().map(|(router, trace)| naming_of(router.fleet, trace)).max();
        traced.retain(|(router, trace)| Some(naming_of(router.fleet, trace)) == closest);
        let tests: [fn(&Trace) -> bool; 2] = [|it| it.rule.is_some(), |_| true];
        let passing =
            tests.map(|test| traced.iter().filter(|(_, it)| test(it)).map(|(router, _)| *router).collect::<Vec<_>>());
        match passing.iter().find(|routers| !routers.is_empty()).map(Vec::as_slice) {
            None => Err(Unanswerable::NoSuchFleet("no fleet is served; `fleetgate check` tells why".to_owned())),
            Some([only]) => Ok(only),
            Some(several) => Err(Unanswerable::BadRequest(format!(
                "this request could be meant for {}; name the fleet that should get it",
                listed(several.iter().map(|it| &it.fleet.id), "or")
            ))),
        }
    }
}

fn has_port(fleet: &FleetRouting, request: &Request) -> bool {
    let (of_listeners, of_tables) = (fleet.listeners.iter().map(|it| it.port), fleet.tables.iter().map(|it| it.port));
    of_listeners
        .chain(of_tables)
        .chain(fleet.layer_4_listeners.iter().map(|it| it.port))
        .any(|it| Some(it) == request.port)
}

fn names(routers: &[Router]) -> String {
    listed(routers.iter().map(|it| &it.fleet.id), "and")
}

/// Ranks how specifically a fleet names a host: by a route, by a certificate or by its `domains`.
fn naming_of(fleet: &FleetRouting, trace: &Trace) -> Option<(u8, usize)> {
    let name = trace.request.host();
    let server_names = fleet.tables.iter().flat_map(|it| &it.entrances).map(|it| &it.server_name);
    let by_entry = trace.host.map(|it| &it.name).into_iter().chain(server_names).filter_map(|it| host_fit(it, &name));
    let by_domain = fleet.domains.iter().filter_map(|it| host_fit(&format!("*.{it}"), &format!("any.{name}")));
    by_entry.chain(by_domain).max().filter(|fit| *fit > (0, 0))
}

/// Warns of a port that is not known to lead to an EnvoyFleet, all of whose ports serve the same routes.
fn unknown_port(fleet: &FleetRouting, trace: &Trace) -> Option<String> {
    if trace.port != 0 || trace.entrance.is_none() {
        return None;
    }
    let port = trace.request.port.unwrap_or(if trace.request.is_https { 443 } else { 80 });
    let own = fleet.listeners.iter().map(|it| it.port);
    if !fleet.service_ports.is_empty() {
        // A URL with Envoy's own port is meant for a pod, as through `kubectl port-forward`.
        let is_of_pod = !matches!(port, 80 | 443) && own.clone().any(|it| it == port);
        return (!is_of_pod && !fleet.service_ports.contains(&port)).then(|| {
            format!(
                "the Service of fleet `{}` has no port {port}, only {}; add the port, or set `external` if a load \
                 balancer passes it on",
                fleet.id,
                listed(&fleet.service_ports, "and")
            )
        });
    }
    let is_known = [80, 443].iter().chain(&fleet.public_ports).copied().chain(own.clone()).any(|it| it == port);
    (!is_known).then(|| {
        format!(
            "fleet `{}` listens on {}, not on port {port}; this answer holds only if a load balancer passes that port on",
            fleet.id,
            listed(own, "and")
        )
    })
}
