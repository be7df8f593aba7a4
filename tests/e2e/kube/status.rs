//! These tests cover the status that the controller writes to each object.

use std::net::TcpListener;

use serde_json::json;

use super::*;

under_two_setups!(programmed_means_that_the_next_request_uses_the_new_generation,);

fn programmed_means_that_the_next_request_uses_the_new_generation(variant: Variant) {
    with_cluster(|cluster| {
        let gate = cluster.admitting_controller(&[]);
        let backends = ["even", "odd"].map(backend);
        let port = free_port();
        cluster.apply(&[variant.fleet("edge", port, ""), site_of_service("site", "a.test", "s0")].concat());
        assert_contains(
            text(&cluster.await_condition("staticroute site", "ResolvedRefs", "BackendNotFound")["message"]),
            &["default/s0"],
        );
        eventually(
            "an Event",
            || cluster.kubectl("get events --field-selector involvedObject.name=site"),
            |it| it.contains("BackendNotFound"),
        );
        cluster.apply(&backed_service("s0", &backends[0]));
        cluster.await_condition("staticroute site", "Programmed", "NoEnvoys");

        let envoy = gate.envoy("edge.default", port, variant);
        for n in 0..6 {
            cluster.apply(
                &[
                    backed_service(&format!("s{n}"), &backends[n % 2]),
                    site_of_service("site", "a.test", &format!("s{n}")),
                ]
                .concat(),
            );
            cluster.kubectl("wait --for=condition=Programmed staticroute/site");
            envoy.assert(&[("a.test/", ["even", "odd"][n % 2])]);
        }
        let counts = |fleet: &Value| {
            ["attachedRoutes", "connectedEnvoys", "syncedEnvoys"].map(|field| fleet["status"][field].as_u64())
        };
        cluster.await_object("envoyfleet edge", |fleet| counts(fleet) == [Some(1); 3]);
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");

        drop(envoy);
        cluster.await_condition("staticroute site", "Programmed", "NoEnvoys");
    });
}

#[test]
fn a_rejection_shows_envoys_message() {
    with_cluster(|cluster| {
        let gate = cluster.controller(&[]);
        let (port, taken) = (free_port(), TcpListener::bind("0.0.0.0:0").unwrap());
        cluster.apply(&[fleet("edge", port, ""), site("site", "*", &backend("site"))].concat());
        let mut envoy = gate.envoy("edge.default", port, Protocol::Delta);
        envoy.may_reject = true;
        cluster.await_condition("staticroute site", "Programmed", "Programmed");

        cluster.apply(&fleet("edge", taken.local_addr().unwrap().port(), ""));
        assert_contains(
            text(&cluster.await_condition("envoyfleet edge", "Programmed", "Rejected")["message"]),
            &["LDS", "Address already in use"],
        );
        eventually("an Event", || cluster.kubectl("get events"), |events| events.contains("Rejected"));
        assert_eq!(condition(&cluster.get("staticroute site"), "Programmed")["status"], "True");
        cluster.apply(&fleet("edge", port, ""));
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");
    });
}

/// A status write causes a watch event, which must not cause another write.
#[test]
fn routes_and_workloads_are_not_rewritten_when_idle_or_for_a_new_envoy_or_leader() {
    with_cluster(|cluster| {
        let flags = ["--lease-seconds", "4"];
        let (mut leader, follower) = (cluster.controller(&flags), {
            cluster.await_object("lease fleetgate-leader", Value::is_object);
            cluster.controller(&flags)
        });
        let port = free_port();
        let two_faults =
            route("faulty", "hosts: ['a b', b.test], upstream: {service: {name: absent, namespace: default, port: 1}}");
        let managed =
            document("EnvoyFleet", "managed", "", "spec: {size: 2, domains: [other], service: {ports: [{port: 80}]}}");
        cluster
            .apply(&[fleet("edge", port, ""), managed, site("site", "a.test", &backend("site")), two_faults].concat());
        let _envoy = follower.envoy("edge.default", port, Protocol::Delta);
        cluster.await_condition("staticroute site", "Programmed", "Programmed");
        cluster.await_condition("envoyfleet edge", "Programmed", "Programmed");
        cluster.await_condition("envoyfleet managed", "Deployed", "Deployed");
        eventually("both Events", || cluster.get("events")["items"].as_array().unwrap().len(), |count| *count >= 2);

        let writes = || {
            cluster
                .audit()
                .into_iter()
                .filter(|[verb, resource, _]| !["get", "list", "watch"].contains(&&**verb) && resource != "leases")
                .count()
        };
        let outwait_renewals = || {
            let renewals = || {
                cluster.audit().iter().filter(|[verb, resource, _]| verb == "update" && resource == "leases").count()
            };
            let before = renewals();
            eventually("the Lease to be renewed", renewals, |count| *count >= before + 4);
        };
        outwait_renewals();
        let (before, compiled) = (writes(), leader.metric("fleetgate_engine_steps_total"));
        outwait_renewals();
        assert_eq!((writes(), leader.metric("fleetgate_engine_steps_total")), (before, compiled));

        let stored = || cluster.get("staticroutes,deployments,configmaps")["items"].take();
        let before = stored();
        let _second = leader.envoy("edge.default", port, Protocol::Delta);
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["syncedEnvoys"] == 2);
        leader.process.signal("TERM");
        assert_eq!(leader.process.await_exit(), Some(0));
        cluster.await_object("envoyfleet edge", |fleet| fleet["status"]["connectedEnvoys"] == 1);
        outwait_renewals();
        assert_eq!(stored(), before);
    });
}

/// The status must drop a fleet that is gone, and keep the conditions that another controller wrote.
#[test]
fn status_follows_a_route_between_fleets_and_keeps_the_conditions_of_others() {
    with_cluster(|cluster| {
        let _gate = cluster.controller(&[]);
        let on = |fleet: &str| {
            route(
                "site",
                &format!(
                    "fleet: {{name: {fleet}, namespace: default}}, upstream: {{host: {{hostname: 192.0.2.10, port: 1}}}}"
                ),
            )
        };
        cluster.apply(&[fleet("a", 1, ""), fleet("b", 2, ""), on("a")].concat());
        let accepted = cluster.await_condition("staticroute site", "Accepted", "Accepted");
        let foreign = json!({"type": "Audited", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": foreign}]);
        cluster.kubectl(&format!("patch staticroute site --subresource=status --type=json -p {patch}"));

        cluster.apply(&on("b"));
        let moved = cluster.await_object("staticroute site", |route| route["status"]["fleet"] == "b.default");
        assert_eq!(condition(&moved, "Accepted")["lastTransitionTime"], accepted["lastTransitionTime"]);
        cluster.await_object("envoyfleet a", |fleet| fleet["status"]["attachedRoutes"] == 0);
        cluster.kubectl("delete envoyfleet b");
        cluster.await_condition("staticroute site", "Accepted", "FleetNotFound");
        let orphaned = cluster.get("staticroute site");
        assert_eq!((&orphaned["status"]["fleet"], condition(&orphaned, "Audited")), (&Value::Null, foreign));
    });
}

#[test]
fn a_route_is_not_programmed_while_any_replica_has_an_envoy_that_is_too_old() {
    with_cluster(|cluster| {
        let (leader, backend) = (cluster.controller(&[]), backend("site"));
        let jwt = "auth: {jwt: {providers: [{name: id, jwks: 'http://192.0.2.10:1/keys'}]}}";
        let guarded = route("guarded", &format!("hosts: [a.test], {jwt}, upstream: {}", backend.upstream()));
        let port = free_port();
        cluster.apply(&[fleet("edge", port, ""), guarded, site("open", "b.test", &backend)].concat());
        let _recent = leader.envoy("edge.default", port, Protocol::Delta);
        cluster.await_condition("staticroute guarded", "Programmed", "Programmed");

        let follower = leader.replica();
        let old = follower.envoy("edge.default", port, Variant::default().with_envoy(EnvoyVersion::Oldest));
        let told = cluster.await_condition("staticroute guarded", "Programmed", "EnvoyTooOld");
        assert_contains(text(&told["message"]), &["need Envoy 1.40", "runs 1.36"]);
        cluster.await_condition("staticroute open", "Programmed", "Programmed");
        drop(old);
        cluster.await_condition("staticroute guarded", "Programmed", "Programmed");
    });
}
