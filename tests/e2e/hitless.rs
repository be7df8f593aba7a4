//! These tests check that no request fails and no WebSocket drops while the configuration changes. Most of them run
//! Envoy with several workers.

use crate::harness::{manifest::*, *};

under_each_setup!(
    no_request_fails_while_routes_clusters_and_endpoints_change,
    no_request_fails_while_a_route_moves_between_a_wildcard_and_an_exact_host,
    no_request_fails_when_the_control_plane_is_killed_during_a_change,
    no_request_fails_while_the_route_table_layout_changes,
    no_request_fails_when_a_route_moves_to_a_wildcard_and_a_host_is_added_during_an_outage,
    no_request_fails_when_every_cluster_changes_live_or_during_a_restart,
    a_reconnect_with_nothing_changed_applies_nothing,
);

under_each_protocol!(a_request_that_is_retried_across_a_reconnect_keeps_its_cluster);

const NAMES: [&str; 2] = ["even", "odd"];

struct Scene {
    load: Load,
    envoy: Envoy,
    link: Link,
    gate: Gate,
    backends: [Backend; 2],
}

/// Returns a route from `a.test` to backend `n % 2`, through a different cluster than for `n - 1`. The cluster uses
/// EDS, except for every third `n`, where it has the backend's address or DNS name.
fn hop(n: usize, backends: &[Backend; 2]) -> String {
    let at = backends[n % 2].address;
    match n % 6 {
        2 => {
            route("site", &format!("hosts: [a.test], upstream: {{host: {{hostname: localhost, port: {}}}}}", at.port()))
        }
        5 => site("site", "a.test", &backends[1]),
        _ => [
            site_of_service("site", "a.test", &format!("s{n}")),
            service(&format!("s{n}")),
            slice(&format!("s{n}"), &format!("s{n}"), at, ""),
        ]
        .concat(),
    }
}

impl Scene {
    fn start(variant: Variant) -> Self {
        let (backends, port) = (NAMES.map(Backend::start), free_port());
        let gate = Gate::start(&[
            ("fleet.yaml", &(variant.fleet("edge", port, "") + &chat(&backends[0]))),
            ("site.yaml", &hop(0, &backends)),
        ]);
        let link = Link::to(gate.xds_port());
        let envoy = Envoy::connect(&link.address.to_string(), "edge.default", port, variant, 3);
        envoy.await_ready();
        Self { load: Load::with_websocket(&envoy, "a.test/"), envoy, link, gate, backends }
    }

    fn hop_to(&self, n: usize) {
        self.gate.write("site.yaml", hop(n, &self.backends));
    }

    fn assert_nothing_failed(self) {
        self.load.assert_only(&NAMES);
    }
}

fn no_request_fails_while_routes_clusters_and_endpoints_change(variant: Variant) {
    let scene = Scene::start(variant);
    let Scene { gate, envoy, backends, .. } = &scene;
    for n in 1..=12 {
        scene.hop_to(n);
        envoy.expect("a.test/", NAMES[n % 2]);
    }
    for (n, path) in ["/z", "/a/", "/m/{2}"].into_iter().enumerate() {
        gate.apply(
            "more.yaml",
            route("more", &format!("hosts: [a.test], paths: {{'{path}': {{get: {}}}}}", backends[n % 2].operation())),
        );
        gate.await_synced(1);
    }
    let site = [site_of_service("site", "a.test", "s12"), service("s12")].concat();
    for n in 0..6 {
        gate.write("site.yaml", site.clone() + &slice("s12", "s12", backends[n % 2].address, ""));
        envoy.expect("a.test/", NAMES[n % 2]);
    }
    // The cluster keeps its name, and changes from EDS to DNS and back.
    let on = |backend: &Backend, documents: String| {
        let upstream = format!("{{service: {{name: both, namespace: default, port: {}}}}}", backend.port());
        route("site", &format!("hosts: [a.test], upstream: {upstream}")) + &documents
    };
    let by_eds =
        document("Service", "both", "", &format!("spec: {{ports: [{{name: http, port: {}}}]}}", backends[1].port()))
            + &slice("both", "both", backends[0].address, "");
    let by_dns = document("Service", "both", "", "spec: {type: ExternalName, externalName: localhost}");
    for (documents, name) in [(&by_eds, "even"), (&by_dns, "odd"), (&by_eds, "even")] {
        gate.write("site.yaml", on(&backends[1], documents.clone()));
        envoy.expect("a.test/", name);
    }
    await_one_cluster_for_each_route(envoy);
    scene.assert_nothing_failed();
}

fn no_request_fails_while_a_route_moves_between_a_wildcard_and_an_exact_host(variant: Variant) {
    let mut scene = Scene::start(variant);
    for n in 1..=12 {
        let is_during_an_outage = n > 8;
        if is_during_an_outage {
            scene.gate.process.kill();
        }
        scene.gate.write("site.yaml", site("site", ["a.test", "*.test"][n % 2], &scene.backends[n % 2]));
        if is_during_an_outage {
            scene.gate.restart();
        }
        scene.envoy.expect("a.test/", NAMES[n % 2]);
    }
    scene.assert_nothing_failed();
}

fn no_request_fails_when_the_control_plane_is_killed_during_a_change(variant: Variant) {
    let mut scene = Scene::start(variant);
    for n in 1..=6 {
        // Envoy reconnects either to a new process at the same address, or to a replica that has seen only the new
        // state.
        match n % 3 {
            0 => {
                scene.hop_to(n);
                scene.gate.restart();
            }
            1 => {
                scene.gate.process.kill();
                scene.hop_to(n);
                scene.gate.restart();
            }
            _ => {
                // The server is killed when Envoy has the new cluster and perhaps the new routes, but still has the old
                // cluster.
                let added = || scene.envoy.stat("cluster_manager.cluster_added");
                let before = added();
                scene.hop_to(n);
                eventually(
                    "the new cluster",
                    || (added(), scene.envoy.get("a.test/").outcome()),
                    |(now, outcome)| *now > before || outcome == NAMES[n % 2],
                );
                scene.gate.process.kill();
                scene.gate = scene.gate.replica();
                scene.link.lead_to(scene.gate.xds_port());
            }
        }
        scene.envoy.expect("a.test/", NAMES[n % 2]);
    }
    scene.assert_nothing_failed();
}

fn no_request_fails_when_a_route_moves_to_a_wildcard_and_a_host_is_added_during_an_outage(variant: Variant) {
    let mut scene = Scene::start(variant);
    for n in 1..=4 {
        scene.gate.process.kill();
        let (backend, added) = (&scene.backends[n % 2], format!("new{n}"));
        scene
            .gate
            .write("site.yaml", site("site", ["a.test", "*.test"][n % 2], backend) + &site(&added, &added, backend));
        scene.gate.restart();
        scene.envoy.expect("a.test/", NAMES[n % 2]);
        scene.gate.await_synced(1);
    }
    scene.assert_nothing_failed();
}

/// The new server knows nothing of the old route's retries, since the new route has none.
fn a_request_that_is_retried_across_a_reconnect_keeps_its_cluster(protocol: Protocol) {
    let ((arrived, tries), new) = (std::sync::mpsc::channel(), Backend::start("new"));
    let old = raw_backend(move |_, connection| arrived.send(connection.try_clone().unwrap()).is_ok());
    let operation = format!("{{route: {{upstream: {}, qos: {{retries: 1, request_timeout: 60}}}}}}", at(old.port()));
    let (mut gate, envoy) = Gate::with_envoy(protocol, &route("site", &format!("paths: {{/: {{get: {operation}}}}}")));
    let answer = |mut connection: std::net::TcpStream, status: u16| {
        std::io::Write::write_all(
            &mut connection,
            format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").as_bytes(),
        )
        .unwrap();
    };
    std::thread::scope(|scope| {
        let request = scope.spawn(|| envoy.get("h/").status);
        let first_try = tries.recv_timeout(DEADLINE).unwrap();
        gate.process.kill();
        gate.write("routes.yaml", site("site", "*", &new) + &site("marker", "marker", &Backend::start("marker")));
        gate.restart();
        gate.await_synced(1);
        // When the new server has removed a cluster of its own, it would have removed the old route's too.
        gate.apply("routes.yaml", site("site", "*", &new));
        eventually("a removal", || envoy.stat("cluster_manager.cluster_removed"), |count| *count > 0);
        answer(first_try, 503);
        answer(tries.recv_timeout(DEADLINE).unwrap(), 200);
        assert_eq!(request.join().unwrap(), 200);
    });
}

fn no_request_fails_while_the_route_table_layout_changes(variant: Variant) {
    let scene = Scene::start(variant);
    let (first, text) = (variant.layout, std::fs::read_to_string(scene.gate.path("fleet.yaml")).unwrap());
    let other = if first == Layout::Shared { Layout::PerHost } else { Layout::Shared };
    for (n, layout) in [other, first].into_iter().enumerate() {
        scene.gate.apply("fleet.yaml", text.replace(&first.to_string(), &layout.to_string()));
        scene.gate.await_synced(1);
        scene.hop_to(n + 1);
        scene.envoy.expect("a.test/", NAMES[(n + 1) % 2]);
    }
    scene.assert_nothing_failed();
}

fn no_request_fails_when_every_cluster_changes_live_or_during_a_restart(variant: Variant) {
    let (backend, provider, port) = (Backend::start("a"), IdentityProvider::start(), free_port());
    let guarded =
        route("guarded", &backend.fill(&format!("hosts: [guarded], upstream: $a, auth: {}", provider.custom())));
    let routes = backed_service("a", &backend) + &site_of_service("open", "open", "a") + &guarded;
    let with_timeout = |seconds: u8| {
        variant.fleet("edge", port, &format!("connections: {{upstream: {{connectTimeout: {seconds}s}}}}"))
    };
    let mut gate = Gate::start(&[("fleet.yaml", &with_timeout(5)), ("routes.yaml", &routes)]);
    let envoy = gate.envoy("edge.default", port, variant);
    let loads = [("open/", "a"), ("guarded/", "401")].map(|(target, outcome)| (Load::start(&envoy, target), outcome));
    let await_changes = |gate: &Gate, count| {
        gate.await_synced(1);
        eventually("the changed clusters", || envoy.stat("cluster_manager.cluster_modified"), |it| *it >= count);
        eventually("warm clusters", || envoy.stat("cluster_manager.warming_clusters"), |it| *it == 0);
    };
    gate.apply("fleet.yaml", with_timeout(6));
    await_changes(&gate, 2);
    gate.process.kill();
    gate.write("fleet.yaml", with_timeout(7));
    gate.start_again();
    gate.await_ready();
    await_changes(&gate, 4);
    assert_eq!(envoy.stat("cluster_manager.cluster_modified"), 4, "the authorizer's cluster has changed");
    loads.into_iter().for_each(|(load, outcome)| load.assert_only(&[outcome]));
}

fn a_reconnect_with_nothing_changed_applies_nothing(variant: Variant) {
    let mut scene = Scene::start(variant);
    scene.gate.await_synced(1);
    let applied = |envoy: &Envoy| {
        let mut sections = envoy.config_dump()["configs"].as_array().unwrap().clone();
        // Envoy updates the timestamp of the scoped routes on every response. A changed scope would also show in its
        // route configuration.
        sections.retain(|section| !section["@type"].as_str().unwrap().contains("ScopedRoutes"));
        let dump = serde_json::to_string_pretty(&sections).unwrap();
        let mut stamps: Vec<_> = dump.lines().filter(|line| line.contains("last_updated")).map(String::from).collect();
        stamps.sort();
        stamps
    };
    let before = applied(&scene.envoy);
    scene.gate.restart();
    scene.gate.await_synced(1);
    assert_eq!(applied(&scene.envoy), before);
    scene.assert_nothing_failed();
}

#[track_caller]
fn await_one_cluster_for_each_route(envoy: &Envoy) {
    let from_cds = || envoy.admin("/clusters").body.matches("::added_via_api::true").count();
    eventually("the old clusters to go", from_cds, |count| *count == 2);
}
