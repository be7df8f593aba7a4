//! These tests cover HTTPS listeners, TLSRoutes and TLS to backends.

use super::*;

under_each_setup!(sni_picks_the_listener_and_another_listeners_host_gets_421);

fn https(name: &str, more: &str) -> String {
    format!("{{name: {name}, port: PORT, protocol: HTTPS, tls: {{certificateRefs: [{{name: {name}}}]}}, {more}}}")
}

fn authority_in(name: &str, pem: &str) -> String {
    document("ConfigMap", name, "", &format!("data: {}", serde_json::json!({"ca.crt": pem})))
}

fn sni_picks_the_listener_and_another_listeners_host_gets_421(variant: Variant) {
    let (ca, (_backends, services)) = (Authority::new("ca"), backends(["a"]));
    let ([both, renewed], client) =
        ([(); 2].map(|()| ca.issue(&["a.test", "*.a.test", "*.b.test"])), TlsClient::trusting(&ca));
    let listeners = [
        https("apex", "hostname: a.test"),
        https("wild", "hostname: '*.a.test'"),
        https("absent", "hostname: x.b.test"),
        https("rest", ""),
    ];
    let routes = [services, both.secret("apex"), both.secret("rest"), http_route("r", "", "{$a}")];
    let (gate, envoy) = serve(variant, &listeners.join(", "), "", &routes.concat());
    gate.apply("wild.yaml", both.secret("wild"));
    client.expect(&envoy, "x.a.test/", "a");
    client.assert(
        &envoy,
        &[
            ("a.test/", "a"),
            ("x.a.test>y.a.test/", "a"),
            ("y.b.test/", "a"),
            ("x.a.test>a.test/", "421"),
            ("a.test>x.a.test/", "421"),
            ("x.b.test/", "0"),
            ("y.b.test>x.b.test/", "421"),
        ],
    );
    envoy.assert(&[("a.test/", "0")]);
    gate.await_refusal("gw", "SecretNotFound");

    let mut held = client.connect(envoy.port, "x.a.test").unwrap();
    gate.apply("wild.yaml", renewed.secret("wild"));
    client.await_certificate(&envoy, "x.a.test", &renewed);
    gate.apply("wild.yaml", Leaf { key: both.key, ..renewed.clone() }.secret("wild"));
    gate.await_synced(1);
    client.await_certificate(&envoy, "x.a.test", &renewed);
    held.assert_alive("x.a.test/");
}

#[test]
fn client_certificates_are_required_unless_the_gateway_allows_insecure_fallback() {
    let ([ca, clients], (_backends, services)) = (["ca", "clients"].map(Authority::new), backends(["a"]));
    let checking = |mode: &str| {
        format!(
            "tls: {{frontend: {{default: {{validation: {{mode: {mode}, caCertificateRefs: [{{group: '', kind: ConfigMap, name: clients}}]}}}}}}}}"
        )
    };
    let routes = [services, ca.issue(&["a.test"]).secret("own"), http_route("r", "", "{$a}")];
    let (gate, envoy) = serve(Protocol::Delta, &https("own", ""), &checking("AllowValidOnly"), &routes.concat());
    let [member, stranger] = [&clients, &ca].map(|issuer| TlsClient::new(&ca.pem(), Some(&issuer.issue(&["me.test"]))));
    member.assert(&envoy, &[("a.test/", "0")]);
    gate.apply("clients.yaml", authority_in("clients", &clients.pem()));
    member.expect(&envoy, "a.test/", "a");
    [&stranger, &TlsClient::trusting(&ca)].iter().for_each(|client| client.assert(&envoy, &[("a.test/", "0")]));

    gate.apply(
        "gateway.yaml",
        gateway("gw", &https("own", "").replace("PORT", &envoy.port.to_string()), &checking("AllowInsecureFallback")),
    );
    assert!(stranger.expect(&envoy, "a.test/", "a").json()["headers"]["x-forwarded-client-cert"].is_null());

    let misspelt = checking("AllowValidOnly").replace("validation", "validaton");
    gate.apply("gateway.yaml", gateway("gw", &https("own", "").replace("PORT", &envoy.port.to_string()), &misspelt));
    stranger.expect(&envoy, "a.test/", "0");
}

#[test]
fn a_tls_route_is_passed_through_or_terminated_by_sni() {
    let (ca, (_backends, services)) = (Authority::new("ca"), backends(["plain"]));
    let secure = Backend::with_tls("secure", &ca, "*.through.test");
    let listeners = "{name: through, port: PORT, protocol: TLS, hostname: '*.through.test', tls: {mode: Passthrough}},
        {name: ended, port: PORT, protocol: TLS, hostname: ended.test, tls: {mode: Terminate, certificateRefs: [{name: ended}]}}";
    let tunnel = |name: &str, hosts: &str, rules: &str| attached("TLSRoute", name, "{name: gw}", hosts, rules);
    let routes = [
        services,
        backed_service("secure", &secure),
        ca.issue(&["ended.test"]).secret("ended"),
        tunnel("a", "'*.through.test'", "{$secure}"),
        tunnel("b", "ended.test", "{$plain}"),
    ];
    let ((gate, envoy), client) = (serve(Protocol::Delta, listeners, "", &routes.concat()), TlsClient::trusting(&ca));
    client.assert(&envoy, &[("x.through.test/", "secure"), ("ended.test/", "plain"), ("other.test/", "0")]);

    let mut held = client.connect(envoy.port, "y.through.test").unwrap();
    gate.apply("broken.yaml", tunnel("c", "x.through.test", "{backendRefs: [{name: secure, port: 1}]}"));
    client.expect(&envoy, "x.through.test/", "0");
    held.assert_alive("y.through.test/");
}

#[test]
fn a_backend_tls_policy_enforces_verified_tls_and_fails_closed() {
    let [ca, other] = ["ca", "other"].map(Authority::new);
    let backend = Backend::with_tls("a", &ca, "inner.test");
    let policy = |name: &str, validation: &str| {
        let roots = "caCertificateRefs: [{group: '', kind: ConfigMap, name: roots}]";
        of_kind(
            "BackendTLSPolicy",
            name,
            &format!("targetRefs: [{{group: '', kind: Service, name: a}}], validation: {{{roots}, {validation}}}"),
        )
    };
    let routes = [backed_service("a", &backend), http_route("r", "", "{$a}"), ca.issue(&["gw.test"]).secret("own")];
    let (mut gate, envoy) =
        serve(Protocol::StateOfTheWorld, HTTP, "tls: {backend: {clientCertificateRef: {name: own}}}", &routes.concat());
    gate.apply("policy.yaml", policy("first", "hostname: inner.test") + &policy("second", "hostname: wrong.test"));
    envoy.expect("h/", "500");
    gate.await_refusal("second", "RouteConflict");
    gate.apply("roots.yaml", authority_in("roots", &ca.pem()));
    envoy.expect("h/", "a");

    let load = Load::start(&envoy, "h/");
    gate.apply("roots.yaml", authority_in("roots", &(other.pem() + &ca.pem())));
    gate.await_synced(1);
    gate.process.kill();
    gate.write(
        "policy.yaml",
        policy("first", "hostname: sni.test, subjectAltNames: [{type: Hostname, hostname: inner.test}]"),
    );
    gate.restart();
    gate.await_synced(1);
    load.assert_only(&["a"]);

    for (right, slip) in [
        ("hostname", "hostnmae"),
        ("name: a}", "name: a, sectionName: htpt}"),
        ("'', kind: Service", "core, kind: Service"),
    ] {
        gate.apply("policy.yaml", policy("first", "hostname: wrong.test"));
        envoy.expect("h/", "503");
        gate.apply("policy.yaml", policy("first", "hostname: inner.test").replace(right, slip));
        envoy.expect("h/", "500");
    }
}
