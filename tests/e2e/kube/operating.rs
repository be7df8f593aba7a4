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

        assert_contains(&ask("shopper", "status --kube").expect(1).stderr, &["forbidden"]);
        second.process.kill();
        assert_contains(&ask("admin", "status --kube").expect(1).stdout, &["UNREACHABLE second", "edge.default"]);
    });
}
