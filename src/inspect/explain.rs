//! Explains where a request goes, and why.

use std::collections::BTreeSet;

use super::{
    misses::misses,
    outcome::outcome,
    patterns::Patterns,
    proto::{Candidate, ExplainRequest, Explanation, Routing, Rule, matching, role},
    request::Request,
    router::{Router, Trace},
};
use crate::common::text::{listed, quoted};

const MAX_SHADOWED: usize = 20;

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
        Ok(Explanation {
            fleet: router.fleet.id.clone(),
            why_fleet: placement.map(|it| it.why.clone()).unwrap_or_default(),
            host: trace.host.map(|it| &it.name).or(of_tls_route).cloned().unwrap_or_default(),
            rule: trace.rule.cloned(),
            path: format!("{}{}", trace.request.path, trace.request.query),
            shadowed: shadowed(router, &trace),
            misses: if outcome.status == 404 && resource.is_none() {
                misses(self.routing, router, &trace)
            } else {
                Vec::new()
            },
            notes: refusal.into_iter().chain(warnings).chain(front).chain(tunnels).collect(),
            resource,
            outcome: outcome.summary,
            status: outcome.status,
            location: outcome.location,
            upstreams: outcome.deliveries,
            policies: outcome.policies,
        })
    }

    fn fleet(&self, id: &str) -> Result<&Router<'a>, Unanswerable> {
        self.routers.iter().find(|it| it.fleet.id == id).ok_or_else(|| {
            Unanswerable::NoSuchFleet(match self.routing.unserved_fleets.iter().find(|it| it.id == id) {
                Some(unserved) => unserved.message.clone(),
                None => format!("there is no fleet {}; the fleets are: {}", quoted(id), names(&self.routers)),
            })
        })
    }

    /// Returns the only fleet that has a rule for the request or, if none has, the only one that has its host. If some
    /// fleets listen on the port that the request names, only those are considered.
    fn only_fleet_for(&self, request: &Request) -> Result<&Router<'a>, Unanswerable> {
        let has_port = |Router { fleet, .. }: &Router| {
            let mut ports = fleet
                .listeners
                .iter()
                .map(|it| it.port)
                .chain(fleet.tables.iter().map(|it| it.port))
                .chain(fleet.layer_4_listeners.iter().map(|it| it.port));
            ports.any(|port| Some(port) == request.port)
        };
        // Ports 80 and 443 identify no fleet, since a fleet's Service usually has them whatever Envoy listens on.
        let port_selects_fleet = !matches!(request.port, Some(80 | 443)) && self.routers.iter().any(has_port);
        let candidates = self.routers.iter().filter(|it| !port_selects_fleet || has_port(it));
        let traced: Vec<_> = candidates.map(|router| (router, router.trace(request))).collect();
        let tests: [fn(&Trace) -> bool; 3] =
            [|it| it.rule.is_some(), |it| it.host.is_some_and(|host| host.name != "*"), |_| true];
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

fn names(routers: &[Router]) -> String {
    listed(routers.iter().map(|it| &it.fleet.id), "and")
}

fn shadowed(router: &Router, trace: &Trace) -> Vec<Candidate> {
    let Some((host, winner)) = trace.host.zip(trace.rule) else { return Vec::new() };
    let is_competing =
        |rule: &&Rule| !std::ptr::eq(*rule, winner) && (rule.is_written() || rule.role == role::CONFLICT_LOSER);
    let losers = host.rules.iter().filter(is_competing).filter(|rule| router.matches(rule, &trace.request));
    let candidate = |rule: &Rule| Candidate {
        fleet: router.fleet.id.clone(),
        host: host.name.clone(),
        rule: Some(rule.clone()),
        why: why_it_loses(winner, rule),
    };
    losers.take(MAX_SHADOWED).map(candidate).collect()
}

fn why_it_loses(winner: &Rule, loser: &Rule) -> String {
    let noun = |rule: &Rule| match rule.path.as_ref().map_or("", |it| &it.kind) {
        matching::EXACT => "an exact path",
        matching::TEMPLATE => "a template",
        matching::REGEX => "a regex",
        _ => "a prefix",
    };
    let conditions = |rule: &Rule| (rule.headers.len(), rule.queries.len());
    match (winner.role.as_str(), loser.role.as_str()) {
        (_, role::CONFLICT_LOSER) => "it lost a conflict with an older route, and is not served",
        (role::PRE_ROUTE, _) => "the host's HTTPS redirect or its check of the TLS connection comes first",
        (role::PREFLIGHT | role::OPTIONS, _) => "a rule with CORS handles the OPTIONS requests for its own path",
        (role::ROUTE, role::INHERITED) => "it is for a broader host, whose rules come after this host's own",
        _ if noun(winner) != noun(loser) => return format!("{} comes before {} here", noun(winner), noun(loser)),
        _ if winner.path != loser.path && noun(winner) == "a template" => {
            "templates are compared from left to right, and the first to have a literal or narrower segment comes first"
        }
        _ if winner.path != loser.path => "the longer path comes first, unless the other is for a narrower host",
        _ if winner.methods != loser.methods => "a rule for one method comes before a rule for any method",
        _ if conditions(winner) != conditions(loser) => "the rule with more conditions comes first",
        _ if winner.resource == loser.resource => {
            "when rules of one route are equally specific, the earlier rule comes first"
        }
        _ => {
            "when rules are equally specific, the narrower host wins, then the older route, then the first route by \
             name"
        }
    }
    .to_owned()
}
