//! These tests cover RoutePolicies and BackendPolicies in a cluster: their admission, their status and their traffic.

use serde_json::json;

use super::*;

/// Waits until the policy's first ancestor has the condition with `reason`, and returns that ancestor.
#[track_caller]
fn await_ancestor(cluster: &Cluster, policy: &str, kind: &str, reason: &str) -> Value {
    let first = |object: &Value| json!({"status": object["status"]["ancestors"][0]});
    let is_done = |object: &Value| {
        let found = condition(&first(object), kind);
        found["reason"] == reason && found["observedGeneration"] == object["metadata"]["generation"]
    };
    first(&cluster.await_object(policy, is_done))["status"].take()
}

#[test]
fn a_policy_has_gateway_apis_status_and_guards_a_managed_pod_without_a_control_plane() {
    with_cluster(|cluster| {
        let (link, backend) = (Link::to(1), backend("a"));
        let mut gate = controller_with_sidecar(cluster, &link);
        let fleet = of_kind("EnvoyFleet", "edge", "service: {type: LoadBalancer, ports: [{port: 80}]}");
        let page = |text: &str| document("ConfigMap", "pages", "", &format!("data: {{page: {text}}}"));
        let spec = "apiKey: {secretRef: {name: keys}}, errorPages: [{status: [401], configMapRef: {name: pages}}], ipFilter: {deny: [10.0.0.1]}";
        cluster.apply(&(fleet + &backed_service("web", &backend) + &page("first")));
        assert_contains(
            &cluster.apply(&route_policy("p", "StaticRoute/site", spec)),
            &["Warning", "StaticRoute default/site"],
        );
        await_ancestor(cluster, "routepolicy p", "ResolvedRefs", "SecretNotFound");
        assert_contains(
            &cluster.get("routepolicy p")["status"].to_string(),
            &["StaticRoute default/site does not exist"],
        );
        cluster.apply(&site_of_service("site", "*", "web"));

        let (envoy, pod) = start_pod(cluster, "edge");
        let _sidecar =
            Process::start(fleetgate(&[]).args(pod["containers"][1]["args"].as_array().unwrap().iter().map(text)));
        envoy.expect("h/", "500");
        cluster.apply(
            &(secret("keys", "ann", "the-key-of-ann-1")
                + &backend_policy("b", "Service/web", "stickyCookie: {name: pod}")),
        );
        let ancestor = await_ancestor(cluster, "routepolicy p", "Accepted", "Accepted");
        let reference =
            json!({"group": "gateway.kusk.io", "kind": "StaticRoute", "namespace": "default", "name": "site"});
        assert_eq!(
            json!([ancestor["ancestorRef"], ancestor["controllerName"]]),
            json!([reference, "fleetgate.dev/gateway-controller"])
        );
        assert_contains(&ancestor.to_string(), &["externalTrafficPolicy: Local"]);
        await_ancestor(cluster, "backendpolicy b", "Accepted", "Accepted");
        eventually("the page", || envoy.get("h/"), |reply| (reply.status, &*reply.body) == (401, "first"));
        cluster.apply(&page("second"));
        eventually("the new page", || envoy.get("h/").body, |body| body == "second");
        assert_contains(
            &cluster.kubectl("get fleetgate"),
            &["routepolicy.fleetgate.dev/p", "backendpolicy.fleetgate.dev/b"],
        );

        cluster.apply(&route_policy("younger", "StaticRoute/site", "errorPages: [{status: [401], body: other}]"));
        await_ancestor(cluster, "routepolicy younger", "Accepted", "Conflicted");
        cluster.apply(&route_policy("younger", "StaticRoute/stie", "compression: [gzip]"));
        await_ancestor(cluster, "routepolicy younger", "Accepted", "TargetNotFound");
        gate.process.kill();
        let passed = envoy.send("GET", "h/", &[("x-api-key", "the-key-of-ann-1")]);
        assert!(passed.outcome() == "a" && passed.header("set-cookie").is_some(), "{passed:?}");
        envoy.assert(&[("h/", "401")]);
        assert!(
            !(gate.process.output() + &cluster.kubectl("get routepolicies,events -o json")).contains("the-key-of-ann")
        );
    });
}

#[test]
fn admission_checks_a_policys_fields_its_urls_and_its_authors_access() {
    with_cluster(|cluster| {
        let _gate = cluster.admitting_controller(&[]);
        cluster.apply(
            &(of_kind("EnvoyFleet", "edge", "service: {ports: [{port: 80}]}") + &site("site", "*", &backend("a"))),
        );
        let policy = |spec: &str| route_policy("p", "StaticRoute/site", spec);
        for (manifest, parts) in [
            (policy("ipFilter: {allow: [10.0.0.0/33]}"), ["Invalid", "spec.ipFilter.allow[0]"]),
            (policy("timeouts: {request: soon}"), ["Invalid", "spec.timeouts.request"]),
            (policy("ipFiltre: {allow: [10.0.0.0/8]}"), ["spec.ipFiltre", "did you mean `ipFilter`"]),
            (policy("forwardAuth: {url: 'http://localhost:1/'}"), ["BackendNotAllowed", "loopback"]),
            (policy("jwt: {providers: [{jwksURL: 'http://127.0.0.1:1/keys'}]}"), ["BackendNotAllowed", "spec.jwt"]),
            (
                backend_policy("b", "Service/web", "healthCheck: {path: /, interval: 1ms}"),
                ["Invalid", "spec.healthCheck.interval"],
            ),
        ] {
            assert_contains(&cluster.apply_refused(&manifest), &parts);
        }

        cluster.kubectl("create role policies --verb=* --resource=routepolicies.fleetgate.dev");
        cluster.kubectl("create rolebinding policies --role=policies --user=shopper");
        for (spec, kind, resource) in [
            ("basicAuth: {secretRef: {name: own}}", "Secret", "secrets"),
            ("respond: {status: 200, configMapRef: {name: own}}", "ConfigMap", "configmaps"),
        ] {
            let apply = || cluster.kubectl_as("shopper", "apply -f -", &policy(spec));
            let denial = eventually("the denial", apply, |it| it.stderr.contains("RefNotPermitted")).stderr;
            assert_contains(&denial, &[&format!("`shopper` may not read {kind} default/own")]);
            cluster.kubectl(&format!("create role {resource} --verb=get --resource={resource} --resource-name=own"));
            cluster.kubectl(&format!("create rolebinding {resource} --role={resource} --user=shopper"));
            eventually("admission", apply, |it| it.code == Some(0));
        }
    });
}

#[test]
fn a_discovered_login_is_shared_with_a_replica_that_cannot_reach_the_provider() {
    with_cluster(|cluster| {
        let (mut dex, port) = (Dex::start("192.0.2.20", &[]), free_port());
        let _gate = cluster.controller(&["--allow-private-issuers"]);
        let oidc = format!(
            "issuer: '{}', clientID: shop, clientSecretRef: {{name: login}}, caSecretRef: {{name: ca}}",
            dex.issuer
        );
        let manifests = [
            fleet("edge", port, "") + &site("site", "*", &backend("a")),
            dex.authority.secret("ca") + &secret("login", "client_secret", Dex::CLIENT_SECRET),
            route_policy("p", "StaticRoute/site", &format!("oidc: {{{oidc}}}")),
        ];
        cluster.apply(&manifests.concat());
        await_ancestor(cluster, "routepolicy p", "Accepted", "Accepted");
        cluster.await_object("leases -A", |leases| leases.to_string().contains(&dex.issuer));
        dex.process.kill();
        let replica = cluster.controller(&["--allow-private-issuers"]);
        let sent_away = replica.envoy("edge.default", port, Protocol::Delta).get("h/");
        assert_contains(sent_away.header("location").unwrap_or_default(), &[&format!("{}/auth?", dex.issuer)]);
    });
}
