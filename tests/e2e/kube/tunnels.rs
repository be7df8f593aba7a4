//! These tests cover reverse tunnels between managed fleets.

use serde_json::json;

use super::*;

#[test]
fn a_hubs_service_exposes_the_accept_port_and_the_hub_reaches_a_sites_backend() {
    with_cluster(|cluster| {
        let link = Link::to(1);
        let flags =
            ["--feature-gates=ReverseTunnel=true", "--xds-security=tls", "--xds-advertise", &link.address.to_string()];
        let gate = cluster.admitting_controller(&flags);
        link.lead_to(gate.xds_port());
        let managed = |name: &str, port: u16, more: &str| {
            of_kind("EnvoyFleet", name, &format!("service: {{ports: [{{port: 80, targetPort: {port}}}]}}, {more}"))
        };
        let ports = |service: &Value| -> Value {
            service["spec"]["ports"].as_array().into_iter().flatten().map(|it| it["port"].clone()).collect()
        };
        let to_hub = "hub: {name: hub, namespace: default}, host: 192.0.2.1";
        for faulty in [format!("acceptPort: 9443, {to_hub}, port: 1"), to_hub.to_owned()] {
            assert_contains(
                &cluster.apply_refused(&managed("hub", 8080, &format!("tunnel: {{{faulty}}}"))),
                &["a hub has only `acceptPort`"],
            );
        }
        cluster.apply(&managed("hub", 8080, ""));
        cluster.await_object("service hub", |it| ports(it) == json!([80]));
        cluster.apply(&managed("hub", 8080, "tunnel: {acceptPort: 9443}, telemetry: {metricsPort: 19002}"));
        cluster.await_object("service hub", |it| ports(it) == json!([80, 9443]));
        cluster.apply(&managed("branch", 8081, &format!("tunnel: {{{to_hub}, port: 9443}}")));

        let backend = backend("shop");
        let shop = |host: &str| {
            let upstream = format!(
                "{{host: {{hostname: {host}, port: {}}}, via: {{name: branch, namespace: default}}}}",
                backend.port()
            );
            route("shop", &format!("fleet: {{name: hub, namespace: default}}, upstream: {upstream}"))
        };
        assert_contains(&cluster.apply_refused(&shop("127.0.0.1")), &["loopback"]);
        cluster.apply(&shop("192.0.2.10"));
        let ((hub, pod), _site) = (start_pod(cluster, "hub"), start_pod(cluster, "branch"));
        hub.expect("h/", "shop");
        cluster.await_condition("staticroute shop", "Programmed", "Programmed");
        let names: Vec<_> =
            pod["containers"][0]["ports"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect();
        assert_eq!(names, ["http", "metrics", "tunnel"]);
        assert_contains(
            &request("GET", "http://192.0.2.1:19002/metrics", &[]).body,
            &["envoy_reverse_tunnel_handshake_accepted"],
        );

        cluster.apply(&managed("hub", 8080, ""));
        cluster.await_object("service hub", |it| ports(it) == json!([80]));
        cluster.await_condition("staticroute shop", "ResolvedRefs", "BackendNotFound");
        hub.expect("h/", "500");
    });
}
