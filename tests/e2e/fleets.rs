//! These tests check which fleet gets a route, by sending requests to each fleet's Envoy.

use crate::harness::{manifest::*, *};

under_each_setup!(
    each_fleet_serves_only_its_own_routes_and_an_ambiguous_route_is_refused,
    selectors_and_domains_assign_routes_and_a_tenants_fleet_gets_no_foreign_route,
    a_conflicting_route_keeps_its_other_paths_and_takes_over_when_the_older_route_is_deleted,
    an_envoy_waits_for_its_fleet_and_loses_its_listener_when_the_fleet_is_deleted,
    a_fleet_listens_on_each_target_port,
);

fn each_fleet_serves_only_its_own_routes_and_an_ambiguous_route_is_refused(variant: Variant) {
    let [shop, billing, reports] = ["shop", "billing", "reports"].map(Backend::start);
    let on = |name: &str, fleet: &str, backend: &Backend| {
        route(
            name,
            &format!(
                "hosts: [{name}.test], fleet: {{name: {fleet}, namespace: default}}, upstream: {}",
                backend.upstream()
            ),
        )
    };
    let ports = [free_port(), free_port()];
    let gate = Gate::start(&[
        ("fleets.yaml", &[variant.fleet("public", ports[0], ""), variant.fleet("internal", ports[1], "")].concat()),
        ("routes.yaml", &[on("shop", "public", &shop), on("billing", "internal", &billing)].concat()),
        ("reports.yaml", &site("reports", "reports.test", &reports)),
    ]);
    let (public, internal) =
        (gate.envoy("public.default", ports[0], variant), gate.envoy("internal.default", ports[1], variant));
    public.assert(&[("shop.test/", "shop"), ("billing.test/", "404"), ("reports.test/", "404")]);
    internal.assert(&[("shop.test/", "404"), ("billing.test/", "billing"), ("reports.test/", "404")]);
    assert!(!public.config_dump().to_string().contains(&format!("127.0.0.1-{}", billing.port())));
    let refusal = gate.await_refusal("reports", "AmbiguousFleet");
    assert_contains(
        refusal["message"].as_str().unwrap(),
        &["reports.yaml:5", "`internal.default` or `public.default`", "set spec.fleet"],
    );

    let updates_of_public = public.stat("update_attempt");
    gate.write("reports.yaml", on("reports", "internal", &reports));
    internal.expect("reports.test/", "reports");
    gate.await_synced(2);
    assert_eq!(public.stat("update_attempt"), updates_of_public);

    gate.write("reports.yaml", on("reports", "public", &reports));
    public.expect("reports.test/", "reports");
    internal.expect("reports.test/", "404");
}

fn selectors_and_domains_assign_routes_and_a_tenants_fleet_gets_no_foreign_route(variant: Variant) {
    let backend = Backend::start("site");
    let ports = [free_port(), free_port(), free_port()];
    let documents = [
        variant.fleet("ops/main", ports[0], "default: true"),
        variant.fleet("ops/inner", ports[1], "domains: [corp.test], namespaceSelector: {matchLabels: {tier: inner}}"),
        variant.fleet("tenant/greedy", ports[2], "default: true, routeSelector: {}"),
        document("Namespace", "staff", "labels: {tier: inner}", ""),
        site("staff/wiki", "wiki.corp.test", &backend),
        site("staff/blog", "blog.test", &backend),
        site("tenant/own", "own.test", &backend),
    ];
    let gate = Gate::start_with(&[("all.yaml", &documents.concat())], &["--operator-namespaces", "ops"]);
    let served = [("main.ops", "blog.test/"), ("inner.ops", "wiki.corp.test/"), ("greedy.tenant", "own.test/")];
    for ((id, own), port) in served.into_iter().zip(ports) {
        gate.envoy(id, port, variant)
            .assert(&served.map(|(_, target)| (target, if target == own { "site" } else { "404" })));
    }

    gate.write(
        "more.yaml",
        route("tenant/sly", &format!("fleet: {{name: inner, namespace: ops}}, upstream: {}", backend.upstream())),
    );
    assert_contains(gate.await_refusal("sly", "NotAllowedByFleet")["message"].as_str().unwrap(), &["tier=inner"]);
}

fn a_conflicting_route_keeps_its_other_paths_and_takes_over_when_the_older_route_is_deleted(variant: Variant) {
    let [older, newer] = ["older", "newer"].map(Backend::start);
    let (gate, envoy) = Gate::with_envoy(
        variant,
        &route("a-newer", &format!("paths: {{/x: {{any: {0}}}, /y: {{get: {0}}}}}", newer.operation())),
    );
    let spec = format!("spec: {{paths: {{/x: {{get: {}}}}}}}", older.operation());
    gate.write("older.yaml", document("StaticRoute", "z-older", "creationTimestamp: '2020-01-01T00:00:00Z'", &spec));
    envoy.expect("h/x", "older");
    envoy.assert(&[("POST h/x", "newer"), ("h/y", "newer")]);
    assert_contains(
        gate.await_refusal("a-newer", "RouteConflict")["message"].as_str().unwrap(),
        &["StaticRoute default/z-older"],
    );

    let load = Load::start(&envoy, "h/x");
    gate.remove("older.yaml");
    envoy.expect("h/x", "newer");
    load.assert_only(&["older", "newer"]);
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
}

fn an_envoy_waits_for_its_fleet_and_loses_its_listener_when_the_fleet_is_deleted(variant: Variant) {
    let backend = Backend::start("site");
    let spec = format!("fleet: {{name: late, namespace: default}}, upstream: {}", backend.upstream());
    let gate = Gate::start_with(
        &[("other.yaml", &variant.fleet("other", free_port(), "")), ("site.yaml", &route("site", &spec))],
        &[NO_GRACE_PERIOD],
    );
    gate.await_refusal("site", "FleetNotFound");
    let envoy = Envoy::connect(&gate.xds, "late.default", free_port(), variant, 1);
    gate.await_status("the Envoy to show", |status| status["envoys"][0]["state"] == "UnknownFleet");
    assert_contains(
        &gate.ask(&["status", "--fleet", "late.default"]).expect(1).stdout,
        &["UNKNOWN FLEET late.default"],
    );
    gate.apply("other.yaml", variant.fleet("other", free_port(), ""));
    assert_eq!(gate.metric("fleetgate_xds_responses_total"), 0);
    assert_eq!(gate.metric(r#"fleetgate_xds_streams{fleet="",state="UnknownFleet"}"#), 1);

    gate.write("late.yaml", variant.fleet("late", envoy.port, ""));
    envoy.expect("h/", "site");
    assert_eq!(gate.process.output().matches("node.cluster does not exist").count(), 1);

    gate.remove("late.yaml");
    eventually("the listener to go", || envoy.stat("listener_manager.listener_removed"), |removed| *removed == 1);
    eventually("the route to go", || envoy.get("h/").status, |status| *status != 200);
}

fn a_fleet_listens_on_each_target_port(variant: Variant) {
    let backend = Backend::start("site");
    let (gate, envoy) = Gate::with_envoy(variant, &site("site", "*", &backend));
    let load = Load::start(&envoy, "h/");
    let (first, second) = (envoy.port, free_port());
    let ports = format!(
        "[{{port: 80, targetPort: {first}}}, {{port: 443, targetPort: {first}}}, {{port: 81, targetPort: {second}}}]"
    );
    gate.write(
        "fleet.yaml",
        document(
            "EnvoyFleet",
            "edge",
            "",
            &format!("spec: {{routeTables: {}, service: {{ports: {ports}}}}}", variant.layout),
        ),
    );
    eventually(
        "the second port",
        || request("GET", &format!("http://127.0.0.1:{second}/"), &[]).outcome(),
        |it| it == "site",
    );
    load.assert_only(&["site"]);
    assert_eq!(
        (envoy.stat("listener_manager.listener_added"), envoy.stat("listener_manager.listener_modified")),
        (2, 0)
    );
}
