//! These tests cover Gateway API resources that vanish, are misspelt, or conflict.

use serde_json::json;

use super::*;

under_two_setups!(
    a_gateway_keeps_serving_when_its_class_or_parameters_are_deleted,
    the_older_route_wins_when_an_http_route_and_a_grpc_route_share_a_hostname,
);

fn a_gateway_keeps_serving_when_its_class_or_parameters_are_deleted(variant: Variant) {
    let (_backends, services) = backends(["a"]);
    let (gate, envoy) = serve(variant, HTTP, "", &(services + &http_route("r", "h", "{$a}")));
    let whole =
        class_with_layout(variant.layout).replace("template: true", "template: true, paths: {mergeSlashes: false}");
    gate.apply("class.yaml", &whole);
    eventually("the settings", || envoy.get("h//x").body, |body| body.contains("//x"));
    let load = Load::start(&envoy, "h/");

    let (settings, class) = whole.split_at(whole.rfind("---").unwrap());
    for (left, cause) in [(class, "EnvoyFleet default/settings does not exist"), (settings, "GatewayClass `fleetgate`")]
    {
        gate.apply("class.yaml", left);
        let refusal = gate.await_refusal("gw", "FleetNotFound");
        assert_contains(refusal["message"].as_str().unwrap(), &[cause, "is still served"]);
        assert_eq!(refusal["servesOlderForm"], true);

        let host = format!("h{}", cause.len());
        gate.apply("more.yaml", http_route("more", &host, "{$a}"));
        assert_eq!(envoy.expect(&format!("{host}//x"), "a").json()["path"], "//x");
        gate.apply("class.yaml", &whole);
        gate.ask(&["status", "--wait"]).expect(0);
    }
    load.assert_only(&["a"]);

    gate.apply("class.yaml", of_kind("GatewayClass", "fleetgate", "controllerName: other.test/c"));
    envoy.expect("h/", "0");
}

fn the_older_route_wins_when_an_http_route_and_a_grpc_route_share_a_hostname(variant: Variant) {
    let (_backends, services) = backends(["http", "grpc", "rest"]);
    let grpc = |name: &str, hosts: &str| attached("GRPCRoute", name, "{name: gw}", hosts, "{$grpc}");
    let routes = [services, http_route("m", "a.test", "{$http}"), http_route("rest", "", "{$rest}"), grpc("z", "z")];
    let (gate, envoy) = serve(variant, HTTP, "", &routes.concat());
    envoy.assert(&[("a.test/", "http"), ("z/", "grpc")]);
    gate.ask(&["status"]).expect(0);

    gate.apply("rival.yaml", grpc("p", "a.test, b.test"));
    assert_contains(gate.await_refusal("p", "RouteConflict")["message"].as_str().unwrap(), &["HTTPRoute default/m"]);
    gate.await_synced(1);
    envoy.assert(&[("a.test/", "http"), ("b.test/", "rest")]);

    // The routes have the same creation time, so the GRPCRoute `a` beats the HTTPRoute `m` by its name.
    gate.apply("wild.yaml", grpc("a", "'*.test'"));
    gate.await_refusal("m", "RouteConflict");
    envoy.expect("a.test/", "grpc");
    assert_eq!(gate.status()["refusals"].as_array().unwrap().len(), 1);
    gate.remove("wild.yaml");
    envoy.expect("a.test/", "http");
}

#[test]
fn a_service_port_with_app_protocol_wss_is_refused_without_backend_tls() {
    let ca = Authority::new("ca");
    let backend = Backend::with_tls("a", &ca, "inner.test");
    let service = backed_service("a", &backend).replacen("port: 80", "port: 80, appProtocol: kubernetes.io/wss", 1);
    let (gate, envoy) = serve(Protocol::Delta, HTTP, "", &[&*service, &http_route("r", "", "{$a}")].concat());
    assert_contains(gate.await_refusal("r", "UnsupportedProtocol")["message"].as_str().unwrap(), &["BackendTLSPolicy"]);
    envoy.assert(&[("h/", "500")]);

    let validation = "validation: {hostname: inner.test, caCertificateRefs: [{group: '', kind: Secret, name: ca}]}";
    let policy = format!("targetRefs: [{{group: '', kind: Service, name: a}}], {validation}");
    gate.apply("policy.yaml", of_kind("BackendTLSPolicy", "p", &policy) + &ca.secret("ca"));
    envoy.expect("h/", "a");
    assert_eq!(gate.status()["refusals"], json!([]));

    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &(service + &site_of_service("s", "*", "a")));
    gate.await_refusal("s", "UnsupportedProtocol");
    envoy.assert(&[("h/", "500")]);
}
