//! These tests run `status`, `explain` and `diff` with `--kube`.

use super::*;

#[test]
fn the_commands_find_every_replica_through_the_api_server() {
    with_cluster(|cluster| {
        let ask =
            |user: &str, args: &str| run(cluster.command(env!("CARGO_BIN_EXE_fleetgate"), user).args(args.split(' ')));
        assert_contains(&ask("admin", "status --kube").expect(1).stderr, &["no running pod", "--namespace"]);

        let ([a, b], port) = (["a", "b"].map(backend), free_port());
        let base = [fleet("edge", port, ""), site("shop", "shop.test", &a)].concat();
        cluster.apply(&[namespace("fleetgate-system"), base.clone()].concat());
        let first = cluster.controller(&[]);
        let mut second = first.replica();
        let kubelet = Kubelet::join(cluster);
        for (name, gate) in [("first", &first), ("second", &second)] {
            kubelet.run_pod(cluster, "fleetgate-system", name, &gate.admin);
        }
        // Two Envoys would share the listener's port, so the second replica gets a scripted client that never finishes
        // syncing.
        let envoy = first.envoy("edge.default", port, Protocol::Delta);
        let mut stuck = Client::connect(&second.xds, "edge.default", Protocol::Delta);
        stuck.fetch(CDS, &[]);
        let status = ask("admin", "status --kube -o json").expect(0).json();
        let mut replicas: Vec<_> = status["envoys"].as_array().unwrap().iter().map(|it| text(&it["replica"])).collect();
        replicas.sort_unstable();
        assert_eq!((replicas, &status["fleets"][0]["connectedEnvoys"]), (vec!["first", "second"], &2.into()));
        assert_contains(
            &ask("admin", "status --kube --wait --timeout-seconds 2").expect(1).stderr,
            &["is waiting for 1 of its 2 Envoys"],
        );
        drop(stuck);

        cluster.apply(&site("shop", "shop.test", &b));
        ask("admin", "status --kube --wait --only default/shop").expect(0);
        assert_contains(&envoy.config_dump().to_string(), &[&format!(r#""cluster":"192.0.2.10-{}""#, b.port())]);
        envoy.expect("shop.test/", "b");
        assert_eq!(ask("admin", "explain --kube GET shop.test/ -o json").expect(0).json()["resource"]["name"], "shop");
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, base).unwrap();
        let diff = ask("admin", &format!("diff live {} --kube", file.path().display())).expect(1).stdout;
        assert_contains(
            &diff,
            &[&format!("now StaticRoute default/shop: forwards to {}", a.address), "No connection drains"],
        );

        // `--namespace` selects fleetgate's pods if it has any, and is otherwise that of the resources.
        fs::write(&file, site("shop", "shop.test", &a).replace(", namespace: default", "") + &fleet("edge", port, ""))
            .unwrap();
        for (flags, namespace) in [("--namespace fleetgate-system", "default"), ("--namespace team", "team")] {
            let diff = ask("admin", &format!("diff live {} --kube {flags}", file.path().display())).expect(1).stdout;
            assert_contains(&diff, &[&format!("now StaticRoute {namespace}/shop")]);
        }

        assert_contains(&ask("shopper", "status --kube").expect(1).stderr, &["forbidden"]);
        second.process.kill();
        assert_contains(&ask("admin", "status --kube").expect(1).stdout, &["UNREACHABLE second", "edge.default"]);
    });
}

#[test]
fn diff_foretells_that_a_route_keeps_its_pinned_fleet_and_its_age() {
    with_cluster(|cluster| {
        let (gate, backend) = (cluster.admitting_controller(&[]), backend("shop"));
        let fleets = fleet("public", 8080, "default: true") + &fleet("partner", 8081, "");
        let (file, shop) = (tempfile::NamedTempFile::new().unwrap(), site("shop", "shop.test", &backend));
        let diff = |manifests: &str| {
            fs::write(&file, manifests).unwrap();
            gate.ask(&["diff", "live", file.path().to_str().unwrap()])
        };
        let await_fleet = |id: &str| {
            let explain = || gate.ask(&["explain", "GET", "shop.test/", "--fleet", id]).stdout;
            eventually("the route's fleet", explain, |it| it.contains("StaticRoute default/shop"));
        };
        let all = fleets.clone() + &shop;
        cluster.apply(&all);
        cluster.kubectl(r#"patch staticroute shop --type=merge -p {"spec":{"fleet":{"name":"partner"}}}"#);
        await_fleet("partner.default");
        assert_contains(&diff(&all).expect(0).stdout, &["StaticRoute default/shop stays on partner.default"]);
        cluster.apply(&all);
        assert_eq!(cluster.get("staticroute shop")["spec"]["fleet"]["name"], "partner");

        let on = |route: &str, fleet: &str| {
            route.replace("spec: {", &format!("spec: {{fleet: {{name: {fleet}, namespace: default}}, "))
        };
        let rival = on(&site("a-rival", "shop.test", &backend), "partner");
        let foretold = diff(&(all.clone() + &rival)).expect(1).stdout;
        assert_contains(&foretold, &["StaticRoute default/a-rival is refused (RouteConflict)", "0 lost, 0 changed"]);
        assert_contains(&cluster.apply_refused(&rival), &["already served by StaticRoute default/shop"]);

        let moved = fleets + &on(&shop, "public");
        assert_contains(&diff(&moved).expect(1).stdout, &["moves from partner.default to public.default"]);
        cluster.apply(&moved);
        await_fleet("public.default");
    });
}
