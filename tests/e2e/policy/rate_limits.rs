//! These tests cover the rate limits that each Envoy counts by itself.

use std::thread;

use super::*;
use crate::harness::http::{agent, request_with};

tests_with!(shared, Layout::Shared, each_kind_of_limit_counts_what_it_names, an_unrelated_edit_refills_no_bucket);
tests_with!(per_host, Layout::PerHost, each_kind_of_limit_counts_what_it_names, an_unrelated_edit_refills_no_bucket);

fn each_kind_of_limit_counts_what_it_names(layout: Layout) {
    let variant = Variant::default().with_layout(layout);
    let keys = api_keys("keys", json!({"ann": "the-key-of-ann-1", "bob": "the-key-of-bob-2"}));
    let (_backend, edge) = edge(variant, "front: {trustedHops: 1}", &keys);
    let key_guard = "apiKey: {secretRef: {name: keys}}";
    for (by, guard, header, [one, other]) in [
        ("ClientIP", "", "x-forwarded-for", ["10.0.0.1", "2001:db8::1"]),
        ("{header: x-tenant}", "", "x-tenant", ["%REQ(a)%", "b"]),
        ("Client", key_guard, "x-api-key", ["the-key-of-ann-1", "the-key-of-bob-2"]),
    ] {
        edge.set_policy(&format!("rateLimits: [{{requests: 3, per: 1h, by: {by}}}], {guard}"));
        // The three routes of the fleet share each client's bucket.
        let statuses =
            |value| edge.targets().map(|(envoy, target)| envoy.send("GET", target, &[(header, value)]).status);
        assert_eq!([statuses(one), statuses(one), statuses(other)], [[200; 4], [429, 429, 429, 200], [200; 4]], "{by}");
        let refused = edge.fleet.send("GET", "api.test/x", &[(header, one)]);
        let wait: u32 = refused.header("retry-after").unwrap_or_else(|| panic!("{refused:?}")).parse().unwrap();
        assert!((1..=3600).contains(&wait), "{wait}");
        assert!(!edge.gateway.send("GET", "rule.test/x", &[(header, other)]).body.contains("x-fleetgate"));
    }

    // A limit that is not by client comes before the credentials, so it also slows guesses.
    edge.set_policy(&format!("rateLimits: [{{requests: 2, per: 1h}}], {key_guard}"));
    ["401", "401", "429"].into_iter().for_each(|outcome| edge.assert_each(&[], outcome));
    edge.assert_no_listener_drained();
}

fn an_unrelated_edit_refills_no_bucket(layout: Layout) {
    let variant = Variant::default().with_layout(layout);
    let (backend, limit) = (Backend::start("a"), "rateLimits: [{requests: 1, per: 1h, by: ClientIP}]");
    let options = "hosts: [kusk.test], upstream: $a, rate_limit: {requests_per_unit: 1, unit: hour}";
    let routes = |more: &str| {
        let api = backend.fill(&api_of("kusk", options, &format!("/x: {{get: {{}}}}, {more}")));
        api + &site("site", "site.test", &backend)
    };
    let (mut gate, envoy) = Gate::with_envoy(variant, &routes(""));
    gate.apply("policy.yaml", route_policy("p", "StaticRoute/site", limit));
    gate.await_synced(1);
    envoy.assert(&[("site.test/", "a"), ("kusk.test/x", "a")]);
    for (file, content) in [
        ("other.yaml", site("other", "other.test", &backend)),
        ("routes.yaml", routes("/y: {get: {}}")),
        ("policy.yaml", route_policy("p", "StaticRoute/site", &format!("{limit}, compression: [gzip]"))),
        ("fleet.yaml", variant.fleet("edge", envoy.port, "accesslog: {format: json}")),
    ] {
        gate.apply(file, content);
        gate.await_synced(1);
        envoy.assert(&[("site.test/", "429"), ("kusk.test/x", "429")]);
    }
    gate.restart();
    gate.await_synced(1);
    envoy.assert(&[("site.test/", "429"), ("kusk.test/x", "429"), ("kusk.test/y", "a")]);
}

#[test]
fn a_limit_holds_for_ten_thousand_clients_across_workers() {
    let (backend, port) = (Backend::start("a"), free_port());
    let spec = "rateLimits: [{requests: 1, per: 24h, by: {header: x-client}}], respond: {status: 204}";
    let manifests =
        fleet("edge", port, "") + &site("site", "*", &backend) + &route_policy("p", "StaticRoute/site", spec);
    let gate = Gate::start(&[("all.yaml", &manifests)]);
    let envoy = Envoy::connect(&gate.xds, "edge.default", port, Protocol::Delta, 2);
    envoy.await_ready();
    for status in [204, 429] {
        thread::scope(|scope| {
            for first in 0..4 {
                scope.spawn(move || {
                    let (agent, url) = (agent(1), format!("http://127.0.0.1:{port}/"));
                    for client in (first..10_000).step_by(4) {
                        let reply = request_with(&agent, "GET", &url, &[("x-client", &client.to_string())]);
                        assert_eq!(reply.status, status, "client {client}: {reply:?}");
                    }
                });
            }
        });
    }
}

#[test]
fn an_envoy_with_a_hand_written_bootstrap_counts_by_host_and_the_log_says_so() {
    let (_backend, edge) = edge(Protocol::StateOfTheWorld, "", "");
    edge.set_policy("rateLimits: [{requests: 1, per: 1h, by: {header: x-client}}]");
    for (client, outcome) in [("ann", "a"), ("ann", "429"), ("bob", "a")] {
        edge.assert_each(&[("x-client", client)], outcome);
    }
    edge.gate.process.await_line("restart it from a new `fleetgate bootstrap`");
}
