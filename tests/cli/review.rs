//! These tests cover what `check`, `diff` and `test` do with a part of a configuration, such as the output of Helm.

use std::fs::{self, File};

use serde_json::json;
use tempfile::TempDir;

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

/// Runs fleetgate with `input` as its standard input, beside `files`.
pub fn piped(input: &str, files: &[(&str, &str)], command: &str) -> Finished {
    let directory = TempDir::new().unwrap();
    files
        .iter()
        .chain(&[(".input", input)])
        .for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    let input = File::open(directory.path().join(".input")).unwrap();
    run(fleetgate(&Vec::from_iter(command.split_whitespace())).current_dir(&directory).stdin(input))
}

pub fn diff(old: &str, new: &str, flags: &str) -> Finished {
    piped(new, &[("old.yaml", old)], &format!("diff old.yaml - {flags}"))
}

pub fn route_test(entry: &str) -> String {
    format!("---\napiVersion: fleetgate.dev/v1alpha1\nkind: RouteTest\ntests: [{entry}]\n")
}

pub fn shop(more: &str) -> String {
    route("shop", &format!("hosts: [shop.test], upstream: {{host: {{hostname: shop.internal, port: 80}}}}, {more}"))
}

pub fn https_gateway(spec: &str) -> String {
    gateway_class()
        + &gateway("gw", "{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop-tls}]}}", spec)
}

pub fn foreign(api_version: &str, kind: &str, spec: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: old}}\nspec: {{{spec}}}\n")
}

#[test]
fn each_command_reads_the_standard_input_into_a_namespace() {
    let edge = fleet("edge", 8080, "");
    let chart = shop("").replace(", namespace: default", "") + &route("other/blog", &format!("upstream: {}", at(1)));
    let files = [("fleet.yaml", &*edge), ("none.yaml", "")];
    let tests = route_test("{request: shop.test/, expect: {route: team/shop}}");
    for flag in ["--namespace", "-n"] {
        let checked = piped(&chart, &files, &format!("check - fleet.yaml {flag} team")).expect(0);
        assert_contains(
            &checked.stdout,
            &["EnvoyFleet default/edge", "StaticRoute team/shop", "StaticRoute other/blog"],
        );
        let compared = piped(&chart, &files, &format!("diff none.yaml - --with fleet.yaml {flag} team")).expect(1);
        assert_contains(&compared.stdout, &["now StaticRoute team/shop"]);
        piped(&(chart.clone() + &tests), &files, &format!("test - fleet.yaml {flag} team")).expect(0);
    }
    let sides = [("old.yaml", ""), ("new.yaml", &*chart)];
    assert_contains(&piped(&edge, &sides, "diff old.yaml new.yaml --with -").stdout, &["Fleet edge.default\n+"]);
    assert_contains(&piped(&edge, &[], "diff - -").expect(2).stderr, &["named twice"]);
    assert_contains(&piped(&edge, &[], "check - -n Team").expect(2).stderr, &["not a namespace"]);
    for command in ["check - fleet.yaml", "diff fleet.yaml -", "test - fleet.yaml"] {
        let ran = piped("\n", &files, command).expect(1);
        assert_contains(&(ran.stdout + &ran.stderr), &["the standard input is empty"]);
    }
}

#[test]
fn a_clusters_rules_apply_on_request() {
    let all = fleet("edge", 8080, "") + &route("shop", "upstream: {host: {hostname: 169.254.0.1, port: 80}}");
    piped(&all, &[], "check -").expect(0);
    assert_contains(&piped(&all, &[], "check - --platform kubernetes").expect(1).stdout, &["BackendNotAllowed"]);
    assert_contains(&diff(&fleet("edge", 8080, ""), &all, "--platform kubernetes").stdout, &["BackendNotAllowed"]);
    let tested = all + &route_test("{request: a.test/, expect: {status: 500}}");
    piped(&tested, &[], "test - --platform kubernetes").expect(0);
    piped(&tested, &[], "test -").expect(1);

    let external = fleet("edge", 8080, "")
        + &route("shop", "upstream: {service: {name: db, namespace: default, port: 80}}")
        + &of_kind("Service", "db", "type: ExternalName, externalName: db.example.com");
    piped(&external, &[], "check - --platform kubernetes").expect(1);
    piped(&external, &[], "check - --platform kubernetes --allow-external-names example.com").expect(0);
}

#[test]
fn the_owner_of_a_managed_fleet_is_not_told_that_they_run_its_envoys() {
    for managed in ["managed: true,", ""] {
        let edge = of_kind(
            "EnvoyFleet",
            "edge",
            &format!("{managed} size: 2, image: envoy, service: {{type: NodePort, ports: [{{port: 80}}]}}"),
        );
        let text = piped(&edge, &[], "check -").expect(0).stdout;
        assert!(
            text.contains("spec.size: this field takes effect only in a cluster") && !text.contains("yourself"),
            "{text}"
        );
        assert!(!piped(&edge, &[], "check - --platform kubernetes").expect(0).stdout.contains("warning"));
    }
    assert_contains(&check(&fleet("edge", 8080, "size: 2")).stdout, &["you run this fleet's Envoys yourself"]);
}

#[test]
fn an_absent_secret_is_never_an_all_clear_and_can_be_assumed() {
    let (edge, web) = (fleet("edge", 8080, ""), http_route("shop", "shop.test", "{$shop}"));
    let policy = |spec: &str| edge.clone() + &route_policy("p", "EnvoyFleet/edge", spec);
    let frontend =
        "tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}}}}";
    let domain = custom_domain("shop-tls", "shop.test", "fleet: {name: edge, namespace: default}, httpsRedirect: true");
    let adopting = fleet("edge", 8080, "ingressClasses: [nginx]");
    let encrypted = document("Secret", "staff", "", "data: {auth: 'ENC[AES256_GCM,data:a]'}\nsops: {version: 3.9.0}");
    let basic = "basicAuth: {secretRef: {name: staff}}";
    for (rest, route, absent, url) in [
        (fleet("edge", 8080, &tls(&["shop-tls"], "httpsRedirect: true")), shop(""), "Secret default/shop-tls", "https"),
        (
            fleet("edge", 8080, &tls(&["shop-tls"], &client_validation("ca", ""))),
            shop(""),
            "Secret default/ca",
            "https",
        ),
        (edge.clone() + &domain, shop(""), "Secret default/shop-tls", "https"),
        (https_gateway(""), web.clone(), "Secret default/shop-tls", "https"),
        (https_gateway(frontend), web, "ConfigMap default/ca", "https"),
        (
            adopting,
            ingress("shop", "", "shop.test/>a", "tls: [{secretName: shop-tls}]"),
            "Secret default/shop-tls",
            "https",
        ),
        (policy(basic), shop(""), "Secret default/staff", "http"),
        (policy(basic) + &encrypted, shop(""), "Secret default/staff", "http"),
        (policy("apiKey: {secretRef: {name: keys}}"), shop(""), "Secret default/keys", "http"),
    ] {
        let all = rest.clone() + &route;
        let tested = |expectation: &str| {
            all.clone() + &route_test(&format!("{{request: '{url}://shop.test/', expect: {{{expectation}}}}}"))
        };
        assert_contains(&piped(&all, &[], "check -").expect(1).stdout, &[absent]);
        assert_contains(&diff(&all, &rest, "").expect(1).stdout, &[absent, "THE RESULT IS INCOMPLETE"]);
        assert_contains(
            &piped(&tested("path: /"), &[], "test -").expect(1).stdout,
            &[absent, "THE RESULT IS INCOMPLETE"],
        );
        diff(&all, &all, "").expect(0);

        let assumed = format!("{absent} is assumed to exist");
        assert_contains(&piped(&all, &[], "check - --assume-secrets").expect(0).stdout, &[&assumed]);
        assert_contains(
            &diff(&all, &rest, "--assume-secrets").expect(1).stdout,
            &[&assumed, "default/shop: forwards to"],
        );
        piped(&tested("route: shop, path: /"), &[], "test - --assume-secrets").expect(0);
    }
}

#[test]
fn the_removal_of_auth_behind_an_absent_certificate_is_reported() {
    let edge = fleet("edge", 8080, &tls(&["shop-tls"], "https_redirect_hosts: [shop.test]"));
    let (old, new) = (edge.clone() + &shop(&format!("auth: {JWT}")), edge + &shop(""));
    let text = diff(&old, &new, "").expect(1).stdout;
    assert!(text.contains("or pass --assume-secrets") && !text.contains("No request is routed differently"), "{text}");
    let gap = diff(&old, &new, "-o json").json()["notJudged"][0].take();
    assert_eq!([&gap["cause"], &gap["neededBy"]], [&json!("absent"), &json!(["EnvoyFleet default/edge"])]);
    assert_contains(
        &diff(&old, &new, "-o markdown").stdout,
        &["**THE RESULT IS INCOMPLETE", "Secret default/shop-tls"],
    );
    assert_contains(&diff(&old, &new, "--assume-secrets").stdout, &["AUTH REMOVED (jwt): ANY /* on https://shop.test"]);
}

#[test]
fn an_assumed_certificate_has_the_names_of_its_cert_manager_certificate() {
    let all = fleet("edge", 8080, &tls(&["shop-tls"], ""))
        + &shop("")
        + &route_test("{request: 'https://shop.test/', expect: {route: shop}}");
    let with = |name: &str| {
        all.clone()
            + &foreign("cert-manager.io/v1", "Certificate", &format!("secretName: shop-tls, dnsNames: [{name}]"))
    };
    piped(&with("shop.test"), &[], "test - --assume-secrets").expect(0);
    assert_contains(
        &piped(&with("other.test"), &[], "test - --assume-secrets").expect(1).stdout,
        &["no certificate for"],
    );
}

#[test]
fn whatever_else_a_route_needs_is_named_when_it_is_absent() {
    let web = |backend: &str| http_route("shop", "shop.test", &format!("{{backendRefs: [{{{backend}, port: 80}}]}}"));
    let plain = gateway("gw", "{name: web, port: 80, protocol: HTTP}", "");
    let selective =
        fleet("edge", 8080, "default: true") + &fleet("inner", 8081, "namespaceSelector: {matchLabels: {a: b}}");
    let both = ["files", "kubernetes"];
    for (rest, route, named, platforms) in [
        (String::new(), shop(""), "no EnvoyFleet is in the input", &both[..]),
        (ingress("blog", "", "blog.test/>a", ""), shop(""), "no EnvoyFleet is in the input", &both),
        (
            fleet("other", 8080, ""),
            shop("fleet: {name: edge, namespace: default}"),
            "EnvoyFleet default/edge is not in",
            &both,
        ),
        (String::new(), web("name: a"), "Gateway default/gw is not in the input", &both),
        (plain.clone(), web("name: a"), "GatewayClass fleetgate is not in the input", &both),
        (gateway_class() + &plain, web("name: a, namespace: other"), "add a ReferenceGrant", &both),
        (gateway_class() + &plain, web("name: a"), "Service default/a is not in the input", &["kubernetes"]),
        (selective, shop(""), "Namespace default is not in the input", &["kubernetes"]),
    ] {
        for flag in platforms.iter().map(|it| format!("--platform {it}")) {
            let all = rest.clone() + &route;
            assert_contains(&piped(&all, &[], &format!("check - {flag}")).expect(1).stdout, &[named]);
            for changed in
                [rest.clone() + &foreign("apps/v1", "Deployment", ""), all.replace("shop.test", "store.test")]
            {
                assert_contains(&diff(&all, &changed, &flag).expect(1).stdout, &[named, "THE RESULT IS INCOMPLETE"]);
            }
            let tested = all + &route_test("{request: other.test/, expect: {route: none}}");
            assert_contains(&piped(&tested, &[], &format!("test - {flag}")).expect(1).stdout, &[named]);
        }
    }
}

#[test]
fn a_resource_that_routes_through_another_controller_is_named() {
    let ours = fleet("edge", 8080, "") + &shop("") + &foreign("apps/v1", "Deployment", "");
    let istio = of_kind("GatewayClass", "istio", "controllerName: istio.io/gateway-controller")
        + &of_kind(
            "Gateway",
            "gw",
            "gatewayClassName: istio, listeners: [{name: a, port: 80, protocol: HTTP, hostname: a.test}]",
        );
    for (theirs, name) in [
        (
            foreign("networking.istio.io/v1", "VirtualService", "hosts: [a.test]"),
            "VirtualService.networking.istio.io default/old",
        ),
        (foreign("networking.istio.io/v1", "Gateway", "hosts: [a.test]"), "Gateway.networking.istio.io default/old"),
        (foreign("projectcontour.io/v1", "HTTPProxy", "fqdn: a.test"), "HTTPProxy.projectcontour.io default/old"),
        (foreign("traefik.io/v1alpha1", "IngressRoute", "match: a.test"), "IngressRoute.traefik.io default/old"),
        (foreign("route.openshift.io/v1", "Route", "host: a.test"), "Route.route.openshift.io default/old"),
        (ingress("old", "", "a.test/>a", "ingressClassName: alb"), "Ingress default/old"),
        (istio.clone(), "Gateway default/gw"),
        (istio + &http_route("old", "a.test", "{$a}"), "HTTPRoute default/old"),
    ] {
        for flag in ["--platform files", "--platform kubernetes"] {
            let all = ours.clone() + &theirs;
            let text = piped(&all, &[], &format!("check - {flag}")).expect(0).stdout;
            assert!(text.contains(name) && text.contains(" skipped\n") && !text.contains("Deployment"), "{text}");
            assert_contains(&diff(&all, &all, flag).expect(0).stdout, &[&format!("{name} is skipped")]);
            assert_contains(
                &diff(&all, &all.replace("a.test", "b.test"), flag).expect(1).stdout,
                &[name, "it is edited"],
            );
            assert_contains(&diff(&all, &ours, flag).expect(1).stdout, &[name, "it is removed"]);
            let tested = all + &route_test("{request: shop.test/, expect: {route: shop}}");
            assert_contains(&piped(&tested, &[], &format!("test - {flag}")).expect(0).stdout, &[name]);
        }
    }
    // A large file is parsed document by document.
    let large = format!("# {}\n{}", "x".repeat(200_000), foreign("projectcontour.io/v1", "HTTPProxy", ""));
    assert_contains(&check(&large).expect(1).stdout, &["a.yaml:3: HTTPProxy", "nothing was judged"]);
}

#[test]
fn diff_names_a_changed_secret_or_service_that_a_route_uses() {
    let side = |key: &str, app: &str, unused: &str| {
        fleet("edge", 8080, "")
            + &route("shop", "upstream: {service: {name: shop, namespace: default, port: 80}}")
            + &route_policy("p", "StaticRoute/shop", "apiKey: {secretRef: {name: keys}}")
            + &of_kind("Service", "shop", &format!("selector: {{app: {app}}}, ports: [{{port: 80}}]"))
            + &secret("keys", "ann", key)
            + &secret("unused", "a", unused)
    };
    let old = side("hush1", "a", "a");
    let text = diff(&old, &side("hush2", "a", "a"), "").expect(1).stdout;
    assert!(text.contains("Secret default/keys is edited") && !text.contains("hush"), "{text}");
    assert_contains(&diff(&old, &side("hush1", "b", "a"), "").expect(1).stdout, &["Service default/shop is edited"]);
    let without_keys = old.replace(&secret("keys", "ann", "hush1"), "");
    assert_contains(
        &diff(&old, &without_keys, "--assume-secrets").expect(1).stdout,
        &["Secret default/keys is removed"],
    );
    diff(&old, &side("hush1", "a", "b"), "").expect(0);
}

#[test]
fn in_a_cluster_a_route_keeps_its_fleet_and_wins_against_a_newer_route() {
    let old = fleet("edge", 8080, "") + &shop("");
    let new = old.clone() + &fleet("shops", 8081, "domains: [shop.test]");
    assert_contains(&diff(&old, &new, "").stdout, &["moves from edge.default to shops.default"]);
    let text = diff(&old, &new, "--platform kubernetes").stdout;
    assert!(text.contains("StaticRoute default/shop stays on edge.default") && !text.contains("moves"), "{text}");
    let rival = old.clone() + &shop("").replace("name: shop,", "name: a,");
    assert_contains(&diff(&old, &rival, "").stdout, &["default/shop is refused"]);
    assert_contains(&diff(&old, &rival, "--platform kubernetes").stdout, &["default/a is refused", "0 changed"]);
}

#[test]
fn a_conflict_is_described_as_the_route_is_written() {
    let adopting = fleet("edge", 8080, "ingressClasses: [nginx]");
    let whole = |name: &str, hosts: &str| route(name, &format!("hosts: [{hosts}], upstream: {}", at(1)));
    let get = route("a", &format!("hosts: [a.test], paths: {{/: {{get: {}}}}}", to(1)));
    let paths = |name: &str| ingress(name, "", "a.test/x>a a.test/y>a", "");
    for (routes, message) in [
        (
            whole("a", "a.test") + &whole("b", "a.test"),
            "spec.upstream: every request on host `a.test` of fleet `edge.default` is already",
        ),
        (whole("a", "a.test, b.test") + &whole("b", "a.test, b.test"), "`edge.default` (and 1 more host) is already"),
        (get + &whole("b", "a.test"), "every GET request on host"),
        (paths("a") + &paths("b"), "path `/x` on host `a.test` of fleet `edge.default` (and 1 more path)"),
    ] {
        assert_contains(&check(&(adopting.clone() + &routes)).expect(1).stdout, &[message]);
    }
}

#[test]
fn a_resource_that_serves_the_rest_is_not_called_refused() {
    let certificate = Authority::new("ca").issue(&["a.test"]).secret("a");
    let edge = |more: &str| fleet("edge", 8080, &tls(&["a", "b"], more)) + &certificate + &shop("");
    let text = check(&edge("")).expect(1).stdout;
    assert_contains(
        &text,
        &["PARTIAL   EnvoyFleet default/edge (SecretNotFound; the rest", "0 refused, 1 served in part"],
    );
    assert!(!text.contains("REFUSED"), "{text}");
    let fleet = piped(&edge(""), &[], "check - -o json").json()["resources"][0].take();
    assert_eq!([&fleet["accepted"], &fleet["servedInPart"]], [false, true]);
    assert_contains(&check(&edge(&client_validation("ca", ""))).stdout, &["REFUSED   EnvoyFleet"]);
    assert_contains(&check(&https_gateway("")).stdout, &["REFUSED   Gateway"]);
    assert_contains(
        &check(&https_gateway("").replace("listeners: [", "listeners: [{name: a, port: 80, protocol: HTTP}, ")).stdout,
        &["PARTIAL   Gateway"],
    );
    assert_contains(&check(&CLEAN.replace("post: {route", "post: {rout")).stdout, &["PARTIAL   StaticRoute"]);
}

#[test]
fn findings_are_printed_as_annotations_that_no_text_can_forge() {
    let (name, forging) = ("a,b:c.yaml", r#""x%0A\n::error::forged""#);
    let annotations = |files: &[(&str, &str)], command: &str| {
        let text = piped("", files, &format!("{command} -o github")).expect(1).stdout;
        assert!(text.lines().rev().skip(1).all(|it| it.starts_with("::")) && !text.contains("\n::error::"), "{text}");
        text
    };
    let text = annotations(&[(name, &CLEAN.replace("[a.test]", &format!("[{forging}]")))], "check .");
    assert_contains(
        &text,
        &["::error file=a%2Cb%3Ac.yaml,line=10,title=StaticRoute default/shop is refused::", "x%250A"],
    );

    let tests = route_test(&format!("{{name: {forging}, request: a.test/shop/, expect: {{route: none}}}}"));
    let text = annotations(&[("a.yaml", CLEAN), ("tests.yaml", &tests)], "test");
    assert_contains(
        &text,
        &["::error file=tests.yaml,line=4,title=The test fails%3A x%250A", "route: expected `none`"],
    );

    let guarded = CLEAN.replace("  paths:", &format!("  auth: {JWT}\n  paths:"));
    let text = annotations(&[("old.yaml", &guarded), ("new.yaml", CLEAN)], "diff old.yaml new.yaml");
    assert_contains(
        &text,
        &["::warning file=new.yaml,line=13,title=Fleet edge.default::! AUTH REMOVED (jwt)", "%0A    was "],
    );

    for command in ["check a.yaml", "diff a.yaml a.yaml", "test a.yaml"] {
        assert_contains(
            &annotations(&[("a.yaml", "a: [")], command),
            &["::error file=a.yaml,line=1,title=Unreadable file::"],
        );
    }
    assert_contains(&piped(&shop(""), &[], "check - -o github").stdout, &["::error title=Not judged%3A EnvoyFleet::"]);
}
