//! These tests cover the Deployment, Service, ConfigMap and PodDisruptionBudget of a managed fleet.

use serde_json::json;

use super::*;

fn managed(name: &str, spec: &str) -> String {
    document("EnvoyFleet", name, "", &format!("spec: {{{spec}}}"))
}

const PLAIN: &str = "service: {type: ClusterIP, ports: [{name: http, port: 80, targetPort: http}]}";

fn kusk_labels(component: &str) -> Value {
    json!({
        "fleet": "edge.default",
        "app.kubernetes.io/name": "kusk-gateway-envoy-fleet",
        "app.kubernetes.io/instance": "edge",
        "app.kubernetes.io/component": component,
        "app.kubernetes.io/part-of": "kusk-gateway",
        "app.kubernetes.io/managed-by": "kusk-gateway-manager",
        "app.kubernetes.io/created-by": "kusk-gateway-manager",
    })
}

fn ports(service: &Value) -> Value {
    service["spec"]["ports"].as_array().into_iter().flatten().map(|it| json!([it["port"], it["targetPort"]])).collect()
}

#[test]
fn a_pod_is_ready_only_with_its_routes_hides_its_admin_port_and_drains() {
    with_cluster(|cluster| {
        let link = Link::to(1);
        link.cut();
        let gate =
            cluster.controller(&["--xds-advertise", &link.address.to_string(), "--validator-image", "fleetgate:test"]);
        let backend = backend("site");
        cluster.apply(
            &[managed("edge", PLAIN), site_of_service("site", "*", "web"), backed_service("web", &backend)].concat(),
        );
        let (envoy, pod) = start_pod(cluster, "edge");
        let probe = &pod["containers"][0]["readinessProbe"]["httpGet"];
        let from_outside =
            |path: &str| request("GET", &format!("http://192.0.2.1:{}{path}", probe["port"]), &[]).status;
        eventually("Envoy to start", || envoy.admin("/ready").status, |status| *status == 503);
        assert_eq!(from_outside(text(&probe["path"])), 0);

        link.lead_to(gate.xds_port());
        link.mend();
        eventually("the probe", || from_outside(text(&probe["path"])), |status| *status == 200);
        envoy.assert(&[("h/", "site")]);
        assert_eq!(gate.status()["envoys"][0]["id"], "pod-1");
        assert_eq!(from_outside("/config_dump"), 404);
        let listening = run(std::process::Command::new("ss").args([
            "--no-header",
            "--tcp",
            "--listening",
            "--numeric",
            "--processes",
        ]))
        .expect(0)
        .stdout;
        assert_eq!(listening.matches(&format!("pid={},", envoy.process.id())).count(), 2, "{listening}");

        let load = Load::start(&envoy, "h/");
        let sidecar =
            Process::start(fleetgate(&[]).args(pod["containers"][1]["args"].as_array().unwrap().iter().map(text)));
        sidecar.await_line("waiting");
        assert_eq!(envoy.get("h/").header("connection"), None);
        sidecar.signal("TERM");
        sidecar.await_line("Envoy is draining");
        assert_eq!(envoy.get("h/").header("connection"), Some("close"));
        load.assert_only(&["site"]);
        assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"], 25);
    });
}

#[test]
fn every_field_is_honoured_and_drift_is_repaired() {
    with_cluster(|cluster| {
        // With this label, the API server warns of a Deployment whose pods break the restricted Pod Security Standard.
        cluster.kubectl("label namespace default pod-security.kubernetes.io/warn=restricted");
        let _gate = cluster.admitting_controller(&["--validator-image", "fleetgate:test"]);
        let scheduling = json!({
            "nodeSelector": {"pool": "edge"},
            "tolerations": [{"key": "edge", "operator": "Exists"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": {}}]}},
            "terminationGracePeriodSeconds": 90,
        });
        let service = "service: {type: LoadBalancer, loadBalancerIP: 192.0.2.99, externalTrafficPolicy: Local, annotations: {lb: 'yes'},
            ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 443, targetPort: 443, nodePort: 30443}, {name: c, port: 81}]}";
        let fields = format!(
            "{}, {service}, image: 'envoy:v1.38.0', annotations: {{team: edge}}, resources: {{limits: {{cpu: 1}}}}",
            scheduling.to_string().trim_start_matches('{').strip_suffix('}').unwrap()
        );
        cluster.apply(&managed("edge", &format!("size: 3, {fields}")));
        cluster.await_condition("envoyfleet edge", "Deployed", "Deployed");

        let [deployment, service, config_map, budget] =
            ["deployment", "service", "configmap", "pdb"].map(|kind| cluster.get(&format!("{kind} edge")));
        let uid = cluster.get("envoyfleet edge")["metadata"]["uid"].take();
        for (object, component) in
            [(&deployment, "envoy"), (&service, "envoy-svc"), (&config_map, "envoy-config"), (&budget, "envoy")]
        {
            assert_eq!(
                (&object["metadata"]["labels"], &object["metadata"]["ownerReferences"][0]["uid"]),
                (&kusk_labels(component), &uid)
            );
        }
        let (template, envoy) =
            (&deployment["spec"]["template"], &deployment["spec"]["template"]["spec"]["containers"][0]);
        scheduling.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&template["spec"][field], value));
        assert_eq!(
            json!([
                deployment["spec"]["replicas"],
                template["metadata"]["annotations"]["team"],
                envoy["image"],
                envoy["resources"]["limits"],
                envoy["securityContext"]["readOnlyRootFilesystem"]
            ]),
            json!([3, "edge", "envoy:v1.38.0", {"cpu": "1"}, true])
        );
        let spec = &service["spec"];
        assert_eq!(
            json!([
                ports(&service),
                spec["ports"][1]["nodePort"],
                spec["loadBalancerIP"],
                spec["externalTrafficPolicy"],
                service["metadata"]["annotations"],
                spec["selector"]
            ]),
            json!([[[80, 8080], [443, 443], [81, 8080]], 30443, "192.0.2.99", "Local", {"lb": "yes"}, kusk_labels("envoy")])
        );
        assert_contains(text(&config_map["data"]["envoy-config.yaml"]), &["fleetgate.default.svc"]);
        let copy = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "copy"}, "spec": deployment["spec"]});
        assert_eq!(cluster.kubectl_as("admin", "create --dry-run=server -f -", &copy.to_string()).expect(0).stderr, "");

        cluster.kubectl(r#"patch service edge --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"hostname":"lb.test"}]}}}"#);
        cluster.await_object("envoyfleet edge", |fleet| {
            fleet["status"]["addresses"] == json!([{"type": "Hostname", "value": "lb.test"}])
        });

        cluster.kubectl("set image deployment/edge envoy=other");
        cluster.kubectl(r#"patch service edge -p {"spec":{"ports":[{"name":"admin","port":19000}]}}"#);
        cluster.kubectl("delete configmap/edge pdb/edge");
        cluster.await_object("deployment edge", |it| it["spec"] == deployment["spec"]);
        cluster.await_object("service edge", |it| it["spec"] == service["spec"]);
        cluster.await_object("configmap edge", |it| it["data"] == config_map["data"]);
        cluster.await_object("pdb edge", Value::is_object);

        // Without `size`, the controller keeps the current replica count and lets others change it.
        cluster.apply(&managed("edge", &fields));
        cluster.await_condition("envoyfleet edge", "Deployed", "Deployed");
        assert_eq!(cluster.get("deployment edge")["spec"], deployment["spec"]);
        cluster.kubectl("scale deployment edge --replicas=1");
        cluster.await_object("pdb edge", Value::is_null);
        cluster.apply(&managed("edge", &format!("{fields}, controlPlane: {{host: elsewhere.test}}")));
        let rolled =
            cluster.await_object("deployment edge", |it| it["spec"]["template"]["metadata"] != template["metadata"]);
        assert_eq!(rolled["spec"]["replicas"], 1);
    });
}

#[test]
fn kusks_workload_is_adopted_and_an_unrelated_one_is_left_alone() {
    with_cluster(|cluster| {
        let spec = |image: &str| format!("size: 2, image: '{image}', {PLAIN}");
        cluster.apply(&[managed("edge", &spec("envoyproxy/envoy:v1.20.0")), managed("shop", PLAIN)].concat());
        let owner = json!({"apiVersion": "gateway.kusk.io/v1alpha1", "kind": "EnvoyFleet", "name": "edge", "controller": true, "uid": cluster.get("envoyfleet edge")["metadata"]["uid"]});
        let container = json!({"name": "envoy", "image": "envoyproxy/envoy:v1.20.0", "command": ["/bin/sh", "-c"],
            "ports": [{"name": "http", "containerPort": 8080}, {"name": "admin", "containerPort": 19000}],
            "volumeMounts": [{"name": "envoy-config", "mountPath": "/etc/envoy/envoy.yaml", "subPath": "envoy-config.yaml"}]});
        let pod =
            json!({"containers": [container], "volumes": [{"name": "envoy-config", "configMap": {"name": "edge"}}]});
        for (version, kind, component, field, content) in [
            (
                "apps/v1",
                "Deployment",
                "envoy",
                "spec",
                json!({"replicas": 2, "selector": {"matchLabels": kusk_labels("envoy")}, "template": {"metadata": {"labels": kusk_labels("envoy")}, "spec": pod}}),
            ),
            (
                "v1",
                "Service",
                "envoy-svc",
                "spec",
                json!({"selector": kusk_labels("envoy"), "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}),
            ),
            ("v1", "ConfigMap", "envoy-config", "data", json!({"envoy-config.yaml": "node: {}"})),
        ] {
            let metadata = json!({"name": "edge", "labels": kusk_labels(component), "ownerReferences": [owner]});
            let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, field: content});
            cluster.kubectl_as("admin", "create --field-manager=manager -f -", &object.to_string()).expect(0);
        }
        cluster.apply(&service("shop"));
        let stored =
            || ["deployment edge", "configmap edge", "service edge", "service shop"].map(|what| cluster.get(what));
        let before = stored();

        let gate = cluster.controller(&[]);
        assert_contains(
            text(&cluster.await_condition("envoyfleet edge", "Deployed", "EnvoyTooOld")["message"]),
            &["v1.20.0", "1.36"],
        );
        assert_contains(
            text(&cluster.await_condition("envoyfleet shop", "Deployed", "NameTaken")["message"]),
            &["Service default/shop"],
        );
        assert_eq!(
            (stored(), cluster.get("deployment shop"), &cluster.get("envoyfleet shop")["status"]["state"]),
            (before.clone(), Value::Null, &json!("Failed"))
        );

        let advertised = format!("controlPlane: {{host: 127.0.0.1, port: {}}}", gate.xds_port());
        cluster.apply(&managed("edge", &format!("{}, {advertised}", spec("docker.io/envoyproxy/envoy:v1.23.1"))));
        cluster.await_condition("envoyfleet edge", "Deployed", "Deployed");
        let [deployment, _, service, _] = stored();
        assert_eq!(
            [&deployment["metadata"]["uid"], &service["spec"]["clusterIP"]],
            [&before[0]["metadata"]["uid"], &before[2]["spec"]["clusterIP"]]
        );
        let envoy = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(envoy["image"], "envoyproxy/envoy:v1.40.2");
        assert_eq!(["ports", "volumeMounts"].map(|field| envoy[field].as_array().unwrap().len()), [1, 1]);
        start_pod(cluster, "edge").0.expect("h/", "404");

        cluster.kubectl("delete service shop");
        cluster.await_condition("envoyfleet shop", "Deployed", "Deployed");
    });
}

#[test]
fn an_unmanaged_fleet_gets_no_workload_and_its_bootstrap_comes_from_the_cluster() {
    with_cluster(|cluster| {
        let gate = cluster.controller(&[]);
        let (backend, port, admin) = (backend("site"), free_port(), free_port());
        cluster.apply(
            &[
                fleet("edge", port, &format!("controlPlane: {{port: {}}}", gate.xds_port())),
                site("site", "*", &backend),
            ]
            .concat(),
        );
        let bootstrap = |args: &[&str]| {
            run(cluster.command(env!("CARGO_BIN_EXE_fleetgate"), "admin").args(["bootstrap", "--kube"]).args(args))
        };
        assert!(!bootstrap(&["--fleet", "edge.default"]).expect(0).stdout.contains("admin"));
        assert_contains(&bootstrap(&["--fleet", "egde.default"]).expect(1).stderr, &["no EnvoyFleet default/egde"]);

        let config = bootstrap(&["--fleet", "edge.default", "--admin-port", &admin.to_string()]).expect(0).stdout;
        let envoy = Envoy::from_text(&config, port, admin, 1);
        envoy.expect("h/", "site");
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");
        assert_eq!(["deployment edge", "service edge"].map(|what| cluster.get(what)), [Value::Null, Value::Null]);
    });
}
