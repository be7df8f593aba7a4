//! Gateway API in a cluster. The conformance suite covers much more of its status.

use serde_json::json;

use super::*;

const HTTP: &str = "{name: http, port: 80, protocol: HTTP}";

/// Each entry as its controller, its parent, and the reasons of its conditions.
fn entries(list: &Value) -> Vec<String> {
    let shown = |entry: &Value| {
        let reasons: Vec<_> = entry["conditions"].as_array().unwrap().iter().map(|it| text(&it["reason"])).collect();
        let parent = entry.get("parentRef").unwrap_or(&entry["ancestorRef"]);
        format!("{} {} {}", &text(&entry["controllerName"])[..5], text(&parent["name"]), reasons.join(" "))
    };
    list.as_array().into_iter().flatten().map(shown).collect()
}

/// Pitfall 26.
#[test]
fn crds_that_come_later_are_noticed_and_each_parent_has_its_own_status() {
    with_cluster(|cluster| {
        let gate = cluster.admitting_controller(&[]);
        cluster.install_gateway_crds();
        let foreign = of_kind("GatewayClass", "other", "controllerName: other.test/c")
            + &of_kind("Gateway", "theirs", &format!("gatewayClassName: other, listeners: [{HTTP}]"));
        let route = |parents: &str, rules: &str| attached("HTTPRoute", "r", parents, "", rules);
        let (backend, all) = (backend("web"), "{name: one}, {name: theirs}, {name: two, sectionName: absent}");
        cluster.apply(
            &[gateway_class(), gateway("one", HTTP, ""), gateway("two", HTTP, ""), foreign, route(all, "{$web}")]
                .concat(),
        );
        let await_parents =
            |wanted: &[&str]| _ = cluster.await_object("httproute r", |it| entries(&it["status"]["parents"]) == wanted);
        await_parents(&["fleet one Accepted BackendNotFound", "fleet two NoMatchingParent BackendNotFound"]);

        let condition = json!({"type": "Accepted", "status": "True", "reason": "Theirs", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let theirs =
            json!({"controllerName": "other.test/c", "parentRef": {"name": "theirs"}, "conditions": [condition]});
        cluster.kubectl(&format!(
            "patch httproute r --subresource=status --type=json -p {}",
            json!([{"op": "add", "path": "/status/parents/1", "value": theirs}])
        ));
        let bad = "{$web}, {matches: [{path: {type: RegularExpression, value: '('}}], $web}";
        cluster.apply(&(backed_service("web", &backend) + &route("{name: one}, {name: theirs}", bad)));
        await_parents(&["fleet one Accepted ResolvedRefs UnsupportedValue", "other theirs Theirs"]);
        cluster.await_object("gateway one", |it| it["status"]["listeners"][0]["attachedRoutes"] == 1);

        let policy = "targetRefs: [{group: '', kind: Service, name: web}], validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: ConfigMap, name: roots}]}";
        cluster.apply(&of_kind("BackendTLSPolicy", "p", policy));
        let await_policy = |wanted: &[&str]| {
            _ = cluster.await_object("backendtlspolicy p", |it| entries(&it["status"]["ancestors"]) == wanted)
        };
        await_policy(&["fleet one NoValidCACertificate InvalidCACertificateRef"]);
        cluster.apply(&document(
            "ConfigMap",
            "roots",
            "",
            &format!("data: {}", json!({"ca.crt": Authority::new("ca").pem()})),
        ));
        await_policy(&["fleet one Accepted ResolvedRefs"]);

        cluster.apply(&route("{name: theirs}", "{$web}"));
        await_parents(&["other theirs Theirs"]);
        await_policy(&[]);
        cluster.await_condition("gatewayclass fleetgate", "Accepted", "Accepted");
        assert_eq!(cluster.get("gateway theirs")["status"]["conditions"][0]["status"], "Unknown");
        assert!(cluster.get("deployment theirs").is_null() && gate.metric("fleetgate_fleets") == 2);
        assert_contains(&cluster.apply_refused(&fleet("one", 1, "")), &["a Gateway has the id"]);
    });
}

#[test]
fn a_gateway_takes_its_workload_from_a_template_and_can_be_left_unmanaged() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let gate = cluster.admitting_controller(&[]);
        let name = "1.a-name-that-is-too-long-for-a-label-once-its-namespace-is-added";
        let infrastructure = "infrastructure: {labels: {team: a}, parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings}}";
        let (backend, what) = (backend("web"), format!("gateway {name}"));
        let route = attached("HTTPRoute", "r", &format!("{{name: {name}}}"), "", "{$web}");
        cluster.apply(
            &[gateway_class(), gateway(name, HTTP, infrastructure), backed_service("web", &backend), route].concat(),
        );
        cluster.await_condition(&what, "Accepted", "InvalidParameters");

        cluster.apply(&of_kind("EnvoyFleet", "settings", "template: true, size: 3, service: {type: NodePort}"));
        let deployment = cluster.await_object(&format!("deployment {name}"), |it| it["spec"]["replicas"] == 3);
        assert_eq!(
            json!([
                deployment["metadata"]["ownerReferences"][0]["kind"],
                deployment["spec"]["template"]["metadata"]["labels"]["team"]
            ]),
            json!(["Gateway", "a"])
        );
        let service =
            cluster.await_object("service -l team=a", |it| it["items"][0].is_object())["items"][0]["spec"].take();
        assert_eq!(json!([service["type"], service["ports"][0]["targetPort"]]), json!(["NodePort", 10_080]));
        assert!(cluster.get("deployment settings").is_null() && gate.metric("fleetgate_fleets") == 1);

        let settings = format!(
            "template: true, managed: false, external: {{hostname: a.test}}, controlPlane: {{port: {}}}",
            gate.xds_port()
        );
        cluster.apply(&of_kind("EnvoyFleet", "settings", &settings));
        let call = format!("bootstrap --kube --fleet {name}.default --admin-port 19000");
        let envoy = Envoy::from_text(
            &run(cluster.command(env!("CARGO_BIN_EXE_fleetgate"), "admin").args(call.split(' '))).expect(0).stdout,
            10_080,
            19000,
            1,
        );
        envoy.expect("h/", "web");
        cluster.await_condition(&what, "Programmed", "Programmed");
        assert_eq!(cluster.get(&what)["status"]["addresses"], json!([{"type": "Hostname", "value": "a.test"}]));
    });
}
