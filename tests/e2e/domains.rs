//! These tests cover CustomDomains that are read from files.

use crate::harness::{manifest::*, *};

under_each_setup!(a_custom_domain_on_a_shared_fleet_has_its_own_certificate_and_client_validation);

const ON_EDGE: &str = "fleet: {name: edge, namespace: default}";

fn a_custom_domain_on_a_shared_fleet_has_its_own_certificate_and_client_validation(variant: Variant) {
    let ([ca, clients, others], [open, bank]) =
        (["ca", "clients", "others"].map(Authority::new), ["open", "bank"].map(Backend::start));
    let (fleets_own, banks) = (ca.issue(&["www.test"]), ca.issue(&["*.bank.test", "www.test"]));
    let manifests = [
        fleets_own.secret("www"),
        banks.secret("bank"),
        ca.issue(&["*.lax.test"]).secret("lax"),
        clients.secret("clients"),
        others.secret("others"),
        custom_domain(
            "lax",
            "lax.test",
            &format!("{ON_EDGE}, httpsRedirect: true, {}", client_validation("others", "")),
        ),
        site("open", "*", &open),
        site("bank", "pay.bank.test", &bank),
    ];
    let (gate, envoy) = Gate::with_fleet(variant, &tls(&["www"], ""), &manifests.concat());
    let nobody = TlsClient::trusting(&ca);
    let [member, outsider] =
        [&clients, &others].map(|issuer| TlsClient::new(&ca.pem(), Some(&issuer.issue(&["me.test"]))));
    let mut held = nobody.connect(envoy.port, "www.test").unwrap();

    gate.apply(
        "bank.yaml",
        custom_domain("bank", "bank.test", &format!("{ON_EDGE}, {}", client_validation("clients", ""))),
    );
    member.expect(&envoy, "pay.bank.test/", "bank");
    gate.await_synced(1);
    member.assert(&envoy, &[("x.bank.test/", "open"), ("x.bank.test>pay.bank.test/", "bank")]);
    nobody.await_certificate(&envoy, "www.test", &fleets_own);
    nobody.assert(&envoy, &[("www.test/", "open"), ("pay.bank.test/", "0"), ("www.test>notbank.test/", "open")]);
    for host in ["pay.bank.test", "PAY.Bank.test", "pay.bank.test.", "pay.bank.test:443", "x.bank.test", "bank.test"] {
        nobody.assert(&envoy, &[(&format!("www.test>{host}/"), "421")]);
        outsider.assert(&envoy, &[(&format!("x.lax.test>{host}/"), "421")]);
        envoy.assert(&[(&format!("{host}/"), "403")]);
    }
    envoy.assert(&[("www.test/", "open"), ("x.lax.test/", "301")]);

    gate.remove("bank.yaml");
    envoy.expect("pay.bank.test/", "bank");
    gate.await_synced(1);
    member.expect(&envoy, "pay.bank.test/", "0");
    outsider.assert(&envoy, &[("x.lax.test/", "open")]);
    (0..50).for_each(|_| held.assert_alive("www.test/"));
}

#[test]
fn a_dedicated_fleet_takes_the_routes_under_its_domain_and_no_others() {
    in_private_network(&[], || {
        let (ca, [shop, rest]) = (Authority::new("ca"), ["shop", "rest"].map(Backend::start));
        let manifests =
            [ca.issue(&["*.shop.test"]).secret("shop"), site("shop", "www.shop.test", &shop), site("rest", "*", &rest)];
        let (mut gate, edge) = Gate::with_envoy(Protocol::Delta, &manifests.concat());
        gate.restart_with(NO_GRACE_PERIOD);
        gate.apply("domain.yaml", custom_domain("shop", "shop.test", ""));
        let (dedicated, client) = (gate.envoy("shop.default", 8080, Protocol::Delta), TlsClient::trusting(&ca));
        client.assert(&dedicated, &[("www.shop.test/", "shop"), ("www.shop.test>other.test/", "404")]);
        edge.expect("www.shop.test/", "rest");
        assert_eq!(gate.status()["refusals"], serde_json::json!([]));

        gate.apply("second.yaml", custom_domain("twin", "SHOP.test", ""));
        assert_contains(gate.await_refusal("twin", "DomainConflict")["message"].as_str().unwrap(), &["default/shop"]);
        assert_eq!(gate.metric("fleetgate_fleets"), 2);

        ["second.yaml", "domain.yaml"].iter().for_each(|name| gate.remove(name));
        edge.expect("www.shop.test/", "shop");
        client.expect(&dedicated, "www.shop.test/", "0");
    });
}

#[test]
fn a_tenants_custom_domain_needs_a_reference_grant_and_a_fleet_that_allows_the_namespace() {
    let (ca, port) = (Authority::new("ca"), free_port());
    let domain = |name: &str, domain: &str| {
        custom_domain(name, domain, ON_EDGE)
            .replace("{name: shared, namespace: shop}", "{name: shared, namespace: default}")
    };
    let selector = "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [banned]}]}";
    let manifests = [
        fleet("edge", port, selector),
        fleet("shop/own", 1, &tls(&["shared"], "")),
        ca.issue(&["*.shop.test"]).secret("shared"),
        domain("shop/shared", "shop.test"),
        domain("thief/inner", "www.shop.test"),
        domain("banned/any", "banned.test"),
    ];
    let gate = Gate::start_with(&[("all.yaml", &manifests.concat())], &["--operator-namespaces", "default"]);
    let (envoy, client) = (gate.envoy("edge.default", port, Protocol::Delta), TlsClient::trusting(&ca));
    for (name, reason) in [
        ("shared", "RefNotPermitted"),
        ("own", "RefNotPermitted"),
        ("inner", "DomainConflict"),
        ("any", "NotAllowedByFleet"),
    ] {
        gate.await_refusal(name, reason);
    }
    client.assert(&envoy, &[("www.shop.test/", "0")]);

    let grant = "spec: {from: [{group: gateway.kusk.io, kind: CustomDomain, namespace: shop}], to: [{group: '', kind: Secret}]}";
    gate.apply("grant.yaml", document("ReferenceGrant", "shop", "", grant));
    client.expect(&envoy, "www.shop.test/", "404");
    gate.await_refusal("own", "RefNotPermitted");
    gate.remove("grant.yaml");
    client.expect(&envoy, "www.shop.test/", "0");
}

#[test]
fn no_misconfiguration_serves_a_host_without_its_custom_domains_client_validation() {
    let (ca, backend) = (Authority::new("ca"), Backend::start("site"));
    let checked = |name: &str, domain: &str, fleet: &str| {
        custom_domain(name, domain, &format!("{fleet} {}", client_validation("ca", "")))
    };
    let manifests = [
        ca.secret("ca"),
        ca.issue(&["*.own.test"]).secret("own"),
        ca.issue(&["*.bank.test"]).secret("bank"),
        checked("own", "'*.own.test'", ""),
        site("own", "www.own.test", &backend),
        backend.fill(&route("straddling", "hosts: [x.own.test, other.test], upstream: $site")),
        backend.fill(&route("bank", &format!("{ON_EDGE}, hosts: [www.bank.test], upstream: $site"))),
    ];
    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, "default: true, domains: [test]", &manifests.concat());
    envoy.assert(&[("www.own.test/", "404"), ("x.own.test/", "404")]);
    gate.await_refusal("straddling", "NotAllowedByFleet");

    gate.apply("bank.yaml", checked("bank", "bank.test", &format!("{ON_EDGE},")));
    envoy.expect("www.bank.test/", "403");
    gate.apply("rival.yaml", custom_domain("aaa", "bank.test", ON_EDGE));
    gate.await_refusal("aaa", "DomainConflict");
    gate.apply("bank.yaml", checked("bank", "bank.test", "fleet: {name: egde, namespace: default},"));
    envoy.expect("www.bank.test/", "500");
}
