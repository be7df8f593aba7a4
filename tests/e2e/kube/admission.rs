//! These tests check how the admission webhooks answer `kubectl apply`.

use serde_json::json;

use super::*;

#[test]
fn a_route_is_pinned_to_its_fleet_or_refused_with_the_line_to_add() {
    with_cluster(|cluster| {
        let gate = cluster.admitting_controller(&[]);
        let [a, b] = ["a", "b"].map(backend);
        assert_contains(&cluster.apply_refused(&site("site", "a.test", &a)), &["NoFleet", "create an EnvoyFleet"]);

        let port = free_port();
        cluster.apply(&[fleet("first", port, ""), site("site", "a.test", &a)].concat());
        let pinned = json!({"name": "first", "namespace": "default"});
        assert_eq!(cluster.get("staticroute site")["spec"]["fleet"], pinned);
        let envoy = gate.envoy("first.default", port, Protocol::Delta);
        envoy.expect("a.test/", "a");

        let refusal = cluster.apply_refused(&[fleet("second", free_port(), ""), site("other", "b.test", &b)].concat());
        assert_contains(
            &refusal,
            &["AmbiguousFleet", "`first.default` or `second.default`", "`fleet: {name: first, namespace: default}`"],
        );
        cluster.kubectl_as("admin", "replace -f -", &site("site", "a.test", &b)).expect(0);
        assert_eq!(cluster.get("staticroute site")["spec"]["fleet"], pinned);
        envoy.expect("a.test/", "b");

        let unnamed = site("other", "b.test", &b).replace("name: other", "generateName: other-");
        let documents = [fleet("third", free_port(), "default: true"), unnamed.clone()];
        cluster.kubectl_as("admin", "create -f -", &documents.concat()).expect(0);
        let tried = cluster
            .kubectl_as("admin", "create --dry-run=server -o json -f -", &unnamed.replace("b.test", "c.test"))
            .expect(0);
        assert_eq!(tried.json()["spec"]["fleet"]["name"], "third");
        assert_eq!(cluster.get("staticroutes")["items"].as_array().unwrap().len(), 2);
    });
}

#[test]
fn admission_does_not_pin_a_route_from_a_stale_list_of_fleets() {
    with_cluster(|cluster| {
        let link = Link::to(API_PORT);
        let address = format!("127.0.0.1:{}", free_port());
        let flags =
            ["--webhook-addr", &address, "--webhook-url", &format!("https://{address}"), "--watch-seconds", "1"];
        let gate = Gate::on_cluster(&cluster.kubeconfig("linked", "controller", link.address.port()), &flags);
        gate.await_ready();
        cluster.await_admission(&gate, "default");
        cluster.apply(&fleet("first", 8080, ""));

        // While its watch lags, the controller knows only the first fleet, and must not assign the route to it.
        link.silence();
        cluster.apply(&fleet("second", 8081, ""));
        let unnamed = site("site", "a.test", &backend("a"));
        eventually(
            "the watch to recover",
            || cluster.apply_refused(&unnamed),
            |message| message.contains("AmbiguousFleet"),
        );
    });
}

#[test]
fn admission_refuses_invalid_objects_and_warns_of_missing_references() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&[]);
        let backend = backend("site");
        let to = |host: &str| route("bad", &format!("upstream: {{host: {{hostname: '{host}', port: 19000}}}}"));
        let managed = document("EnvoyFleet", "edge", "", "spec: {default: true, service: {ports: [{port: 80}]}}");
        let rivals = [managed, site("z-owner", "a.test", &backend), site("a-rival", "a.test", &backend)];
        assert_contains(&cluster.apply_refused(&rivals.concat()), &["RouteConflict", "StaticRoute default/z-owner"]);
        cluster.apply(
            &[
                site("newer", "b.test", &backend),
                document("Service", "out", "", "spec: {type: ExternalName, externalName: db.other.test}"),
            ]
            .concat(),
        );

        let regex = format!("paths: {{'/a{{1001}}': {{get: {}}}}}", backend.operation());
        let mut refused = vec![
            (site("z-owner", "b.test", &backend), "already served by StaticRoute default/newer"),
            (fleet("second", 1, "default: true"), "fleet `edge.default` is already the default"),
            (route("bad", &regex), "RE2 allows at most 1000 repeats"),
            (route("bad", &format!("auht: {{}}, upstream: {}", backend.upstream())), "did you mean `auth`?"),
            (fleet("bad", 1, "accesslog: {format: text, text_template: '%NOPE%'}"), "spec.accesslog.text_template"),
            (document("EnvoyFleet", "a.b", "", "spec: {service: {ports: [{port: 80}]}}"), "use no dots"),
            (document("EnvoyFleet", "a", "", "spec: {service: {ports: [{name: HTTP, port: 80}]}}"), "ports[0].name"),
            (site_of_service("bad", "c.test", "edge"), "own Service"),
            (site_of_service("bad", "c.test", "out"), "--allow-external-names"),
        ];
        let off_limits = "127.0.0.1 ::1 0.0.0.0 ::ffff:127.0.0.2 LocalHost. a.localhost 169.254.169.254 fe80::1 2130706433 0x7f.1 edge.default.svc";
        refused.extend(off_limits.split(' ').map(|host| (to(host), "BackendNotAllowed")));
        for (manifest, cause) in refused {
            assert_contains(
                &cluster.kubectl_as("admin", "apply --dry-run=server -f -", &manifest).expect(1).stderr,
                &[cause],
            );
        }

        let early =
            "fleet: {name: later, namespace: default}, upstream: {service: {name: web, namespace: default, port: 80}}";
        assert_contains(
            &cluster.apply(&route("early", early)),
            &["Warning", "fleet `later.default` does not exist", "Service default/web does not exist"],
        );
        cluster.apply(&[fleet("later", 1, ""), service("web")].concat());
        cluster.await_condition("staticroute early", "Programmed", "NoEnvoys");
    });
}

/// The webhook must not block the repair of an object that is already stored.
#[test]
fn objects_that_bypassed_admission_are_still_validated_and_can_be_labelled_and_deleted() {
    with_cluster(|cluster| {
        let backend = backend("site");
        let external = |name: &str, target: &str| {
            document("Service", name, "", &format!("spec: {{type: ExternalName, externalName: {target}}}"))
        };
        let to_service = |name: &str| {
            route(
                name,
                &format!(
                    "hosts: [{name}.test], upstream: {{service: {{name: {name}, namespace: default, port: {}}}}}",
                    backend.port()
                ),
            )
        };
        let _on_loopback = Backend::start_at("site", &format!("127.0.0.1:{}", backend.port()));
        let port = free_port();
        let documents = [
            fleet("edge", port, ""),
            site("good", "*", &backend),
            route("metadata", "hosts: [metadata.test], upstream: {host: {hostname: 169.254.0.1, port: 80}}"),
            route("guarded", &format!("hosts: [guarded.test], auht: {{}}, upstream: {}", backend.upstream())),
            site("twin", "*", &backend),
            [
                to_service("allowed"),
                external("allowed", "db.allowed.test"),
                to_service("other"),
                external("other", "localhost"),
            ]
            .concat(),
        ];
        cluster.apply(&documents.concat());
        let mut gate = cluster.admitting_controller(&["--allow-external-names", "allowed.test"]);
        let envoy = gate.envoy("edge.default", port, Protocol::StateOfTheWorld);
        envoy.assert(&[
            ("h/", "site"),
            ("allowed.test/", "site"),
            ("other.test/", "500"),
            ("metadata.test/", "500"),
            ("guarded.test/", "500"),
        ]);
        cluster.await_condition("staticroute metadata", "ResolvedRefs", "BackendNotAllowed");
        cluster.await_condition("staticroute twin", "Accepted", "RouteConflict");

        // The route that wins a conflict can still be edited while the losing route exists.
        cluster.apply(&route("good", &format!("hosts: ['*', more.test], upstream: {}", backend.upstream())));
        cluster.kubectl("label staticroute guarded a=b");
        cluster.kubectl("delete staticroute guarded");
        gate.process.kill();
        cluster.kubectl("annotate staticroute metadata a=b");
        cluster.kubectl("delete staticroute/metadata service/other");
        assert_contains(&cluster.apply_refused(&site("new", "new.test", &backend)), &["failed calling webhook"]);
    });
}

#[test]
fn a_tenant_can_neither_capture_routes_nor_take_hosts_nor_reach_the_proxy() {
    with_cluster(|cluster| {
        let grant = |namespace: &str, user: &str, kinds: &str| {
            cluster.kubectl(&format!("-n {namespace} create role gateway --verb=get,create,patch --resource={kinds}"));
            cluster.kubectl(&format!("-n {namespace} create rolebinding gateway --role=gateway --user={user}"));
        };
        cluster.apply(&["ops", "shop", "billing"].map(namespace).concat());
        grant("shop", "shopper", "staticroutes,envoyfleet");
        grant("billing", "biller", "staticroutes");
        let gate = cluster.admitting_controller(&["--operator-namespaces", "ops"]);
        let apply =
            |user: &str, manifest: &str, code| cluster.kubectl_as(user, "apply -f -", manifest).expect(code).stderr;
        let [shop, billing] = ["shop", "billing"].map(backend);
        let ports = [free_port(), free_port()];
        cluster.apply(&fleet("ops/main", ports[0], "hostOwnership: Namespace"));

        assert_contains(&apply("biller", &fleet("billing/own", 1, ""), 1), &["forbidden"]);
        apply("shopper", &fleet("shop/greedy", ports[1], "default: true, routeSelector: {}"), 0);
        apply("biller", &site("billing/site", "billing.test", &billing), 0);
        apply("shopper", &site("shop/site", "shop.test", &shop), 0);
        let (main, greedy) =
            (gate.envoy("main.ops", ports[0], Protocol::Delta), gate.envoy("greedy.shop", ports[1], Protocol::Delta));
        main.assert(&[("billing.test/", "billing"), ("shop.test/", "404")]);
        greedy.assert(&[("billing.test/", "404"), ("shop.test/", "shop")]);

        let on_main = |name, spec: &str| route(name, &format!("fleet: {{name: main, namespace: ops}}, {spec}"));
        let sly =
            on_main("shop/sly", &format!("hosts: [billing.test], paths: {{/pay: {{get: {}}}}}", shop.operation()));
        assert_contains(&apply("shopper", &sly, 1), &["belongs to namespace `billing`"]);
        let loopback = "hosts: [c.test], upstream: {host: {hostname: 127.0.0.1, port: 1}}";
        assert_contains(&apply("shopper", &on_main("shop/sly", loopback), 1), &["Envoy itself"]);
        cluster.apply(&on_main("ops/beside", loopback));
    });
}

#[test]
fn replicas_share_and_renew_one_webhook_certificate_without_failing_a_review() {
    with_cluster(|cluster| {
        let ports = [free_port(), free_port()];
        let balancer = Link::to(ports[0]);
        let url = format!("https://{}", balancer.address);
        let replicas = ports.map(|port| {
            cluster.controller(&[
                "--webhook-addr",
                &format!("127.0.0.1:{port}"),
                "--webhook-url",
                &url,
                "--certificate-seconds",
                "12",
            ])
        });
        cluster.await_admission(&replicas[0], "default");
        let expiries = || replicas.each_ref().map(|replica| replica.metric("fleetgate_webhook_certificate_expiry"));
        let first = expiries();
        assert_eq!(first[0], first[1]);

        let mut turn = 0;
        let review_on_a_new_connection = || {
            turn += 1;
            balancer.cut();
            balancer.lead_to(ports[turn % 2]);
            balancer.mend();
            cluster.kubectl_as("admin", "create --dry-run=server -f -", &fleet("edge", 1, "")).expect(0);
            let reviews = replicas.each_ref().map(|replica| replica.metric("fleetgate_admission_reviews_total"));
            (expiries(), std::time::UNIX_EPOCH.elapsed().unwrap().as_secs(), reviews)
        };
        eventually(
            "the first certificate to be replaced and expire",
            review_on_a_new_connection,
            |(served, now, reviews)| {
                !reviews.contains(&0) && served[0] == served[1] && served[0] > first[0] && *now > first[0]
            },
        );
        for replica in &replicas {
            assert!(!replica.process.output().contains("PRIVATE KEY"));
            // This cluster has no CRDs of Gateway API, which is no cause for a warning.
            assert!(!replica.process.output().contains("404 page not found"));
        }
    });
}
