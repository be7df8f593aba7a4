//! Installs the last release's chart, and upgrades it to the packaged chart as the manual says, under load.

use std::{collections::BTreeMap, fs, thread};

use serde_json::{Value, json};

use crate::{
    IMAGE,
    cluster::validated_api,
    dist,
    harness::{manifest::*, *},
    items,
    node::{Node, SYSTEM, backend, import, with_node},
    shell, text,
    traffic::Traffic,
    variable,
};

/// Returns the uid and the content of the objects that users wrote, and of the Secrets and Services that fleetgate did.
fn stored(node: &Node) -> BTreeMap<String, Value> {
    let all = node.cluster.get("envoyfleet,staticroutes,apis,customdomains,gateways,httproutes,secrets,services -A");
    let entry = |it: &Value| {
        let name = [&it["kind"], &it["metadata"]["namespace"], &it["metadata"]["name"]].map(text).join("/");
        (name, json!([it["metadata"]["uid"], it["spec"], it["data"]]))
    };
    items(&all["items"]).filter(|it| it["type"] != "helm.sh/release.v1").map(entry).collect()
}

#[test]
fn an_upgrade_in_a_cluster_fails_no_request_and_keeps_every_object_and_identity() {
    with_node(|node| {
        let (cluster, shop, ca) = (&node.cluster, backend("shop"), Authority::new("ca"));
        let [source, released, old_image] = ["RELEASED_SOURCE", "RELEASED", "RELEASED_IMAGE"].map(variable);
        import(&format!("podman save {old_image}"));
        node.helm("install --create-namespace", &format!("{source}/deploy/chart"), &old_image);
        for name in ["platform", "team-shop", "gateway"] {
            node.apply(&fs::read_to_string(format!("{source}/examples/cluster/{name}.yaml")).unwrap());
        }
        let by_token = "domains: [token.test], service: {type: ClusterIP, ports: [{port: 80}]}, controlPlane: {authentications: [token]}";
        node.apply(
            &[
                of_kind("EnvoyFleet", &format!("{SYSTEM}/token"), by_token),
                fleet(&format!("{SYSTEM}/own"), 8090, "domains: [own.test]"),
                ca.issue(&["secure.test"]).secret("shop/secure") + &custom_domain("shop/secure", "secure.test", ""),
                backed_service("shop/storefront", &shop) + &backed_service("shop/back-office", &shop),
            ]
            .concat(),
        );
        let fleets = [(SYSTEM, "internal"), (SYSTEM, "public"), (SYSTEM, "token"), ("shop", "secure"), ("shop", "web")]
            .map(|(namespace, name)| format!("{name} -n {namespace}"));
        fleets.iter().for_each(|fleet| node.await_rollout(&format!("deployment/{fleet}")));
        let sites =
            ["token", "own", "secure"].map(|name| site(&format!("shop/{name}"), &format!("{name}.test"), &shop));
        node.apply(&(sites.concat() + &validated_api("shop/api", "api.example.com", &shop)));

        let (files, xds) = (tempfile::tempdir().unwrap(), node.address_of(&format!("fleetgate -n {SYSTEM}")));
        let bootstrap = format!("bootstrap --kube --fleet own.{SYSTEM} --xds {xds}:18000 --admin-port 19000 --out");
        run(node.fleetgate(&released, &bootstrap).arg(files.path())).expect(0);
        let start_own_envoy = || Envoy::from_file(&files.path().join("envoy.yaml"), 8090, 19000, 1);
        let own_envoy = start_own_envoy();

        let [internal, public, token, secure, web] = fleets.each_ref().map(|fleet| node.address_of(fleet));
        let mut traffic = Traffic::default();
        traffic.add(&internal, "shop.corp.internal/", "shop");
        traffic.add(&public, "shop.example.com/", "shop");
        traffic.add(&public, "api.example.com/n?n=1", "shop");
        traffic.add(&public, "api.example.com/n?n=x", "400");
        traffic.add(&token, "token.test/", "shop");
        traffic.add(&secure, "secure.test/", "shop");
        traffic.add(&web, "shop.example.com/", "shop");
        traffic.add("127.0.0.1:8090", "own.test/", "shop");
        let (to_secure, client) =
            (Link::between("127.0.0.1:0", format!("{secure}:443").parse().unwrap()), TlsClient::trusting(&ca));
        node.assert_healthy();
        let before = stored(node);

        thread::scope(|scope| {
            let upgrading = scope.spawn(|| {
                let chart = dist(".tgz");
                let crds = shell(&format!("helm show crds {}", chart.display()));
                cluster.kubectl_as("admin", "apply --server-side --force-conflicts -f -", &crds).expect(0);
                node.helm("upgrade --reset-then-reuse-values", chart.to_str().unwrap(), IMAGE);
                let sidecar = format!("--for=jsonpath={{.spec.template.spec.containers[1].image}}={IMAGE}");
                for fleet in &fleets {
                    cluster.kubectl(&format!("wait {sidecar} deployment/{fleet} --timeout=180s"));
                }
                fleets.iter().for_each(|fleet| node.await_rollout(&format!("deployment/{fleet}")));
            });
            while !upgrading.is_finished() {
                let reply = client.get_at(to_secure.address.port(), "secure.test/");
                assert_eq!(reply.outcome(), "shop", "{reply:?}");
            }
        });
        eprintln!("None of {} requests failed in the upgrade of a cluster.", traffic.finish());
        let after = stored(node);
        for (name, content) in before {
            assert!(after.get(&name) == Some(&content), "the upgrade changed {name}");
        }
        cluster.kubectl(
            "wait --for=condition=Programmed envoyfleet,staticroutes,apis,customdomains --all -A --timeout=60s",
        );

        drop(own_envoy);
        run(node.fleetgate(&released, "renew").arg(files.path())).expect(0);
        node.apply(&site("shop/news", "news.own.test", &shop));
        start_own_envoy().expect("news.own.test/", "shop");
        node.assert_healthy();
    });
}
