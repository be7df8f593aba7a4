//! These tests cover `ipFilter`, and the client address that it goes by.

use super::*;

under_each_setup!(an_ip_filter_goes_by_the_address_that_the_front_vouches_for);

fn an_ip_filter_goes_by_the_address_that_the_front_vouches_for(variant: Variant) {
    let (_backend, edge) = edge(variant, "", "");
    let from = |addresses, outcome| edge.assert_each(&[("x-forwarded-for", addresses)], outcome);
    edge.set_policy("ipFilter: {allow: [127.0.0.1]}");
    from("10.1.1.1", "a");
    edge.set_policy("ipFilter: {allow: [10.0.0.0/8, '2001:db8::/32'], deny: [10.9.0.0/16]}");
    from("10.1.1.1", "403");
    edge.assert_each(&[("x-envoy-external-address", "10.1.1.1"), ("x-real-ip", "10.1.1.1")], "403");
    edge.assert_no_listener_drained();

    for front in ["trustedHops: 1", "trustedCIDRs: [127.0.0.0/8]"] {
        edge.configure(&format!("front: {{{front}}}"));
        from("10.1.1.1", "a");
        from("2001:db8::1", "a");
        from("10.9.0.1", "403");
        from("10.1.1.1, 198.51.100.1", "403");
        edge.assert_each(&[], "403");
    }
    edge.configure("front: {trustedCIDRs: [127.0.0.0/8, 198.51.100.0/24]}");
    from("10.9.0.1, 10.1.1.1, 198.51.100.1", "a");
    let forged = ["x-forwarded-host", "x-forwarded-port", "x-forwarded-protocol", "x-real-ip", "forwarded"];
    let headers: Vec<_> = forged.iter().map(|it| (*it, "forged")).chain([("x-forwarded-for", "10.1.1.1")]).collect();
    for (envoy, target) in edge.targets() {
        let reply = envoy.send("GET", target, &headers);
        assert!(reply.status == 200 && !reply.json().to_string().contains("forged"), "{reply:?}");
    }
    // A client behind a trusted proxy must not pass for an internal one, whose `x-envoy-*` headers are obeyed.
    let timeout = [("x-forwarded-for", "10.1.1.1"), ("x-envoy-upstream-rq-timeout-ms", "1"), ("x-delay", "1")];
    edge.assert_each(&timeout, "a");
    edge.configure("front: {trustedCIDRs: [198.51.100.0/24]}");
    from("10.1.1.1", "403");
    from("10.1.1.1, 198.51.100.1", "403");
}

#[test]
fn an_ip_filter_guards_a_tls_route_and_an_http_guard_says_that_it_cannot() {
    let (ca, port) = (Authority::new("ca"), free_port());
    let (backend, client) = (Backend::with_tls("b", &ca, "*.db.test"), TlsClient::trusting(&ca));
    let tls_route = |name, backend| attached("TLSRoute", name, "{name: gw}", &format!("{name}.db.test"), backend);
    let manifests = [
        gateway_class(),
        gateway("gw", &format!("{{name: tls, port: {port}, protocol: TLS, tls: {{mode: Passthrough}}}}"), ""),
        backed_service("b", &backend),
        tls_route("shut", "{$b}") + &tls_route("open", "{$b}"),
        api_keys("keys", json!({"ann": "a-long-enough-key"})),
    ];
    let gate = Gate::start(&[("all.yaml", &manifests.concat())]);
    let envoy = gate.envoy("gw.default", port, Protocol::Delta);
    let mut held = client.connect(port, "open.db.test").unwrap();
    for (target, filter, shut, open) in [
        ("TLSRoute/shut", "allow: [10.0.0.0/8]", "0", "b"),
        ("TLSRoute/shut", "allow: [127.0.0.0/8]", "b", "b"),
        ("Gateway/gw/tls", "allow: [127.0.0.0/8], deny: [127.0.0.1]", "0", "0"),
    ] {
        gate.apply("policy.yaml", route_policy("p", target, &format!("ipFilter: {{{filter}}}")));
        client.expect(&envoy, "shut.db.test/", shut);
        client.expect(&envoy, "open.db.test/", open);
        held.assert_alive("open.db.test/");
    }
    gate.apply("policy.yaml", route_policy("p", "Gateway/gw", "apiKey: {secretRef: {name: keys}}"));
    client.expect(&envoy, "shut.db.test/", "b");
    assert_contains(
        &run(fleetgate(&["check"]).arg(gate.path(""))).stdout,
        &["TLSRoute", "default/open", "default/shut"],
    );
}
