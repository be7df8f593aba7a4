//! These tests check the xDS protocol message by message, and then with Envoy as the client.

use std::net::{SocketAddr, TcpListener};

use crate::harness::{manifest::*, *};

under_each_protocol!(
    a_change_sends_clusters_then_endpoints_then_routes_and_removes_last,
    only_what_changed_is_sent,
    a_nack_is_recorded_and_not_answered_until_the_content_changes,
    routes_wait_while_their_new_cluster_is_rejected,
    a_changed_cluster_gets_its_endpoints_again,
    endpoints_are_answered_first_even_for_an_unknown_cluster,
    a_wildcard_subscription_can_be_dropped_and_resumed,
    replicas_send_equal_bytes_and_versions,
    a_stream_without_a_fleet_id_ends_with_an_error_that_names_node_cluster,
    streams_that_misbehave_delay_no_other_and_hold_bounded_memory,
    a_stream_that_stops_reading_does_not_retain_old_route_configurations,
    a_dead_peer_is_dropped_and_makes_room_for_another,
    a_listener_that_envoy_rejects_shows_in_status_and_the_old_one_stays,
);

const TABLE: &str = "local_route";

fn cluster(service: &str) -> String {
    format!("{service}.default.svc.cluster.local.-80")
}

fn backed_service(name: &str, port: u16) -> String {
    [service(name), slice(name, name, SocketAddr::from(([127, 0, 0, 1], port)), "")].concat()
}

/// Starts a server with the Services `a` and `b`, and a route to `a`.
fn start() -> Gate {
    Gate::start(&[
        ("fleet.yaml", &fleet("edge", 8080, "accesslog: {format: json}")),
        ("a.yaml", &backed_service("a", 1)),
        ("b.yaml", &backed_service("b", 2)),
        ("site.yaml", &site_of_service("site", "*", "a")),
    ])
}

fn start_synced(protocol: Protocol) -> (Gate, Client) {
    let gate = start();
    let mut client = Client::connect(&gate.xds, "edge.default", protocol);
    assert_eq!(client.fetch(CDS, &[]).names(), [cluster("a")]);
    client.fetch(EDS, &[&cluster("a")]);
    assert_eq!(client.fetch(LDS, &[]).names(), ["listener_0"]);
    client.fetch(RDS, &[TABLE]);
    gate.await_synced(1);
    (gate, client)
}

fn a_change_sends_clusters_then_endpoints_then_routes_and_removes_last(protocol: Protocol) {
    let (gate, mut client) = start_synced(protocol);
    gate.write("site.yaml", site_of_service("site", "*", "b"));
    let clusters = client.next(CDS);
    let expected = if protocol == Protocol::Delta { vec![cluster("b")] } else { vec![cluster("a"), cluster("b")] };
    assert_eq!(clusters.names(), expected);
    assert_eq!(client.fetch(EDS, &[&cluster("b")]).names(), [cluster("b")]);
    client.assert_nothing_pending();
    client.ack(&clusters);
    client.accept(RDS);

    let removal = client.next(CDS);
    match protocol {
        Protocol::Delta => assert_eq!((removal.resources.len(), removal.removed), (0, vec![cluster("a")])),
        Protocol::StateOfTheWorld => assert_eq!(removal.names(), [cluster("b")]),
    }
}

fn only_what_changed_is_sent(protocol: Protocol) {
    let (gate, mut client) = start_synced(protocol);
    gate.apply("b.yaml", backed_service("b", 3));
    gate.apply("site.yaml", format!("# a comment\n{}", site_of_service("site", "*", "a")));
    client.assert_nothing_pending();
    gate.apply("a.yaml", backed_service("a", 4));
    assert_eq!(client.accept(EDS).names(), [cluster("a")]);
    gate.apply("site.yaml", site_of_service("site", "a.test", "a"));
    client.accept(RDS);
    client.assert_nothing_pending();

    client.unsubscribe(EDS, &[&cluster("a")]);
    client.assert_nothing_pending();
    gate.apply("a.yaml", backed_service("a", 5));
    client.assert_nothing_pending();
    assert_eq!(client.fetch(EDS, &[&cluster("a")]).names(), [cluster("a")]);
}

fn a_nack_is_recorded_and_not_answered_until_the_content_changes(protocol: Protocol) {
    let (gate, mut client) = start_synced(protocol);
    gate.write("site.yaml", site_of_service("site", "a.test", "a"));
    let rejected = client.next(RDS);
    client.nack(&rejected, "no such\nthing");
    client.assert_nothing_pending();
    let envoy = &gate.status()["envoys"][0];
    let routes = envoy["subscriptions"].as_array().unwrap().iter().find(|it| it["type"] == "RDS").unwrap();
    assert_eq!((&envoy["state"], &routes["error"]), (&"Rejected".into(), &"no such\\nthing".into()));
    assert_eq!(routes["rejectedVersion"], rejected.version);
    assert_ne!(routes["ackedVersion"], rejected.version);
    assert_eq!(gate.metric(r#"fleetgate_xds_nacks_total{type="RDS"}"#), 1);

    gate.write("site.yaml", site_of_service("site", "b.test", "a"));
    client.accept(RDS);
    gate.await_synced(1);
}

fn routes_wait_while_their_new_cluster_is_rejected(protocol: Protocol) {
    let (gate, mut client) = start_synced(protocol);
    gate.write("site.yaml", route("site", "upstream: {host: {hostname: 127.0.0.1, port: 1}}"));
    let rejected = client.next(CDS);
    client.nack(&rejected, "bad cluster");
    client.assert_nothing_pending();

    gate.write("site.yaml", route("site", "upstream: {host: {hostname: 127.0.0.1, port: 2}}"));
    assert!(client.accept(CDS).names().contains(&"127.0.0.1-2"));
    client.accept(RDS);
}

fn a_changed_cluster_gets_its_endpoints_again(protocol: Protocol) {
    let (gate, mut client) = start_synced(protocol);
    gate.write("a.yaml", document("Service", "a", "", "spec: {type: ExternalName, externalName: localhost}"));
    client.accept(CDS);
    client.accept(EDS);
    gate.write("a.yaml", backed_service("a", 1));
    client.accept(CDS);
    assert_eq!(client.accept(EDS).names(), [cluster("a")]);
}

fn endpoints_are_answered_first_even_for_an_unknown_cluster(protocol: Protocol) {
    let gate = start();
    let held = Client::connect(&gate.xds, "edge.default", protocol).fetch(EDS, &[&cluster("a")]);
    let mut client = Client::connect(&gate.xds, "edge.default", protocol);
    client.resume(&[&cluster("a"), "gone"], &held);
    assert_eq!(client.next(EDS).names(), [&cluster("a"), "gone"]);
}

fn a_wildcard_subscription_can_be_dropped_and_resumed(protocol: Protocol) {
    let gate = start();
    let mut client = Client::connect(&gate.xds, "edge.default", protocol);
    assert_eq!(client.fetch(CDS, &["*"]).names(), [cluster("a")]);
    client.unsubscribe(CDS, &["*"]);
    client.assert_nothing_pending();
    gate.apply("more.yaml", site_of_service("more", "b.test", "b"));
    client.assert_nothing_pending();
    assert_eq!(client.fetch(CDS, &[&cluster("b")]).names(), [cluster("b")]);
    assert_eq!(client.fetch(CDS, &["*"]).names(), [cluster("a"), cluster("b")]);
}

fn replicas_send_equal_bytes_and_versions(protocol: Protocol) {
    let gate = start();
    gate.apply("site.yaml", site_of_service("site", "*", "b"));
    gate.apply("more.yaml", site_of_service("more", "a.test", "a"));
    let everything = |gate: &Gate| {
        let mut client = Client::connect(&gate.xds, "edge.default", protocol);
        [CDS, EDS, LDS, RDS].map(|type_url| client.fetch(type_url, &["*"])).map(|push| (push.version, push.resources))
    };
    assert_eq!(everything(&gate), everything(&gate.replica()));
}

fn a_stream_without_a_fleet_id_ends_with_an_error_that_names_node_cluster(protocol: Protocol) {
    let gate = start();
    let mut client = Client::connect(&gate.xds, "", protocol);
    client.subscribe(CDS, &[]);
    assert_contains(client.try_next().unwrap_err().message(), &["node.cluster", "<name>.<namespace>"]);
}

#[test]
fn a_request_with_a_stale_nonce_is_ignored() {
    let (gate, mut client) = start_synced(Protocol::StateOfTheWorld);
    gate.write("site.yaml", site_of_service("site", "a.test", "a"));
    let stale = client.accept(RDS);
    gate.write("site.yaml", site_of_service("site", "b.test", "a"));
    let fresh = client.next(RDS);
    client.ack_and_subscribe(&stale, &["*"]);
    client.assert_nothing_pending();
    client.ack(&fresh);
    assert_eq!(client.next(RDS).names(), [TABLE]);
}

#[test]
fn a_delta_client_that_subscribes_again_is_answered_again() {
    let (_gate, mut client) = start_synced(Protocol::Delta);
    assert_eq!(client.fetch(RDS, &[TABLE]).names(), [TABLE]);
    assert_eq!(client.fetch(RDS, &["absent"]).removed, ["absent"]);
}

#[test]
fn a_reconnecting_delta_client_gets_the_endpoints_of_a_changed_cluster_again() {
    let gate = start();
    let mut first = Client::connect(&gate.xds, "edge.default", Protocol::Delta);
    let (clusters, endpoints) = (first.fetch(CDS, &["*"]), first.fetch(EDS, &[&cluster("a")]));
    gate.apply("fleet.yaml", fleet("edge", 8080, "connections: {upstream: {connectTimeout: 9s}}"));

    let mut client = Client::connect(&gate.xds, "edge.default", Protocol::Delta);
    client.resume(&[], &clusters);
    assert_eq!(client.accept(CDS).names(), [cluster("a")]);
    client.resume(&[&cluster("a")], &endpoints);
    assert_eq!(client.accept(EDS).names(), [cluster("a")]);
}

#[test]
fn a_reconnecting_delta_client_gets_only_missing_resources_in_order() {
    let gate = start();
    let mut first = Client::connect(&gate.xds, "edge.default", Protocol::Delta);
    let [clusters, listeners, routes] =
        [(CDS, "*"), (LDS, "*"), (RDS, TABLE)].map(|(url, name)| first.fetch(url, &[name]));
    gate.apply("site.yaml", route("site", "upstream: {host: {hostname: 127.0.0.1, port: 1}}"));

    let mut client = Client::connect(&gate.xds, "edge.default", Protocol::Delta);
    client.resume(&[], &clusters);
    client.resume(&[], &listeners);
    client.resume(&[TABLE], &routes);
    let added = client.next(CDS);
    assert_eq!((added.names(), added.removed.len()), (vec!["127.0.0.1-1"], 0));
    client.assert_nothing_pending();
    client.ack(&added);
    assert_eq!(client.accept(LDS).names(), [""; 0]);
    assert_eq!(client.accept(RDS).names(), [TABLE]);
    // The old cluster stays, since requests to it may still be retried.
    client.assert_nothing_pending();
}

fn a_listener_that_envoy_rejects_shows_in_status_and_the_old_one_stays(protocol: Protocol) {
    let (gate, mut envoy) = Gate::with_envoy(protocol, "");
    envoy.may_reject = true;
    let taken = TcpListener::bind(("0.0.0.0", free_port())).unwrap();
    gate.write("fleet.yaml", fleet("edge", taken.local_addr().unwrap().port(), ""));
    gate.await_status("the rejection", |status| status["envoys"][0]["state"] == "Rejected");
    let status = run(&mut fleetgate(&["status", "--admin-addr", &gate.admin])).expect(1);
    assert_contains(&status.stdout, &["REJECTED LDS", "Address already in use"]);
    gate.process.await_line("Envoy rejected an update");
    assert_eq!((envoy.get("h/").status, envoy.stat("listener_manager.listener_removed")), (404, 0));

    gate.write("fleet.yaml", fleet("edge", envoy.port, ""));
    gate.await_synced(1);
    assert_eq!(envoy.stat("lds.update_rejected"), 1);
}

fn streams_that_misbehave_delay_no_other_and_hold_bounded_memory(protocol: Protocol) {
    let (gate, mut healthy) = start_synced(protocol);
    let [mut deaf, mut flooding] = [(); 2].map(|()| Client::connect(&gate.xds, "edge.default", protocol));
    [(CDS, "*"), (EDS, "*"), (RDS, TABLE)].into_iter().for_each(|(type_url, name)| deaf.subscribe(type_url, &[name]));
    let sent = || gate.metric(r#"fleetgate_xds_responses_total{type="EDS"}"#);
    let before = sent();
    for port in 2..60 {
        (0..100).for_each(|_| flooding.subscribe(LDS, &["*"]));
        gate.write("a.yaml", backed_service("a", port));
        healthy.accept(EDS);
    }
    // The client that never ACKs got no more responses than a stream may leave unacknowledged.
    assert!(sent() - before <= 58 + 16, "{}", sent() - before);

    flooding.subscribe(RDS, &[&"x".repeat(513)]);
    let mut greedy = Client::connect(&gate.xds, "edge.default", protocol);
    let names: Vec<_> = (0..400_001).map(|n| n.to_string()).collect();
    greedy.subscribe(EDS, &names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_contains(greedy.try_next().unwrap_err().message(), &["400000 names"]);
    gate.await_status("both to be dropped", |status| status["envoys"].as_array().unwrap().len() == 2);
}

fn a_stream_that_stops_reading_does_not_retain_old_route_configurations(protocol: Protocol) {
    const TABLE_KIB: u64 = 1000;
    let (gate, mut healthy) = start_synced(protocol);
    let mut deaf = Client::connect(&gate.xds, "edge.default", protocol);
    deaf.subscribe(RDS, &[TABLE]);
    let hosts = (0..250).map(|n| format!("h{n}")).collect::<Vec<_>>().join(", ");
    let mut heap_after = |changes: std::ops::Range<u64>| {
        for n in changes {
            let redirect = format!("{{redirect: {{path_redirect: /{n:04000}}}}}");
            gate.write("large.yaml", route("large", &format!("hosts: [{hosts}], paths: {{/: {{get: {redirect}}}}}")));
            assert!(healthy.accept(RDS).resources[TABLE].len() as u64 > TABLE_KIB * 1000);
        }
        gate.process.heap_kib()
    };
    let (early, late) = (heap_after(0..20), heap_after(20..100));
    assert!(late < early + 20 * TABLE_KIB, "from {early} to {late} KiB");
}

fn a_dead_peer_is_dropped_and_makes_room_for_another(protocol: Protocol) {
    let port = free_port();
    let gate = Gate::start_with(
        &[("fleet.yaml", &fleet("edge", port, ""))],
        &["--max-streams", "1", "--keepalive-seconds", "1"],
    );
    let link = Link::to(gate.xds_port());
    let mut doomed = Client::connect(&link.address.to_string(), "edge.default", protocol);
    doomed.fetch(CDS, &[]);
    let envoy = Envoy::connect(&gate.xds, "edge.default", port, protocol, 1);
    gate.process.await_line("--max-streams");
    link.silence();
    envoy.expect("h/", "404");
}
