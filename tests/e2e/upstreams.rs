//! These tests cover TLS and HTTP/2 to upstreams.

use crate::harness::{manifest::*, *};

under_each_setup!(an_upstreams_certificate_is_verified, http2_and_grpc_come_from_the_route_or_the_service);

fn an_upstreams_certificate_is_verified(variant: Variant) {
    let (authority, stranger, plain) = (Authority::new("ca"), Authority::new("other"), Backend::start("plain"));
    let backend = Backend::with_tls("a", &authority, "*.inner.test");
    let to =
        |name: &str, settings: &str| route(name, &format!("hosts: [{name}], upstream: {{host: {{@a}}, {settings}}}"));
    let tls = |name: &str, secret: &str| {
        format!("tls: {{server_name: {name}, ca_secret: {{name: {secret}, namespace: default}}}}")
    };
    let good = tls("web.inner.test", "ca");
    let manifests = [
        to("h2", &format!("{good}, protocol: http2")),
        to("wrong-name", &tls("web.test", "ca")),
        to("wrong-ca", &tls("web.inner.test", "other")),
        to("no-ca", &tls("web.inner.test", "absent")),
        to("bad-ca", &tls("web.inner.test", "bad")),
        api_of("api", &format!("hosts: [api], upstream: {{host: {{@a}}, {good}}}"), "/: {get: {}}"),
        stranger.secret("other"),
        secret("bad", "ca.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
        site("hop", "hop", &plain),
    ];
    let (mut gate, envoy) = Gate::with_envoy(variant, &backend.fill(&manifests.concat()));
    gate.apply("ca.yaml", authority.secret("ca"));
    assert_eq!(envoy.expect("h2/", "a").json()["version"], "HTTP/2.0");
    assert_eq!(envoy.expect("api/", "a").json()["headers"]["host"], "web.inner.test");
    envoy.assert(&[("wrong-name/", "503"), ("wrong-ca/", "503"), ("no-ca/", "500"), ("bad-ca/", "500")]);
    gate.await_refusal("bad-ca", "InvalidSecret");

    // No request may fail while a route moves to TLS, a second CA joins the bundle, and the server restarts.
    let load = Load::start(&envoy, "hop/");
    gate.apply("routes.yaml", backend.fill(&to("hop", &tls("hop.inner.test", "ca"))));
    envoy.expect("hop/", "a");
    gate.apply("ca.yaml", secret("ca", "ca.crt", &(stranger.pem() + &authority.pem())));
    gate.await_synced(1);
    gate.restart();
    gate.await_synced(1);
    load.assert_only(&["plain", "a"]);
}

#[test]
fn without_a_ca_secret_an_upstream_is_verified_against_the_system_roots() {
    let (authority, home, port) = (Authority::new("ca"), tempfile::TempDir::new().unwrap(), free_port());
    let [trusted, untrusted] =
        [("a", &authority), ("b", &Authority::new("other"))].map(|(name, ca)| Backend::with_tls(name, ca, "127.0.0.1"));
    let routes = route(
        "r",
        "paths: {/a: {get: {route: {upstream: {host: {@a}, tls: {}}}}}, /b: {get: {route: {upstream: {host: {@b}, tls: {}}}}}}",
    );
    std::fs::write(home.path().join("a.yaml"), fleet("edge", port, "") + &trusted.fill(&untrusted.fill(&routes)))
        .unwrap();
    std::fs::write(home.path().join("roots.pem"), authority.pem()).unwrap();
    let xds = format!("127.0.0.1:{}", free_port());
    let args = ["serve", "--dir", ".", "--xds-addr", &xds, "--admin-addr", "127.0.0.1:0"];
    let _server = Process::start(fleetgate(&args).current_dir(&home).env("SSL_CERT_FILE", "roots.pem"));
    let envoy = Envoy::connect(&xds, "edge.default", port, Protocol::Delta, 1);
    envoy.expect("h/a", "a");
    envoy.assert(&[("h/b", "503")]);
}

fn http2_and_grpc_come_from_the_route_or_the_service(variant: Variant) {
    let backend = Backend::start("a");
    let with_protocol = |name: &str| {
        document("Service", "web", "", &format!("spec: {{ports: [{{name: http, port: 80, appProtocol: {name}}}]}}"))
    };
    let forced = route(
        "forced",
        "hosts: [forced], upstream: {service: {name: web, namespace: default, port: 80}, protocol: http1}",
    );
    let manifests = [site_of_service("auto", "auto", "web"), forced, slice("web", "web", backend.address, "")];
    let (gate, envoy) = Gate::with_envoy(variant, &manifests.concat());
    gate.apply("service.yaml", with_protocol("http"));
    assert_eq!(envoy.expect("auto/", "a").json()["version"], "HTTP/1.1");
    let load = Load::start(&envoy, "auto/");
    gate.apply("service.yaml", with_protocol("kubernetes.io/h2c"));
    eventually("HTTP/2", || envoy.get("auto/").json()["version"].take(), |version| version == "HTTP/2.0");
    assert_eq!(envoy.get("forced/").json()["version"], "HTTP/1.1");
    load.assert_only(&["a"]);

    // fleetgate's admin API serves as the gRPC backend, and `status` as the gRPC client.
    let port = gate.admin.rsplit(':').next().unwrap();
    gate.apply(
        "grpc.yaml",
        route("grpc", &format!("upstream: {{host: {{hostname: 127.0.0.1, port: {port}}}, protocol: grpc}}")),
    );
    envoy.expect("h/readyz", "200");
    let status = run(&mut fleetgate(&["status", "--admin-addr", &format!("127.0.0.1:{}", envoy.port)])).expect(0);
    assert_contains(&status.stdout, &["edge.default"]);
}
