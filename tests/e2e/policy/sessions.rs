//! These tests cover what keeps a client on one endpoint, and how requests are divided among backends.

use std::collections::BTreeSet;

use super::*;

under_each_setup!(
    a_cookie_or_a_hash_keeps_a_client_on_its_endpoint,
    session_persistence_holds_across_a_traffic_split,
    weights_divide_a_static_routes_requests_and_may_be_zero,
);

/// Returns the backends that answer 30 requests.
fn answering(envoy: &Envoy, target: &str, headers: &[(&str, &str)]) -> BTreeSet<String> {
    (0..30).map(|_| envoy.send("GET", target, headers).outcome()).collect()
}

fn cookies(reply: &Reply) -> String {
    let set = reply.headers.get_all("set-cookie").iter().map(|it| it.to_str().unwrap().split(';').next().unwrap());
    set.collect::<Vec<_>>().join("; ")
}

fn a_cookie_or_a_hash_keeps_a_client_on_its_endpoint(variant: Variant) {
    let backends = ["a", "b", "c"].map(Backend::start);
    let edge = Edge::start(variant, "", &backends.each_ref().map(|it| it.address), "");
    edge.write_policies(&backend_policy("p", "Service/a", "stickyCookie: {name: pod, maxAge: 1h}"));
    for (envoy, target) in edge.targets() {
        assert_eq!(answering(envoy, target, &[]).len(), 3);
        let first = envoy.get(target);
        assert_contains(first.header("set-cookie").unwrap(), &["pod=", "Max-Age=3600", "HttpOnly"]);
        assert_eq!(answering(envoy, target, &[("cookie", &cookies(&first))]), [first.outcome()].into());
        // The cookie names an address, which must be one of the Service's.
        let elsewhere = Backend::start("elsewhere");
        let forged = format!("pod={}", BASE64_STANDARD.encode(elsewhere.address.to_string()));
        assert_eq!((answering(envoy, target, &[("cookie", &forged)]).len(), elsewhere.requests()), (3, 0));
    }
    for (by, header, format) in [("{header: x-user}", "x-user", ""), ("{cookie: user}", "cookie", "user=")] {
        edge.write_policies(&backend_policy(
            "p",
            "Service/a",
            &format!("loadBalancer: {{type: ConsistentHash, by: {by}}}"),
        ));
        edge.on_each_kind(|envoy, target| {
            assert_eq!(answering(envoy, target, &[(header, &format!("{format}ann"))]).len(), 1);
            let of_users =
                (0..30).map(|user| envoy.send("GET", target, &[(header, &format!("{format}{user}"))]).outcome());
            assert!(of_users.collect::<BTreeSet<_>>().len() > 1);
        });
    }
    edge.write_policies(&backend_policy("p", "Service/a", ""));
    let routes = std::fs::read_to_string(edge.gate.path("routes.yaml")).unwrap();
    edge.gate.apply("routes.yaml", routes.replacen("spec: {ports", "spec: {sessionAffinity: ClientIP, ports", 1));
    edge.gate.await_synced(2);
    edge.on_each_kind(|envoy, target| assert_eq!(answering(envoy, target, &[]).len(), 1));
    edge.assert_no_listener_drained();
}

fn session_persistence_holds_across_a_traffic_split(variant: Variant) {
    let backends = ["a", "b", "c"].map(Backend::start);
    let split = "backendRefs: [{name: a, port: 80}, {name: c, port: 80}]";
    let more = [
        backed_service("c", &backends[2]),
        http_route("cookie", "cookie.test", &format!("{{sessionPersistence: {{sessionName: s}}, {split}}}")),
        http_route("header", "header.test", "{sessionPersistence: {sessionName: x-session, type: Header}, $a}"),
    ];
    let edge = Edge::start(variant, "", &[backends[0].address, backends[1].address], &more.concat());
    let envoy = &edge.gateway;
    for backend in ["a", "b", "c"] {
        let first = envoy.expect("cookie.test/", backend);
        assert_eq!(answering(envoy, "cookie.test/", &[("cookie", &cookies(&first))]), [backend.to_owned()].into());
    }
    let first = envoy.expect("header.test/", "b");
    assert_eq!(
        answering(envoy, "header.test/", &[("x-session", first.header("x-session").unwrap())]),
        ["b".to_owned()].into()
    );
}

fn weights_divide_a_static_routes_requests_and_may_be_zero(variant: Variant) {
    let [old, new] = ["old", "new"].map(Backend::start);
    let routes = |to_old: u8, to_new: u8| {
        let upstreams =
            format!("upstreams: [{{host: {{@old, weight: {to_old}}}}}, {{host: {{@new, weight: {to_new}}}}}]");
        let manifests = [
            route("short", &format!("hosts: [short], {upstreams}")),
            route("paths", &format!("hosts: [paths], paths: {{/: {{get: {{route: {{{upstreams}}}}}}}}}")),
            api_of("api", &format!("hosts: [api], {upstreams}"), "/: {get: {}}"),
        ];
        old.fill(&new.fill(&manifests.concat()))
    };
    let (gate, envoy) = Gate::with_envoy(variant, &routes(100, 0));
    let load = Load::start(&envoy, "short/");
    for (to_old, to_new, expected) in [(100, 0, &["old"][..]), (50, 50, &["new", "old"]), (0, 100, &["new"])] {
        gate.apply("routes.yaml", routes(to_old, to_new));
        assert_eq!(gate.await_synced(1)["refusals"], json!([]));
        for target in ["short/", "paths/", "api/"] {
            assert!(answering(&envoy, target, &[]).iter().eq(expected), "{target} at {to_old} to {to_new}");
        }
    }
    load.assert_only(&["old", "new"]);
}
