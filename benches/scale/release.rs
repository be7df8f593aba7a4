//! Compares what a request costs Envoy under this build and under the last release.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{
    harness::{Backend, Envoy, Gate, Layout, Variant, free_port, manifest::*},
    request_cost::compare,
};

const ROUNDS: usize = 150;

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
