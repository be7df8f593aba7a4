//! These tests run several replicas, and make the API server fail.

use super::*;

under_two_setups!(
    no_xds_response_is_sent_until_every_kind_has_been_listed,
    the_controller_serves_through_an_api_server_outage_and_then_catches_up,
    a_follower_serves_the_same_versions_reports_its_envoys_and_takes_over_the_lease,
);

fn await_leader(gate: &Gate, leads: bool) {
    eventually("the Lease", || gate.metric("fleetgate_leader"), |leader| *leader == u64::from(leads));
}

/// Starts a controller that reaches the API server through `link`.
fn linked_controller(cluster: &Cluster, link: &Link, flags: &[&str]) -> Gate {
    let gate = Gate::on_cluster(&cluster.kubeconfig("linked", "controller", link.address.port()), flags);
    gate.await_ready();
    gate
}

/// Starts an Envoy with several workers that reaches its controller through `link`.
fn envoy_behind(link: &Link, port: u16, variant: Variant) -> Envoy {
    let envoy = Envoy::connect(&link.address.to_string(), "edge.default", port, variant, 3);
    envoy.await_ready();
    envoy
}

/// A replica that answered from incomplete caches would take routes away from Envoy.
fn no_xds_response_is_sent_until_every_kind_has_been_listed(variant: Variant) {
    with_cluster(|cluster| {
        let (backend, port) = (backend("site"), free_port());
        cluster.apply(
            &[variant.fleet("edge", port, ""), site_of_service("site", "*", "web"), backed_service("web", &backend)]
                .concat(),
        );
        let mut first = cluster.controller(&[]);
        let link = Link::to(first.xds_port());
        let envoy = envoy_behind(&link, port, variant);
        envoy.expect("h/", "site");
        let load = Load::start(&envoy, "h/");

        let grant = |name: &str, kinds: &str| {
            cluster.kubectl(&format!("create clusterrole {name} --verb=list,watch --resource={kinds}"));
            cluster.kubectl(&format!("create clusterrolebinding {name} --clusterrole={name} --user=biller"));
        };
        grant("most", "envoyfleet,customdomains,apis,staticroutes,routepolicies,backendpolicies,services,namespaces");
        let second = Gate::on_cluster(&cluster.kubeconfig("biller", "biller", API_PORT), &[]);
        link.lead_to(second.xds_port());
        first.process.kill();
        assert_contains(
            &second.process.await_line("endpointslices"),
            &["cannot read from the API server", "forbidden"],
        );
        eventually("Envoy to dial it", || envoy.stat("cluster.xds_cluster.upstream_cx_total"), |count| *count >= 2);
        assert_eq!(
            (second.get("/healthz").status, second.get("/readyz").status, second.metric("fleetgate_xds_responses")),
            (200, 503, 0)
        );

        grant("slices", "endpointslices");
        second.await_ready();
        second.await_synced(1);
        load.assert_only(&["site"]);
    });
}

/// An API error must not be read as an empty list, and losing the Lease must not end the process.
fn the_controller_serves_through_an_api_server_outage_and_then_catches_up(variant: Variant) {
    with_cluster(|cluster| {
        let link = Link::to(API_PORT);
        let gate = linked_controller(cluster, &link, &["--lease-seconds", "3"]);
        let ([a, b], port) = (["a", "b"].map(backend), free_port());
        let steady = [site_of_service("site", "a.test", "web"), backed_service("web", &a), chat(&a)].concat();
        cluster.apply(&[variant.fleet("edge", port, ""), steady, site("doomed", "doomed.test", &a)].concat());
        let envoy = Envoy::connect(&gate.xds, "edge.default", port, variant, 3);
        envoy.expect("doomed.test/", "a");
        await_leader(&gate, true);
        let load = Load::with_websocket(&envoy, "a.test/");

        link.cut();
        await_leader(&gate, false);
        assert_eq!(gate.get("/readyz").status, 200);
        assert_eq!(Client::connect(&gate.xds, "edge.default", variant.protocol).fetch(CDS, &[]).resources.len(), 2);
        cluster.kubectl("delete staticroute doomed");
        cluster.apply(&site("new", "new.test", &b));
        // A restarted API server has forgotten the events since the controller's resourceVersion, so the watches must
        // list again.
        cluster.restart_api_server();
        envoy.assert(&[("doomed.test/", "a")]);

        link.mend();
        envoy.expect("new.test/", "b");
        envoy.expect("doomed.test/", "404");
        cluster.await_condition("staticroute new", "Programmed", "Programmed");
        load.assert_only(&["a"]);
        let lists =
            cluster.audit().into_iter().filter(|[verb, resource, _]| verb == "list" && resource == "staticroutes");
        assert!(lists.count() >= 2);
    });
}

#[test]
fn a_silent_watch_shows_in_a_metric_and_is_replaced() {
    with_cluster(|cluster| {
        let link = Link::to(API_PORT);
        let gate = linked_controller(cluster, &link, &["--watch-seconds", "2"]);
        cluster.apply(&fleet("edge", 1, ""));
        cluster.await_condition("envoyfleet edge", "Accepted", "Accepted");
        let staleness = || gate.metric(r#"fleetgate_watch_staleness_seconds{kind="StaticRoute"}"#);

        link.silence();
        cluster.apply(&site("site", "*", &backend("site")));
        eventually("the watch to go stale", staleness, |seconds| *seconds >= 3);
        gate.await_status("the route", |status| status["fleets"][0]["routes"] == 1);
        eventually("the watch to be fresh", staleness, |seconds| *seconds < 3);
    });
}

/// A follower writes no status, and must not stall because of that.
fn a_follower_serves_the_same_versions_reports_its_envoys_and_takes_over_the_lease(variant: Variant) {
    with_cluster(|cluster| {
        let flags = ["--lease-seconds", "4"];
        let mut leader = cluster.controller(&flags);
        await_leader(&leader, true);
        let follower = cluster.controller(&flags);
        let (backend, port) = (backend("site"), free_port());
        cluster.apply(&[variant.fleet("edge", port, ""), site("site", "a.test", &backend), chat(&backend)].concat());
        let links = [&leader, &follower].map(|gate| Link::to(gate.xds_port()));
        let envoys = links.each_ref().map(|link| envoy_behind(link, port, variant));
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["syncedEnvoys"] == 2);

        envoys[1].process.signal("STOP");
        cluster.apply(&site("site", "b.test", &backend));
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["syncedEnvoys"] == 1);
        cluster.await_condition("staticroute site", "Programmed", "Pending");
        envoys[1].process.signal("CONT");
        cluster.await_condition("staticroute site", "Programmed", "Programmed");
        assert_eq!(leader.status()["fleets"], follower.await_synced(1)["fleets"]);
        assert_eq!(follower.metric("fleetgate_status_writes_total"), 0);

        let [of_leader, of_follower] = envoys;
        drop(of_follower);
        let load = Load::with_websocket(&of_leader, "b.test/");
        leader.process.kill();
        cluster.apply(&site("later", "later.test", &backend));
        links[0].lead_to(follower.xds_port());
        of_leader.expect("later.test/", "site");
        cluster.await_condition("staticroute later", "Programmed", "Programmed");
        load.assert_only(&["site"]);
    });
}

#[test]
fn the_envoys_of_a_dead_replica_leave_the_fleets_status() {
    with_cluster(|cluster| {
        let leader = cluster.controller(&[]);
        await_leader(&leader, true);
        let mut follower = cluster.controller(&["--lease-seconds", "3"]);
        let port = free_port();
        cluster.apply(&fleet("edge", port, ""));
        let _envoy = follower.envoy("edge.default", port, Protocol::Delta);
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["connectedEnvoys"] == 1);
        follower.process.kill();
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["connectedEnvoys"] == 0);
        cluster.await_object("leases", |leases| leases["items"].as_array().unwrap().len() == 1);
    });
}

/// An object that cannot be decoded must not stop the watch of its kind.
#[test]
fn an_undecodable_object_does_not_affect_other_objects() {
    with_cluster(|cluster| {
        let (backend, port) = (backend("site"), free_port());
        let deep = |name: &str| {
            let spec = format!(r#"{{"paths": {{}}, "deep": {}1{}}}"#, "[".repeat(300), "]".repeat(300));
            format!(
                r#"{{"apiVersion": "gateway.kusk.io/v1alpha1", "kind": "StaticRoute", "metadata": {{"name": "{name}"}}, "spec": {spec}}}"#
            )
        };
        let too_big = format!(
            "hosts: [big.test], paths: {{/: {{get: {{route: {{upstream: {}, qos: {{request_timeout: 99999999999}}}}}}}}}}",
            backend.upstream()
        );
        cluster.apply(&deep("listed"));
        cluster.apply(&[fleet("edge", port, ""), route("big", &too_big), site("site", "a.test", &backend)].concat());
        let gate = cluster.controller(&[]);
        cluster.apply(&deep("watched"));
        cluster.apply(&site("later", "b.test", &backend));

        let envoy = gate.envoy("edge.default", port, Protocol::Delta);
        envoy.expect("b.test/", "site");
        envoy.assert(&[("a.test/", "site"), ("big.test/", "500")]);
        for (name, cause) in
            [("listed", "nested too deeply"), ("watched", "nested too deeply"), ("big", "out of range")]
        {
            let message = format!(r#"get staticroute {name} -o jsonpath={{.status.conditions[0].message}}"#);
            eventually("the refusal", || cluster.kubectl(&message), |message| message.contains(cause));
        }
    });
}

#[test]
fn lists_are_paged_secrets_are_not_read_and_memory_returns_after_churn() {
    with_cluster(|cluster| {
        let environment = |round: usize, routes: usize| {
            let route = |n| {
                route(
                    &format!("r{round}-{n}"),
                    &format!("hosts: [h{round}-{n}], upstream: {{host: {{hostname: 192.0.2.10, port: {}}}}}", n + 1),
                )
            };
            (0..routes).map(route).collect::<String>()
        };
        let create = |manifests: &str| cluster.kubectl_as("admin", "create --validate=false -f -", manifests).expect(0);
        create(
            &[fleet("edge", 1, ""), document("Secret", "unrelated", "", "stringData: {a: b}"), environment(0, 520)]
                .concat(),
        );
        let gate = cluster.controller(&[]);
        assert_eq!(gate.status()["fleets"][0]["routes"], 520);
        let audit = cluster.audit();
        assert!(audit.iter().any(|[_, resource, uri]| resource == "staticroutes" && uri.contains("continue=")));
        assert!(audit.iter().all(|[verb, resource, uri]| (resource != "secrets" || is_of_the_store(uri))
            && (verb != "list" || uri.contains("limit=500"))));

        let after_rounds = [1, 2, 3].map(|round| {
            create(&environment(round, 200));
            cluster.await_condition(&format!("staticroute r{round}-199"), "Accepted", "Accepted");
            cluster.kubectl("delete --raw /apis/gateway.kusk.io/v1alpha1/namespaces/default/staticroutes");
            gate.await_status("the routes to go", |status| {
                status["fleets"][0]["routes"] == 0 && status["fleets"][0]["clusters"] == 0
            });
            gate.process.heap_kib()
        });
        assert_eq!(gate.metric(r#"fleetgate_resources{kind="StaticRoute"}"#), 0);
        // The allocator gives freed pages back only after a second.
        let what = format!("the heap to return to its first size, after rounds that left {after_rounds:?} KiB");
        eventually(&what, || gate.process.heap_kib(), |heap| *heap <= after_rounds[0] * 11 / 10);
    });
}
