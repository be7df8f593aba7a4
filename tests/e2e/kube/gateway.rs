//! These tests cover Gateway API in a cluster. The conformance suite checks many more status conditions.

use serde_json::json;

use super::*;

const HTTP: &str = "{name: http, port: 80, protocol: HTTP}";

/// Formats each status entry as its controller, its parent and the reasons of its conditions.
fn entries(list: &Value) -> Vec<String> {
    let shown = |entry: &Value| {
        let reasons: Vec<_> = entry["conditions"].as_array().unwrap().iter().map(|it| text(&it["reason"])).collect();
        let parent = entry.get("parentRef").unwrap_or(&entry["ancestorRef"]);
        format!("{} {} {}", &text(&entry["controllerName"])[..5], text(&parent["name"]), reasons.join(" "))
    };
    list.as_array().into_iter().flatten().map(shown).collect()
}

#[test]
fn gateway_api_crds_installed_later_are_watched_and_each_parent_has_its_own_status() {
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

#[test]
fn a_new_replica_serves_a_gateway_whose_class_and_parameters_were_deleted() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let (mut gate, backend) = (cluster.controller(&[]), backend("web"));
        let settings =
            of_kind("EnvoyFleet", "settings", "template: true, managed: false, paths: {mergeSlashes: false}");
        let reference = "parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings, namespace: default}";
        let class = settings + &gateway_class().replace("controllerName", &format!("{reference}, controllerName"));
        let routes = backed_service("web", &backend) + &http_route("r", "h", "{$web}");
        cluster.apply(&[class.clone(), gateway("gw", HTTP, ""), routes].concat());
        let envoy = gate.envoy("gw.default", 10_080, Protocol::Delta);
        envoy.expect("h/", "web");
        let load = Load::start(&envoy, "h/");
        let await_records = |count: usize| {
            cluster.await_object("leases -l fleetgate.dev/gateway", |it| it["items"].as_array().unwrap().len() == count)
        };
        await_records(1);

        cluster.kubectl("delete envoyfleet settings");
        let told = cluster.await_condition("gateway gw", "ResolvedRefs", "InvalidParameters");
        assert_contains(text(&told["message"]), &["default/settings", "is still served"]);
        gate.process.signal("TERM");
        gate.process.await_exit();
        cluster.kubectl("delete gatewayclass fleetgate");
        gate.restart();
        cluster.await_condition("gateway gw", "ResolvedRefs", "GatewayClassNotFound");
        cluster.apply(&http_route("more", "new", "{$web}"));
        assert_eq!(envoy.expect("new//x", "web").json()["path"], "//x");
        cluster.await_condition("gateway gw", "Programmed", "Programmed");

        cluster.apply(&class);
        cluster.await_condition("gateway gw", "ResolvedRefs", "ResolvedRefs");
        load.assert_only(&["web"]);
        cluster.kubectl("delete gateway gw");
        await_records(0);
    });
}

#[test]
fn the_status_fits_its_crd_and_reports_overlaps_conflicts_and_unsupported_protocols() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let _gate = cluster.controller(&[]);
        let with_listeners = |hostnames: [&str; 3]| {
            let tls = "port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: c}]}";
            let listeners = [0, 1, 2].map(|n| format!("{{name: l{n}, hostname: '{}', {tls}}}", hostnames[n]));
            gateway("gw", &format!("{}, {HTTP}", listeners.join(", ")), "addresses: [{value: 198.51.100.20}]")
        };
        let route = |kind, name, host, rules| attached(kind, name, "{name: gw, sectionName: http}", host, rules);
        let policy = "targetRefs: [{group: '', kind: Service, name: web, sectionName: htp}], validation: {hostname: a, \
                      caCertificateRefs: [{group: '', kind: Secret, name: ca}]}";
        let ca = Authority::new("ca");
        let manifests = [
            gateway_class(),
            ca.issue(&["*.a.test"]).secret("c") + &ca.secret("ca"),
            with_listeners(["x.a.test", "b.test", "*.a.test"]),
            service("web") + &service("wss").replace("port: 80", "port: 80, appProtocol: kubernetes.io/wss"),
            route("GRPCRoute", "first", "o.test", "{$web}"),
            route("HTTPRoute", "second", "o.test", "{}"),
            route("HTTPRoute", "wss", "w.test", "{$wss}"),
            route(
                "HTTPRoute",
                "unsound",
                "u.test",
                "{filters: [{type: ExtensionRef, extensionRef: {group: a, kind: A, name: a}}]}",
            ),
            of_kind("BackendTLSPolicy", "p", policy),
        ];
        cluster.apply(&manifests.concat());
        for (what, list, entry) in [
            ("httproute second", "parents", "fleet gw HostnameConflict ResolvedRefs"),
            ("httproute wss", "parents", "fleet gw Accepted UnsupportedProtocol"),
            ("backendtlspolicy p", "ancestors", "fleet gw TargetNotFound ResolvedRefs"),
        ] {
            cluster.await_object(what, |it| entries(&it["status"][list]) == [entry]);
        }
        cluster.await_object("gateway gw", |it| it["status"]["listeners"][3]["attachedRoutes"] == 2);

        let await_overlaps = |wanted: [bool; 4]| {
            cluster.await_object("gateway gw", |it| {
                [0, 1, 2, 3].map(|n| it["status"]["listeners"][n].to_string().contains("OverlappingTLSConfig"))
                    == wanted
            })
        };
        await_overlaps([true, false, true, false]);
        cluster.apply(&with_listeners(["x.a.test", "b.test", "y.a.test"]));
        await_overlaps([false; 4]);

        let ingress: Vec<_> = (1..=20).map(|n| json!({"ip": format!("198.51.100.{n}")})).collect();
        let patch = json!({"status": {"loadBalancer": {"ingress": ingress}}});
        cluster.kubectl(&format!("patch service gw --subresource=status --type=merge -p {patch}"));
        let shown = cluster.await_object("gateway gw", |it| it["status"]["addresses"][15].is_object());
        assert_eq!(shown["status"]["addresses"][0]["value"], "198.51.100.20");
    });
}

#[test]
fn gateway_apis_kinds_get_warnings_and_no_denial() {
    with_cluster(|cluster| {
        cluster.install_gateway_crds();
        let _gate = cluster.admitting_controller(&[]);
        cluster.apply(&gateway_class());
        cluster.await_condition("gatewayclass fleetgate", "Accepted", "Accepted");
        let listener = "{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: lost}]}}";
        assert_contains(
            &cluster.apply(&gateway("gw", listener, "")),
            &["Warning", "Secret default/lost does not exist"],
        );
        cluster.await_object("gateway gw", |it| it["status"]["listeners"].is_array());
        let rules = "{matches: [{path: {type: RegularExpression, value: '/('}}], $web}";
        assert_contains(&cluster.apply(&http_route("ours", "a.test", rules)), &["Warning", "cannot be used"]);
        assert!(!cluster.apply(&attached("HTTPRoute", "theirs", "{name: other}", "a.test", rules)).contains("Warning"));
    });
}

#[test]
fn a_cluster_with_the_crds_of_v1_5_serves_its_routes() {
    with_cluster(|cluster| {
        cluster.install_crds_in("OLDER_GATEWAY_CRDS");
        let (gate, backend, port) = (cluster.admitting_controller(&[]), backend("a"), free_port());
        let listener = format!("{{name: http, port: {port}, protocol: HTTP}}");
        cluster.apply(
            &(gateway_class()
                + &gateway("gw", &listener, "")
                + &backed_service("web", &backend)
                + &http_route("r", "a.test", "{$web}")),
        );
        cluster.await_condition("gatewayclass fleetgate", "Accepted", "Accepted");
        let envoy = gate.envoy("gw.default", port, Protocol::Delta);
        envoy.expect("a.test/", "a");
        gate.ask(&["status", "--wait"]).expect(0);
    });
}
