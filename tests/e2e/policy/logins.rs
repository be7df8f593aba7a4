//! These tests log a browser in at a real Dex: through `oidc`, and through `forwardAuth` with a real oauth2-proxy.

use std::{fs, process::Command};

use tempfile::TempDir;

use super::*;

under_two_setups!(oidc_logs_in_at_dex_by_discovery, forward_auth_logs_in_through_oauth2_proxy);

/// Returns a route of each kind on `localhost`. A browser takes that name for a secure one, and so keeps the cookies of a
/// login without TLS.
fn apps() -> String {
    route("site", &format!("{ON_FLEET}, hosts: [localhost], paths: {{/site: {{get: {{route: {{{UPSTREAM}}}}}}}}}"))
        + &api_of("app", &format!("hosts: [localhost], {UPSTREAM}"), "/api: {get: {}}")
        + &http_route("app", "localhost", "{matches: [{path: {value: /rule}}], $a}")
}

const APPS: &str = "StaticRoute/site API/app HTTPRoute/app";

/// Returns the origin and the path of each of the [`apps`].
fn places(edge: &Edge) -> [(String, &'static str); 3] {
    [("/site", 0), ("/api", 0), ("/rule", 1)]
        .map(|(path, index)| (format!("http://localhost:{}", edge.ports[index]), path))
}

fn oidc_logs_in_at_dex_by_discovery(variant: Variant) {
    let (_backend, mut edge) = edge(variant, "", &apps());
    let (places, state) = (places(&edge), TempDir::new().unwrap());
    let mut dex = Dex::start("127.0.0.1", &places.each_ref().map(|(origin, _)| format!("{origin}/oauth2/callback")));
    let roots = "caSecretRef: {name: ca}";
    let policy = |group: &str| {
        let oidc = format!(
            "issuer: '{}', clientID: shop, clientSecretRef: {{name: login}}, scopes: [email, groups], {roots}",
            dex.issuer
        );
        let provider = format!("{{issuer: '{0}', jwksURL: '{0}/keys', audiences: [shop], {roots}}}", dex.issuer);
        let claims = format!("requireClaims: {{groups: [{group}]}}, claimsToHeaders: {{email: x-email}}");
        route_policy("p", APPS, &format!("oidc: {{{oidc}}}, jwt: {{providers: [{provider}], {claims}}}"))
    };
    edge.gate.apply("secrets.yaml", dex.authority.secret("ca") + &secret("login", "client_secret", Dex::CLIENT_SECRET));
    edge.write_policies(&policy("authors"));
    let refusals = || edge.gate.status()["refusals"].to_string();
    eventually("the refusal of a private issuer", refusals, |it| it.contains("--allow-private-issuers"));
    edge.fleet.assert(&[("localhost/site", "500")]);

    edge.gate.restart_with(&format!("--state-dir={}", state.path().display()));
    edge.gate.restart_with("--allow-private-issuers");
    edge.gate.await_status("the discovery", |status| status["refusals"] == json!([]));
    edge.gate.await_synced(2);
    let assert_logged_in = |dex: &Dex| {
        for (origin, path) in &places {
            let (end, seen) = dex.visit(&format!("{origin}{path}?q=1"));
            assert_eq!(end, format!("200 {origin}{path}?q=1"), "{seen}");
            assert_eq!(seen["headers"]["x-email"], "kilgore@kilgore.trout");
        }
    };
    assert_logged_in(&dex);
    edge.write_policies(&policy("admins"));
    assert!(dex.visit(&format!("{}/site", places[0].0)).0.starts_with("403 "));
    edge.write_policies(&policy("authors"));

    // A restart while the provider is down takes the endpoints from the state directory.
    dex.process.kill();
    edge.gate.restart();
    assert_eq!(edge.gate.await_synced(2)["refusals"], json!([]));
    assert_logged_in(&dex);
    for (origin, _) in &places {
        let mut curl = dex.browser(&format!("{origin}/oauth2/signout"));
        assert_contains(&run(curl.arg("--include")).stdout, &["302 Found", "=deleted"]);
    }
    let shown = edge.gate.process.output() + &edge.fleet.admin("/config_dump").body;
    assert!(!shown.contains(Dex::CLIENT_SECRET));
}

fn forward_auth_logs_in_through_oauth2_proxy(variant: Variant) {
    let port = free_port();
    let hosts = "hosts: [localhost]";
    let sign_in = route(
        "sso",
        &format!("{ON_FLEET}, {hosts}, paths: {{/oauth2/: {{any: {{route: {{upstream: {}}}}}}}}}", at(port)),
    ) + &http_route("sso", "localhost", "{matches: [{path: {value: /oauth2}}], $sso}")
        + &service("sso")
        + &slice("sso", "sso", ([127, 0, 0, 1], port).into(), "");
    let (_backend, edge) = edge(variant, "", &(apps() + &sign_in));
    let places = places(&edge);
    let dex = Dex::start("127.0.0.1", &places.each_ref().map(|(origin, _)| format!("{origin}/oauth2/callback")));
    let mut proxy = Command::new("oauth2-proxy");
    proxy.args([
        "--provider=oidc",
        "--client-id=shop",
        "--client-secret",
        Dex::CLIENT_SECRET,
        "--oidc-issuer-url",
        &dex.issuer,
    ]);
    proxy.args(["--cookie-secret=0123456789abcdef", "--cookie-secure=false", "--email-domain=*", "--reverse-proxy"]);
    proxy.args(["--set-xauthrequest", "--whitelist-domain=localhost:*", &format!("--http-address=127.0.0.1:{port}")]);
    let _proxy = Process::start(proxy.arg("--provider-ca-file").arg(dex.roots()));
    eventually(
        "oauth2-proxy",
        || request("GET", &format!("http://127.0.0.1:{port}/ping"), &[]).status,
        |it| *it == 200,
    );

    for (origin, path) in &places {
        let auth = format!("url: 'http://127.0.0.1:{port}/oauth2/auth', signInURL: '{origin}/oauth2/start'");
        edge.write_policies(&route_policy(
            "p",
            APPS,
            &format!("forwardAuth: {{{auth}, responseHeaders: [x-auth-request-email]}}"),
        ));
        _ = fs::remove_file(dex.home.path().join(origin.replace("http://", "jar-")));
        let (end, seen) = dex.visit(&format!("{origin}{path}?a=1&b=2"));
        assert_eq!(end, format!("200 {origin}{path}?a=1&b=2"), "{seen}");
        assert_eq!(seen["headers"]["x-auth-request-email"], "kilgore@kilgore.trout");
    }
    let forged = [("x-auth-request-email", "root@test"), ("cookie", "_oauth2_proxy=forged")];
    assert_eq!(edge.fleet.send("GET", "localhost/site", &forged).status, 302);
}
