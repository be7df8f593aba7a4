//! Checks that a route can speak the `appProtocol` of a Service's port.

use crate::{
    api::{Reason, Refusal, RouteProtocol},
    compile::{AppProtocol, Route, RulesByHost, field_of},
    engine::{placement::Plan, plan::Planner},
    ir::{Rule, Upstream},
};

impl Planner<'_> {
    /// Tells whether the upstream may get requests, and adds any refusal or warning about its protocol to the plan. Any
    /// BackendTLSPolicy must already have been applied to the upstream.
    pub(super) fn check_protocol(&self, route: &Route, rule: &Rule, upstream: &Upstream, plan: &mut Plan) -> bool {
        let kind = route.rank.key.kind;
        // A layer 4 route carries the client's own protocol, and a site has Services of its own.
        if kind.route_protocol() == Some(RouteProtocol::Layer4) || upstream.site().is_some() {
            return true;
        }
        let remedy = if kind.is_gateway_api() { "add a BackendTLSPolicy for it" } else { "add `tls` to the upstream" };
        let backend = &upstream.backend;
        let message = match (self.inputs.services.app_protocol(backend), &upstream.tls) {
            (AppProtocol::WebSocket | AppProtocol::SecureWebSocket, _)
                if kind.route_protocol() == Some(RouteProtocol::Grpc) =>
            {
                format!("the `appProtocol` of {backend} is for WebSockets, which cannot carry gRPC; name another port")
            }
            (AppProtocol::SecureWebSocket, None) => {
                format!("the `appProtocol` of {backend} is `kubernetes.io/wss`, which needs TLS; {remedy}")
            }
            // This value is often set for a load balancer that terminates TLS, so the pods may well speak plaintext.
            (AppProtocol::Https, None) => {
                let message = format!("the `appProtocol` of {backend} is `https`, but it gets plaintext; {remedy}");
                plan.findings.warn(field_of(rule), message);
                return true;
            }
            _ => return true,
        };
        plan.findings.refusals.push(Refusal::new(Reason::UnsupportedProtocol, field_of(rule), message));
        false
    }

    /// Makes the rules that fail [`Self::check_protocol`] answer 500, on a fleet that is not a Gateway.
    pub(in crate::engine) fn close_unsupported_protocols(
        &self,
        route: &Route,
        by_host: RulesByHost,
        plan: &mut Plan,
    ) -> RulesByHost {
        let mut unsupported = Vec::new();
        for rule in by_host.rules() {
            unsupported.extend(rule.destinations().filter(|it| !self.check_protocol(route, rule, it, plan)));
        }
        if unsupported.is_empty() {
            return by_host.clone();
        }
        by_host.map(
            |rule| if rule.destinations().any(|it| unsupported.contains(&it)) { rule.closed() } else { rule.clone() },
        )
    }
}
