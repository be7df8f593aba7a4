//! Measures what a route without a policy costs Envoy beside a minimal configuration, and what each policy adds.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    harness::{
        Backend, Envoy, Gate, IdentityProvider, Layout, RateLimitService, Variant, eventually, free_port, manifest::*,
    },
    request_cost::compare,
};

/// Starts an Envoy with one listener, one route, one cluster and no option.
fn minimal(backend: &Backend) -> Envoy {
    let (port, admin) = (free_port(), free_port());
    let address = |port: u16| json!({"socket_address": {"address": "127.0.0.1", "port_value": port}});
    let typed = |name: &str| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let host =
        json!({"name": "a", "domains": ["a.test"], "routes": [{"match": {"prefix": "/"}, "route": {"cluster": "a"}}]});
    let manager = json!({
        "@type": typed("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "http",
        "route_config": {"virtual_hosts": [host]},
        "http_filters": [{"name": "router", "typed_config": {"@type": typed("http.router.v3.Router")}}],
    });
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address(backend.port())}}]}]);
    let config = json!({
        "admin": {"address": address(admin)},
        "static_resources": {
            "listeners": [{"address": address(port), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]}],
            "clusters": [{"name": "a", "load_assignment": {"cluster_name": "a", "endpoints": endpoints}}],
        },
    });
    let envoy = Envoy::from_text(&config.to_string(), port, admin, 1);
    envoy.await_ready();
    envoy
}

pub fn without_policy() {
    let backend = Backend::start("a");
    // Another host has a policy, which must cost this one nothing.
    let neighbour = site("b", "b.test", &backend)
        + &route_policy("b", "StaticRoute/b", "compression: [gzip], ipFilter: {deny: [10.0.0.1]}");
    let cases = [
        (Layout::Shared, "a.test"),
        (Layout::PerHost, "a.test"),
        (Layout::Shared, "*.test"),
        (Layout::PerHost, "*.test"),
    ];
    let ours = cases.map(|(layout, host)| {
        Gate::with_envoy(Variant::default().with_layout(layout), &(site("a", host, &backend) + &neighbour))
    });
    let by_hand = [minimal(&backend), minimal(&backend)];
    let envoys: Vec<_> = by_hand.iter().chain(ours.iter().map(|(_, envoy)| envoy)).collect();
    let (micros, others) = compare(&envoys, &[], 80);
    println!("a minimal configuration: {micros:.1} µs; a copy of it {:+.1}%", others[0]);
    cases.iter().zip(&others[1..]).for_each(|((layout, host), more)| println!("{layout}, {host}: {more:+.1}%"));
}

pub fn each_policy() {
    let (backend, provider, limits) = (Backend::start("a"), IdentityProvider::start(), RateLimitService::start());
    let (hash, port) = (bcrypt::hash("password", 10).unwrap(), free_port());
    let routes = site("a", "a.test", &backend)
        + &secret("staff", "auth", &format!("ann:{hash}"))
        + &secret("keys", "ann", "the-key-of-ann-1");
    let (_plain_gate, plain) = Gate::with_envoy(Variant::default(), &routes);
    let files = fleet("edge", port, &limits.fleet_field()) + &routes;
    let gate = Gate::start_with(&[("all.yaml", &files)], &["--rate-limit-xds-addr", &limits.xds]);
    let envoy = gate.envoy("edge.default", port, Variant::default());

    let (token, password) = (provider.bearer(json!({})), format!("Basic {}", BASE64_STANDARD.encode("ann:password")));
    let many = "requests: 100000000, per: 1h";
    for (spec, header) in [
        ("timeouts: {request: 1m}, retry: {attempts: 2}, responseHeaders: {set: {x-a: b}}", None),
        ("cors: {allowOrigins: ['https://a.test']}", Some(("origin", "https://a.test"))),
        ("maxRequestBody: 1Mi", None),
        ("errorPages: [{status: [503], body: down}]", None),
        ("compression: [gzip]", Some(("accept-encoding", "br"))),
        ("ipFilter: {allow: [127.0.0.0/8]}", None),
        (&format!("jwt: {{providers: [{{jwksURL: '{}/keys'}}]}}", provider.url), Some(("authorization", &*token))),
        ("apiKey: {secretRef: {name: keys}}", Some(("x-api-key", "the-key-of-ann-1"))),
        ("basicAuth: {secretRef: {name: staff}}", Some(("authorization", &*password))),
        (&format!("forwardAuth: {{url: 'http://{}'}}", backend.address), None),
        (&format!("rateLimits: [{{{many}, by: ClientIP}}]"), None),
        (&format!("rateLimits: [{{{many}, by: ClientIP, scope: Fleet, onFailure: Deny}}]"), None),
        ("compression: [gzip]", Some(("accept-encoding", "gzip"))),
        ("compression: [br]", Some(("accept-encoding", "br"))),
        ("compression: [zstd]", Some(("accept-encoding", "zstd"))),
    ] {
        gate.apply("policy.yaml", route_policy("p", "StaticRoute/a", spec));
        gate.await_synced(1);
        eventually("the policy", || envoy.send("GET", "a.test/x", header.as_slice()).status, |status| *status == 200);
        let (micros, more) = compare(&[&plain, &envoy], header.as_slice(), 15);
        println!("{:+.0}% of {micros:.0} µs: {spec}, with {:?}", more[0], header.map(|(name, _)| name));
    }
}
