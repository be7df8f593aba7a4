//! These tests cover the default certificate, two certificates for one name, and redirects to HTTPS.

use std::{fs, process::Command};

use super::*;

under_two_setups!(https_redirect_covers_every_host_and_exempts_acme_challenges);

#[test]
fn the_default_certificate_serves_clients_without_a_known_name() {
    let (ca, backend) = (Authority::new("ca"), Backend::start("a"));
    let (named, default) = (ca.issue(&["a.test", "*.guarded.test"]), ca.issue(&["127.0.0.1", "other.test"]));
    let manifests = [
        named.secret("named") + &default.secret("default") + &ca.secret("clients") + &site("a", "*", &backend),
        custom_domain("named", "guarded.test", &format!("{ON_FLEET}, {}", client_validation("clients", ""))),
    ];
    let spec = tls(&["named"], "defaultCertificate: {name: default, namespace: default}");
    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, &spec, &manifests.concat());
    let client = TlsClient::trusting(&ca);
    // A client sends no SNI when it connects to an IP address.
    client.assert(&envoy, &[("127.0.0.1>a.test/", "a"), ("other.test/", "a"), ("127.0.0.1>x.guarded.test/", "421")]);
    client.await_certificate(&envoy, "127.0.0.1", &default);
    client.await_certificate(&envoy, "a.test", &named);
    assert_eq!(gate.ask(&["explain", "-o", "json", "GET", "https://other.test/"]).json()["status"], 0);

    gate.apply("fleet.yaml", fleet("edge", envoy.port, &spec.replace("name: default", "name: absent")));
    assert_contains(gate.await_refusal("edge", "SecretNotFound")["message"].as_str().unwrap(), &["defaultCertificate"]);
    client.assert(&envoy, &[("a.test/", "a")]);
}

#[test]
fn one_name_has_an_ecdsa_and_an_rsa_certificate() {
    let home = tempfile::TempDir::new().unwrap();
    let request =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=DNS:a.test -keyout key -out crt";
    run(Command::new("openssl").args(request.split(' ')).current_dir(&home)).expect(0);
    let [certificate, key] = ["crt", "key"].map(|name| fs::read_to_string(home.path().join(name)).unwrap());
    let ca = Authority::new("ca");
    let secrets = ["ec", "second"].map(|name| ca.issue(&["a.test"]).secret(name)).concat()
        + &Leaf { certificate, key }.secret("rsa");
    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, &tls(&["rsa", "ec"], ""), &secrets);
    for (ciphers, chosen) in [("aECDSA", "ECDHE-ECDSA"), ("aRSA", "ECDHE-RSA"), ("aRSA:aECDSA", "ECDHE-ECDSA")] {
        let args = format!("s_client -connect 127.0.0.1:{} -servername a.test -tls1_2 -cipher {ciphers}", envoy.port);
        assert_contains(&run(Command::new("openssl").args(args.split(' '))).stdout, &[&format!("Cipher is {chosen}")]);
    }
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
    gate.apply("fleet.yaml", fleet("edge", envoy.port, &tls(&["rsa", "ec", "second"], "")));
    assert_contains(gate.await_refusal("edge", "DomainConflict")["message"].as_str().unwrap(), &["default/ec"]);
}

fn https_redirect_covers_every_host_and_exempts_acme_challenges(variant: Variant) {
    const CHALLENGE: &str = "/.well-known/acme-challenge";
    let [a, solver] = ["a", "solver"].map(Backend::start);
    let more = [
        route(
            "solver",
            &format!("{ON_FLEET}, hosts: [short.test, '*'], paths: {{{CHALLENGE}/: {{get: {}}}}}", solver.operation()),
        ),
        backed_service("solver", &solver),
        http_route("solver", "rule.test", &format!("{{matches: [{{path: {{value: {CHALLENGE}}}}}], $solver}}")),
    ];
    let edge = Edge::start(variant, "tls: {httpsRedirect: true}", &[a.address], &more.concat());
    for (envoy, target) in edge.targets().into_iter().chain([(&edge.fleet, "other.test/x")]) {
        assert_eq!(envoy.get(target).header("location"), Some(&*format!("https://{target}")));
    }
    for (envoy, host) in [(&edge.fleet, "short.test"), (&edge.fleet, "other.test"), (&edge.gateway, "rule.test")] {
        let status =
            |rest: &str| http::send_raw(envoy.port, &head("GET", &format!("{host}{CHALLENGE}{rest}"), "")).outcome();
        assert_eq!(
            ["/to-ken_1", "/../../x", "/a/b", "/a?b", "/..%2Fx"].map(status),
            ["solver", "301", "301", "301", "301"]
        );
    }
    let explain = |path: &str| {
        edge.gate.ask(&["explain", "--fleet", "edge.default", "-o", "json", "GET", &format!("short.test{path}")])
    };
    assert_eq!([explain("/x"), explain(&format!("{CHALLENGE}/t"))].map(|it| it.json()["status"].clone()), [301, 0]);
}
