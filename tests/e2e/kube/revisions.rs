//! In a cluster, every replica reads the same revisions.

use super::*;
use crate::revisions::{
    await_outcome,
    rollouts::{leading_to, spread_load},
};

#[test]
fn a_last_good_form_holds_on_a_new_replica_and_the_history_names_the_user() {
    with_cluster(|cluster| {
        let ([a, b], port) = (["a", "b"].map(backend), free_port());
        let mut first = cluster.admitting_controller(&[]);
        cluster.apply(&fleet("edge", port, ""));
        cluster.apply(&site("shop", "shop.test", &a));
        await_outcome(&first, "shop", 1, "Accepted");
        cluster.apply(&site("shop", "shop.test", &b));
        assert_contains(text(&await_outcome(&first, "shop", 2, "Accepted")["author"]), &["admin with kubectl"]);
        cluster.apply(&first.ask(&["undo", "StaticRoute/default/shop"]).expect(0).stdout);
        await_outcome(&first, "shop", 3, "Accepted");

        cluster.apply(&site_of_service("shop", "shop.test", "missing"));
        await_outcome(&first, "shop", 4, "Refused");
        eventually("the store", || cluster.kubectl("get controllerrevisions -o json"), |it| it.contains("Refused"));
        first.process.kill();
        cluster.controller(&[]).envoy("edge.default", port, Variant::default()).expect("shop.test/", "a");
    });
}

#[test]
fn a_rollout_spans_replicas_and_a_new_leader_does_not_release_what_was_rolled_back() {
    with_cluster(|cluster| {
        let ([a, b], port, flags) = (["a", "b"].map(backend), free_port(), ["--lease-seconds", "4"]);
        let mut leader = cluster.controller(&flags);
        eventually("the Lease", || leader.metric("fleetgate_leader"), |it| *it == 1);
        let follower = cluster.controller(&flags);
        cluster.apply(&(fleet("edge", port, "rollout: {bake: 1h}") + &site("shop", "shop.test", &a)));
        let envoys = [follower.named_envoy("envoy-0", port), leader.named_envoy("envoy-1", port)];
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["syncedEnvoys"] == 2);
        envoys.iter().for_each(Envoy::await_ready);
        let load = spread_load(&envoys[0], "shop.test/");

        cluster.apply(&site("shop", "shop.test", &b));
        cluster.await_condition("staticroute shop", "Programmed", "RollingOut");
        eventually("the canary", || leading_to(&envoys, &b), |have| *have == [true, false]);
        run(cluster.command(env!("CARGO_BIN_EXE_fleetgate"), "controller").args([
            "rollout",
            "promote",
            "--fleet",
            "edge.default",
            "--kube",
            "--namespace",
            "default",
        ]))
        .expect(0);
        cluster.await_condition("staticroute shop", "Programmed", "Programmed");
        assert_eq!(leading_to(&envoys, &b), [true; 2]);
        load.assert_only(&["a", "b"]);

        let load = spread_load(&envoys[0], "shop.test/");
        cluster.apply(&route("shop", "hosts: [shop.test], upstream: {host: {hostname: 192.0.2.10, port: 1}}"));
        cluster.await_condition("staticroute shop", "Programmed", "RolledBack");
        eventually("the Event", || cluster.kubectl("get events"), |it| it.contains("RolledBack"));
        eventually("the rollback", || leading_to(&envoys, &b), |have| *have == [true; 2]);
        assert_eq!(Vec::from_iter(load.finish().into_keys()), ["503", "b"]);

        let load = spread_load(&envoys[0], "shop.test/");
        leader.process.kill();
        eventually("the Lease", || follower.metric("fleetgate_leader"), |it| *it == 1);
        leader.restart();
        leader.await_synced(1);
        await_outcome(&follower, "shop", 3, "RolledBack");
        load.await_requests(100);
        load.assert_only(&["b"]);
    });
}

#[test]
fn an_upgrade_replaces_the_pods_of_one_fleet_at_a_time_in_order_and_stops_at_one_that_is_not_ready() {
    with_cluster(|cluster| {
        let mut gate = cluster.controller(&["--envoy-image=envoy.test/envoy:old"]);
        let managed = |name, order| {
            of_kind(
                "EnvoyFleet",
                name,
                &format!(
                    "upgradeOrder: {order}, service: {{type: ClusterIP, ports: [{{name: http, port: 80, targetPort: 8080}}]}}"
                ),
            )
        };
        cluster.apply(&(managed("a", 2) + &managed("b", 1)));
        let image = |it: &Value| text(&it["spec"]["template"]["spec"]["containers"][0]["image"]).to_owned();
        ["deployment a", "deployment b"]
            .iter()
            .for_each(|it| _ = cluster.await_object(it, |it| it["spec"].is_object()));

        gate.restart_with("--envoy-image=envoy.test/envoy:new");
        let upgraded = cluster.await_object("deployment b", |it| image(it).ends_with("new"));
        let waiting = |it: &Value| it["status"].to_string().contains("fleet `b.default` are not all ready");
        cluster.await_object("envoyfleet a", waiting);
        assert!(image(&cluster.get("deployment a")).ends_with("old"));
        // These fields do not concern the pods, so the fleet keeps its place.
        let routing =
            "front: {trustedHops: 1}, ingressClasses: [nginx], rateLimitService: {host: {hostname: a.test, port: 1}}";
        cluster.apply(&managed("a", 2).replace("upgradeOrder", &format!("{routing}, upgradeOrder")));
        let deployed = |it: &Value| condition(it, "Deployed");
        let edited = cluster.await_object("envoyfleet a", |it| deployed(it)["observedGeneration"] == 2);
        assert_eq!(deployed(&edited)["reason"], "AwaitingUpgrade");
        assert!(image(&cluster.get("deployment a")).ends_with("old"));

        let status = serde_json::json!({"status": {"observedGeneration": upgraded["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
        cluster.kubectl(&format!("patch deployment b --subresource=status --type=merge -p {status}"));
        cluster.await_object("deployment a", |it| image(it).ends_with("new"));
    });
}

#[test]
fn a_gateway_that_waits_for_its_upgrade_reports_no_fault() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let mut gate = cluster.controller(&["--envoy-image=envoy.test/envoy:old"]);
        let gateways = ["a", "b"].map(|name| gateway(name, "{name: http, port: 80, protocol: HTTP}", ""));
        cluster.apply(&(gateway_class() + &gateways.concat()));
        cluster.await_condition("gateway b", "Programmed", "AddressNotAssigned");

        gate.restart_with("--envoy-image=envoy.test/envoy:new");
        cluster.await_object("deployment a", |it| it.to_string().contains("envoy:new"));
        let address = r#"{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.99"}]}}}"#;
        cluster.kubectl(&format!("patch service b --subresource=status -p {address}"));
        let waiting = cluster.await_object("gateway b", |it| it["status"]["addresses"][0]["value"] == "192.0.2.99");
        assert!(cluster.get("deployment b").to_string().contains("envoy:old"));
        // Only the lack of an Envoy keeps this Gateway from being programmed.
        assert_contains(text(&condition(&waiting, "Programmed")["message"]), &["no Envoy"]);
    });
}

#[test]
fn the_last_good_certificate_is_kept_in_a_secret_and_serves_on_a_new_replica() {
    with_cluster(|cluster| {
        let (ca, port, mut first) = (Authority::new("ca"), free_port(), cluster.controller(&[]));
        let good = ca.issue(&["a.test"]);
        cluster.apply(
            &[good.secret("pair"), fleet("edge", port, &tls(&["pair"], "")), site("site", "a.test", &backend("a"))]
                .concat(),
        );
        eventually(
            "the copy",
            || cluster.kubectl("get secrets -l fleetgate.dev/revisions -o name"),
            |it| !it.is_empty(),
        );
        cluster.apply(&Leaf { key: good.key.clone(), ..ca.issue(&["a.test"]) }.secret("pair"));
        cluster.await_condition("envoyfleet edge", "ResolvedRefs", "InvalidSecret");
        first.process.kill();
        let second = cluster.controller(&[]);
        TlsClient::trusting(&ca).await_certificate(
            &second.envoy("edge.default", port, Variant::default()),
            "a.test",
            &good,
        );
        assert!(!cluster.kubectl("get controllerrevisions -o json").contains("tls.key"));
    });
}
