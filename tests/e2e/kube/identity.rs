//! These tests cover the xDS identities of fleets in a cluster.

use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

fn controller(cluster: &Cluster, flags: &[&str]) -> (Gate, Link) {
    let link = Link::to(1);
    let gate =
        cluster.controller(&[flags, &["--xds-security=tls", "--xds-advertise", &link.address.to_string()]].concat());
    link.lead_to(gate.xds_port());
    (gate, link)
}

fn managed(name: &str, methods: &str) -> String {
    document(
        "EnvoyFleet",
        name,
        "",
        &format!("spec: {{service: {{ports: [{{port: 80}}]}}, controlPlane: {{authentications: [{methods}]}}}}"),
    )
}

fn volume(envoy: &Envoy) -> PathBuf {
    envoy.home.as_ref().unwrap().path().to_owned()
}

#[test]
fn a_managed_fleets_certificate_is_renewed_in_place_and_revoked_with_the_fleet() {
    with_cluster(|cluster| {
        let ((gate, link), backend) = (controller(cluster, &["--certificate-seconds=21"]), backend("site"));
        let replica = gate.replica();
        cluster.apply(&(managed("edge", "mtls") + &site("one", "one.test", &backend)));
        let (envoy, pod) = start_pod(cluster, "edge");
        envoy.expect("one.test/", "site");
        let (first, load) = (Caller::with_files(&replica.xds, &volume(&envoy)), Load::start(&envoy, "one.test/"));
        first.assert_all("edge.default", "served");

        let before = cluster.get("secret edge-xds-identity");
        cluster.await_object("secret edge-xds-identity", |secret| secret["data"] != before["data"]);
        project_identity(cluster, "edge", &pod, &volume(&envoy));
        link.lead_to(replica.xds_port());
        eventually("the first certificate to expire", || first.is_shut_out("edge.default"), |is_out| *is_out);
        replica.await_synced(1);
        cluster.apply(&site("two", "two.test", &backend));
        envoy.expect("two.test/", "site");
        load.assert_only(&["site"]);
        assert_eq!(cluster.get("deployment edge")["metadata"]["generation"], 1);

        let old = Caller::with_files(&replica.xds, &volume(&envoy));
        cluster.kubectl("delete envoyfleet edge");
        cluster.apply(&managed("edge", "mtls"));
        old.assert_all("edge.default", "fleet no longer exists");
        envoy.expect("one.test/", "0");
        replica.await_synced(0);
        drop(envoy);
        cluster.await_condition("envoyfleet edge", "Deployed", "Deployed");
        start_pod(cluster, "edge").0.expect("one.test/", "site");
    });
}

#[test]
fn a_token_needs_the_fleets_account_and_audience_and_outlasts_an_outage() {
    with_cluster(|cluster| {
        let ((gate, link), backend) = (controller(cluster, &[]), backend("site"));
        let checked = backend.fill("upstream: $site, validation: {request: {enabled: true}}");
        let api = api_of("api", &checked, INTEGER_QUERY);
        cluster.apply(&[managed("edge", "token"), fleet("other", 1, "domains: [other.test]"), api].concat());
        let (envoy, pod) = start_pod(cluster, "edge");
        envoy.expect("h/n?n=1", "site");
        envoy.assert(&[("h/n?n=x", "400")]);
        assert_eq!(gate.status()["envoys"][0]["authentication"], "token");

        let of_edge = Caller::with_files(&gate.xds, &volume(&envoy));
        assert_contains(&of_edge.outcomes("other.default")[0], &["node.cluster"]);
        cluster.kubectl("create serviceaccount other");
        let audience = |fleet: &str| {
            format!("--audience fleetgate/{}", text(&cluster.get(&format!("envoyfleet {fleet}"))["metadata"]["uid"]))
        };
        let with = |asking: &str| Caller {
            token: Some(cluster.kubectl(&format!("create token {asking}")).trim().to_owned()),
            ..of_edge.clone()
        };
        with("edge").assert_all("edge.default", "not valid");
        with(&format!("other {}", audience("edge"))).assert_all("edge.default", "not valid");
        with(&format!("other {}", audience("other"))).assert_all("other.default", "authentications");
        let forged = of_edge.token.as_ref().map(|token| format!("{}.AAAA", token.rsplit_once('.').unwrap().0));
        Caller { token: forged, ..of_edge.clone() }.assert_all("edge.default", "not valid");

        // Recreating the fleet invalidates the old token, and Envoy must load the new one without a restart.
        cluster.kubectl("delete envoyfleet edge");
        cluster.apply(&managed("edge", "token"));
        of_edge.assert_all("edge.default", "not valid");
        gate.await_synced(0);
        let rolled = cluster.await_object("deployment edge", |it| it["spec"]["template"]["spec"] != pod);
        project_identity(cluster, "edge", &rolled["spec"]["template"]["spec"], &volume(&envoy));
        envoy.expect("h/n?n=1", "site");

        cluster.api_server.kill();
        link.cut();
        gate.await_synced(0);
        link.mend();
        gate.await_synced(1);
        assert!(!gate.process.output().contains(of_edge.token.as_ref().unwrap()));
    });
}

#[test]
fn a_remote_envoy_authenticates_by_mtls_or_token_under_the_users_ca() {
    with_cluster(|cluster| {
        let theirs = Authority::new("theirs");
        cluster.apply(
            &(namespace("fleetgate-system")
                + &Leaf { certificate: theirs.pem(), key: theirs.key_pem() }
                    .secret("fleetgate-system/fleetgate-xds-ca")),
        );
        let ((gate, link), backend) = (controller(cluster, &["--namespace=fleetgate-system"]), backend("site"));
        let reach =
            format!("controlPlane: {{host: localhost, port: {}, authentications: [mtls, token]}}", link.address.port());
        cluster.apply(&(fleet("edge", 8080, &reach) + &site("site", "*", &backend)));
        let out = TempDir::new().unwrap();
        let bootstrap = |user: &str, method: &str| {
            let call =
                format!("bootstrap --kube --fleet edge.default --admin-port 19000 --authentication {method} --out");
            run(cluster.command(env!("CARGO_BIN_EXE_fleetgate"), user).args(call.split(' ')).arg(out.path()))
        };
        assert_contains(&bootstrap("shopper", "mtls").expect(1).stderr, &["forbidden"]);
        assert_contains(&bootstrap("admin", "token").expect(1).stderr, &["needs the ServiceAccount default/edge"]);
        cluster.kubectl("create serviceaccount edge");

        for method in ["mtls", "token"] {
            bootstrap("admin", method).expect(0);
            assert_eq!(fs::read_to_string(out.path().join("ca.crt")).unwrap(), theirs.pem());
            let envoy = Envoy::from_file(&out.path().join("envoy.yaml"), 8080, 19000, 1);
            envoy.expect("h/", "site");
            assert_eq!(gate.await_synced(1)["envoys"][0]["authentication"], method);
        }
    });
}
