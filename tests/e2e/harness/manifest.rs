//! Adds the manifests that only the end-to-end tests need to those of `tests/common/manifest.rs`.

use super::Variant;
pub use super::common::manifest::*;

/// With validation, this path accepts `/n?n=1` and refuses `/n?n=x`.
pub const INTEGER_QUERY: &str = "/n: {get: {parameters: [{name: n, in: query, schema: {type: integer}}]}}";

impl Variant {
    /// Returns an unmanaged EnvoyFleet with this variant's layout.
    pub fn fleet(self, name: &str, port: u16, spec: &str) -> String {
        fleet_with_layout(self.layout, name, port, spec)
    }
}

/// Returns a StaticRoute that sends every request for `host` to a backend.
pub fn site(name: &str, host: &str, backend: &super::Backend) -> String {
    route(name, &format!("hosts: ['{host}'], upstream: {}", backend.upstream()))
}

/// Returns a StaticRoute that sends every request for `host` to port 80 of a Service.
pub fn site_of_service(name: &str, host: &str, service: &str) -> String {
    route(name, &format!("hosts: ['{host}'], upstream: {{service: {{name: {service}, namespace: default, port: 80}}}}"))
}

/// Returns a StaticRoute that allows WebSockets on `chat.test`.
pub fn chat(backend: &super::Backend) -> String {
    route(
        "chat",
        &format!(
            "hosts: [chat.test], paths: {{/: {{get: {{route: {{upstream: {}, websocket: true}}}}}}}}",
            backend.upstream()
        ),
    )
}

/// Returns a Service whose port 80 is named `http`.
pub fn service(name: &str) -> String {
    document("Service", name, "", "spec: {ports: [{name: http, port: 80}]}")
}

/// Returns an EndpointSlice with one endpoint, whose port is named `http`.
pub fn slice(name: &str, service: &str, at: std::net::SocketAddr, conditions: &str) -> String {
    let family = if at.is_ipv4() { "IPv4" } else { "IPv6" };
    let body = format!(
        "addressType: {family}\nports: [{{name: http, port: {}}}]\nendpoints: [{{addresses: ['{}'], conditions: {{{conditions}}}}}]",
        at.port(),
        at.ip()
    );
    document("EndpointSlice", name, &format!("labels: {{kubernetes.io/service-name: {service}}}"), &body)
}

/// Returns a Service and an EndpointSlice that has the backend as its only endpoint.
pub fn backed_service(name: &str, backend: &super::Backend) -> String {
    [service(name), slice(name, name.rsplit('/').next().unwrap(), backend.address, "")].concat()
}
