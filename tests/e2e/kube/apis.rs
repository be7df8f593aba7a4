//! These tests cover APIs in a cluster, and the Secrets that routes refer to.

use serde_json::json;

use super::*;

const VALIDATED: &str = "upstream: {service: {name: web}}, validation: {request: {enabled: true}}";

#[test]
fn an_api_is_admitted_like_a_route_and_its_sidecar_validates_without_a_control_plane() {
    with_cluster(|cluster| {
        let link = Link::to(1);
        let mut gate = controller_with_sidecar(cluster, &link);
        let backend = backend("a");
        let fleet = document("EnvoyFleet", "edge", "", "spec: {service: {ports: [{port: 80}]}}");
        cluster.apply(&[fleet, backed_service("web", &backend), api_of("pets", VALIDATED, INTEGER_QUERY)].concat());
        assert_eq!(cluster.get("api pets")["spec"]["fleet"], json!({"name": "edge", "namespace": "default"}));
        for (refused, parts) in [
            (api_of("twin", VALIDATED, INTEGER_QUERY), ["RouteConflict", "API default/pets"]),
            (
                api_of("limit", "mocking: {enabled: true}, rate_limit: {unit: day}", "/l: {get: {}}"),
                ["Invalid", "spec.spec.x-kusk.rate_limit.unit"],
            ),
            (
                api_of(
                    "inward",
                    "mocking: {enabled: true}, auth: {custom: {host: {hostname: localhost, port: 1}}}",
                    "/i: {get: {}}",
                ),
                ["BackendNotAllowed", "loopback"],
            ),
        ] {
            assert_contains(&cluster.apply_refused(&refused), &parts);
        }

        let (envoy, pod) = start_pod(cluster, "edge");
        let mut sidecar =
            Process::start(fleetgate(&[]).args(pod["containers"][1]["args"].as_array().unwrap().iter().map(text)));
        sidecar.await_line("waiting");
        cluster.await_condition("api pets", "Programmed", "Programmed");
        envoy.expect("h/n?n=1", "a");
        let load = Load::start(&envoy, "h/n?n=1");
        gate.process.kill();
        envoy.assert(&[("h/n?n=x", "400")]);
        sidecar.signal("TERM");
        sidecar.await_line("Envoy is draining");
        load.assert_only(&["a"]);
        drop(envoy);
        assert_eq!(sidecar.await_exit(), Some(0));
    });
}

const GRANTS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: referencegrants.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: 'unapproved, for a test'}}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: ReferenceGrant, plural: referencegrants}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
";

#[test]
fn a_secret_needs_read_access_and_a_grant_and_every_replica_has_the_same_cookie_key() {
    with_cluster(|cluster| {
        let (backend, provider, port) = (backend("a"), IdentityProvider::start_at("192.0.2.20", None), free_port());
        let mut gate = cluster.admitting_controller(&["--operator-namespaces", "default"]);
        let secrets = [secret("client", "client_secret", "hunter2"), secret("unrelated", "a", "b")];
        cluster.apply(&[namespace("shop"), fleet("edge", port, ""), secrets.concat()].concat());
        cluster.kubectl("create role routes -n shop --verb=* --resource=staticroutes.gateway.kusk.io");
        cluster.kubectl("create rolebinding routes -n shop --role=routes --user=shopper");
        let login = provider.oauth2("client_secret_ref: {name: client, namespace: default}", "");
        let guarded = backend.fill(&route("shop/r", &format!("auth: {login}, upstream: $a")));
        let apply = || cluster.kubectl_as("shopper", "apply -f -", &guarded);
        assert_contains(
            &eventually("the denial", apply, |it| it.stderr.contains("RefNotPermitted")).stderr,
            &["`shopper` may not read Secret default/client"],
        );

        cluster.kubectl("create role client --verb=get --resource=secrets --resource-name=client");
        cluster.kubectl("create rolebinding client --role=client --user=shopper");
        assert_contains(&eventually("admission", apply, |it| it.code == Some(0)).stderr, &["add a ReferenceGrant"]);
        cluster.await_condition("staticroute r -n shop", "ResolvedRefs", "RefNotPermitted");
        let envoy = gate.envoy("edge.default", port, Protocol::Delta);
        envoy.assert(&[("h/", "500")]);

        cluster.apply(GRANTS);
        cluster.kubectl("wait --for=condition=Established crd --all");
        let grant = "spec: {from: [{group: gateway.kusk.io, kind: StaticRoute, namespace: shop}], to: [{group: '', kind: Secret}]}";
        cluster.apply(&document("ReferenceGrant", "shop", "", grant));
        cluster.await_condition("staticroute r -n shop", "Programmed", "Programmed");
        let cookies = eventually("the login", || log_in(&envoy, "h/"), Option::is_some).unwrap();

        let load = Load::start(&envoy, "h/");
        let version = gate.status()["fleets"][0]["version"].take();
        gate.restart();
        assert_eq!(gate.await_synced(1)["fleets"][0]["version"], version);
        assert_eq!(cluster.controller(&["--operator-namespaces", "default"]).status()["fleets"][0]["version"], version);
        assert_eq!(envoy.send("GET", "h/", &[("cookie", &cookies)]).outcome(), "a");
        load.assert_only(&["302"]);

        *provider.client_secret.lock() = "rotated".to_owned();
        cluster.apply(&secret("client", "client_secret", "rotated"));
        eventually("the new secret", || log_in(&envoy, "h/"), Option::is_some);
        cluster.kubectl("delete secret client");
        cluster.await_condition("staticroute r -n shop", "ResolvedRefs", "SecretNotFound");
        envoy.expect("h/", "500");
        let lists: Vec<_> = cluster
            .audit()
            .into_iter()
            .filter(|[verb, resource, _]| resource == "secrets" && (verb == "list" || verb == "watch"))
            .filter(|[.., uri]| !is_of_the_store(uri))
            .collect();
        assert!(
            !lists.is_empty()
                && lists
                    .iter()
                    .all(|[.., uri]| uri.contains("fieldSelector=metadata.name") && !uri.contains("unrelated")),
            "{lists:?}"
        );
        assert!(!gate.process.output().contains("rotated"));
    });
}
