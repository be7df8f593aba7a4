//! These tests cover fleetgate's CRDs, and the upgrade from Kusk's CRDs.

use serde_json::json;

use super::*;

/// Returns a stand-in for one of Kusk's CRDs, with the same names and a schema that preserves every field.
fn old_crd(kind: &str, plural: &str) -> String {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": "gateway.kusk.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let metadata = json!({"name": format!("{plural}.gateway.kusk.io")});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
    )
}

#[test]
fn kusks_objects_survive_the_upgrade_whole_and_can_be_deleted() {
    with_bare_cluster(|cluster| {
        cluster.apply(
            &[old_crd("EnvoyFleet", "envoyfleet"), old_crd("API", "apis"), old_crd("StaticRoute", "staticroutes")]
                .concat(),
        );
        cluster.kubectl("wait --for=condition=Established crd --all");
        let finalized = |kind, finalizer: &str, spec: &str| {
            document(kind, "old", &format!("finalizers: [gateway.kusk.io/{finalizer}]"), &format!("spec: {{{spec}}}"))
        };
        let documents = [
            finalized("EnvoyFleet", "envoyfleetfinalizer", "size: 1, agent: {image: agent, resources: {limits: {cpu: 1}}},
                resources: {requests: {cpu: 1, memory: 64Mi}}, service: {type: NodePort, ports: [{port: 80, targetPort: http}]},
                tls: {tlsSecrets: [{secretRef: a, namespace: b}], https_redirect_hosts: [a.test], cipherSuites: [AES128-SHA]}"),
            finalized("API", "apifinalizer", "fleet: {name: old, namespace: default}, spec: 'openapi: 3.0.0'"),
            finalized("StaticRoute", "srfinalizer", "auth: {scheme: oauth2, oauth2: {credentials: {client_id: a}}}, paths: {/: {
                get: {redirect: {port_redirect: 0, response_code: 0, scheme_redirect: '', path_redirect: /a}},
                put: {route: {path: {rewrite: {pattern: a, substitution: ''}}, upstream: {rewrite: {}, host: {hostname: h, port: 1, weight: 0}}}}}}"),
        ];
        cluster.apply(&documents.concat());
        let specs =
            || ["envoyfleet", "api", "staticroute"].map(|kind| cluster.get(&format!("{kind} old"))["spec"].take());
        let before = specs();

        cluster.install_crds();
        let _gate = cluster.admitting_controller(&[]);
        cluster.await_condition("staticroute old", "Accepted", "Invalid");
        cluster.await_condition("envoyfleet old", "Deployed", "Deployed");
        cluster.kubectl("label envoyfleet/old api/old staticroute/old rewritten=yes");
        assert_eq!(specs(), before);

        // kubectl caches the resource names that it saw before, and this command refreshes that cache.
        cluster.kubectl("api-resources");
        assert_contains(&cluster.kubectl("get envoyfleets"), &["SIZE", "ROUTES", "ACCEPTED", "PROGRAMMED"]);
        assert_contains(&cluster.kubectl("get staticroutes"), &["FLEET", "ACCEPTED", "PROGRAMMED", "old.default"]);
        cluster.kubectl("delete --timeout=30s envoyfleet/old api/old staticroute/old");
    });
}

#[test]
fn the_crd_schemas_refuse_invalid_objects_without_a_webhook() {
    with_cluster(|cluster| {
        let host = "host: {hostname: h, port: 1}";
        let operation = |text: &str| route("r", &format!("paths: {{/: {{get: {text}}}}}"));
        for (manifest, cause) in [
            (route("r", ""), "exactly one of `paths` and `upstream`"),
            (
                route("r", &format!("upstream: {{{host}, service: {{name: a, namespace: b, port: 1}}}}")),
                "exactly one of `service` and `host`",
            ),
            (route("r", &format!("upstream: {{{host}, rewrite: {{substitution: a}}}}")), "needs a pattern"),
            (route("r", &format!("hosts: [a, a], upstream: {{{host}}}")), "Duplicate value"),
            (route("r", "upstream: {host: {hostname: h, port: 65536}}"), "less than or equal to 65535"),
            (operation("{}"), "add `route` or `redirect`"),
            (operation("{redirect: {path_redirect: /, rewrite_regex: {pattern: a}}}"), "exclude each other"),
            (operation("{redirect: {response_code: 200}}"), "supported values"),
            (operation(&format!("{{route: {{upstream: {{{host}}}, qos: {{retries: 256}}}}}}")), "255"),
            (document("EnvoyFleet", "f", "", "spec: {}"), "a managed fleet needs `service`"),
            (fleet("f", 1, "size: 0"), "greater than or equal to 1"),
            (fleet("f", 1, "ipFamily: IPv5"), "supported values"),
            (fleet("f", 1, "controlPlane: {host: 'a.test:443'}"), "should match"),
            (fleet("f", 1, "controlPlane: {host: 'https://a.test'}"), "should match"),
            (fleet("f", 1, "controlPlane: {authentications: []}"), "at least 1"),
            (fleet("f", 1, "controlPlane: {authentications: [mtls, mtls]}"), "Duplicate value"),
            (fleet("f", 1, "controlPlane: {authentications: [password]}"), "supported values"),
            (document("CustomDomain", "d", "", "spec: {domain: a.test}"), "spec.certificate: Required"),
        ] {
            assert_contains(&cluster.apply_refused(&manifest), &[cause]);
        }
        let explained = || cluster.try_kubectl("explain staticroute.spec.upstream.rewrite").stdout;
        eventually("the descriptions", explained, |shown| shown.contains("An RE2 regex"));
    });
}

#[test]
fn a_stored_object_that_breaks_a_rule_of_its_crd_gets_a_status_and_can_be_deleted() {
    with_bare_cluster(|cluster| {
        cluster.apply(&[old_crd("EnvoyFleet", "envoyfleet"), old_crd("StaticRoute", "staticroutes")].concat());
        cluster.kubectl("wait --for=condition=Established crd --all");
        let specs = ["upstraem: {}", "upstream: 5", "paths: {/: {get: {rout: {}}}}"];
        for (n, spec) in specs.iter().enumerate() {
            let finalizer = "finalizers: [gateway.kusk.io/srfinalizer]";
            cluster.apply(&document("StaticRoute", &format!("r{n}"), finalizer, &format!("spec: {{{spec}}}")));
        }
        cluster.apply(
            &(of_kind("EnvoyFleet", "odd", "routeSelector: {matchLabels: {a: b}}, servise: {}")
                + &fleet("edge", 8080, "")),
        );

        cluster.install_crds();
        let is_enforced = |answer: &Finished| answer.stderr.contains("exactly one of");
        eventually(
            "the rules",
            || cluster.kubectl_as("admin", "create --dry-run=server -f -", &route("new", "")),
            is_enforced,
        );
        let _gate = cluster.admitting_controller(&[]);
        for what in ["staticroute r0", "staticroute r1", "staticroute r2", "envoyfleet odd"] {
            cluster.await_condition(what, "Accepted", "Invalid");
        }
        cluster.kubectl("delete --timeout=30s staticroutes --all");

        // The CRD's rules apply only to new objects, so the webhook must refuse an invalid edit.
        cluster.apply(&site("site", "a.test", &backend("site")));
        assert_contains(&cluster.apply_refused(&route("site", "hosts: [a.test]")), &["denied", "`upstream`"]);
    });
}

#[test]
fn the_faults_of_an_object_whose_status_cannot_be_written_become_events() {
    with_cluster(|cluster| {
        let rule = json!([{"rule": "!has(self.conditions)", "message": "no conditions"}]);
        let path = "/spec/versions/0/schema/openAPIV3Schema/properties/status/x-kubernetes-validations";
        let patch = json!([{"op": "add", "path": path, "value": rule}]).to_string();
        let mut kubectl = cluster.command("kubectl", "admin");
        run(kubectl.args(["patch", "crd", "staticroutes.gateway.kusk.io", "--type=json", "-p", &patch])).expect(0);
        let _gate = cluster.controller(&[]);
        cluster.apply(&site("site", "a.test", &backend("site")));
        let events = eventually("an Event", || cluster.kubectl("get events"), |it| it.contains("StatusRejected"));
        assert_contains(&events, &["no conditions", "NoFleet"]);
    });
}
