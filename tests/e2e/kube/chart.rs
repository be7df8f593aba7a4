//! These tests cover the values of the Helm chart.

use std::process::Command;

use serde_json::json;

use super::{install::start_controller, *};

fn template(values: &Value) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let flags = ["template", "fleetgate", "--namespace", "fleetgate-system", "--kube-version", "1.34", "--values"];
    run(Command::new("helm").args(flags).arg(file.path()).arg(in_repository("deploy/chart")))
}

fn objects(manifests: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(manifests).unwrap()
}

#[test]
fn with_every_value_set_the_objects_are_accepted_and_never_differ_from_their_manifests() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = json!({
        "image": "old.test:5000/team/fleetgate:1",
        "images": {"fleetgate": {"registry": "mirror.test", "digest": digest}, "envoy": {"registry": "mirror.test/"}, "rateLimitStore": {"digest": digest}},
        "commonLabels": {"team": "edge", "app.kubernetes.io/name": "ignored"},
        "podLabels": {"tier": "control"},
        "priorityClassName": "important",
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]}},
        "topologySpreadConstraints": [{"topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}],
        "extraEnv": [{"name": "FLEETGATE_MAX_STREAMS", "value": "5"}],
        "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
        "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        "rateLimit": {"enabled": true},
        "monitoring": {"dashboard": {"enabled": true}},
        "networkPolicy": {"enabled": true, "xdsFrom": [{"namespaceSelector": {}}]},
    });
    let manifests = template(&values).expect(0).stdout;
    assert_eq!(manifests, template(&values).stdout);
    assert!(objects(&manifests).iter().all(|it| it["metadata"]["labels"]["team"] == "edge"));
    with_cluster(|cluster| {
        cluster.apply(&namespace("fleetgate-system"));
        cluster.kubectl_as("admin", "apply --server-side -f -", &manifests).expect(0);
        let gate = start_controller(cluster);
        cluster.await_admission(&gate, "default");
        cluster.kubectl_as("admin", "diff --server-side -f -", &manifests).expect(0);

        let pod = cluster.get("deployment fleetgate -n fleetgate-system")["spec"]["template"]["spec"].take();
        let spread = &pod["topologySpreadConstraints"][0];
        assert_eq!(spread["labelSelector"]["matchLabels"], json!({"app.kubernetes.io/name": "fleetgate"}));
        assert_eq!(
            (text(&spread["whenUnsatisfiable"]), text(&pod["priorityClassName"])),
            ("DoNotSchedule", "important")
        );
        cluster.apply(&of_kind("EnvoyFleet", "edge", "service: {ports: [{port: 80}]}"));
        let of_fleet = cluster.await_object("deployment edge", Value::is_object)["spec"]["template"]["spec"].take();
        let image = text(&of_fleet["containers"][0]["image"]).strip_prefix("mirror.test/").unwrap();
        assert_contains(&run(&mut fleetgate(&["serve", "--help"])).stdout, &[&format!("{image}]")]);
        assert_eq!(of_fleet["containers"][1]["image"], format!("mirror.test/team/fleetgate:1@{digest}"));
    });
}

#[test]
fn the_monitors_select_the_pods_and_the_rules_and_the_dashboard_are_the_tested_ones() {
    let enabled = json!({"enabled": true, "labels": {"release": "prometheus"}});
    let monitoring =
        json!({"serviceMonitor": enabled, "podMonitor": enabled, "prometheusRule": enabled, "dashboard": enabled});
    let all = objects(&template(&json!({"monitoring": monitoring})).expect(0).stdout);
    let of = |kind: &str| all.iter().find(|it| it["kind"] == kind).unwrap();
    let file = |name: &str| fs::read_to_string(in_repository("deploy/monitoring").join(name)).unwrap();
    assert_eq!(of("PrometheusRule")["spec"], objects(&file("alerts.yaml"))[0]);
    assert_eq!(of("ConfigMap")["data"]["fleetgate.json"], file("dashboard.json"));
    assert_eq!(of("ServiceMonitor")["spec"]["selector"]["matchLabels"], of("Service")["metadata"]["labels"]);
    assert_eq!(of("PodMonitor")["metadata"]["labels"]["release"], "prometheus");
}

#[test]
fn a_misspelt_or_mistyped_value_is_refused() {
    for (values, field) in [
        (json!({"replica": 3}), "replica"),
        (json!({"logLevel": "inof"}), "logLevel"),
        (json!({"resources": {"limts": {"cpu": 1}}}), "limts"),
        (json!({"images": {"envoy": {"digest": "latest"}}}), "digest"),
        (json!({"watchNamespaces": "shop"}), "watchNamespaces"),
    ] {
        assert_contains(&template(&values).expect(1).stderr, &[field]);
    }
}
