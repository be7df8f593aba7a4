//! These tests cover Ingresses in a cluster: their status, their Events and their admission.

use serde_json::json;

use super::*;

fn adopting(port: u16, more: &str) -> String {
    fleet("edge", port, &format!("ingressClasses: [nginx], external: {{hostname: edge.test}}, {more}"))
}

#[test]
fn an_adopted_ingress_is_served_but_its_status_waits_for_publish_ingress_status() {
    with_cluster(|cluster| {
        let (gate, backend, port, authority) =
            (cluster.admitting_controller(&[]), backend("a"), free_port(), Authority::new("ca"));
        assert_contains(&cluster.apply(&adopting(port, "")), &["Warning", "ingressNginxConfigMap"]);
        let tls = |secret: &str| format!("tls: [{{hosts: [shop.test], secretName: {secret}}}]");
        cluster.apply(
            &[
                backed_service("a", &backend) + &ingress_class("ours", "edge", false),
                authority.issue(&["shop.test"]).secret("shop") + &secret("of-another", "tls.crt", "x"),
                ingress(
                    "foreign",
                    "configuration-snippet: deny all;",
                    "shop.test/>a",
                    &format!("ingressClassName: other, {}", tls("of-another")),
                ),
                ingress("adopted", "proxy-buffer-size: 8k", "shop.test/>a", &tls("shop")),
            ]
            .concat(),
        );
        cluster.await_object("ingressclass ours", Value::is_object);
        cluster.apply(&ingress("own", "", "own.test/>a", "ingressClassName: ours"));
        let envoy = gate.envoy("edge.default", port, Protocol::Delta);
        TlsClient::trusting(&authority).expect(&envoy, "shop.test/", "a");
        let (address, published) =
            (|it: &Value| it["status"]["loadBalancer"]["ingress"].clone(), json!([{"hostname": "edge.test"}]));
        cluster.await_object("ingress own", |it| address(it) == published);
        assert_eq!(address(&cluster.get("ingress adopted")), Value::Null);

        let faulty = |name| ingress(name, "enable-modsecurity: true", &format!("{name}.test/>a"), "");
        assert_contains(&cluster.apply(&faulty("early")), &["Warning", "fleetgate refuses this", "forwardAuth"]);
        envoy.expect("early.test/", "500");
        let events = cluster.await_object("events", |it| {
            it.to_string().contains("ModSecurity") && it.to_string().contains("proxy-buffer-size")
        });
        let of_ingresses =
            events["items"].as_array().unwrap().iter().filter(|it| it["involvedObject"]["kind"] == "Ingress");
        assert_eq!(
            of_ingresses.map(|it| [text(&it["involvedObject"]["name"]), text(&it["reason"])]).collect::<Vec<_>>(),
            [["adopted", "Warning"], ["early", "Unsupported"]]
        );

        cluster.apply(&adopting(port, "publishIngressStatus: true, ingressNginxConfigMap: {}"));
        cluster.await_object("ingress adopted", |it| address(it) == published);
        assert_contains(&cluster.apply_refused(&faulty("late")), &["Unsupported", "enable-modsecurity"]);
        let annotating =
            cluster.try_kubectl("annotate ingress adopted nginx.ingress.kubernetes.io/auth-url=http://0x7f000001/");
        assert_contains(&annotating.stderr, &["BackendNotAllowed"]);
        assert_contains(
            &cluster.apply_refused(&fleet("second", free_port(), "ingressClasses: [nginx]")),
            &["AmbiguousFleet", "edge.default"],
        );
        assert_contains(&cluster.apply_refused(&ingress_class("nginx", "second", false)), &["has adopted this class"]);
        let touched = cluster
            .audit()
            .into_iter()
            .filter(|it| it[2].contains("of-another") || it[2].contains("ingresses/foreign/status"));
        assert_eq!(touched.filter(|it| it[0] != "admin").collect::<Vec<_>>(), [] as [[String; 3]; 0]);

        drop((envoy, gate));
        cluster.apply(&ingress("during-an-outage", "", "x.test/>a", "ingressClassName: other"));
    });
}

#[test]
fn the_config_map_is_watched_and_a_secret_of_another_namespace_needs_a_grant_and_the_right_to_read_it() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let (gate, backend, port) =
            (cluster.admitting_controller(&["--operator-namespaces=default"]), backend("a"), free_port());
        let config = |data: &str| document("ConfigMap", "nginx/controller", "", &format!("data: {{{data}}}"));
        let headers = document("ConfigMap", "nginx/headers", "", "data: {X-Edge: here}");
        cluster.apply(
            &(namespace("nginx")
                + &namespace("shop")
                + &config("add-headers: nginx/headers")
                + &headers
                + &backed_service("shop/a", &backend)),
        );
        cluster.apply(&adopting(
            port,
            "publishIngressStatus: true, ingressNginxConfigMap: {name: controller, namespace: nginx}",
        ));
        let envoy = gate.envoy("edge.default", port, Protocol::Delta);
        cluster.apply(&ingress("shop/site", "", "shop.test/>a", ""));
        assert_eq!(envoy.expect("shop.test/", "a").header("x-edge"), Some("here"));
        cluster.apply(&config("denylist-source-range: 127.0.0.1"));
        envoy.expect("shop.test/", "403");
        cluster.apply(&config(""));

        cluster.kubectl("create role ingresses -n shop --verb=* --resource=ingresses");
        cluster.kubectl("create rolebinding ingresses -n shop --role=ingresses --user=shopper");
        let guarded = ingress("shop/site", "auth-type: basic\nauth-secret: default/users", "shop.test/>a", "");
        let denial = eventually(
            "the denial",
            || cluster.kubectl_as("shopper", "apply -f -", &guarded).stderr,
            |it| it.contains("RefNotPermitted"),
        );
        assert_contains(&denial, &["`shopper` may not read Secret default/users"]);
        assert_contains(
            &cluster.apply(&(secret("users", "auth", "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=") + &guarded)),
            &["ReferenceGrant"],
        );
        envoy.expect("shop.test/", "500");
        cluster.apply(&of_kind(
            "ReferenceGrant",
            "users",
            "from: [{group: networking.k8s.io, kind: Ingress, namespace: shop}], to: [{group: '', kind: Secret}]",
        ));
        envoy.expect("shop.test/", "401");
    });
}
