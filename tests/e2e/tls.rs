//! These tests cover the `tls` field of an EnvoyFleet.

use std::{fs, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

under_each_setup!(
    sni_picks_the_certificate_and_host_picks_the_route,
    a_renewal_drops_no_connection_and_an_invalid_secret_affects_only_its_own_hostnames,
    client_validation_cannot_be_bypassed,
);

fn sni_picks_the_certificate_and_host_picks_the_route(variant: Variant) {
    let (ca, [a, b]) = (Authority::new("ca"), ["a", "b"].map(Backend::start));
    let (wildcard, exact) = (ca.issue(&["a.test", "*.a.test"]), ca.issue(&["own.a.test"]));
    let manifests = [wildcard.secret("wild"), exact.secret("own"), site("a", "a.test", &a), site("b", "*.a.test", &b)];
    let spec = tls(&["wild", "own"], "https_redirect_hosts: [a.test, x.a.test]");
    let (gate, envoy) = Gate::with_fleet(variant, &spec, &manifests.concat());

    let client = TlsClient::trusting(&ca);
    client.assert(&envoy, &[("a.test/", "a"), ("x.a.test/", "b"), ("other.test/", "0")]);
    client.await_certificate(&envoy, "own.a.test", &exact);
    client.await_certificate(&envoy, "x.a.test", &wildcard);
    // A browser reuses a connection for every name in its certificate, so `Host` may differ from SNI.
    client.assert(&envoy, &[("x.a.test>a.test/", "a"), ("a.test>x.a.test/", "b")]);
    assert_eq!(client.get(&envoy, "a.test/").json()["headers"]["x-forwarded-proto"], "https");

    for host in ["a.test", "x.a.test"] {
        let reply = envoy.send("GET", &format!("{host}:8080/p?q"), &[("x-forwarded-proto", "https")]);
        assert_eq!((reply.status, reply.header("location")), (301, Some(&*format!("https://{host}/p?q"))));
    }
    envoy.assert(&[("y.a.test/", "b")]);
    assert_eq!(
        gate.status()["fleets"][0]["certificates"][0],
        json!({"secret": "default/own", "expires": Leaf::EXPIRES, "expiresSoon": false})
    );
    let metric = r#"fleetgate_certificate_expiry_timestamp_seconds{fleet="edge.default",secret="default/own"}"#;
    assert_eq!(gate.metric(metric), 2_208_988_800);
}

fn a_renewal_drops_no_connection_and_an_invalid_secret_affects_only_its_own_hostnames(variant: Variant) {
    let (ca, backend, ports) = (Authority::new("ca"), Backend::start("site"), [free_port(), free_port()]);
    let [first, second, other] = ["a.test", "a.test", "b.test"].map(|name| ca.issue(&[name]));
    let fleets = |secrets: &[&str], more: &str| {
        let spec = format!("{}, {more}", tls(secrets, ""));
        variant.fleet("one", ports[0], &spec) + &variant.fleet("two", ports[1], &spec)
    };
    let routes = ["one", "two"]
        .map(|name| route(name, &format!("fleet: {{name: {name}, namespace: default}}, upstream: $site")));
    let mut gate = Gate::start(&[
        ("fleets.yaml", &fleets(&["a"], "")),
        ("a.yaml", &first.secret("a")),
        ("routes.yaml", &backend.fill(&routes.concat())),
    ]);
    let envoys = [gate.envoy("one.default", ports[0], variant), gate.envoy("two.default", ports[1], variant)];
    let (client, envoy) = (TlsClient::trusting(&ca), &envoys[0]);
    let (load, mut held) = (Load::start(envoy, "a.test/"), client.connect(envoy.port, "a.test").unwrap());

    gate.apply("a.yaml", second.secret("a"));
    envoys.iter().for_each(|envoy| client.await_certificate(envoy, "a.test", &second));
    gate.apply("fleets.yaml", fleets(&["a", "b"], ""));
    assert_contains(
        gate.await_refusal("one", "SecretNotFound")["message"].as_str().unwrap(),
        &["tlsSecrets[1]", "default/b"],
    );
    gate.apply("b.yaml", other.secret("b"));
    client.expect(envoy, "b.test/", "site");
    gate.restart();
    gate.await_synced(2);

    // A half-finished renewal leaves a Secret whose key does not match its certificate.
    let garbled = Leaf { certificate: "rubbish".to_owned(), ..first.clone() };
    for (bad, cause) in [(Leaf { key: first.key.clone(), ..second.clone() }, "does not match"), (garbled, "PEM")] {
        gate.apply("a.yaml", bad.secret("a"));
        let refusal = gate.await_refusal("one", "InvalidSecret");
        assert_contains(refusal["message"].as_str().unwrap(), &[cause, "last good certificate"]);
    }
    gate.remove("a.yaml");
    gate.await_refusal("two", "SecretNotFound");
    gate.await_synced(2);
    (0..50).for_each(|_| held.assert_alive("a.test/"));
    load.assert_only(&["site"]);

    // A changed listener must keep its certificates.
    gate.apply("fleets.yaml", fleets(&["a", "b"], "paths: {mergeSlashes: false}"));
    eventually("the new listener", || client.get(envoy, "b.test//x").json()["path"].take(), |path| path == "//x");
    client.await_certificate(envoy, "a.test", &second);
    let shown = format!("{}{}", gate.status(), gate.process.output());
    assert!([first, second].iter().all(|leaf| !shown.contains(leaf.key.lines().nth(2).unwrap())));
}

fn client_validation_cannot_be_bypassed(variant: Variant) {
    let ([ca, clients, strangers], backend) =
        (["ca", "clients", "strangers"].map(Authority::new), Backend::start("site"));
    let manifests = [ca.issue(&["a.test"]).secret("a"), site("site", "*", &backend)];
    let spec = |more: &str| tls(&["a"], &client_validation("clients", more));
    let (gate, envoy) =
        Gate::with_fleet(variant, &spec("allowedSubjectAltNames: [alice.test, 'spiffe://a/b']"), &manifests.concat());
    let [alice, workload, bob, forger] =
        [(&clients, "alice.test"), (&clients, "spiffe://a/b"), (&clients, "bob.test"), (&strangers, "alice.test")]
            .map(|(issuer, name)| TlsClient::new(&ca.pem(), Some(&issuer.issue(&[name]))));
    let nobody = TlsClient::trusting(&ca);
    nobody.assert(&envoy, &[("a.test/", "500")]);
    envoy.assert(&[("a.test/", "500")]);

    gate.apply("clients.yaml", clients.secret("clients"));
    let seen = alice.expect(&envoy, "a.test/", "site").json();
    assert_contains(seen["headers"]["x-forwarded-client-cert"].as_str().unwrap(), &["DNS=alice.test"]);
    workload.assert(&envoy, &[("a.test/", "site")]);
    [&bob, &forger, &nobody].iter().for_each(|client| client.assert(&envoy, &[("a.test/", "0")]));
    envoy.assert(&[("a.test/", "403")]);
    assert_eq!(
        envoy.send("GET", "a.test/", &[("x-fleetgate-connection", "tls"), ("x-forwarded-proto", "https")]).status,
        403
    );

    gate.apply("fleet.yaml", variant.fleet("edge", envoy.port, &spec("required: false")));
    nobody.expect(&envoy, "a.test/", "site");
    bob.assert(&envoy, &[("a.test/", "site")]);
    forger.assert(&envoy, &[("a.test/", "0")]);
    let forged = envoy.send("GET", "a.test/", &[("x-forwarded-client-cert", "DNS=alice.test")]);
    assert_eq!((forged.status, &forged.json()["headers"]["x-forwarded-client-cert"]), (200, &json!(null)));

    gate.remove("clients.yaml");
    bob.expect(&envoy, "a.test/", "500");
}

fn self_signed_rsa(home: &TempDir, bits: u16) -> Leaf {
    let args = format!(
        "req -x509 -newkey rsa:{bits} -nodes -keyout key -out certificate -subj /CN=a -addext subjectAltName=DNS:a.test"
    );
    run(Command::new("openssl").args(args.split(' ')).current_dir(home)).expect(0);
    let [certificate, key] = ["certificate", "key"].map(|name| fs::read_to_string(home.path().join(name)).unwrap());
    Leaf { certificate, key }
}

#[test]
fn tls_versions_and_cipher_suites_apply_and_http2_is_negotiated() {
    let (home, backend) = (TempDir::new().unwrap(), Backend::start("site"));
    let manifests = self_signed_rsa(&home, 1024).secret("weak")
        + &self_signed_rsa(&home, 2048).secret("a")
        + &site("site", "*", &backend);
    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, &tls(&["a"], ""), &manifests);
    let curl = |args: &str| {
        let common = format!(
            "-so /dev/null --noproxy * --cacert certificate -w %{{http_version}}:%{{http_code}} --connect-to ::127.0.0.1:{} https://a.test/ {args}",
            envoy.port
        );
        run(Command::new("curl").args(common.split(' ')).current_dir(&home)).stdout
    };
    let set = |more: &str| {
        gate.apply("fleet.yaml", fleet("edge", envoy.port, &tls(&["a"], more)));
        gate.await_synced(1);
    };
    let expect = |args: &str, outcome: &str| _ = eventually(args, || curl(args), |seen| seen == outcome);
    assert_eq!(
        ["--http2", "--http1.1", "--tls-max 1.2", "--tlsv1.3"].map(curl),
        ["2:200", "1.1:200", "2:200", "2:200"]
    );

    set("tlsMinimumProtocolVersion: TLSv1_3");
    expect("--tls-max 1.2", "0:000");
    set("tlsMaximumProtocolVersion: TLSv1_2, cipherSuites: [ECDHE-RSA-AES256-GCM-SHA384]");
    expect("--ciphers ECDHE-RSA-AES256-GCM-SHA384", "2:200");
    assert_eq!(["--tlsv1.3", "--ciphers ECDHE-RSA-AES128-GCM-SHA256"].map(curl), ["0:000", "0:000"]);

    // Envoy must accept every cipher suite that the refusal suggests.
    set("cipherSuites: [RC4]");
    let refusal = gate.await_refusal("edge", "Invalid");
    let offered: Vec<_> = refusal["message"]
        .as_str()
        .unwrap()
        .split('`')
        .filter(|word| word.contains("-SHA") || word.contains("POLY"))
        .collect();
    assert!(offered.len() > 10, "{refusal}");
    set(&format!(
        "tlsMinimumProtocolVersion: TLSv1_0, cipherSuites: [{}, '[{}|{}]']",
        offered.join(", "),
        offered[0],
        offered[1]
    ));
    expect("--tls-max 1.2 --ciphers ECDHE-RSA-AES128-GCM-SHA256", "2:200");

    gate.apply("fleet.yaml", fleet("edge", envoy.port, &tls(&["a", "weak"], "")));
    assert_contains(gate.await_refusal("edge", "InvalidSecret")["message"].as_str().unwrap(), &["2048"]);
    gate.await_synced(1);
}

#[test]
fn a_rendered_configuration_serves_tls_and_holds_no_key() {
    let (ca, backend, port, home) =
        (Authority::new("ca"), Backend::start("site"), free_port(), TempDir::new().unwrap());
    let leaf = ca.issue(&["*.a.test", "a.test"]);
    let manifests = [fleet("edge", port, &tls(&["my-cert"], "")), leaf.secret("my-cert"), site("site", "*", &backend)];
    fs::write(home.path().join("all.yaml"), manifests.concat()).unwrap();
    let rendered = run(fleetgate(&["render", "all.yaml", "--fleet", "edge.default"]).current_dir(&home)).expect(0);
    assert_contains(&rendered.stderr, &["TLS_KEY_DEFAULT__MY_CERT"]);
    let admin = free_port();
    let with_admin = format!(
        "{}admin: {{address: {{socket_address: {{address: 127.0.0.1, port_value: {admin}}}}}}}",
        rendered.stdout
    );
    fs::write(home.path().join("envoy.yaml"), with_admin).unwrap();

    let mut command = envoy_binary();
    command.args(["--disable-hot-restart", "--concurrency", "1", "-c", "envoy.yaml"]).current_dir(&home);
    assert_ne!(run(&mut command).code, Some(0));
    let envoy = Envoy::from_command(command.env("TLS_KEY_DEFAULT__MY_CERT", &leaf.key), port, admin);
    TlsClient::trusting(&ca).expect(&envoy, "x.a.test/", "site");
}
