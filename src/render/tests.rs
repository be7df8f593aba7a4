use std::{sync::Arc, time::Duration};

use super::{RenderedFleet, Renderer};
use crate::{
    api::{Event, Object},
    engine::{Engine, FeatureGates, Options},
    snapshot::{Capabilities, FleetSnapshots, NodeMetadata, ResourceType},
    testing::{fleet, object, route, slice, to_port, to_service},
};

struct Pipeline {
    engine: Engine,
    renderer: Renderer,
}

impl Pipeline {
    fn new() -> Self {
        let options = Options { gates: FeatureGates { reverse_tunnel: true }, ..Options::default() };
        Self { engine: Engine::new(options), renderer: Renderer::default() }
    }

    /// Applies the objects, and returns what is then published for the fleet of this name.
    fn apply(&mut self, objects: &[Arc<Object>], name: &str) -> Arc<RenderedFleet> {
        let changes = self.engine.apply(objects.iter().cloned().map(Event::Put));
        for object in objects {
            assert_eq!(self.engine.verdict(object.key()).and_then(|it| it.reason()), None, "{}", object.key());
        }
        let mut published = self.renderer.update(&changes.fleets).into_iter();
        published.find(|(id, _)| &*id.0.name == name).and_then(|(_, fleet)| fleet).expect("nothing is published")
    }
}

#[test]
fn a_large_host_does_not_multiply_a_rate_limit_that_it_inherits() {
    let token_buckets = |paths: usize| {
        let on_gateway = "fleet: {name: web, namespace: default}";
        let paths: Vec<_> = (0..paths).map(|n| format!("/{}/{n}: {{post: {}}}", n % 10, to_port(1))).collect();
        let document = r#"{openapi: 3.0.0, paths: {/limited: {post: {}}}, x-kusk: {hosts: ["*.test"],
            upstream: {host: {hostname: a, port: 1}}, rate_limit: {requests_per_unit: 1, unit: second, per_connection: true}}}"#;
        let objects = [
            object("GatewayClass", "ours", "", "spec: {controllerName: fleetgate.dev/gateway-controller}"),
            object(
                "Gateway",
                "web",
                "",
                "spec: {gatewayClassName: ours, listeners: [{name: a, port: 80, protocol: HTTP}]}",
            ),
            object("API", "limited", "", &format!("spec: {{{on_gateway}, spec: '{}'}}", document.replace('\n', ""))),
            route("large", &format!("{on_gateway}, hosts: [a.test], paths: {{{}}}", paths.join(", "))),
        ];
        let fleet = Pipeline::new().apply(&objects, "web");
        let tables = fleet.snapshot()[ResourceType::Routes].iter();
        tables
            .map(|(_, table)| String::from_utf8_lossy(&table.whole()).matches("LocalRateLimit").count())
            .sum::<usize>()
    };
    assert_ne!(token_buckets(2), 0);
    assert_eq!(token_buckets(400), token_buckets(2));
}

#[test]
fn a_site_keeps_its_clusters_for_as_long_as_its_hub_may_retry() {
    let through_site = |qos: &str| {
        let upstream = "{host: {hostname: a, port: 1}, via: {name: site, namespace: default}}";
        let paths = format!("{{/: {{post: {{route: {{upstream: {upstream}, qos: {qos}}}}}}}}}");
        route("r", &format!("fleet: {{name: hub, namespace: default}}, paths: {paths}"))
    };
    let hub = fleet("hub", "tunnel: {acceptPort: 9443}");
    let site = fleet("site", "tunnel: {hub: {name: hub, namespace: default}, host: hub.test, port: 9443}");
    let mut pipeline = Pipeline::new();
    let before = pipeline.apply(&[hub, site, through_site("{retries: 2, request_timeout: 5}")], "site");
    let after = pipeline.apply(&[through_site("{retries: 2, request_timeout: 50}")], "site");
    assert_eq!(after.snapshot().version(), before.snapshot().version());
    assert!(after.snapshot().retry_window >= before.snapshot().retry_window + Duration::from_secs(45));
}

#[test]
fn an_older_envoy_gets_jwt_routes_closed_and_no_other_table_is_rendered_again() {
    let jwt = "auth: {jwt: {providers: [{name: p, jwks: 'http://id.test/keys'}]}}";
    let on = |name: &str, more: &str| {
        route(name, &format!("hosts: [{name}.test], paths: {{/: {{post: {}}}}}, {more}", to_service("s")))
    };
    let older = NodeMetadata {
        capabilities: Capabilities { is_recent: false, ..Capabilities::ALL },
        may_have_keys: true,
        zone: String::new(),
        scopes: crate::snapshot::ScopeSupport::Unsuited,
        id: String::new(),
        tunnel: None,
    };
    let tables = |fleet: &RenderedFleet| -> Vec<_> {
        fleet.for_node(&older)[ResourceType::Routes].iter().map(|(_, table)| table.bytes.clone()).collect()
    };
    let service = object("Service", "s", "", "spec: {ports: [{port: 80}]}");
    let mut pipeline = Pipeline::new();
    let objects =
        [fleet("edge", "routeTables: PerHost"), service, slice("s", "s", 1, ""), on("open", ""), on("shut", jwt)];
    let first = pipeline.apply(&objects, "edge");
    let usual = first.snapshot()[ResourceType::Routes].iter().map(|(_, table)| &table.bytes);
    let adapted = tables(&first);
    let changed: Vec<_> = adapted.iter().zip(usual).filter(|(ours, usual)| ours != usual).collect();
    let [(closed, _)] = changed[..] else { panic!("{} tables differ", changed.len()) };
    let closed = String::from_utf8_lossy(closed);
    assert!(closed.contains("shut.test") && !closed.contains("id.test"));

    let second = pipeline.apply(&[slice("s", "s", 1, "{addresses: [10.0.0.1]}")], "edge");
    assert!(tables(&second).iter().zip(&adapted).all(|(now, before)| now.as_ptr() == before.as_ptr()));
}
