//! These tests install the Helm chart and the rendered manifest, and run the controller under their ServiceAccount.

use std::{fs, process::Command};

use serde_json::json;

use super::*;

const SYSTEM: &str = "fleetgate-system";

fn helm(cluster: &Cluster, args: &str) {
    run(cluster
        .command("helm", "admin")
        .args(args.split(' '))
        .args(["--namespace", SYSTEM])
        .current_dir(in_repository("")))
    .expect(0);
}

/// Runs the installed Deployment's command, with nothing but its service account's rights.
pub fn start_controller(cluster: &Cluster) -> Gate {
    let pod = cluster.get(&format!("deployment fleetgate -n {SYSTEM}"))["spec"]["template"]["spec"].take();
    let token = cluster.kubectl(&format!("create token {} -n {SYSTEM}", text(&pod["serviceAccountName"])));
    let container = &pod["containers"][0];
    let args: Vec<_> = container["args"].as_array().unwrap().iter().map(text).collect();
    let gate = Gate::with_default_addresses(&cluster.kubeconfig("account", token.trim(), API_PORT), &args);
    let mut ports = container["ports"].as_array().unwrap().iter();
    let probe = &container["readinessProbe"]["httpGet"];
    let port = &ports.find(|port| port["name"] == probe["port"]).unwrap()["containerPort"];
    let url = format!("http://192.0.2.1:{port}{}", text(&probe["path"]));
    eventually("the probe", || request("GET", &url, &[]).status, |status| *status == 200);
    gate
}

fn can_the_controller(cluster: &Cluster, action: &str) -> bool {
    cluster.try_kubectl(&format!("auth can-i {action} --as=system:serviceaccount:{SYSTEM}:fleetgate")).code == Some(0)
}

#[test]
fn the_generated_files_are_current() {
    let fresh = tempfile::TempDir::new().unwrap();
    run(Command::new(in_repository("scripts/render-deploy"))
        .arg(fresh.path())
        .env("FLEETGATE", env!("CARGO_BIN_EXE_fleetgate")))
    .expect(0);
    for file in ["chart/crds/crds.yaml", "chart/files/alerts.yaml", "chart/files/dashboard.json", "fleetgate.yaml"] {
        assert!(
            fs::read(fresh.path().join(file)).unwrap() == fs::read(in_repository("deploy").join(file)).unwrap(),
            "run scripts/render-deploy"
        );
    }
    run(Command::new("helm").args(["lint", "--strict", "--kube-version", "1.34"]).arg(in_repository("deploy/chart")))
        .expect(0);
}

#[test]
fn the_chart_installs_serves_the_cluster_example_upgrades_and_uninstalls() {
    with_bare_cluster(|cluster| {
        cluster.install_gateway_crds();
        helm(cluster, "install fleetgate deploy/chart --create-namespace");
        let gate = start_controller(cluster);
        cluster.await_admission(&gate, "default");
        let example = |name: &str| fs::read_to_string(in_repository(&format!("examples/cluster/{name}.yaml"))).unwrap();
        cluster.apply(&example("platform"));
        cluster.kubectl_as("shopper", "apply -f -", &example("team-shop")).expect(0);
        cluster.kubectl_as("biller", "apply -f -", &example("team-billing")).expect(0);
        let exposed = example("team-billing")
            .replace("corp.internal", "example.com")
            .replace("{name: invoices, namespace: billing}", "{name: exposed, namespace: billing}");
        assert_contains(
            &cluster.kubectl_as("biller", "apply -f -", &exposed).expect(1).stderr,
            &["NoFleet", "exposure=public"],
        );

        let backends = ["shop/storefront", "shop/back-office", "billing/invoices"].map(|name| (name, backend(name)));
        cluster.apply(&backends.each_ref().map(|(name, backend)| backed_service(name, backend)).concat());
        let [public, internal] =
            ["public", "internal"].map(|fleet| start_pod(cluster, &format!("{fleet} -n {SYSTEM}")).0);
        cluster.kubectl("wait --for=condition=Programmed staticroutes,envoyfleets --all --all-namespaces");
        public.assert(&[
            ("shop.example.com/", "shop/storefront"),
            ("shop.corp.internal/", "404"),
            ("billing.corp.internal/", "404"),
        ]);
        internal.assert(&[
            ("shop.example.com/", "404"),
            ("shop.corp.internal/", "shop/back-office"),
            ("billing.corp.internal/", "billing/invoices"),
        ]);
        assert_eq!(gate.status()["envoys"][0]["authentication"], "mtls");
        Caller::plain(&gate.xds).assert_all(&format!("public.{SYSTEM}"), "needs TLS");
        cluster.apply(&example("gateway"));
        cluster.await_condition("gatewayclass fleetgate", "Accepted", "Accepted");
        cluster.await_condition("gateway web -n shop", "Programmed", "AddressNotAssigned");
        cluster.await_object("httproute storefront -n shop", |it| {
            it["status"]["parents"][0]["conditions"][1]["status"] == "True"
        });
        cluster.apply(&custom_domain("shop/shop", "shop.test", ""));
        cluster.await_condition("envoyfleet shop -n shop", "Deployed", "Deployed");
        cluster.kubectl("delete customdomain shop -n shop");
        cluster.await_object("envoyfleet shop -n shop", Value::is_null);
        assert!(!gate.process.output().contains("forbidden"));
        for action in [
            "delete secrets",
            "update secrets/other -n fleetgate-system",
            "delete services",
            "create pods",
            "create staticroutes",
            "patch validatingwebhookconfigurations/other",
        ] {
            assert!(!can_the_controller(cluster, action), "{action}");
        }
        assert_eq!(request("GET", "http://192.0.2.1:18001/readyz", &[]).status, 0);

        helm(cluster, "upgrade fleetgate deploy/chart --reset-then-reuse-values --set replicas=3");
        cluster.await_admission(&gate, "default");
        helm(cluster, "uninstall fleetgate");
        assert_eq!(cluster.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"], json!([]));
        assert!(cluster.get("staticroute invoices -n billing").is_object());
        public.assert(&[("shop.example.com/", "shop/storefront")]);
    });
}

#[test]
fn with_watched_namespaces_the_controller_needs_no_rights_elsewhere() {
    with_bare_cluster(|cluster| {
        cluster.apply(&["shop", "other"].map(namespace).concat());
        helm(
            cluster,
            "install fleetgate deploy/chart --create-namespace --set watchNamespaces={shop,fleetgate-system}",
        );
        let gate = start_controller(cluster);
        cluster.await_admission(&gate, "shop");
        let backend = backend("site");
        let spec = "spec: {service: {ports: [{port: 80}]}, controlPlane: {authentications: [token]}}";
        let edge = document("EnvoyFleet", &format!("{SYSTEM}/edge"), "", spec);
        cluster.apply(
            &[edge, site("other/site", "other.test", &backend), site("shop/site", "shop.test", &backend)].concat(),
        );
        let envoy = start_pod(cluster, &format!("edge -n {SYSTEM}")).0;
        cluster.await_condition("staticroute site -n shop", "Programmed", "Programmed");
        envoy.assert(&[("shop.test/", "site"), ("other.test/", "404")]);
        assert!(!gate.process.output().contains("forbidden"));
        assert!(
            can_the_controller(cluster, "list services -n shop")
                && !can_the_controller(cluster, "list services -n other")
        );
    });
}

#[test]
fn the_rendered_manifest_installs_the_webhooks_that_the_flag_would_register() {
    with_bare_cluster(|cluster| {
        cluster.apply(&fs::read_to_string(in_repository("deploy/fleetgate.yaml")).unwrap());
        let gate = start_controller(cluster);
        cluster.await_admission(&gate, "default");
        let _outside =
            cluster.controller(&["--webhook-addr", "127.0.0.1:9444", "--webhook-url", "https://127.0.0.1:9444"]);
        for kind in ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"] {
            let [of_chart, of_flag] = [SYSTEM, "default"].map(|namespace| {
                let mut webhook = cluster.get(&format!("{kind} fleetgate-{namespace}"))["webhooks"][0].take();
                webhook["clientConfig"].take();
                webhook
            });
            assert_eq!(of_chart, of_flag);
            assert_eq!(of_chart["rules"][0]["operations"], json!(["CREATE", "UPDATE"]));
        }
    });
}
