//! These tests cover how a managed fleet's pods are counted, patched and judged.

use serde_json::json;

use super::*;

fn managed(name: &str, spec: &str) -> String {
    of_kind(
        "EnvoyFleet",
        name,
        &format!("service: {{type: LoadBalancer, ports: [{{port: 80, targetPort: 8080}}]}}, {spec}"),
    )
}

/// Writes the status that Kubernetes' controllers would.
fn report(cluster: &Cluster, object: &str, mut status: Value) {
    status["observedGeneration"] = cluster.await_object(object, Value::is_object)["metadata"]["generation"].take();
    let patch = json!({"status": status}).to_string();
    let mut command = cluster.command("kubectl", "admin");
    run(command.arg("patch").args(object.split(' ')).args(["--subresource=status", "--type=merge", "-p", &patch]))
        .expect(0);
}

#[test]
fn a_pod_with_a_cpu_limit_fits_a_quota_and_an_autoscaler_decides_their_number() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&["--validator-image", "fleetgate:test"]);
        let resources = "resources: {limits: {cpu: 1500m, memory: 256Mi}}";
        cluster.apply(&managed("edge", &format!("{resources}, autoscaling: {{maxReplicas: 5}}")));
        let autoscaler = cluster.await_object("hpa edge", Value::is_object)["spec"].take();
        assert_eq!(
            json!([autoscaler["minReplicas"], autoscaler["maxReplicas"], autoscaler["scaleTargetRef"]["name"]]),
            json!([2, 5, "edge"])
        );
        let deployment = cluster.get("deployment edge")["spec"].take();
        let pod = &deployment["template"]["spec"];
        assert!(pod["containers"][0]["args"].as_array().unwrap().ends_with(&["--concurrency".into(), "2".into()]));
        assert_eq!(
            (&deployment["replicas"], &pod["topologySpreadConstraints"][0]["topologyKey"]),
            (&json!(2), &json!("topology.kubernetes.io/zone"))
        );

        cluster.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"limits.cpu": "100"}}}).to_string());
        cluster.kubectl(r#"patch resourcequota q --subresource=status --type=merge -p {"status":{"hard":{"limits.cpu":"100"},"used":{"limits.cpu":"0"}}}"#);
        cluster.kubectl("create serviceaccount default");
        let create = |spec: &Value| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
            cluster.kubectl_as("admin", "create --dry-run=server -f -", &pod.to_string())
        };
        eventually(
            "the quota",
            || create(&json!({"containers": [{"name": "a", "image": "a"}]})).stderr,
            |it| it.contains("limits.cpu"),
        );
        create(pod).expect(0);

        cluster.kubectl("scale deployment edge --replicas 4");
        cluster.apply(&managed("edge", &format!("{resources}, autoscaling: {{maxReplicas: 6}}")));
        cluster.await_object("hpa edge", |it| it["spec"]["maxReplicas"] == 6);
        assert_eq!(cluster.get("deployment edge")["spec"]["replicas"], 4);
        cluster.apply(&managed("edge", "size: 3"));
        cluster.await_object("hpa edge", Value::is_null);
        for (spec, message) in [
            ("autoscaling: {maxReplicas: 5}", "set `resources.requests.cpu`"),
            ("size: 2, autoscaling: {maxReplicas: 5}", "keep one of the two"),
            ("autoscaling: {minReplicas: 6, maxReplicas: 5}", "`minReplicas` must be"),
        ] {
            assert_contains(&cluster.apply_refused(&managed("other", spec)), &[message]);
        }
    });
}

#[test]
fn a_daemon_set_takes_over_only_once_its_pods_are_ready() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&["--operator-namespaces", "default"]);
        cluster.apply(&managed("edge", "size: 2"));
        cluster.await_object("pdb edge", Value::is_object);
        cluster.apply(&managed("edge", "daemonSet: {hostPorts: true}"));
        let pod = cluster.await_object("daemonset edge", Value::is_object)["spec"]["template"]["spec"].take();
        assert_eq!(pod["containers"][0]["ports"], json!([{"containerPort": 8080, "hostPort": 80, "protocol": "TCP"}]));
        let nodes = |wanted: u8, ready: u8| json!({"desiredNumberScheduled": wanted, "currentNumberScheduled": wanted, "updatedNumberScheduled": wanted, "numberReady": ready, "numberAvailable": ready});
        report(cluster, "daemonset edge", nodes(0, 0));
        cluster.await_condition("envoyfleet edge", "Deployed", "PodsNotCreated");
        report(cluster, "daemonset edge", nodes(2, 1));
        cluster.await_condition("envoyfleet edge", "Deployed", "Deployed");
        assert!(cluster.get("deployment edge").is_object() && cluster.get("pdb edge").is_object());
        report(cluster, "daemonset edge", nodes(2, 2));
        cluster.await_object("deployment edge", Value::is_null);

        cluster.apply(&managed("edge", ""));
        report(
            cluster,
            "deployment edge",
            json!({"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2}),
        );
        cluster.await_object("daemonset edge", Value::is_null);
    });
}

#[test]
fn each_host_port_needs_its_own_target_port() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&["--operator-namespaces", "default"]);
        let with_https = |fields: &str| {
            let ports = format!("[{{name: http, port: 80}}, {{name: https, port: 443, {fields}}}]");
            of_kind("EnvoyFleet", "edge", &format!("daemonSet: {{hostPorts: true}}, service: {{ports: {ports}}}"))
        };
        assert_contains(&cluster.apply_refused(&with_https("")), &["ports[1].targetPort", "give each its own"]);
        cluster.apply(&with_https("targetPort: 8443"));
        let pod = cluster.await_object("daemonset edge", Value::is_object)["spec"]["template"]["spec"].take();
        let ports = items(&pod["containers"][0]["ports"]).map(|it| json!([it["hostPort"], it["containerPort"]]));
        assert_eq!(Value::from_iter(ports), json!([[80, 8080], [443, 8443]]));
    });
}

#[test]
fn a_patch_keeps_what_it_does_not_name() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&[]);
        let spread = "[{topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}, \
            {topologyKey: kubernetes.io/hostname, maxSkew: 2}]";
        let patch = format!("podPatch: {{spec: {{nodeSelector: {{b: new}}, topologySpreadConstraints: {spread}}}}}");
        cluster.apply(&managed("edge", &format!("nodeSelector: {{a: kept, b: old}}, {patch}")));
        let pod = cluster.await_object("deployment edge", Value::is_object)["spec"]["template"]["spec"].take();
        assert_eq!(pod["nodeSelector"], json!({"a": "kept", "b": "new"}));
        let spread = items(&pod["topologySpreadConstraints"])
            .map(|it| json!([it["maxSkew"], it["whenUnsatisfiable"], it["labelSelector"].is_object()]));
        assert_eq!(Value::from_iter(spread), json!([[1, "DoNotSchedule", true], [2, "ScheduleAnyway", true]]));
    });
}

#[test]
fn deployed_tells_of_pods_that_cannot_be_created_or_do_not_become_ready() {
    with_cluster(|cluster| {
        let _gate = cluster.controller(&[]);
        cluster.apply(&managed("edge", ""));
        for (kind, status, reason) in [
            ("ReplicaFailure", "True", "PodsNotCreated"),
            ("Progressing", "False", "PodsNotReady"),
            ("Available", "True", "Deployed"),
            ("Available", "False", "PodsNotReady"),
        ] {
            let of_deployment = json!({"type": kind, "status": status, "message": "exceeded quota", "lastTransitionTime": "2020-01-01T00:00:00Z"});
            report(cluster, "deployment edge", json!({"conditions": [of_deployment]}));
            cluster.await_condition("envoyfleet edge", "Deployed", reason);
            let message = condition(&cluster.get("envoyfleet edge"), "Deployed")["message"].to_string();
            assert_eq!(message.contains("exceeded quota"), reason == "PodsNotCreated", "{message}");
        }
    });
}

#[test]
fn a_patch_is_merged_and_gives_a_tenant_no_rights() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&["--operator-namespaces", "default"]);
        cluster.apply(&namespace("team"));
        let harmless = "podPatch: {metadata: {labels: {team: a}}, spec: {volumes: [{name: tmp, emptyDir: {}}], containers: [{name: envoy, env: [{name: A, value: b}]}]}}, \
            servicePatch: {spec: {loadBalancerSourceRanges: [203.0.113.0/24]}}";
        cluster.apply(&managed("team/edge", harmless));
        assert_eq!(
            cluster.await_object("service edge -n team", Value::is_object)["spec"]["loadBalancerSourceRanges"],
            json!(["203.0.113.0/24"])
        );
        let template = cluster.get("deployment edge -n team")["spec"]["template"].take();
        let names = template["spec"]["containers"][0]["env"].as_array().unwrap().iter().map(|it| text(&it["name"]));
        assert_eq!(
            (Vec::from_iter(names), text(&template["metadata"]["labels"]["team"])),
            (vec!["POD_NAME", "POD_ZONE", "A"], "a")
        );

        for spec in [
            "daemonSet: {}",
            "podPatch: {spec: {containers: [{name: envoy, securityContext: {capabilities: {drop: []}}}]}}",
            "podPatch: {spec: {hostNetwork: true}}",
            "podPatch: {spec: {serviceAccountName: admin}}",
            "podPatch: {spec: {priorityClassName: system-node-critical}}",
            "podPatch: {spec: {volumes: [{name: root, hostPath: {path: /}}]}}",
            "podPatch: {spec: {volumes: [{name: key, secret: {}}]}}",
            "podPatch: {spec: {initContainers: [{name: a, image: a}]}}",
            "podPatch: {spec: {containers: [{name: envoy, securityContext: {privileged: true}}]}}",
            "podPatch: {spec: {containers: [{name: envoy, env: [{name: A, valueFrom: {secretKeyRef: {name: a, key: a}}}]}]}}",
            "servicePatch: {spec: {externalIPs: [203.0.113.7]}}",
        ] {
            assert_contains(&cluster.apply_refused(&managed("team/other", spec)), &["`--operator-namespaces`"]);
            cluster.kubectl_as("admin", "apply --dry-run=server -f -", &managed("other", spec)).expect(0);
        }
        for (spec, message) in [
            ("podPatch: {metadata: {labels: {fleet: public.default}}}", "finds its objects by this label"),
            ("podPatch: {spec: {hostNetwrok: true}}", "hostNetwork"),
            ("servicePatch: {metadata: {name: other}}", "only `labels` and `annotations`"),
            ("servicePatch: {spec: {selector: {a: b}}}", "from `spec.service`"),
        ] {
            assert_contains(&cluster.apply_refused(&managed("other", spec)), &[message]);
        }
    });
}

#[test]
fn a_tenants_gateway_gets_no_host_ports_from_an_operators_class() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let _gate = cluster.controller(&["--operator-namespaces", "default"]);
        let reference = "parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings, namespace: default}";
        let class = of_kind(
            "GatewayClass",
            "shared",
            &format!("controllerName: fleetgate.dev/gateway-controller, {reference}"),
        );
        let settings = |spec: &str| of_kind("EnvoyFleet", "settings", &format!("template: true, {spec}"));
        let gateway =
            of_kind("Gateway", "team/gw", "gatewayClassName: shared, listeners: [{name: a, port: 22, protocol: HTTP}]");
        cluster.apply(&[namespace("team"), settings("daemonSet: {hostPorts: true}"), class, gateway].concat());
        cluster.await_object("gateway gw -n team", |it| it["status"].to_string().contains("spec.daemonSet"));
        assert!(cluster.get("daemonset gw -n team").is_null());
        cluster.apply(&settings("podPatch: {spec: {priorityClassName: edge}}"));
        cluster
            .await_object("deployment gw -n team", |it| it["spec"]["template"]["spec"]["priorityClassName"] == "edge");
    });
}

#[test]
fn generate_leads_to_a_way_of_applying_a_large_api() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&[]);
        cluster.apply(&fleet("edge", 8080, ""));
        let info = json!({"title": "large", "version": "1", "description": "words ".repeat(100_000)});
        let document = json!({"openapi": "3.0.0", "info": info, "paths": {"/": {"get": {}}}}).to_string();
        let generated =
            beside(&[("api.json", &document)], &["generate", "api.json", "--upstream", "192.0.2.10:80"]).expect(0);
        assert_contains(&generated.stderr, &["`kubectl apply --server-side`"]);
        cluster.kubectl_as("admin", "apply -f -", &generated.stdout).expect(1);
        cluster.kubectl_as("admin", "apply --server-side -f -", &generated.stdout).expect(0);
        cluster.await_condition("api large", "Accepted", "Accepted");
    });
}
