//! Compares this build with the last release: what a request costs Envoy under each, and whether an upgrade fails a
//! request.

use std::{
    env,
    path::{Path, PathBuf},
    thread,
};

use crate::{
    harness::{
        Authority, Backend, Envoy, Gate, IdentityProvider, Layout, Load, Protocol, TlsClient, Variant, eventually,
        free_port, manifest::*,
    },
    request_cost::compare,
};

const ROUNDS: usize = 150;
const CLIENTS: usize = 4;
const UPGRADES: usize = 10;

const THIS_BUILD: &str = env!("CARGO_BIN_EXE_fleetgate");

fn last_release() -> PathBuf {
    env::var_os("RELEASED").expect("run scripts/bench").into()
}

fn serving(program: &Path, variant: Variant, kind: &str, backend: &Backend) -> (Gate, Envoy) {
    let port = free_port();
    let on_fleet = |route: String| ("edge.default", variant.fleet("edge", port, "") + &route);
    let (id, manifests) = match kind {
        "StaticRoute" => on_fleet(site("a", "a.test", backend)),
        "API" => on_fleet(api_of("a", &backend.fill("hosts: [a.test], upstream: $a"), "/x: {get: {}}")),
        _ => {
            let own = gateway("gw", &format!("{{name: http, port: {port}, protocol: HTTP}}"), "");
            ("gw.default", gateway_class() + &own + &backed_service("a", backend) + &http_route("a", "a.test", "{$a}"))
        }
    };
    let gate = Gate::start_program(program, &[("all.yaml", &manifests)], &[]);
    let envoy = gate.envoy(id, port, variant);
    (gate, envoy)
}

pub fn request_cost() {
    let backend = Backend::start("a");
    for (kind, layout) in [
        ("StaticRoute", Layout::Shared),
        ("StaticRoute", Layout::PerHost),
        ("API", Layout::Shared),
        ("HTTPRoute", Layout::PerHost),
    ] {
        let variant = Variant::default().with_layout(layout);
        // The second copy of the release shows how much two equal Envoys differ.
        let all = [last_release(), THIS_BUILD.into(), last_release()]
            .map(|program| serving(&program, variant, kind, &backend));
        let (micros, others) = compare(&all.each_ref().map(|(_, envoy)| envoy), &[], ROUNDS);
        let (ours, copy) = (others[0], others[1]);
        println!(
            "{kind}, {layout}: {micros:.1} µs under the release; this build {ours:+.1}%; a copy of the release {copy:+.1}%"
        );
    }
}

/// Replaces the release by this build under an Envoy that keeps its bootstrap, and panics if a request fails.
pub fn upgrade() {
    let (backend, provider, ca) = (Backend::start("a"), IdentityProvider::start(), Authority::new("ca"));
    let mock = "{x-kusk: {mocking: {enabled: true}}, responses: {'200': {description: d, content: {text/plain: {example: e}}}}}";
    let paths = format!("/mock: {{get: {mock}}}, /cached: {{get: {{x-kusk: {{cache: {{enabled: true}}}}}}}}");
    let on_fleet = "fleet: {name: edge, namespace: default}";
    let optional_check = format!("{on_fleet}, {}", client_validation("clients", "required: false"));
    let routes = [
        backed_service("a", &backend) + &site_of_service("service", "service.test", "a") + &chat(&backend),
        api_of("api", &backend.fill("hosts: [api.test], upstream: $a"), &paths),
        route("guarded", &backend.fill(&format!("hosts: [guarded.test], upstream: $a, auth: {}", provider.custom()))),
        ca.issue(&["optional.test"]).secret("optional") + &ca.secret("clients"),
        custom_domain("optional", "optional.test", &optional_check) + &site("optional", "optional.test", &backend),
        gateway_class() + &http_route("rule", "rule.test", "{$a}"),
    ];
    let expectations = [
        (0, "service.test/", "a"),
        (0, "api.test/mock", "200"),
        (0, "api.test/cached", "a"),
        (0, "guarded.test/", "401"),
        (0, "optional.test/", "a"),
        (1, "rule.test/", "a"),
    ];
    let mut requests = 0;
    for number in 0..UPGRADES {
        let protocol = [Protocol::Delta, Protocol::StateOfTheWorld][number / 2 % 2];
        let (ports, variant) =
            ([free_port(), free_port()], Variant::from(protocol).with_layout(Layout::ALL[number % 2]));
        let fleets = variant.fleet("edge", ports[0], "")
            + &gateway("gw", &format!("{{name: http, port: {}, protocol: HTTP}}", ports[1]), "");
        let mut gate = Gate::start_program(&last_release(), &[("all.yaml", &(fleets + &routes.concat()))], &[]);
        let envoys = [gate.envoy("edge.default", ports[0], variant), gate.envoy("gw.default", ports[1], variant)];
        gate.program = THIS_BUILD.into();
        let loads = expectations.map(|(index, target, outcome)| (Load::start(&envoys[index], target), outcome));
        let with_socket = Load::with_websocket(&envoys[0], "service.test/");
        let client = TlsClient::trusting(&ca);
        let is_upgraded = |envoy: &Envoy| {
            envoy.stat("listener_manager.listener_modified") > 0 && envoy.stat("total_listeners_warming") == 0
        };
        thread::scope(|scope| {
            // These requests each open a connection, and so meet the listener's socket as it is replaced.
            let on_new_connections = [(); CLIENTS].map(|()| {
                scope.spawn(|| {
                    while !envoys.iter().all(is_upgraded) {
                        envoys[0].assert(&[("service.test/", "a"); 20]);
                        client.assert(&envoys[0], &[("optional.test/", "a")]);
                    }
                })
            });
            gate.restart();
            eventually(
                "the new listeners",
                || on_new_connections.iter().all(|it| it.is_finished()),
                |is_done| *is_done,
            );
        });
        gate.await_synced(2);
        loads.into_iter().chain([(with_socket, "a")]).for_each(|(load, outcome)| load.assert_only(&[outcome]));
        requests += envoys.iter().map(|envoy| envoy.stat("http.http.downstream_rq_total")).sum::<u64>();
    }
    println!("{UPGRADES} upgrades under load: none of {requests} requests failed");
}
