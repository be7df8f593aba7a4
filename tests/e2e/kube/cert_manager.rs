//! Runs cert-manager's controllers and its solver against Pebble, the ACME server that Let's Encrypt has for tests.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::harness::dns::DnsServer;

/// Returns Pebble, and the `acme` field of an Issuer for it without its solvers.
fn start_pebble(dns: &str, home: &Path) -> (Process, Value) {
    let (authority, port) = (Authority::new("pebble"), free_port());
    let leaf = authority.issue(&["127.0.0.1"]);
    let config = json!({"pebble": {
        "listenAddress": format!("127.0.0.1:{port}"), "managementListenAddress": "127.0.0.1:15000",
        "certificate": "tls.crt", "privateKey": "tls.key", "httpPort": 80, "tlsPort": 443, "retryAfter": {"authz": 1, "order": 1},
    }});
    for (name, content) in [("tls.crt", leaf.certificate), ("tls.key", leaf.key), ("config.json", config.to_string())] {
        fs::write(home.join(name), content).unwrap();
    }
    let mut command = Command::new("pebble");
    command
        .args(["-config", "config.json", "-dnsserver", dns])
        .current_dir(home)
        .envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")]);
    let pebble = Process::start(&mut command);
    pebble.await_line("Listening on");
    let server = format!("https://127.0.0.1:{port}/dir");
    (
        pebble,
        json!({"server": server, "caBundle": BASE64_STANDARD.encode(authority.pem()), "privateKeySecretRef": {"name": "account"}}),
    )
}

#[test]
fn a_certificate_is_issued_and_served_through_an_ingress_and_through_a_gateway() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        cluster.install_crds_in("CERT_MANAGER_CRDS");
        let node = Node::start(cluster);
        let ((gate, _link), backend, home) =
            (node.controller(cluster), Backend::start_at("site", "198.18.0.1:0"), TempDir::new().unwrap());

        // The fleet redirects everything to HTTPS, for which it has no certificate yet, and the Ingress admits nobody.
        let service = "service: {type: LoadBalancer, ports: [{name: http, port: 80}, {name: https, port: 443}]}";
        let fleet = of_kind(
            "EnvoyFleet",
            "edge",
            &format!("ingressClasses: [nginx], ingressNginxConfigMap: {{}}, tls: {{httpsRedirect: true}}, {service}"),
        );
        let annotations = "cert-manager.io/issuer: by-ingress\nuse-regex: true\nwhitelist-source-range: 10.0.0.0/8";
        let listeners = "{name: http, port: 80, protocol: HTTP}, {name: https, port: 443, protocol: HTTPS, hostname: gw.test, tls: {certificateRefs: [{name: gw-tls}]}}";
        cluster.apply(
            &[
                fleet + &backed_service("site", &backend) + &gateway_class(),
                ingress("shop", annotations, "~shop.test/.*>site", "tls: [{hosts: [shop.test], secretName: shop-tls}]"),
                gateway("gw", listeners, "").replace(
                    "namespace: default,",
                    "namespace: default, annotations: {cert-manager.io/issuer: by-gateway}",
                ),
                http_route("site", "gw.test", "{$site}"),
            ]
            .concat(),
        );
        let address = |what| {
            text(&cluster.await_object(what, |it| it["status"]["addresses"][0].is_object())["status"]["addresses"][0]["value"]).to_owned()
        };
        let [of_fleet, of_gateway] = ["envoyfleet edge", "gateway gw"].map(address);
        let dns = DnsServer::start(&of_fleet, &format!("shop.test \n{of_gateway} gw.test"));
        let dns = format!("127.0.0.1:{}", dns.port);
        let (_pebble, mut acme) = start_pebble(&dns, home.path());
        let _controller = Process::start(cluster.command("cert-manager", "admin").arg(&dns));
        for (name, solver) in [
            ("by-ingress", json!({"ingress": {"ingressClassName": "nginx", "serviceType": "ClusterIP"}})),
            (
                "by-gateway",
                json!({"gatewayHTTPRoute": {"parentRefs": [{"name": "gw", "kind": "Gateway"}], "serviceType": "ClusterIP"}}),
            ),
        ] {
            (acme["solvers"], acme["privateKeySecretRef"]["name"]) = (json!([{"http01": solver}]), json!(name));
            cluster.apply(&json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": name}, "spec": {"acme": acme}}).to_string());
        }

        for secret in ["shop-tls", "gw-tls"] {
            cluster.kubectl(&format!("wait --for=create --timeout=60s secret/{secret}"));
        }
        let root = run(Command::new("curl").args(["-sk", "https://127.0.0.1:15000/roots/0"])).expect(0).stdout;
        fs::write(home.path().join("root.pem"), root).unwrap();
        for (host, address, status) in [("shop.test", of_fleet, "403"), ("gw.test", of_gateway, "200")] {
            let args = format!(
                "-s -o /dev/null -w %{{http_code}} --cacert root.pem --resolve {host}:443:{address} https://{host}/"
            );
            eventually(
                "the certificate",
                || run(Command::new("curl").args(args.split(' ')).current_dir(&home)).stdout,
                |it| it == status,
            );
        }
        assert_eq!(gate.metric("fleetgate_xds_nacks_total"), 0);
    });
}
