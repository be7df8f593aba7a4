//! These tests check that a secret which fleetgate accepts and Envoy rejects does not affect the other secrets.

use super::{relay::Relay, *};

under_each_protocol!(
    certificates_rejected_on_the_first_connection_affect_only_their_own_hostnames,
    a_rejected_renewal_keeps_the_last_good_certificate_and_blocks_no_update,
    a_rejected_ca_bundle_fails_handshakes_only_for_hostnames_that_use_the_bundle,
    a_listener_serves_its_other_certificates_when_envoy_rejects_one,
);

mod oldest_envoy {
    use super::*;

    #[test]
    fn a_rejected_secret_does_not_affect_the_other_secrets() {
        let oldest = |protocol: Protocol| Variant::from(protocol).with_envoy(EnvoyVersion::Oldest);
        certificates_rejected_on_the_first_connection_affect_only_their_own_hostnames(oldest(
            Protocol::StateOfTheWorld,
        ));
        a_rejected_renewal_keeps_the_last_good_certificate_and_blocks_no_update(oldest(Protocol::Delta));
    }
}

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// Issues a certificate for `<name>.test` for each of [`NAMES`].
fn issue_all(ca: &Authority) -> [Leaf; 8] {
    NAMES.map(|name| ca.issue(&[&format!("{name}.test")]))
}

fn secrets(leaves: &[Leaf]) -> String {
    NAMES.iter().zip(leaves).map(|(name, leaf)| leaf.secret(name)).collect()
}

fn envoy_behind(relay: &Relay, fleet: &str, port: u16, variant: Variant) -> Envoy {
    let mut envoy = Envoy::connect(&relay.address, fleet, port, variant, 1);
    envoy.may_reject = true;
    envoy
}

/// Waits until the only Envoy has answered every update, and its status shows a rejection that contains `words`.
#[track_caller]
fn await_rejection(gate: &Gate, words: &str) {
    gate.await_status(words, |status| {
        let envoy = &status["envoys"][0];
        envoy["state"] == "Rejected" && envoy["hasAnswered"] == true && envoy.to_string().contains(words)
    });
}

/// Changes every filter chain, so that Envoy builds each TLS context again from the secrets that it holds.
#[track_caller]
fn assert_listener_can_change(variant: Variant, gate: &Gate, envoy: &Envoy, client: &TlsClient, spec: &str) {
    gate.apply("fleet.yaml", variant.fleet("edge", envoy.port, &format!("{spec}, paths: {{mergeSlashes: false}}")));
    eventually("the new listener", || client.get(envoy, "a.test//x").body, |body| body.contains("\"//x\""));
}

fn certificates_rejected_on_the_first_connection_affect_only_their_own_hostnames(variant: Variant) {
    let ([ca, clients], backend, port) = (["ca", "clients"].map(Authority::new), Backend::start("site"), free_port());
    let (leaves, client) = (issue_all(&ca), TlsClient::new(&ca.pem(), Some(&clients.issue(&["me.test"]))));
    // Every certificate shares its TLS context with the one CA bundle.
    let spec = tls(&NAMES, &client_validation("clients", ""));
    let others = [secrets(&leaves), clients.secret("clients"), site("site", "*", &backend)].concat();
    let mut gate = Gate::start(&[("fleet.yaml", &variant.fleet("edge", port, &spec)), ("others.yaml", &others)]);
    let relay = Relay::start(&gate.xds, &[&leaves[2].certificate, &leaves[5].certificate]);
    let envoy = envoy_behind(&relay, "edge.default", port, variant);
    let assert_only_two_are_lost = |gate: &Gate| {
        await_rejection(gate, "secret certificate/default/c (and 1 more): Failed to load certificate chain");
        for name in NAMES {
            client.expect(&envoy, &format!("{name}.test/"), if matches!(name, "c" | "f") { "0" } else { "site" });
        }
    };
    assert_only_two_are_lost(&gate);

    gate.restart();
    assert_only_two_are_lost(&gate);
    let rejections = gate.metric("fleetgate_xds_nacks_total");
    assert_listener_can_change(variant, &gate, &envoy, &client, &spec);
    assert_only_two_are_lost(&gate);
    assert!(rejections > 0 && gate.metric("fleetgate_xds_nacks_total") == rejections);
}

fn a_rejected_renewal_keeps_the_last_good_certificate_and_blocks_no_update(variant: Variant) {
    let (ca, backend, port) = (Authority::new("ca"), Backend::start("site"), free_port());
    let ([first, second, third], client) = ([(); 3].map(|()| issue_all(&ca)), TlsClient::trusting(&ca));
    let all = |spec: &str, leaves: &[Leaf]| {
        variant.fleet("edge", port, spec) + &secrets(leaves) + &site("site", "*", &backend)
    };
    let gate = Gate::start(&[("all.yaml", &all(&tls(&NAMES[..7], ""), &first))]);
    let relay = Relay::start(&gate.xds, &[&second[3].certificate]);
    let envoy = envoy_behind(&relay, "edge.default", port, variant);
    gate.await_synced(1);
    client.await_certificate(&envoy, "d.test", &first[3]);

    // One change renews every certificate, adds a name and alters every filter chain.
    let spec = format!("{}, paths: {{mergeSlashes: false}}", tls(&NAMES, ""));
    gate.apply("all.yaml", all(&spec, &second));
    await_rejection(&gate, "secret certificate/default/d: ");
    eventually("the new listener", || client.get(&envoy, "d.test//x").body, |body| body.contains("\"//x\""));
    for (index, name) in NAMES.iter().enumerate() {
        client.await_certificate(&envoy, &format!("{name}.test"), if index == 3 { &first[3] } else { &second[index] });
    }

    gate.apply("all.yaml", all(&spec, &third));
    gate.await_synced(1);
    client.await_certificate(&envoy, "d.test", &third[3]);
}

fn a_rejected_ca_bundle_fails_handshakes_only_for_hostnames_that_use_the_bundle(variant: Variant) {
    let ([ca, clients, doomed], backend) = (["ca", "clients", "doomed"].map(Authority::new), Backend::start("site"));
    let (port, client) = (free_port(), TlsClient::new(&ca.pem(), Some(&clients.issue(&["me.test"]))));
    let on_edge = "fleet: {name: edge, namespace: default}";
    // The guarded name has the same certificate as the open one.
    let others = [
        ca.issue(&["a.test", "guarded.test"]).secret("a"),
        custom_domain("a", "guarded.test", &format!("{on_edge}, {}", client_validation("clients", ""))),
        route("site", &format!("{on_edge}, upstream: {}", backend.upstream())),
    ];
    let (spec, bad_bundle) = (tls(&["a"], ""), secret("clients", "ca.crt", &(clients.pem() + &doomed.pem())));
    let fleet = variant.fleet("edge", port, &spec);
    let gate = Gate::start(&[("fleet.yaml", &fleet), ("others.yaml", &others.concat()), ("ca.yaml", &bad_bundle)]);
    let relay = Relay::start(&gate.xds, &[&doomed.pem()]);
    let envoy = envoy_behind(&relay, "edge.default", port, variant);
    let assert_closed = || {
        await_rejection(&gate, "secret roots/default/clients: ");
        client.expect(&envoy, "a.test/", "site");
        client.expect(&envoy, "guarded.test/", "0");
    };
    assert_closed();

    gate.apply("ca.yaml", clients.secret("clients"));
    client.expect(&envoy, "guarded.test/", "site");
    gate.await_synced(1);
    gate.apply("ca.yaml", &bad_bundle);
    assert_closed();
    assert_listener_can_change(variant, &gate, &envoy, &client, &spec);
    assert_closed();
}

fn a_listener_serves_its_other_certificates_when_envoy_rejects_one(variant: Variant) {
    let (ca, port) = (Authority::new("ca"), free_port());
    let (leaves, client) = (issue_all(&ca), TlsClient::trusting(&ca));
    let references = NAMES.map(|name| format!("{{name: {name}}}")).join(", ");
    let listener = format!("{{name: https, port: {port}, protocol: HTTPS, tls: {{certificateRefs: [{references}]}}}}");
    let gate =
        Gate::start(&[("all.yaml", &[gateway_class(), gateway("gw", &listener, ""), secrets(&leaves)].concat())]);
    let relay = Relay::start(&gate.xds, &[&leaves[4].certificate, &leaves[7].certificate]);
    let envoy = envoy_behind(&relay, "gw.default", port, variant);
    await_rejection(&gate, "secret certificate/default/e (and 1 more): ");
    for index in [0, 1, 2, 3, 5, 6] {
        client.await_certificate(&envoy, &format!("{}.test", NAMES[index]), &leaves[index]);
    }
}

#[test]
fn a_listener_serves_its_other_certificates_when_fleetgate_refuses_one() {
    let (ca, port) = (Authority::new("ca"), free_port());
    let ([a, b, c, ..], client) = (issue_all(&ca), TlsClient::trusting(&ca));
    let references = "{name: a}, {name: b}, {name: absent}, {name: c, namespace: other}, {name: c}";
    let listener = format!("{{name: https, port: {port}, protocol: HTTPS, tls: {{certificateRefs: [{references}]}}}}");
    let secrets = [Leaf { key: b.key.clone(), ..a }.secret("a"), b.secret("b"), c.secret("c")].concat();
    let gate = Gate::start(&[("all.yaml", &[gateway_class(), gateway("gw", &listener, ""), secrets].concat())]);
    let envoy = gate.envoy("gw.default", port, Protocol::Delta);
    client.await_certificate(&envoy, "b.test", &b);
    client.await_certificate(&envoy, "c.test", &c);
    let refusal = gate.await_refusal("gw", "InvalidSecret");
    assert_contains(refusal["message"].as_str().unwrap(), &["default/a ", "does not match"]);
}
