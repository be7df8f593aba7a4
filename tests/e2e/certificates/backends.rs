//! These tests cover the client certificates that a Gateway presents to backends.

use super::*;

fn presenting_gateway(index: usize, port: u16) -> String {
    let spec = format!("tls: {{backend: {{clientCertificateRef: {{name: case{index}}}}}}}");
    gateway(&format!("gw{index}"), &format!("{{name: http, port: {port}, protocol: HTTP}}"), &spec)
}

/// Asserts that fleetgate and Envoy agree on each case as a cluster's client certificate. `Case::expected` is ignored,
/// because it applies to listeners.
#[track_caller]
pub fn assert_loaded_as_by_envoy(cases: &[Case]) {
    let cases: Vec<_> = cases.iter().map(|case| Case { expected: AsEnvoy, ..case.clone() }).collect();
    let directly = EnvoyVersion::ALL.map(|version| envoys::load_for_backends(version, &cases));
    let gateways = (0..cases.len()).map(|index| presenting_gateway(index, 8080)).collect();
    let gate = Gate::start(&[("all.yaml", &[gateway_class(), gateways, key_pair_secrets(&cases)].concat())]);
    assert_agreement(&cases, &refusals(&gate, cases.len()), &directly);
}

#[test]
fn a_backend_client_certificate_is_accepted_exactly_when_envoy_accepts_it() {
    let openssl = openssl::OpenSsl::new();
    let (key, weak_key) = (openssl.key(openssl::P256), openssl.key("RSA -pkeyopt rsa_keygen_bits:1024"));
    let with = |options: &str| openssl.certify(&key, options);
    let cases = [
        case("for clients", with("-addext extendedKeyUsage=clientAuth"), &key, Accepted),
        case("without any name", openssl.run("req -x509 -key $0 -subj /O=shop", &[&key]), &key, Accepted),
        case("with Must-Staple", with("-addext tlsfeature=status_request"), &key, Accepted),
        case("without digitalSignature", with("-addext keyUsage=keyAgreement"), &key, Refused("digitalSignature")),
        case("weak", openssl.certify(&weak_key, ""), &weak_key, Refused("1024 bits")),
        case("with another key", with(""), openssl.key(openssl::P256), Refused("does not match")),
    ];
    let directly = EnvoyVersion::ALL.map(|version| envoys::load_for_backends(version, &cases));

    // The backend is another Envoy of this fleetgate, which asks for a certificate and reports the one that it got.
    let (ca, backend, ports) = (Authority::new("ca"), Backend::start("site"), cases.each_ref().map(|_| free_port()));
    let (inner_port, clients) =
        (free_port(), cases[1..3].iter().flat_map(|it| it.certificates.clone()).collect::<Vec<_>>());
    let policy = "targetRefs: [{group: '', kind: Service, name: inner}], validation: \
        {hostname: inner.test, caCertificateRefs: [{group: '', kind: Secret, name: ca}]}";
    let mut manifests = vec![
        gateway_class(),
        key_pair_secrets(&cases),
        ca.secret("ca"),
        ca.issue(&["inner.test"]).secret("inner"),
        binary_secret("clients", &[("ca.crt", &clients)]),
        fleet("inner", inner_port, &tls(&["inner"], &client_validation("clients", ""))),
        route("site", &format!("fleet: {{name: inner, namespace: default}}, upstream: {}", backend.upstream())),
        service("inner"),
        slice("inner", "inner", ([127, 0, 0, 1], inner_port).into(), ""),
        of_kind("BackendTLSPolicy", "inner", policy),
    ];
    for (index, port) in ports.iter().enumerate() {
        let name = format!("gw{index}");
        manifests.push(presenting_gateway(index, *port));
        manifests.push(attached("HTTPRoute", &name, &format!("{{name: {name}}}"), "", "{$inner}"));
    }
    let gate = Gate::start(&[("all.yaml", &manifests.concat())]);
    assert_agreement(&cases, &refusals(&gate, cases.len()), &directly);

    let _inner = gate.envoy("inner.default", inner_port, Protocol::Delta);
    for (index, subject) in [(1, "O=shop"), (2, "CN=a.test")] {
        let reply = gate.envoy(&format!("gw{index}.default"), ports[index], Protocol::Delta).expect("a.test/", "site");
        assert_contains(reply.json()["headers"]["x-forwarded-client-cert"].as_str().unwrap(), &[subject]);
    }

    // A bad renewal is reported, and the last good certificate stays in use.
    let mut renewed = cases.clone();
    renewed[1] = cases[3].clone();
    manifests[1] = key_pair_secrets(&renewed);
    gate.apply("all.yaml", manifests.concat());
    let refusal = gate.await_refusal("gw1", "InvalidSecret");
    assert_contains(refusal["message"].as_str().unwrap(), &["digitalSignature", "last good certificate"]);
    let oldest = Variant::default().with_envoy(EnvoyVersion::Oldest);
    let reply = gate.envoy("gw1.default", ports[1], oldest).expect("a.test/", "site");
    assert_contains(reply.json()["headers"]["x-forwarded-client-cert"].as_str().unwrap(), &["O=shop"]);
}
