//! Holds the manifests that several subjects share.

use crate::common::manifest::*;

/// These manifests are a fleet and a route without any mistake. Tests refer to their line numbers.
pub const CLEAN: &str = "\
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: shop
spec:
  hosts: [a.test]
  paths:
    /shop/:
      get: {route: {upstream: {host: {hostname: shop.test, port: 80}}, websocket: true}}
      post: {route: {upstream: {host: {hostname: shop.test, port: 80}}, websocket: true}}
";

/// Returns a StaticRoute operation that forwards to the upstream of [`at`].
pub fn to(port: u16) -> String {
    format!("{{route: {{upstream: {}}}}}", at(port))
}

/// This value of `auth` has the word `hush` in its URL, which no output may show.
pub const JWT: &str = "{jwt: {providers: [{name: id, issuer: me, jwks: 'http://127.0.0.1:9/keys?key=hush'}]}}";

/// Returns a Gateway with a route of each kind. No request reaches some of the rules.
pub fn gateway_routes() -> String {
    let listeners = "{name: web, port: 80, protocol: HTTP}, {name: narrow, port: 80, protocol: HTTP, hostname: narrow.test}, \
                     {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}";
    let canary = "{matches: [{path: {value: /app}, headers: [{name: x-canary, value: 'yes'}]}], $canary}";
    let everything = "{matches: [{path: {type: RegularExpression, value: '/old/.*'}}], $web}";
    [
        gateway_class(),
        gateway("gw", listeners, ""),
        http_route("a", "app.test", &format!("{canary}, {everything}")),
        http_route("b", "app.test", &format!("{canary}, {{matches: [{{path: {{value: /old/x}}}}], $web}}, {{matches: [{{path: {{value: /new}}}}], $web}}")),
        http_route("d", "app.test", "{matches: [{path: {value: /%7Eme}}], $web}"),
        attached("HTTPRoute", "c", "{name: gw, sectionName: web}", "narrow.test", "{$web}"),
        attached("GRPCRoute", "rpc", "{name: gw}", "rpc.test", "{matches: [{method: {service: a.B, method: C}}], $rpc}"),
        attached("TLSRoute", "db", "{name: gw}", "db.test", "{$db}"),
    ]
    .concat()
}
