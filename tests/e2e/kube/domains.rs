//! These tests cover TLS, CustomDomains and the ports of a managed fleet.

use serde_json::json;

use super::*;

#[test]
fn a_custom_domain_owns_a_dedicated_fleet_and_deletes_only_that_fleet() {
    with_cluster(|cluster| {
        let link = Link::to(1);
        let gate = cluster.admitting_controller(&["--xds-advertise", &link.address.to_string()]);
        link.lead_to(gate.xds_port());
        let (ca, backend) = (Authority::new("ca"), backend("site"));
        let [first, second] = [(); 2].map(|()| ca.issue(&["*.shop.test"]));
        let domain = |spec: &str| custom_domain("shop", "shop.test", spec);
        cluster.apply(
            &[
                fleet("edge", 1, ""),
                secret("helm-release", "a", "b"),
                first.secret("shop"),
                domain("scope: Internal, loadBalancerIP: 192.0.2.99"),
                site("shop", "www.shop.test", &backend),
                site("rest", "*", &backend),
            ]
            .concat(),
        );
        assert_eq!(
            ["shop", "rest"].map(|name| cluster.get(&format!("staticroute {name}"))["spec"]["fleet"]["name"].take()),
            ["shop", "edge"]
        );
        assert_contains(
            &cluster.apply_refused(&custom_domain("twin", "shop.test", "")),
            &["DomainConflict", "default/shop"],
        );
        assert_contains(
            &cluster.apply_refused(&custom_domain("edge", "edge.test", "")),
            &["DomainConflict", "metadata.name"],
        );

        let (envoy, client) = (start_pod(cluster, "shop").0, TlsClient::trusting(&ca));
        cluster.await_condition("customdomain shop", "Programmed", "Programmed");
        client.expect(&envoy, "www.shop.test/", "site");
        let (own, service) = (cluster.get("envoyfleet shop"), cluster.get("service shop"));
        assert_eq!(own["metadata"]["ownerReferences"][0]["uid"], cluster.get("customdomain shop")["metadata"]["uid"]);
        assert_eq!(service["spec"]["loadBalancerIP"], "192.0.2.99");
        assert_eq!(service["metadata"]["annotations"]["networking.gke.io/load-balancer-type"], "Internal");

        cluster.kubectl(r#"patch service shop --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"hostname":"lb.test"}]}}}"#);
        let status =
            cluster.await_object("customdomain shop", |it| it["status"]["address"] == "lb.test")["status"].take();
        assert_eq!([&status["fleet"], &status["certificateExpires"]], ["shop.default", Leaf::EXPIRES]);
        cluster
            .await_object("envoyfleet shop", |it| it["status"]["urls"] == json!(["http://lb.test", "https://lb.test"]));

        let mut held = client.connect(envoy.port, "www.shop.test").unwrap();
        cluster.apply(&second.secret("shop"));
        client.await_certificate(&envoy, "www.shop.test", &second);
        cluster.apply(&Leaf { key: first.key, ..second.clone() }.secret("shop"));
        cluster.await_condition("customdomain shop", "ResolvedRefs", "InvalidSecret");
        client.await_certificate(&envoy, "www.shop.test", &second);
        held.assert_alive("www.shop.test/");
        cluster.apply(&second.secret("shop"));

        cluster.apply(&(ca.secret("clients") + &domain(&client_validation("clients", ""))));
        client.expect(&envoy, "www.shop.test/", "0");
        TlsClient::new(&ca.pem(), Some(&ca.issue(&["me.test"]))).expect(&envoy, "www.shop.test/", "site");
        envoy.expect("www.shop.test/", "403");

        // The controller restores the fields that the CustomDomain sets, and keeps a user's edits to the other fields.
        cluster.kubectl(r#"patch envoyfleet shop --type=merge -p {"spec":{"size":2,"service":{"type":"NodePort"}}}"#);
        cluster.await_object("envoyfleet shop", |it| {
            it["spec"]["service"]["type"] == "LoadBalancer" && it["spec"]["size"] == 2
        });
        cluster.kubectl("delete envoyfleet shop");
        cluster.await_object("envoyfleet shop", Value::is_object);

        cluster.apply(&domain("fleet: {name: edge, namespace: default}"));
        cluster.await_object("envoyfleet shop", Value::is_null);
        cluster.await_object("envoyfleet edge", |it| {
            it["status"]["certificates"] == json!([{"secret": "default/shop", "expires": Leaf::EXPIRES}])
        });
        cluster.apply(&domain(""));
        cluster.await_object("envoyfleet shop", Value::is_object);
        cluster.kubectl("delete customdomain shop");
        cluster.await_object("envoyfleet shop", Value::is_null);
        cluster.kubectl("get envoyfleet/edge secret/shop staticroute/shop");

        // The controller must list only the Secrets that it needs, and never all Secrets of the cluster.
        let lists: Vec<_> = cluster
            .audit()
            .into_iter()
            .filter(|[verb, resource, uri]| resource == "secrets" && verb == "list" && !is_of_the_store(uri))
            .collect();
        assert!(
            !lists.is_empty() && lists.iter().all(|[.., uri]| uri.contains("Selector=") && !uri.contains("helm")),
            "{lists:?}"
        );
    });
}

#[test]
fn envoy_listens_on_both_target_ports_while_the_service_moves() {
    with_cluster(|cluster| {
        let link = Link::to(1);
        let gate = cluster.controller(&["--xds-advertise", &link.address.to_string()]);
        link.lead_to(gate.xds_port());
        let backend = backend("site");
        let edge = |port: u16| {
            document(
                "EnvoyFleet",
                "edge",
                "",
                &format!("spec: {{service: {{ports: [{{port: 80, targetPort: {port}}}]}}}}"),
            )
        };
        cluster.apply(&(edge(8001) + &site("site", "*", &backend)));
        let envoy = start_pod(cluster, "edge").0;
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");
        cluster.kubectl(r#"patch deployment edge --subresource=status -p {"status":{"replicas":1,"readyReplicas":1}}"#);
        let target = || cluster.get("service edge")["spec"]["ports"][0]["targetPort"].take();
        let load = Load::start(&envoy, "h/");

        // A ready pod that is disconnected from xDS does not have the new port, so the Service must not move yet.
        link.cut();
        cluster.apply(&edge(8002));
        cluster.await_condition("envoyfleet edge", "Deployed", "AwaitingEnvoys");
        assert_eq!(target(), 8001);
        link.mend();
        eventually("the Service to move", target, |port| port == 8002);
        assert_eq!(request("GET", "http://127.0.0.1:8002/", &[]).outcome(), "site");
        load.assert_only(&["site"]);
        envoy.expect("h/", "0");
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");
    });
}
