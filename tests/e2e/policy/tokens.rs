//! These tests cover `jwt`, and the cache of a provider's keys.

use std::sync::atomic::Ordering::SeqCst;

use super::*;

under_each_setup!(
    a_token_needs_its_claims_and_passes_some_on,
    keys_are_fetched_once_ahead_of_the_first_request_and_outlast_an_outage,
);

fn a_token_needs_its_claims_and_passes_some_on(variant: Variant) {
    let (provider, stranger) = (IdentityProvider::start(), IdentityProvider::start());
    let (_backend, edge) = edge(variant, "", "");
    edge.set_policy(&format!(
        "jwt: {{providers: [{{name: staff, issuer: id, jwksURL: '{}/keys', audiences: [shop]}}],
         requireClaims: {{groups: [admin, ops], scope: [write], org.verified: ['true']}}, claimsToHeaders: {{sub: x-user, email: x-email}}}}",
        provider.url
    ));
    let claims = |changes: Value| {
        let mut all = json!({"iss": "id", "aud": "shop", "sub": "ann", "groups": ["dev", "ops"], "scope": "read write", "org": {"verified": true}});
        all.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        all
    };
    let good = provider.bearer(claims(json!({})));
    edge.on_each_kind(|envoy, target| {
        let seen =
            forwarded(&envoy.send("GET", target, &[("authorization", &good), ("x-user", "root"), ("x-email", "root")]));
        assert_eq!(json!([seen["x-user"], seen["x-email"], seen["authorization"]]), json!(["ann", null, good]));
        assert!(!seen.to_string().contains("x-fleetgate"), "{seen}");
    });
    for (changes, outcome) in [
        (json!({"groups": "admin"}), "a"),
        (json!({"groups": ["administrator"]}), "403"),
        (json!({"groups": null}), "403"),
        (json!({"scope": "read"}), "403"),
        (json!({"org": {"verified": false}}), "403"),
        (json!({"aud": "bank"}), "403"),
        (json!({"iss": "other"}), "401"),
        (json!({"exp": 1}), "401"),
    ] {
        edge.assert_each(&[("authorization", &provider.bearer(claims(changes)))], outcome);
    }
    edge.assert_each(&[("authorization", &stranger.bearer(claims(json!({}))))], "401");
    edge.assert_each(&[], "401");
}

fn keys_are_fetched_once_ahead_of_the_first_request_and_outlast_an_outage(variant: Variant) {
    let (backend, provider, port) = (Backend::start("a"), IdentityProvider::start(), free_port());
    let paths: String = (0..20).map(|n| format!("/p{n}: {{get: {{}}}},")).collect();
    let manifests = [
        variant.fleet("edge", port, ""),
        backend.fill(&api_of("kusk", &format!("hosts: [kusk.test], upstream: $a, auth: {}", provider.jwt()), &paths)),
        site("site", "site.test", &backend),
        route_policy("p", "StaticRoute/site", &jwt(&provider, "")),
    ];
    let gate = Gate::start(&[("all.yaml", &manifests.concat())]);
    let envoy = Envoy::connect(&gate.xds, "edge.default", port, variant, 2);
    envoy.await_ready();
    eventually("the keys of both hosts", || envoy.stat("jwks_fetch_success"), |count| *count >= 2);
    let token = provider.bearer(json!({}));
    let send = |target: &str| envoy.send("GET", target, &[("authorization", &token)]).outcome();
    assert_eq!(send("site.test/"), "a");

    provider.is_down.store(true, SeqCst);
    let loads = ["site.test/", "kusk.test/p0"].map(|it| Load::of_clients(2, &envoy, it, &[("authorization", &token)]));
    for round in 0..10 {
        let (name, header) = (format!("new{round}"), format!("responseHeaders: {{set: {{x-round: '{round}'}}}}"));
        let policy = route_policy(&name, &format!("StaticRoute/{name}"), &jwt(&provider, ""));
        let edit = route_policy("edit", "StaticRoute/site API/kusk", &header);
        gate.apply("new.yaml", site(&name, &format!("{name}.test"), &backend) + &policy + &edit);
        gate.await_synced(1);
        let on_new_host = eventually("the new host", || send(&format!("{name}.test/")), |it| it != "404");
        assert_eq!([on_new_host, send(&format!("kusk.test/p{}", 10 + round))], ["a"; 2]);
    }
    loads.into_iter().for_each(|load| load.assert_only(&["a"]));
    assert_eq!(provider.key_fetches.load(SeqCst), 1);
}

#[test]
fn an_envoy_starts_while_the_provider_is_down_and_takes_tokens_once_it_is_back() {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    provider.is_down.store(true, SeqCst);
    let routes = site("site", "*", &backend) + &route_policy("p", "StaticRoute/site", &jwt(&provider, ""));
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &routes);
    let send = || envoy.send("GET", "h/", &[("authorization", &provider.bearer(json!({})))]).outcome();
    assert_eq!(send(), "401");
    provider.is_down.store(false, SeqCst);
    eventually("the keys", send, |outcome| outcome == "a");
}
