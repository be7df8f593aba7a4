//! These tests install the packaged chart and the single manifest, and a kubelet runs their pods and the fleets' pods.

use std::{collections::BTreeSet, fs, thread};

use serde_json::Value;

use crate::{
    IMAGE, VERSION, dist,
    harness::{manifest::*, node::ADDRESS, *},
    items,
    node::{Node, SYSTEM, backend, with_node},
    shell, text,
    traffic::Traffic,
    variable,
};

/// Returns an API on `host` whose requests the sidecar validates.
pub fn validated_api(name: &str, host: &str, backend: &Backend) -> String {
    let options =
        format!("hosts: [{host}], upstream: {}, validation: {{request: {{enabled: true}}}}", backend.upstream());
    api_of(name, &options, INTEGER_QUERY)
}

/// Returns the process id of each container, with the container's name.
fn processes(node: &Node) -> Vec<(String, String)> {
    let (tasks, pods) = (shell("ctr --namespace k8s.io tasks list"), node.pods());
    let process = |container: &Value| {
        let id = text(&container["containerID"]).trim_start_matches("containerd://");
        let task = tasks.lines().find(|line| line.starts_with(id)).unwrap();
        (text(&container["name"]).to_owned(), task.split_whitespace().nth(1).unwrap().to_owned())
    };
    pods.iter().flat_map(|pod| items(&pod["status"]["containerStatuses"])).map(process).collect()
}

/// Asks the kernel, and not the pod's spec, what a process may do. Returns the process's user.
pub fn assert_confined(pid: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert_contains(&status, &["CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"]);
    let mounts = fs::read_to_string(format!("/proc/{pid}/mounts")).unwrap();
    let root = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()).rfind(|fields| fields[1] == "/").unwrap();
    assert!(root[3].starts_with("ro,"), "{root:?}");
    status.split("Uid:").nth(1).unwrap().split_whitespace().next().unwrap().to_owned()
}

#[test]
fn the_charts_pods_and_a_fleets_pods_are_confined_and_roll_without_a_failed_request() {
    with_node(|node| {
        let (cluster, shop) = (&node.cluster, backend("shop"));
        let restricted = "labels: {pod-security.kubernetes.io/enforce: restricted}";
        cluster.apply(&document("Namespace", SYSTEM, restricted, ""));
        node.install_chart();
        let example = |name: &str| fs::read_to_string(in_repository(&format!("examples/cluster/{name}.yaml"))).unwrap();
        for name in ["platform", "team-shop", "gateway"] {
            node.apply(&example(name));
        }
        node.apply(&["shop/storefront", "shop/back-office"].map(|name| backed_service(name, &shop)).concat());
        node.apply(&validated_api("shop/api", "api.example.com", &shop));
        let public = format!("deployment/public -n {SYSTEM}");
        for workload in [&public, &format!("deployment/internal -n {SYSTEM}"), "deployment/web -n shop"] {
            node.await_rollout(workload);
        }
        let users: BTreeSet<_> =
            processes(node).iter().map(|(name, pid)| format!("{name} {}", assert_confined(pid))).collect();
        assert_eq!(Vec::from_iter(users), ["envoy 101", "fleetgate 101", "fleetgate 65532"]);

        let (address, mut traffic) = (node.address_of(&format!("public -n {SYSTEM}")), Traffic::default());
        traffic.add(&address, "shop.example.com/", "shop");
        traffic.add(&address, "api.example.com/n?n=1", "shop");
        traffic.add(&address, "api.example.com/n?n=x", "400");
        // The Gateway's Envoy binds port 80 without any capability.
        traffic.add(&node.address_of("web -n shop"), "shop.example.com/", "shop");

        let names = || node.pods().iter().map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect::<BTreeSet<_>>();
        let before = names();
        cluster.kubectl(&format!("rollout restart {public}"));
        cluster.kubectl("rollout restart deployment/web -n shop");
        node.await_rollout(&public);
        node.await_rollout("deployment/web -n shop");

        node.assert_healthy();

        // Admission must answer, too, while fleetgate's own pods are replaced.
        let controller = format!("deployment/fleetgate -n {SYSTEM}");
        cluster.kubectl(&format!("rollout restart {controller}"));
        thread::scope(|scope| {
            let rollout = scope.spawn(|| node.await_rollout(&controller));
            for number in (0..).take_while(|_| !rollout.is_finished()) {
                cluster.apply(&site("shop/news", &format!("news-{number}.example.com"), &shop));
            }
        });
        assert_eq!(names().intersection(&before).count(), 1, "only the pod of the fleet `internal` should remain");
        node.apply(&site("shop/news", "news.example.com", &shop));
        traffic.add(&address, "news.example.com/", "shop");
        eprintln!("None of {} requests failed while the pods rolled.", traffic.finish());

        let status =
            run(&mut node.fleetgate(env!("CARGO_BIN_EXE_fleetgate"), "status --kube --wait -o json")).expect(0).json();
        assert_eq!([&status["replicas"], &status["envoys"]].map(|it| items(it).count()), [2, 4]);
        node.assert_healthy();
    });
}

#[test]
fn the_single_manifest_runs_a_fleet_under_a_quota_and_a_fleet_on_the_nodes_ports() {
    with_node(|node| {
        let (cluster, shop) = (&node.cluster, backend("shop"));
        let manifest = fs::read_to_string(dist(".yaml")).unwrap();
        let named = format!("{}:{VERSION}", variable("IMAGE_REPOSITORY"));
        assert_eq!(manifest.matches(&named).count(), 2);
        assert_contains(
            &shell(&format!("helm show values {}", dist(".tgz").display())),
            &[&format!("image: {named}\n")],
        );
        cluster.apply(&manifest.replace(&named, IMAGE));
        node.await_rollout(&format!("deployment/fleetgate -n {SYSTEM}"));
        let managed = |name: &str, spec: &str| {
            let common = format!("image: '{}', terminationGracePeriodSeconds: 8", node.envoy_image());
            of_kind("EnvoyFleet", name, &format!("{common}, service: {{ports: [{{port: 80}}]}}, {spec}"))
        };
        let quota = |cpus: u32| {
            format!(
                "---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: cpu}}, spec: {{hard: {{limits.cpu: {cpus}}}}}}}\n"
            )
        };

        cluster.apply(&quota(1));
        node.apply(&managed("limited", "resources: {requests: {cpu: 10m}, limits: {cpu: 2500m}}"));
        assert_contains(
            text(&cluster.await_condition("envoyfleet limited", "Deployed", "PodsNotCreated")["message"]),
            &["quota"],
        );
        cluster.apply(&quota(5));
        node.await_rollout("deployment/limited");
        cluster.await_condition("envoyfleet limited", "Deployed", "Deployed");
        let (_, envoy) = processes(node).into_iter().find(|(name, _)| name == "envoy").unwrap();
        assert_eq!(shell(&format!("cat /proc/{envoy}/task/*/comm")).matches("wrk:worker").count(), 3);

        let on_nodes = managed(&format!("{SYSTEM}/edge"), "daemonSet: {hostPorts: true}, domains: [shop.test]");
        node.apply(&on_nodes);
        node.apply(&route(
            "shop",
            &format!("fleet: {{name: edge, namespace: {SYSTEM}}}, hosts: [shop.test], upstream: {}", shop.upstream()),
        ));
        node.await_rollout(&format!("daemonset/edge -n {SYSTEM}"));
        let on_node = || request("GET", &format!("http://{ADDRESS}/"), &[("host", "shop.test")]);
        eventually("the node's port", on_node, |reply| reply.outcome() == "shop");

        let mut traffic = Traffic::default();
        traffic.add(&node.address_of(&format!("edge -n {SYSTEM}")), "shop.test/", "shop");
        node.apply(&on_nodes.replace(
            "daemonSet: {hostPorts: true}",
            "autoscaling: {maxReplicas: 3}, resources: {requests: {cpu: 10m}}",
        ));
        cluster.kubectl(&format!("wait --for=delete daemonset/edge -n {SYSTEM} --timeout=90s"));
        cluster.await_object(&format!("deployment edge -n {SYSTEM}"), |it| it["status"]["readyReplicas"] == 2);
        node.await_rollout(&format!("deployment/edge -n {SYSTEM}"));
        eprintln!("None of {} requests failed while a Deployment replaced the DaemonSet.", traffic.finish());
        node.assert_healthy();
    });
}
