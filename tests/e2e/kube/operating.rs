//! These tests run `status`, `explain`, `diff`, `tail` and `console` with `--kube`.

use serde_json::json;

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

        // A failed port forward is blamed on permissions only if they are the cause.
        cluster.kubectl("create role lister -n fleetgate-system --verb list --resource pods");
        cluster.kubectl("create rolebinding lister -n fleetgate-system --role lister --user shopper");
        let failure = |user| ask(user, "status --kube --namespace fleetgate-system").expect(1).stderr;
        eventually("the role", || failure("shopper"), |it| it.contains("`pods/portforward`"));
        drop(kubelet);
        assert_contains(&failure("admin"), &["check that the API server reaches the pod's node"]);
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

#[test]
fn the_console_and_the_tail_see_the_envoys_and_the_requests_of_every_replica() {
    with_cluster(|cluster| {
        let command = |args: &str| {
            let mut command = cluster.command(env!("CARGO_BIN_EXE_fleetgate"), "admin");
            command.args(args.split(' '));
            command
        };
        let (shop, port) = (backend("a"), free_port());
        cluster.apply(
            &[namespace("fleetgate-system"), fleet("edge", port, ""), site("shop", "shop.test", &shop)].concat(),
        );
        let first = cluster.controller(&[]);
        let (mut second, kubelet) = (first.replica(), Kubelet::join(cluster));
        let envoys = [("first", &first), ("second", &second)].map(|(name, gate)| {
            kubelet.run_pod(cluster, "fleetgate-system", name, &gate.admin);
            let envoy = gate.named_envoy(name, port);
            envoy.await_ready();
            envoy
        });
        assert_eq!(first.call("GetStatus", json!({})).json()["isOneReplica"], true);
        let (console, mut tail) =
            (Process::start(&mut command("console --kube")), Process::start(&mut command("tail --kube -n 40 -o json")));
        let url = console.await_line("The console is at").split(' ').nth(4).unwrap().to_owned();
        assert_contains(&request("GET", &url, &[]).body, &["<title>"]);
        assert_eq!(request("GET", &url, &[("host", "other.test")]).status, 421);
        let call = |method: &str, asked: Value| {
            let url = format!("{url}fleetgate.admin.v1.Admin/{method}");
            http::post(&url, &[("content-type", "application/json")], asked.to_string()).json()
        };

        // The Envoys share their port, and each request has a connection of its own.
        tail.await_line("following the requests");
        (0..40).for_each(|_| assert_eq!(envoys[0].get("shop.test/").outcome(), "a"));
        assert_eq!(tail.await_exit(), Some(0));
        assert_contains(&tail.output(), &[r#""envoy":"first""#, r#""envoy":"second""#]);
        eventually("both replicas' requests", || call("GetTraffic", json!({})), |it| it["routes"][0]["requests"] == 40);
        let live = call("Explain", json!({"method": "GET", "url": "shop.test/"}))["live"].take();
        let by_command = run(&mut command("explain --kube GET shop.test/ -o json")).json()["live"].take();
        for live in [live, by_command] {
            assert_eq!((&live["connectedEnvoys"], &live["traffic"]["routes"][0]["requests"]), (&json!(2), &json!(40)));
        }
        assert_eq!(run(&mut command("status --kube -o json")).json()["traffic"]["routes"][0]["requests"], 40);
        let status = call("GetStatus", json!({}));
        assert_eq!((&status["isOneReplica"], &status["envoys"][1]["replica"]), (&json!(false), &json!("second")));

        second.process.kill();
        eventually("the gap", || call("GetStatus", json!({})), |it| it["replicas"][1]["error"] != "");
        assert_contains(&call("GetTraffic", json!({}))["gaps"].to_string(), &["requests are missing", "second"]);
        assert_eq!(call("SearchRoutes", json!({"query": "shop"}))["total"], 1);
        second.restart();
        eventually("the replica", || call("GetStatus", json!({})), |it| it["envoys"][1]["replica"] == "second");
    });
}

#[test]
fn a_change_that_cannot_be_deployed_is_not_live() {
    with_cluster(|cluster| {
        let gate = cluster.admitting_controller(&[]);
        let wait = |spec: &str| {
            cluster.apply(&of_kind(
                "EnvoyFleet",
                "edge",
                &format!("service: {{type: ClusterIP, ports: [{{port: 80}}]}}, {spec}"),
            ));
            gate.ask(&["status", "--wait", "--fleet", "edge.default"])
        };
        wait("size: 2").expect(0);
        assert_eq!(cluster.get("deployment edge")["spec"]["replicas"], 2);
        let failed = wait("resources: {requests: {cpu: '2'}, limits: {cpu: '1'}}").expect(1);
        assert_contains(
            &(failed.stdout + &failed.stderr),
            &["NOT DEPLOYED edge.default", "cpu", "a fleet cannot be deployed"],
        );
        wait("size: 1").expect(0);
    });
}

#[test]
fn a_gateway_that_cannot_be_deployed_is_not_live() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let gate = cluster.admitting_controller(&[]);
        let class = class_with_settings("resources: {requests: {cpu: '2'}, limits: {cpu: '1'}}");
        cluster.apply(&(class + &gateway("gw", "{name: http, port: 80, protocol: HTTP}", "")));
        let failed = gate.ask(&["status", "--wait", "--fleet", "gw.default"]).expect(1);
        assert_contains(&(failed.stdout + &failed.stderr), &["NOT DEPLOYED gw.default", "cpu"]);
    });
}

#[test]
fn a_dedicated_fleet_that_the_api_server_refuses_is_not_live() {
    with_cluster(|cluster| {
        let gate = cluster.admitting_controller(&[]);
        let none = r#"{"count/envoyfleet.gateway.kusk.io":"0"}"#;
        cluster.kubectl("create quota fleets --hard count/envoyfleet.gateway.kusk.io=0");
        let status = format!(r#"{{"status":{{"hard":{none},"used":{none}}}}}"#);
        cluster.kubectl(&format!("patch quota fleets --subresource=status --type=merge -p {status}"));
        let try_a_fleet = || cluster.kubectl_as("admin", "create --dry-run=server -f -", &fleet("other", 1, ""));
        eventually("the quota", try_a_fleet, |it| it.stderr.contains("exceeded quota"));

        let certificate = Authority::new("ca").issue(&["shop.test"]).secret("shop");
        cluster.apply(&(certificate + &custom_domain("shop", "shop.test", "")));
        let failed = eventually("the fault", || gate.ask(&["status"]), |it| it.stdout.contains("NOT DEPLOYED"));
        assert_contains(&failed.expect(1).stdout, &["NOT DEPLOYED shop.default", "exceeded quota"]);
        cluster.kubectl("delete quota fleets");
        eventually("the fleet", || gate.ask(&["status"]), |it| it.code == Some(0));
    });
}
