//! These tests check which uses of `tunnel` and `via` are refused.

use super::*;

fn check(manifests: &str, flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifests).unwrap();
    run(fleetgate(&["check"]).arg(file.path()).args(flags))
}

fn shop(metadata: &str, fleet: &str, site: &str) -> String {
    document(
        "StaticRoute",
        "shop",
        metadata,
        &format!("spec: {{fleet: {{name: {fleet}, namespace: default}}, upstream: {}}}", via(site, 1)),
    )
}

#[test]
fn each_tunnel_field_is_refused_while_the_feature_gate_is_off() {
    let all = [hub(), site_fleet("a", "hub.test", 1, ""), shop("", "hub", "a")].concat();
    assert_eq!(check(&all, &[]).expect(1).stdout.matches("--feature-gates ReverseTunnel=true").count(), 3);
    check(&all, &[GATE]).expect(0);
    assert_contains(&check(&all, &["--feature-gates=Tunnel=true"]).expect(2).stderr, &["write `ReverseTunnel=true`"]);
}

#[test]
fn a_site_serves_only_routes_of_its_hub_that_match_its_route_selector() {
    let fleets =
        [hub(), site_fleet("a", "hub.test", 1, "routeSelector: {matchLabels: {site: a}}"), fleet("other", 1, "")]
            .concat();
    let labelled = "labels: {site: a}";
    check(&(fleets.clone() + &shop(labelled, "hub", "a")), &[GATE]).expect(0);
    for (route, cause) in [
        (shop("", "hub", "a"), "site `a.default` does not admit this route: its routeSelector needs `site=a`"),
        (shop(labelled, "other", "a"), "site `a.default` dials `hub.default`, but this route is on `other.default`"),
        (shop(labelled, "hub", "other"), "has no usable `tunnel.hub`"),
    ] {
        assert_contains(&check(&(fleets.clone() + &route), &[GATE]).expect(1).stdout, &[cause]);
    }
}

#[test]
fn an_invalid_tunnel_is_refused_with_the_cause() {
    let to = |hub: &str, host: &str| {
        format!("tunnel: {{hub: {{name: {hub}, namespace: default}}, host: '{host}', port: 1}}")
    };
    for (spec, cause) in [
        ("tunnel: {acceptPort: 1, host: a}".to_owned(), "use the fields of only one role"),
        ("tunnel: {}".to_owned(), "use the fields of only one role"),
        ("tunnel: {acceptPort: 8080}".to_owned(), "already uses 8080"),
        ("tunnel: {acceptPort: 1}, template: true".to_owned(), "neither a hub nor a site"),
        ("tunnel: {acceptPort: 1}, image: 'envoyproxy/envoy:v1.39.0'".to_owned(), "needs Envoy 1.40"),
        (to("it", "a"), "its own hub"),
        (to("hub", "*.a"), "a site cannot connect to a wildcard"),
        (to("gone", "a"), "spec.tunnel.hub: fleet `gone.default` is not served"),
    ] {
        assert_contains(&check(&fleet("it", 8080, &spec), &[GATE]).expect(1).stdout, &[cause]);
    }
}

#[test]
fn a_hub_with_several_pods_gets_a_warning() {
    let shown = |size: u8| check(&fleet("it", 8080, &format!("size: {size}, tunnel: {{acceptPort: 1}}")), &[GATE]);
    assert_eq!([1, 2].map(|size| shown(size).expect(0).stdout.contains("gets no tunnel")), [false, true]);
}
