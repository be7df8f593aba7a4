//! These tests cover the report of `fleetgate check` on Ingresses for which there is no fleet yet.

use std::fs::File;

use crate::common::{manifest::*, *};

#[test]
fn an_ingress_of_fleetgates_own_class_is_checked_and_needs_no_report() {
    let manifests =
        fleet("edge", 8080, "") + &ingress_class("nginx", "edge", false) + &ingress("shop", "", "a.test/>a", "");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifests).unwrap();
    let output = run(fleetgate(&["check", "-o", "json", "-"]).stdin(File::open(&file).unwrap())).stdout;
    assert_contains(&output, &["shop", "edge.default"]);
    assert!(!output.contains("migration"), "{output}");
}

#[test]
fn the_report_counts_the_ingresses_and_names_what_to_write_instead() {
    let ingresses = [
        ingress("plain", "", "a.test/>a", "tls: [{secretName: a}]").replace(r#"{"number":80}"#, "{name: http}"),
        ingress("same-host", "auth-type: basic\nauth-secret: users", "a.test/>a", "ingressClassName: internal"),
        ingress("tuned", "proxy-buffer-size: 8k", "b.test/>a", "ingressClassName: null"),
        ingress(
            "snippet",
            "configuration-snippet: proxy_set_header Authorization hunter2; allow 10.0.0.0/8;",
            "c.test/>a",
            "",
        ),
        ingress("shop/borrower", "auth-type: basic\nauth-secret: default/users", "d.test/>a", ""),
        document(
            "ConfigMap",
            "nginx/ingress-nginx-controller",
            "",
            "data: {use-proxy-protocol: 'true', hsts: 'false', worker-processes: '2'}",
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ingresses.concat()).unwrap();
    let report = |format| run(fleetgate(&["check", "-o", format, "-"]).stdin(File::open(&file).unwrap())).expect(1);
    let text = report("text").stdout;
    assert_contains(
        &text,
        &[
            "accepted  Ingress default/same-host -> internal.assumed",
            "configuration-snippet",
            "RoutePolicy's `ipFilter`",
            "add a ReferenceGrant",
            "`front.proxyProtocol`",
            "honoured  hsts",
            "`worker-processes`",
            "serve unchanged: 3 of 5, of which 1 with a warning",
        ],
    );
    assert!(!text.contains("hunter2"), "{text}");
    assert_eq!(report("json").json()["migration"]["unchanged"], 3);
}

#[test]
fn beside_a_fleet_an_ingress_of_another_class_is_skipped_with_a_warning() {
    let old = ingress("old", "", "a.test/>a", "ingressClassName: other")
        .replace("networking.k8s.io/v1", "extensions/v1beta1");
    let report = check(&(fleet("edge", 8080, "") + &ingress("shop", "", "a.test/>a", "") + &old)).expect(0).stdout;
    assert_contains(
        &report,
        &["skipped   Ingress default/shop", "no fleet claims the class `nginx`", "1 accepted, 0 refused, 2 skipped"],
    );
}

#[test]
fn diff_shows_that_an_ingress_loses_its_guard() {
    let with =
        |annotations| fleet("edge", 8080, "ingressClasses: [nginx]") + &ingress("shop", annotations, "a.test/>a", "");
    let files = [("old.yaml", with("auth-url: http://auth.test/")), ("new.yaml", with(""))];
    let report =
        beside(&files.each_ref().map(|(name, text)| (*name, text.as_str())), &["diff", "old.yaml", "new.yaml"]).stdout;
    assert_contains(&report, &["a.test", "forward-auth"]);
}

#[test]
fn an_ingress_with_the_annotations_of_another_controller_does_not_serve_unchanged() {
    let guarded = ingress("shop", "traefik.ingress.kubernetes.io/router.middlewares: auth@file", "a.test/>a", "");
    assert_contains(&check(&guarded).stdout, &["belongs to another controller", "serve unchanged: 0 of 1"]);
}

#[test]
fn a_wildcard_cannot_change_the_handshakes_of_another_namespace() {
    let owned = fleet("edge", 8080, "ingressClasses: [nginx], hostOwnership: Namespace");
    for (annotation, remedy) in
        [("ssl-passthrough: true", "without a wildcard"), ("auth-tls-secret: ca", "name each host")]
    {
        let manifests = owned.clone() + &ingress("team/all", annotation, "*.a.test/>a", "");
        assert_contains(&check(&manifests).expect(1).stdout, &[remedy]);
    }
}

#[test]
fn diff_sees_a_change_of_any_detail() {
    for (before, after) in [
        ("mirror-target: http://m.test/a", "mirror-target: http://m.test/b"),
        ("affinity: cookie", "affinity: cookie\nsession-cookie-path: /a"),
        ("affinity: cookie", "affinity: cookie\nsession-cookie-secure: true"),
    ] {
        let with = |it| fleet("edge", 8080, "ingressClasses: [nginx]") + &ingress("shop", it, "a.test/>a", "");
        let report =
            beside(&[("old.yaml", &with(before)), ("new.yaml", &with(after))], &["diff", "old.yaml", "new.yaml"]);
        assert_contains(&report.expect(1).stdout, &["a.test"]);
    }
}
