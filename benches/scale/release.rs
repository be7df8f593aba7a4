//! Compares what a request costs Envoy under this build and under the last release.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{
    harness::{Backend, Envoy, Gate, Layout, Variant, free_port, manifest::*},
    request_cost::compare,
};

const ROUNDS: usize = 100;

const THIS_BUILD: &str = env!("CARGO_BIN_EXE_fleetgate");

fn last_release() -> PathBuf {
    env::var_os("RELEASED").expect("run scripts/bench").into()
}

/// `settings` are fields of an EnvoyFleet.
fn serving(program: &Path, settings: &str, variant: Variant, kind: &str, backend: &Backend) -> (Gate, Envoy) {
    let port = free_port();
    let on_fleet = |route: String| ("edge.default", variant.fleet("edge", port, settings) + &route);
    let (id, manifests) = match kind {
        "StaticRoute" => on_fleet(site("a", "a.test", backend)),
        "API" => on_fleet(api_of("a", &backend.fill("hosts: [a.test], upstream: $a"), "/x: {get: {}}")),
        _ => {
            let own = gateway("gw", &format!("{{name: http, port: {port}, protocol: HTTP}}"), "");
            let class = class_with_settings(&format!("routeTables: {}, {settings}", variant.layout));
            ("gw.default", class + &own + &backed_service("a", backend) + &http_route("a", "a.test", "{$a}"))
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
        let (release, ours) = (last_release(), PathBuf::from(THIS_BUILD));
        let all = [(&release, ""), (&ours, ""), (&ours, "telemetry: {reports: false}"), (&release, "")]
            .map(|(program, settings)| serving(program, settings, variant, kind, &backend));
        let (micros, others) = compare(&all.each_ref().map(|(_, envoy)| envoy), &[], ROUNDS);
        let (ours, silent, copy) = (others[0], others[1], others[2]);
        println!(
            "{kind}, {layout}: {micros:.1} µs under the release; this build {ours:+.1}%; without reports {silent:+.1}%; \
             a copy of the release {copy:+.1}%"
        );
    }
}
