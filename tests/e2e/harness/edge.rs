//! Provides a fixture with routes of every kind, for the tests of what must hold on all of them.

use std::{net::SocketAddr, thread};

use super::{Envoy, Gate, Variant, eventually, free_port, manifest::*};

pub const UPSTREAM: &str = "upstream: {service: {name: a, namespace: default, port: 80}}";
pub const ON_FLEET: &str = "fleet: {name: edge, namespace: default}";

/// This fixture runs an EnvoyFleet and a Gateway with the same settings, and routes of each kind to the Service `a`.
pub struct Edge {
    pub fleet: Envoy,
    pub gateway: Envoy,
    pub gate: Gate,
    pub ports: [u16; 2],
    pub variant: Variant,
}

impl Edge {
    pub fn start(variant: impl Into<Variant>, settings: &str, endpoints: &[SocketAddr], more_routes: &str) -> Self {
        let (variant, ports) = (variant.into(), [free_port(), free_port()]);
        let slices = endpoints.iter().enumerate().map(|(index, at)| slice(&format!("a{index}"), "a", *at, ""));
        let routes = [
            service("a") + &slices.collect::<String>(),
            route("short", &format!("{ON_FLEET}, hosts: [short.test], {UPSTREAM}")),
            operation("paths", ""),
            api_of("api", &format!("hosts: [api.test], {UPSTREAM}"), "/x: {get: {}, put: {}, post: {}}"),
            http_route("rule", "rule.test", "{$a}"),
            more_routes.to_owned(),
        ];
        let gate =
            Gate::start(&[("fleets.yaml", &Self::fleets(variant, ports, settings)), ("routes.yaml", &routes.concat())]);
        let fleet = gate.envoy("edge.default", ports[0], variant);
        Self { fleet, gateway: gate.envoy("gw.default", ports[1], variant), gate, ports, variant }
    }

    fn fleets(variant: Variant, [of_fleet, of_gateway]: [u16; 2], settings: &str) -> String {
        let reference = "parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings}";
        let listener = format!("{{name: http, port: {of_gateway}, protocol: HTTP}}");
        [
            variant.fleet("edge", of_fleet, settings),
            of_kind("EnvoyFleet", "settings", &format!("template: true, routeTables: {}, {settings}", variant.layout)),
            gateway_class(),
            gateway("gw", &listener, &format!("infrastructure: {{{reference}}}")),
        ]
        .concat()
    }

    /// Changes the settings of the EnvoyFleet and the Gateway, and waits until both Envoys have applied them.
    pub fn configure(&self, settings: &str) {
        self.gate.apply("fleets.yaml", Self::fleets(self.variant, self.ports, settings));
        self.gate.await_synced(2);
        for envoy in [&self.fleet, &self.gateway] {
            eventually("the listeners to be warm", || envoy.stat("total_listeners_warming"), |count| *count == 0);
        }
    }

    /// Returns a target for each kind of route, with the Envoy that serves it.
    pub fn targets(&self) -> [(&Envoy, &'static str); 4] {
        [
            (&self.fleet, "short.test/x"),
            (&self.fleet, "paths.test/x"),
            (&self.fleet, "api.test/x"),
            (&self.gateway, "rule.test/x"),
        ]
    }

    /// Runs `check` on all targets in parallel.
    pub fn on_each_kind(&self, check: impl Fn(&Envoy, &str) + Sync) {
        thread::scope(|scope| {
            self.targets().into_iter().for_each(|(envoy, target)| {
                _ = scope.spawn({
                    let check = &check;
                    move || check(envoy, target)
                })
            })
        });
    }
}

/// Returns a StaticRoute for every request to `<name>.test`. `fields` are added to its operation's `route`.
pub fn operation(name: &str, fields: &str) -> String {
    route(
        name,
        &format!("{ON_FLEET}, hosts: [{name}.test], paths: {{/: {{any: {{route: {{{UPSTREAM}, {fields}}}}}}}}}"),
    )
}
