//! These tests run OAuth2 with tokens of the sizes and shapes that real providers issue.

use serde_json::json;

use super::*;

/// A browser drops a cookie whose name and value together exceed this size.
const MAX_COOKIE_BYTES: usize = 4096;

#[test]
fn oauth2_accepts_large_tokens_and_tokens_without_an_expiry() {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    let login = |name: &str, fields: &str| {
        let auth = provider.oauth2("client_secret: hunter2", fields);
        route(name, &backend.fill(&format!("hosts: [{name}], upstream: $a, auth: {auth}")))
    };
    let logins = [
        ("default", "forward_bearer_token: true", 4000),
        ("encrypted", "forward_bearer_token: true, token_cookies: Encrypted", 3000),
        ("none", "token_cookies: None", 20_000),
    ];
    let routes = logins.map(|(name, fields, _)| login(name, fields)).concat();
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &routes);
    gate.await_synced(1);
    for (name, _, size) in logins {
        let (token, target) = ("t".repeat(size), format!("{name}/"));
        *provider.tokens.lock() = json!({"access_token": token, "id_token": token, "refresh_token": token});
        let cookies = eventually(name, || log_in(&envoy, &target), Option::is_some).unwrap();
        assert!(cookies.split("; ").all(|cookie| cookie.len() <= MAX_COOKIE_BYTES), "{name}");
        assert_eq!(cookies.contains(&token), name == "default");
        let visit = envoy.send("GET", &target, &[("cookie", &cookies)]);
        let forwarded = (name != "none").then(|| format!("Bearer {token}"));
        assert_eq!((visit.status, visit.json()["headers"]["authorization"].take()), (200, json!(forwarded)), "{name}");
    }
    gate.apply("routes.yaml", login("none", "token_cookies: None, forward_bearer_token: true"));
    assert_contains(
        gate.await_refusal("none", "Invalid")["message"].as_str().unwrap(),
        &["token_cookies", "cannot be forwarded"],
    );
}
