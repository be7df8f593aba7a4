//! These tests cover `external` and `front`, which describe a fleet behind a load balancer or another proxy.

use std::process::Command;

use serde_json::json;

use crate::harness::{manifest::*, *};

under_each_setup!(
    redirects_and_urls_carry_the_public_ports,
    a_trusted_proxy_supplies_the_client_address_and_the_scheme
);

fn redirects_and_urls_carry_the_public_ports(variant: Variant) {
    let (backend, port) = (Backend::start("site"), free_port());
    let moves = "paths: {/up: {get: {redirect: {scheme_redirect: https}}}, /path: {get: {redirect: {path_redirect: /new}}}, /away: {get: {redirect: {scheme_redirect: https, host_redirect: away.test}}}}";
    let routes = site("secure", "secure.test", &backend) + &route("moves", moves);
    let edge = |kind: &str, spec: &str| {
        let ports = format!(
            "[{{name: http, port: 8000, targetPort: {port}}}, {{name: https, port: 8443, targetPort: {port}}}]"
        );
        let spec = format!(
            "spec: {{routeTables: {}, service: {{type: {kind}, ports: {ports}}}, tls: {{https_redirect_hosts: [secure.test]}}, {spec}}}",
            variant.layout
        );
        document("EnvoyFleet", "edge", "", &spec)
    };
    let gate = Gate::start(&[("fleet.yaml", &edge("ClusterIP", "")), ("routes.yaml", &routes)]);
    let envoy = gate.envoy("edge.default", port, variant);
    let locations = || {
        ["secure.test:8000/x", "h:8000/up", "h:8000/path", "h:8000/away"]
            .map(|target| envoy.get(target).header("location").unwrap_or_default().to_owned())
    };

    for (kind, external, wanted, urls) in [
        ("ClusterIP", "", ["https://secure.test:8443/x", "https://h:8443/up", "http://h:8000/new"], json!([])),
        (
            "ClusterIP",
            "external: {hostname: a.test}",
            ["https://secure.test/x", "https://a.test/up", "http://a.test/new"],
            json!(["http://a.test", "https://a.test"]),
        ),
        (
            "LoadBalancer",
            "external: {hostname: '::1', httpPort: 81}",
            ["https://secure.test:8443/x", "https://[::1]:8443/up", "http://[::1]:81/new"],
            json!(["http://[::1]:81", "https://[::1]:8443"]),
        ),
        (
            "ClusterIP",
            "external: {httpsPort: 444}",
            ["https://secure.test:444/x", "https://h:444/up", "http://h/new"],
            json!([]),
        ),
    ] {
        gate.apply("fleet.yaml", edge(kind, external));
        eventually(external, locations, |seen| seen[..3] == wanted && seen[3] == "https://away.test/away");
        assert_eq!(gate.status()["fleets"][0]["urls"], urls);
    }
}

fn a_trusted_proxy_supplies_the_client_address_and_the_scheme(variant: Variant) {
    let backend = Backend::start("site");
    let routes = site("site", "a.test", &backend)
        + &route("move", "hosts: [b.test], paths: {/: {get: {redirect: {path_redirect: /new}}}}");
    let behind = |front: &str| format!("tls: {{https_redirect_hosts: [a.test]}}, front: {{{front}}}");
    let (gate, envoy) = Gate::with_fleet(variant, &behind("trustedHops: 1"), &routes);
    let forwarded = |target: &str, scheme| {
        envoy.send("GET", target, &[("x-forwarded-for", "203.0.113.9, 198.51.100.7"), ("x-forwarded-proto", scheme)])
    };
    assert_eq!(forwarded("a.test/", "https").json()["headers"]["x-envoy-external-address"], "198.51.100.7");
    assert_eq!(forwarded("a.test/", "http").header("location"), Some("https://a.test/"));
    assert_eq!(forwarded("b.test/", "https").header("location"), Some("https://b.test/new"));

    gate.apply(
        "fleet.yaml",
        variant.fleet("edge", envoy.port, &behind(&format!("proxyProtocol: true, endsTlsOn: [{}]", envoy.port))),
    );
    let curl = |host: &str| {
        let args = format!("-si --noproxy * --haproxy-protocol -H host:{host} http://127.0.0.1:{}/", envoy.port);
        run(Command::new("curl").args(args.split(' '))).stdout
    };
    let seen = eventually("the PROXY protocol", || curl("a.test"), |seen| seen.contains("200 OK"));
    assert_contains(&seen, &[r#""x-forwarded-proto":"https""#]);
    assert_contains(&curl("b.test"), &["location: https://b.test/new"]);
    envoy.assert(&[("a.test/", "0")]);

    let mut socket = std::net::TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    let request =
        "PROXY TCP4 198.51.100.8 192.0.2.1 1 443\r\nGET / HTTP/1.1\r\nhost: a.test\r\nconnection: close\r\n\r\n";
    std::io::Write::write_all(&mut socket, request.as_bytes()).unwrap();
    assert_contains(&std::io::read_to_string(socket).unwrap(), &[r#""x-forwarded-for":"198.51.100.8""#]);
}
