//! These tests cover Gateway API resources that are read from files.

mod filters;
mod layer_4;
mod mistakes;
mod routing;
mod tls;

use crate::harness::{manifest::*, *};

/// Serves the Gateway `gw` from `gateway.yaml`. In `listeners`, `PORT` stands for the port of the returned Envoy.
fn serve(variant: impl Into<Variant>, listeners: &str, spec: &str, routes: &str) -> (Gate, Envoy) {
    let (variant, port) = (variant.into(), free_port());
    let own = gateway("gw", &listeners.replace("PORT", &port.to_string()), spec);
    let gate = Gate::start(&[
        ("class.yaml", &class_with_layout(variant.layout)),
        ("gateway.yaml", &own),
        ("routes.yaml", routes),
    ]);
    let envoy = gate.envoy("gw.default", port, variant);
    (gate, envoy)
}

const HTTP: &str = "{name: http, port: PORT, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}";

/// Starts a backend for each name, and returns the backends with the manifests of their Services.
fn backends<const N: usize>(names: [&str; N]) -> ([Backend; N], String) {
    let all = names.map(Backend::start);
    let services = names.iter().zip(&all).map(|(name, backend)| backed_service(name, backend)).collect();
    (all, services)
}

fn prefix(path: &str) -> String {
    format!("matches: [{{path: {{value: {path}}}}}]")
}
