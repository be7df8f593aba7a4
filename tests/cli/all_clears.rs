//! These tests cover the changes and the requests for which `diff` or `test` must not give an all-clear, and the secrets
//! that their output must not hold.

use crate::{
    common::{manifest::*, *},
    fixtures::*,
    review::{diff, foreign, https_gateway, piped, route_test, shop},
};

const CLUSTER: &str = "--platform kubernetes --assume-secrets";

fn managed(service: &str, spec: &str) -> String {
    of_kind("EnvoyFleet", "edge", &format!("service: {{{service}}}, {spec}")) + &shop("")
}

fn with_policy(spec: &str) -> String {
    fleet("edge", 8080, "") + &shop("") + &route_policy("p", "StaticRoute/shop", spec)
}

#[test]
fn an_edit_of_a_route_that_stays_refused_is_named() {
    let edge = fleet("edge", 8080, "");
    for (fleets, fault) in [
        (fleet("edge", 8080, "domains: [other.test]"), ""),
        (edge.clone() + &fleet("inner", 8081, ""), ""),
        (edge, "unknown: 1,"),
    ] {
        let old = fleets.clone() + &shop(&format!("{fault} auth: {JWT}"));
        let text = diff(&old, &(fleets.clone() + &shop(fault)), "").expect(1).stdout;
        assert_contains(&text, &["CHANGED", "StaticRoute default/shop is edited in `spec.auth`"]);
        assert_contains(&diff(&old, &(fleets + "# none\n"), "").expect(1).stdout, &["StaticRoute default/shop"]);
        diff(&old, &old, "").expect(0);
    }
}

#[test]
fn a_change_of_a_managed_fleets_service_or_workload_is_shown() {
    let port = "ports: [{port: 80}]";
    let ranges = "servicePatch: {spec: {loadBalancerSourceRanges: [10.0.0.0/8]}}";
    for (service, spec, shown) in [
        ("ports: [{port: 81}]", "", "service.ports: 81/TCP to 8080 -> 80/TCP to 8080"),
        ("type: LoadBalancer, ports: [{port: 80}]", "", "service.type: LoadBalancer -> ClusterIP"),
        ("externalTrafficPolicy: Local, ports: [{port: 80}]", "", "service.externalTrafficPolicy: Local -> none"),
        ("annotations: {scheme: internal}, ports: [{port: 80}]", "", "service.annotations.scheme: internal -> none"),
        ("annotations: {token: hush}, ports: [{port: 80}]", "", "service.annotations.token: a hidden value -> none"),
        (port, ranges, r#"servicePatch.spec.loadBalancerSourceRanges: ["10.0.0.0/8"] -> none"#),
        (port, "managed: false", "managed: false -> true"),
        (port, "size: 3", "is edited in `spec.size`"),
        (port, "image: envoy", "is edited in `spec.image`"),
        (port, "daemonSet: {}", "is edited in `spec.daemonSet`"),
    ] {
        assert_contains(&diff(&managed(service, spec), &managed(port, ""), CLUSTER).expect(1).stdout, &[shown]);
    }
    let [old, new] = [1, 2].map(|it| https_gateway(&format!("addresses: [{{value: 192.0.2.{it}}}]")));
    assert_contains(&diff(&old, &new, CLUSTER).expect(1).stdout, &["addresses: 192.0.2.1 -> 192.0.2.2"]);
}

#[test]
fn a_swapped_ca_and_a_removed_requirement_of_a_policy_are_named() {
    let references = "caCertificateRefs: [{group: '', kind: ConfigMap, name: first-ca}]";
    let backend =
        format!("targetRefs: [{{group: '', kind: Service, name: a}}], validation: {{hostname: a.test, {references}}}");
    let oidc =
        "oidc: {issuer: 'https://id.test', clientID: a, clientSecretRef: {name: a}, caSecretRef: {name: first-ca}}";
    for (old, field) in [
        (
            https_gateway(&format!("tls: {{frontend: {{default: {{validation: {{{references}}}}}}}}}")),
            "caCertificateRefs",
        ),
        (
            https_gateway("") + &http_route("web", "a.test", "{$a}") + &of_kind("BackendTLSPolicy", "a", &backend),
            "spec.validation.caCertificateRefs",
        ),
        (with_policy(oidc), "spec.oidc.caSecretRef"),
    ] {
        let text = diff(&old, &old.replace("first-ca", "second-ca"), "--assume-secrets").expect(1).stdout;
        assert_contains(&text, &["CHANGED", field]);
    }
    let side = |annotations: &str| {
        with_policy("ipFilter: {allow: [10.0.0.0/8]}").replacen(
            "metadata: {name: shop,",
            &format!("metadata: {{annotations: {{{annotations}}}, name: shop,"),
            1,
        )
    };
    let (required, optional) = (side("fleetgate.dev/requires-policy: p"), side(""));
    assert_contains(&diff(&required, &optional, "").expect(1).stdout, &["CHANGED", "requires-policy"]);
    diff(&optional, &required, "").expect(0);
}

#[test]
fn a_certificate_that_stops_issuing_a_secret_in_use_is_named() {
    let rest = fleet("edge", 8080, &tls(&["shop-tls"], "")) + &shop("");
    let with = |secret: &str| {
        let spec = format!("secretName: {secret}, dnsNames: [shop.test]");
        rest.clone() + &foreign("cert-manager.io/v1", "Certificate", &spec)
    };
    for (new, change) in [(rest.clone(), "removed"), (with("other"), "edited")] {
        let text = diff(&with("shop-tls"), &new, CLUSTER).expect(1).stdout;
        assert_contains(&text, &[&format!("Certificate.cert-manager.io default/old is {change}")]);
    }
    diff(&with("unused"), &rest, CLUSTER).expect(0);
}

#[test]
fn a_skipped_resource_is_compared_outside_its_spec() {
    let plugin = |limit: u8, version: u8| {
        format!(
            "apiVersion: configuration.konghq.com/v1\nkind: KongPlugin\nmetadata: {{name: a, resourceVersion: '{version}'}}\n\
             config: {{minute: {limit}}}\nstatus: {{seen: {version}}}\n"
        )
    };
    assert_contains(&diff(&plugin(1, 1), &plugin(2, 1), "").expect(1).stdout, &["KongPlugin", "it is edited"]);
    diff(&plugin(1, 1), &plugin(1, 2), "").expect(0);
    let [old, new] = ["internal", "internet-facing"].map(|it| {
        let scheme = format!("alb.ingress.kubernetes.io/scheme: {it}");
        fleet("edge", 8080, "") + &ingress("old", &scheme, "a.test/>a", "ingressClassName: alb")
    });
    assert_contains(&diff(&old, &new, "").expect(1).stdout, &["Ingress default/old", "it is edited"]);
}

#[test]
fn no_secret_of_a_header_or_a_body_is_printed() {
    let header = |name: &str, value: &str| with_policy(&format!("requestHeaders: {{set: {{{name}: {value}}}}}"));
    let mock = |token: &str| {
        let content = format!("{{application/json: {{example: {{user: ann, access_token: {token}}}}}}}");
        let paths = format!("/: {{get: {{responses: {{200: {{content: {content}}}}}}}}}");
        fleet("edge", 8080, "") + &api_of("shop", "mocking: {enabled: true}", &paths)
    };
    let plain = fleet("edge", 8080, "") + &shop("");
    let names = ["x-signature", "x-hmac", "x-session-id", "x-origin-verify"];
    let mut changes = Vec::from(names.map(|name| (header(name, "hush1"), header(name, "hush2"))));
    changes.extend([
        (plain.clone(), header("x-edge", "hush9f86d081884c7d659a2feaa0")),
        (mock("hush1").replace("mocking: {enabled: true}", &format!("upstream: {}", at(1))), mock("hush1")),
        (mock("hush1"), mock("hush2")),
        (plain, with_policy(r#"respond: {status: 200, body: '{"access_token": "hush"}'}"#)),
    ]);
    for (old, new) in changes {
        for format in ["-o text", "-o json"] {
            let printed = diff(&old, &new, format).expect(1).stdout;
            assert!(printed.contains("shop") && !printed.contains("hush"), "{printed}");
        }
    }
}

#[test]
fn an_explanation_has_no_digest_of_a_hidden_value() {
    let [one, other] = ["hush1", "hush2"].map(|it| {
        let all = with_policy(&format!("requestHeaders: {{set: {{x-token: {it}}}}}"));
        piped("", &[("all.yaml", &all)], "explain all.yaml GET shop.test/ -o json").expect(0).stdout
    });
    assert_contains(&one, &["a hidden value"]);
    assert_eq!(one, other);
}

#[test]
fn a_test_fails_if_the_fleet_lacks_its_port() {
    let test = |all: String, url: &str| {
        let tested = all + &route_test(&format!("{{request: '{url}', expect: {{route: shop}}}}"));
        piped(&tested, &[], &format!("test - {CLUSTER}"))
    };
    let (certificate, http) = (tls(&["shop-tls"], ""), "ports: [{port: 80}]");
    let both = "ports: [{name: http, port: 80}, {name: https, port: 443}]";
    test(managed(both, &certificate), "https://shop.test/").expect(0);
    assert_contains(&test(managed(http, &certificate), "https://shop.test/").expect(1).stdout, &["has no port 443"]);
    assert_contains(&test(managed(both, &certificate), "https://shop.test:9999/").expect(1).stdout, &["port 9999"]);
    test(managed(http, &format!("{certificate}, external: {{hostname: shop.test}}")), "https://shop.test/").expect(0);
    assert_contains(&test(fleet("edge", 8080, "") + &shop(""), "shop.test:9999/").expect(1).stdout, &["port 9999"]);
}

#[test]
fn a_fault_that_aborts_every_request_decides_the_status() {
    let test = |fault: &str, expectation: &str| {
        let entry = format!("{{request: shop.test/, expect: {{{expectation}}}}}");
        piped(&(with_policy(&format!("fault: {{{fault}}}")) + &route_test(&entry)), &[], "test -")
    };
    test("abort: 503", "status: 503").expect(0);
    assert_contains(&test("abort: 503", "upstream: 'shop.internal:80'").expect(1).stdout, &["Envoy answers 503"]);
    test("abort: 503, percent: 50", "upstream: 'shop.internal:80'").expect(0);
}

#[test]
fn a_standard_input_of_comments_is_empty() {
    for command in ["check - fleet.yaml", "diff fleet.yaml -", "test - fleet.yaml"] {
        let ran = piped("---\n# Source: a.yaml\n--- # b\n", &[("fleet.yaml", CLEAN)], command).expect(1);
        assert_contains(&(ran.stdout + &ran.stderr), &["the standard input is empty"]);
    }
}
