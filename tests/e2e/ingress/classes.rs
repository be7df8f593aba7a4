//! These tests cover the fleet of an Ingress, Kubernetes' own rules for it, and its place among the other kinds.

use super::*;

under_each_setup!(an_ingress_without_annotations_follows_the_specification);

const OURS: &str = "ingressClassName: ours";

fn an_ingress_without_annotations_follows_the_specification(variant: Variant) {
    let named_port = ingress("named", "", "named.test/>b", OURS).replace(r#"{"number":80}"#, "{name: http}");
    let routes = [
        ingress_class("ours", "edge", true),
        ingress("paths", "", "=a.test/foo>a a.test/aaa/>a a.test/aaa/bbb>b ~a.test/x>b *.w.test/>a", OURS),
        named_port,
        ingress("classless", "", "default.test/>a", "ingressClassName: null"),
        ingress("foreign", "", "foreign.test/>a", "ingressClassName: other"),
    ]
    .concat();
    let it = Adopted::with(variant, "", &routes);
    it.envoy.assert(&[
        ("a.test/foo", "a"),
        ("a.test/foo/", "404"),
        ("a.test/FOO", "404"),
        ("a.test/aaa", "a"),
        ("a.test/aaa/ccc", "a"),
        ("a.test/aaaccc", "404"),
        ("a.test/aaa/bbb/", "b"),
        ("a.test/aaa/bbbxyz", "a"),
        ("a.test/xyz", "b"),
        ("x.w.test/", "a"),
        ("x.w.test:80/", "a"),
        ("y.x.w.test/", "404"),
        ("w.test/", "404"),
        ("named.test/", "b"),
        ("POST default.test/", "a"),
        ("foreign.test/", "404"),
    ]);
    assert_eq!(seen(&it.envoy.get("a.test/foo"), "x-real-ip"), "");

    let fallback = ingress(
        "fallback",
        "",
        "=a.test/own>a",
        &format!("{OURS}, defaultBackend: {{service: {{name: b, port: {{number: 80}}}}}}"),
    );
    it.apply(&(routes.clone() + &fallback));
    it.envoy.expect("elsewhere.test/x", "b");
    it.envoy.assert(&[("a.test/foo/", "b"), ("a.test/foo", "a")]);
    it.apply(&(routes + &fallback + &ingress("root", "", "a.test/>a", OURS)));
    it.envoy.expect("a.test/foo/", "a");
    assert_eq!(it.gate.ask(&["status"]).code, Some(0));
}

#[test]
fn a_class_that_two_fleets_claim_is_served_nowhere() {
    let it = Adopted::start(&ingress("shop", "", "shop.test/>a", ""));
    it.envoy.assert(&[("shop.test/", "a")]);
    let explained = it.gate.ask(&["explain", "GET", "http://shop.test/"]).expect(0).stdout;
    assert_contains(
        &explained,
        &["has adopted the Ingress's class `nginx`", "Ingress default/shop", "spec.rules[0].http.paths[0]"],
    );

    it.gate.apply("other.yaml", fleet("other", free_port(), "ingressClasses: [nginx]"));
    assert_contains(
        &it.gate.await_refusal("shop", "AmbiguousFleet").to_string(),
        &["`edge.default` and `other.default`"],
    );
    it.envoy.expect("shop.test/", "404");
    it.gate.apply("other.yaml", fleet("other", free_port(), ""));
    it.envoy.expect("shop.test/", "a");
}

#[test]
fn an_ingress_conflicts_with_a_static_route_and_takes_policies() {
    let shop = ingress("shop", "proxy-body-size: 10", "shop.test/>a shop.test/admin>a", "")
        + &ingress("plain", "", "plain.test/>a", "");
    let policies = route_policy("guard", "Ingress/shop//admin", "basicAuth: {secretRef: {name: users}}")
        + &route_policy("all", "EnvoyFleet/edge", "maxRequestBody: '20', requestHeaders: {set: {x-real-ip: hidden}}");
    let it = Adopted::start(&(shop.clone() + &policies + &users()));
    it.envoy.assert(&[("shop.test/", "a"), ("shop.test/admin/x", "401")]);
    assert_eq!(seen(&it.envoy.send("GET", "shop.test/admin", &[AS_ANN]), "x-real-ip"), "hidden");
    // An annotation comes before a policy, and a policy before ingress-nginx's default.
    let post = |target, bytes| it.envoy.post(target, "text/plain", &"x".repeat(bytes)).outcome();
    assert_eq!([post("shop.test/", 15), post("plain.test/", 15), post("plain.test/", 25)], ["413", "a", "413"]);

    it.apply(&(shop + &site_of_service("older", "shop.test", "b")));
    assert_contains(&it.gate.await_refusal("shop", "RouteConflict").to_string(), &["StaticRoute default/older"]);
    it.envoy.expect("shop.test/", "b");
}

#[test]
fn edits_of_a_host_fail_no_request_and_a_mistake_keeps_the_last_form() {
    let site = ingress("site", "", "shop.test/>a", "");
    let it = Adopted::start(&site);
    let load = Load::at(&format!("http://127.0.0.1:{}/", it.envoy.port), "shop.test");
    it.apply(&(site + &ingress("api", "rewrite-target: /$1", "~shop.test/api/(.*)>b", "")));
    it.envoy.expect("shop.test/API/x", "b");
    it.apply(&ingress("site", "load-balance: ewma", "shop.test/>b", ""));
    it.envoy.expect("shop.test/", "b");
    it.apply(&ingress("site", "proxy-body-size: lots", "shop.test/>a", ""));
    it.gate.await_refusal("site", "Invalid");
    assert_contains(&it.gate.ask(&["history", "ingress/site"]).expect(0).stdout, &["Refused"]);
    load.assert_only(&["a", "b"]);
    it.envoy.assert(&[("shop.test/", "b")]);

    // The last form lacks this guard, and so must not stand in.
    it.apply(&ingress("site", "whitelist-source-range: 10.0.0.0/33", "shop.test/>a", ""));
    it.envoy.expect("shop.test/", "500");
}
