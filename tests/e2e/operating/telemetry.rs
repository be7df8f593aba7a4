//! These tests cover a fleet's metrics port, route stats and traces.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use parking_lot::Mutex;

use super::*;

#[test]
fn the_metrics_port_serves_route_stats_and_nothing_else_of_the_admin_interface() {
    let (backend, [port, metrics, admin]) = (Backend::start("site"), [(); 3].map(|()| free_port()));
    let with = |stats| fleet("edge", port, &format!("telemetry: {{metricsPort: {metrics}, routeStats: {stats}}}"));
    let routes = route("site", &format!("hosts: [a.b.test], paths: {{/v1.0/x: {{get: {}}}}}", backend.operation()));
    let gate = Gate::start(&[("fleet.yaml", &with(false)), ("routes.yaml", &routes)]);
    let flags = ["bootstrap", "--fleet", "edge.default", "--xds", &gate.xds, "--admin-port", &admin.to_string()];
    let bootstrap = run(fleetgate(&flags).arg(gate.path("fleet.yaml"))).expect(0).stdout;
    let envoy = Envoy::from_text(&bootstrap, port, admin, 1);
    envoy.await_ready();
    let ask = |method, path: &str| request(method, &format!("http://127.0.0.1:{metrics}{path}"), &[]);
    let before = ask("GET", "/metrics").body;
    assert!(before.contains("envoy_server_live") && !before.contains("envoy_vhost"), "{before}");
    for path in [
        "/",
        "/config_dump",
        "/stats",
        "/metrics?format=json",
        "/metrics/../config_dump",
        "/stats/prometheus/../../certs",
    ] {
        assert_eq!(ask("GET", path).status, 404, "{path}");
    }
    assert_eq!([ask("POST", "/quitquitquit").status, ask("POST", "/metrics").status], [404, 404]);

    gate.write("fleet.yaml", with(true));
    let counted = || {
        envoy.get("a.b.test/v1.0/x");
        ask("GET", "/stats/prometheus")
            .body
            .lines()
            .filter(|it| it.starts_with("envoy_vhost_route_upstream_rq"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    eventually("the route's stats", counted, |lines| {
        let labels =
            [r#"envoy_route="/v1_0/x-GET""#, r#"envoy_virtual_host="a_b_test""#, r#"envoy_response_code="200""#];
        lines.lines().any(|line| labels.iter().all(|label| line.contains(label)))
    });
}

#[test]
fn every_response_is_counted_for_its_route_and_backend_and_no_metric_is_named_after_a_resource() {
    let ([a, b], [port, metrics, admin, closed]) = (["a", "b"].map(Backend::start), [(); 4].map(|()| free_port()));
    let secure = Authority::new("ca").issue(&["shop.test"]).secret("shop.v1");
    let settings = format!("telemetry: {{metricsPort: {metrics}, routeStats: true}}, {}", tls(&["shop.v1"], ""));
    let routes = [
        secure,
        backed_service("shop", &a) + &backed_service("shop-next", &b),
        ingress_class("nginx", "edge", true) + &ingress("shop", "", "shop.test/>shop", ""),
        ingress("shop-next", "canary: true\ncanary-weight: 50", "shop.test/>shop-next", ""),
        backend_policy("p", "Service/shop", "healthCheck: {tcp: {}}, outlierDetection: {}"),
        route("admin", &format!("hosts: [admin], upstream: {}, auth: {{custom: {}}}", a.upstream(), at(closed))),
        route("broken", "hosts: [broken], upstream: {service: {name: shop, namespace: default, port: 81}}"),
    ];
    let gate = Gate::start(&[
        ("fleet.yaml", &fleet_with_layout("PerHost", "edge", port, &settings)),
        ("routes.yaml", &routes.concat()),
    ]);
    let flags = ["bootstrap", "--fleet", "edge.default", "--xds", &gate.xds, "--admin-port", &admin.to_string()];
    let envoy = Envoy::from_text(&run(fleetgate(&flags).arg(gate.path(""))).expect(0).stdout, port, admin, 1);
    envoy.await_ready();
    let to_canary = (0..40).filter(|_| envoy.get("shop.test/").outcome() == "b").count();
    envoy.assert(&[("admin/", "503"), ("broken/", "500"), ("nobody/", "404")]);

    let scrape = || request("GET", &format!("http://127.0.0.1:{metrics}/metrics"), &[]).body;
    let count = |labels: &[&str]| {
        let text = scrape();
        let series = text.lines().filter(|it| {
            it.starts_with("envoy_vhost_route_responses{") && labels.iter().all(|label| it.contains(label))
        });
        series.map(|it| it.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum::<usize>()
    };
    eventually("every response", || count(&[]), |all| *all == 43);
    let of_shop = r#"resource="Ingress/default/shop""#;
    let counts = [
        count(&[of_shop, r#"backend="shop.default.svc"#, r#"envoy_virtual_host="shop_test""#]),
        count(&[of_shop, r#"backend="shop-next.default.svc"#]),
        count(&[r#"resource="StaticRoute/default/admin""#, r#"code="503""#, r#"flags="UAEX""#]),
        count(&[r#"resource="StaticRoute/default/broken""#, r#"code="500""#]),
        count(&[r#"resource="""#, r#"code="404""#]),
    ];
    assert_eq!(counts, [40 - to_canary, to_canary, 1, 1, 1], "{}", scrape());
    let text = eventually("the histogram", scrape, |it| it.contains("envoy_vhost_route_response_time_bucket{"));
    let names = text.lines().filter_map(|it| it.strip_prefix("# TYPE "));
    let odd: Vec<_> = names
        .filter(|it| ["shop", "svc", "filter_http_", "127_0", &port.to_string()].iter().any(|part| it.contains(part)))
        .collect();
    assert_eq!(odd, [""; 0]);
}

#[test]
fn spans_reach_an_opentelemetry_collector() {
    let (backend, exports) = (Backend::start("site"), Arc::<Mutex<Vec<u8>>>::default());
    let received = exports.clone();
    let export = post(async move |body: Bytes| {
        received.lock().extend(body);
        [("content-type", "application/grpc"), ("grpc-status", "0")]
    });
    let collector = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let tracing = format!("telemetry: {{tracing: {{collector: {}}}}}", at(collector.local_addr().unwrap().port()));
    let router = Router::new().route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", export);
    RUNTIME.spawn(async { axum::serve(collector, router).await });

    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, &tracing, &site("site", "*", &backend));
    let exported = || {
        let seen = envoy.get("a.test/traced").json();
        assert!(seen["headers"]["traceparent"].as_str().unwrap().ends_with("-01"));
        String::from_utf8_lossy(&exports.lock()).into_owned()
    };
    eventually("a span", exported, |spans| spans.contains("edge.default") && spans.contains("http://a.test/traced"));

    let rendered = run(fleetgate(&["render", "--fleet", "edge.default"]).arg(gate.path(""))).expect(0).stdout;
    run(envoy_binary().args(["--mode", "validate", "--config-yaml", &rendered])).expect(0);
}
