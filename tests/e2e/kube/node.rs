//! These tests run a managed fleet whose pods really start and stop.

use super::*;

#[test]
fn a_rolling_restart_over_mutual_tls_fails_no_request() {
    with_cluster(|cluster| {
        let node = Node::start(cluster);
        let ((gate, _link), backend) = (node.controller(cluster), Backend::start_at("site", "198.18.0.1:0"));
        let spec = "size: 2, terminationGracePeriodSeconds: 8, service: {type: LoadBalancer, ports: [{port: 80}]}";
        cluster.apply(&(of_kind("EnvoyFleet", "edge", spec) + &site("site", "*", &backend)));
        let fleet = cluster.await_object("envoyfleet edge", |it| {
            it["status"]["syncedEnvoys"] == 2 && it["status"]["urls"][0].is_string()
        });
        let url = text(&fleet["status"]["urls"][0]);
        eventually("the load balancer", || request("GET", url, &[]).outcome(), |outcome| outcome == "site");
        let pods = |status: &Value| {
            status["envoys"].as_array().unwrap().iter().map(|it| text(&it["id"]).to_owned()).collect::<Vec<_>>()
        };
        let (old, load) = (pods(&gate.await_synced(2)), Load::at(url, "h"));

        cluster.kubectl("rollout restart deployment edge");
        cluster.kubectl("rollout status deployment edge --timeout=60s");
        let status =
            gate.await_status("the old pods to end", |status| pods(status).iter().all(|pod| !old.contains(pod)));
        load.assert_only(&["site"]);
        assert_eq!([0, 1].map(|index| text(&status["envoys"][index]["authentication"])), ["mtls", "mtls"]);
        assert_eq!(gate.metric("fleetgate_xds_nacks_total"), 0);
    });
}
