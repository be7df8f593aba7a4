//! Whether a route can speak the `appProtocol` of a Service's port.

use crate::{
    api::{Kind, Reason, Refusal},
    compile::{AppProtocol, Route, RulesByHost, field_of},
    engine::{placement::Plan, plan::Planner},
    ir::{Rule, Upstream},
};

impl Planner<'_> {
    /// Adds a refusal or a warning to the plan, and gives false if the upstream must get no requests.
    /// Any BackendTLSPolicy must already have been applied to the upstream.
    pub(super) fn check_protocol(&self, route: &Route, rule: &Rule, upstream: &Upstream, plan: &mut Plan) -> bool {
        let kind = route.rank.key.kind;
        // A TLSRoute carries the client's own TLS, and a site has Services of its own.
        if kind == Kind::TlsRoute || upstream.site().is_some() {
            return true;
        }
        let remedy = if kind.is_gateway_api() { "add a BackendTLSPolicy for it" } else { "add `tls` to the upstream" };
        let backend = &upstream.backend;
        let message = match (self.inputs.services.app_protocol(backend), &upstream.tls) {
            (AppProtocol::WebSocket | AppProtocol::SecureWebSocket, _) if kind == Kind::GrpcRoute => {
                format!("the `appProtocol` of {backend} is for WebSockets, which cannot carry gRPC; name another port")
            }
            (AppProtocol::SecureWebSocket, None) => {
                format!("the `appProtocol` of {backend} is `kubernetes.io/wss`, which needs TLS; {remedy}")
            }
            // A load balancer that ends TLS is often the reason for this value, so the pods may well speak plaintext.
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

    /// Closes the rules that fail that check, on a fleet that is no Gateway.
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
