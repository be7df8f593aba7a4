//! These tests compare the CA bundles that fleetgate accepts with those that Envoy loads.

use super::{
    der::{element, from_pem, replace, to_pem},
    files::SAVINGS,
    openssl::{OpenSsl, P256},
    *,
};

/// Returns the bundles to test. Most hold the certificate of `clients` beside one other certificate.
fn bundles(clients: &Authority) -> Vec<Case> {
    let openssl = OpenSsl::new();
    let (own, key) = (clients.pem(), openssl.key(P256));
    let other = openssl.certify(&key, "");
    let of_key = |algorithm: &str| openssl.certify(&openssl.key(algorithm), "");
    let with = |extension: &str| openssl.certify(&key, &format!("-addext {extension}"));
    let edited =
        |der: &[u8], path: &[usize], replacement: &[u8]| to_pem("CERTIFICATE", &replace(der, path, replacement));
    let der = from_pem(&other);
    let neighbours = [
        ("itself", own.clone(), Accepted),
        ("a private key", key.clone(), Accepted),
        ("RSA of 1024 bits", of_key("RSA -pkeyopt rsa_keygen_bits:1024"), Accepted),
        ("P-521", of_key("EC -pkeyopt ec_paramgen_curve:P-521"), Accepted),
        ("secp256k1", of_key("EC -pkeyopt ec_paramgen_curve:secp256k1"), Accepted),
        ("Ed448", of_key("ED448"), Accepted),
        ("an unknown critical extension", with("1.2.3.4=critical,DER:05:00"), Accepted),
        ("critical policies", with("certificatePolicies=critical,1.2.3.4"), Accepted),
        ("malformed constraints", with("basicConstraints=DER:05:00"), Accepted),
        ("a key usage for encryption", with("keyUsage=keyEncipherment"), Accepted),
        ("version 1", edited(&replace(&der, &[0, 7], &[]), &[0, 0], &[]), Accepted),
        ("an expired certificate", edited(&der, &[0, 4, 1], &element(0x17, "990101000000Z")), Accepted),
        ("a negative serial number", edited(&der, &[0, 1], &[2, 1, 0xff]), Accepted),
        ("a padded serial number", edited(&der, &[0, 1], &[2, 2, 0, 1]), Refused("serial number")),
        ("version 1 with extensions", edited(&der, &[0, 0], &[]), Refused("must be 3")),
        ("an impossible date", edited(&der, &[0, 4, 1], &element(0x17, "401301000000Z")), Refused("validity")),
        ("half a certificate", to_pem("CERTIFICATE", &der[..200]), Refused("DER encoding")),
    ];
    let mut cases = Vec::new();
    for (name, neighbour, expected) in neighbours {
        cases.push(case(&format!("after {name}"), neighbour.clone() + &own, "", expected));
        cases.push(case(&format!("before {name}"), own.clone() + &neighbour, "", expected));
    }
    cases.extend(SAVINGS.map(|(name, save, expected)| case(name, save(&own), "", expected)));
    let with_setting = |setting: &str| openssl.run(&format!("x509 -in $0 {setting} clientAuth"), &[&own]);
    cases.extend([
        case("another authority alone", &other, "", Accepted),
        case("commented out", format!("#{own}{other}"), "", Accepted),
        case("trusted for clients", with_setting("-addtrust"), "", Accepted),
        case("rejected for clients", with_setting("-addreject"), "", Accepted),
        case("a private key alone", &key, "", Refused("but a private key")),
        case("empty", "\n", "", Refused("is empty")),
    ]);
    cases
}

#[test]
fn fleetgate_and_envoy_accept_the_same_ca_bundles_and_admit_the_same_clients() {
    let ([ca, clients], backend, port) = (["ca", "clients"].map(Authority::new), Backend::start("site"), free_port());
    let (cases, server, client) = (bundles(&clients), ca.issue(&["*.a.test"]), clients.issue(&["me.test"]));
    let directly = EnvoyVersion::ALL.map(|version| envoys::verify_directly(version, &cases, &server, &client));

    let domain = |(index, case): (usize, &Case)| {
        let (name, check) = (format!("site{index}"), client_validation(&format!("case{index}"), ""));
        binary_secret(&format!("case{index}"), &[("ca.crt", &case.certificates)])
            + &server.secret(&name)
            + &custom_domain(
                &name,
                &format!("{name}.a.test"),
                &format!("fleet: {{name: edge, namespace: default}}, {check}"),
            )
    };
    let domains: String = cases.iter().enumerate().map(domain).collect();
    let route = route("site", &format!("fleet: {{name: edge, namespace: default}}, upstream: {}", backend.upstream()));
    let gate = Gate::start(&[("all.yaml", &[fleet("edge", port, ""), route, domains].concat())]);
    let refusals = refusals(&gate, cases.len());
    assert_agreement(
        &cases,
        &refusals,
        &directly.each_ref().map(|all| all.iter().map(|it| it.clone().map(drop)).collect()),
    );

    let client = TlsClient::new(&ca.pem(), Some(&client));
    for (version, directly) in EnvoyVersion::ALL.into_iter().zip(directly) {
        let envoy = gate.envoy("edge.default", port, Variant::default().with_envoy(version));
        for (index, case) in cases.iter().enumerate() {
            let outcome = match directly[index] {
                _ if refusals[index].is_some() => "500",
                Ok(false) => "0",
                _ => "site",
            };
            assert_eq!(client.get(&envoy, &format!("site{index}.a.test/")).outcome(), outcome, "{}", case.name);
        }
        assert!(directly.contains(&Ok(true)) && directly.contains(&Ok(false)));
    }
}

#[test]
fn a_refusal_of_the_control_planes_bundle_gives_the_cause() {
    let (openssl, good) = (OpenSsl::new(), Authority::new("ca").pem());
    let cases = [
        ("short", good.clone() + &good[..100], "number 2, that has no matching END line"),
        ("key", openssl.key(P256), "but a private key"),
        ("trusted", openssl.run("x509 -in $0 -addtrust serverAuth", &[&good]), "has trust settings"),
    ];
    let fleets = cases.each_ref().map(|(name, bundle, _)| {
        fleet(name, free_port(), &format!("controlPlane: {{caBundle: {}}}", Value::from(&**bundle)))
    });
    let gate = Gate::start(&[("all.yaml", &fleets.concat())]);
    for (name, _, cause) in cases {
        assert_contains(gate.await_refusal(name, "Invalid")["message"].as_str().unwrap(), &[cause]);
    }
}
