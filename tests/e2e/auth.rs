//! These tests run auth on APIs and StaticRoutes against a small identity provider.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{manifest::*, *};

under_each_setup!(
    auth_covers_every_spelling_of_its_hosts_and_paths_and_drains_no_listener,
    a_jwt_from_any_listed_provider_passes,
    ext_authz_is_called_once_and_alone_sets_the_user_header,
    jwt_auth_combines_with_ext_authz_and_with_oauth2,
    oauth2_uses_the_current_client_secret_and_sessions_survive_a_restart,
    a_route_with_invalid_auth_answers_500,
);

const SECRET_REF: &str = "client_secret_ref: {name: client, namespace: default}";

fn auth_covers_every_spelling_of_its_hosts_and_paths_and_drains_no_listener(variant: Variant) {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    let (gate, envoy) = Gate::with_envoy(variant, &[chat(&backend), site("rest", "*", &backend)].concat());
    let load = Load::with_websocket(&envoy, "other/v1/pets/7");
    let on_guarded_host = Load::start(&envoy, "s.test/");
    let paths = "'/pets/{id}': {get: {}, put: {x-kusk: {auth: {enabled: false}}}}, /mock: {get: {x-kusk: {mocking: {enabled: true}}}},
        /moved: {get: {x-kusk: {redirect: {path_redirect: /}}}}";
    let operations = "/: {any: {route: {upstream: $a}}}, /open: {get: {route: {upstream: $a}, auth: {enabled: false}}}";
    for (auth, refusal) in
        [(provider.jwt(), 401), (provider.oauth2("client_secret: hunter2", ""), 302), (provider.custom(), 401)]
    {
        let options = format!(
            "hosts: [a.test, '*.wild.test'], path: {{prefix: /v1}}, upstream: $a, websocket: true, cors: {{origins: ['*']}}, auth: {auth}"
        );
        let manifests = [
            api_of("guarded", &options, paths),
            api_of("neighbour", "hosts: [a.test], upstream: $a", "/: {get: {}}"),
            route("static", &format!("hosts: [s.test], auth: {auth}, paths: {{{operations}}}")),
        ];
        gate.apply("guarded.yaml", backend.fill(&manifests.concat()));
        envoy.expect("s.test/", &refusal.to_string());
        envoy.expect("a.test/v1/pets/7", &refusal.to_string());
        gate.await_synced(1);
        for host in ["a.test", "A.TEST", "a.test.", "a.test:80", "A.test.:1", "x.wild.test", "X.Wild.test"] {
            for path in [
                "/v1/pets/7",
                "//v1//pets/7",
                "/x/../v1/pets/7",
                "/v1/%70ets/7",
                "/v1/pets/a%2Fb?x",
                "/v1/mock",
                "/v1/moved",
            ] {
                let reply = envoy.send("GET", &format!("{host}{path}"), &[("x-fleetgate-scope", "other")]);
                assert_eq!(reply.status, refusal, "{host}{path} with {auth}");
            }
            assert_eq!(envoy.websocket(&format!("{host}/v1/pets/7")).err(), Some(refusal), "{host} with {auth}");
            let options = |headers| envoy.send("OPTIONS", &format!("{host}/v1/pets/7"), headers).outcome();
            assert_eq!(options(&[("origin", "https://o.test"), ("access-control-request-method", "GET")]), "200");
            assert_ne!(options(&[("origin", ""), ("access-control-request-method", "GET")]), "a");
            assert_ne!(options(&[]), "a");
        }
        envoy.assert(&[
            ("PUT a.test/v1/pets/7", "a"),
            ("a.test/", "a"),
            ("s.test/open", "a"),
            ("S.test/open/", &refusal.to_string()),
        ]);
    }
    load.assert_only(&["a"]);
    on_guarded_host.assert_only(&["a", "401", "302"]);
    assert_eq!(envoy.stat("listener_modified|listener_in_place_updated"), 0);
}

fn a_jwt_from_any_listed_provider_passes(variant: Variant) {
    let (backend, authority, stranger) = (Backend::start("a"), Authority::new("ca"), Authority::new("other"));
    let [plain, secure, untrusted] =
        [None, Some(&authority), Some(&stranger)].map(|tls| IdentityProvider::start_at("127.0.0.1", tls));
    let roots = "ca_secret: {name: ca, namespace: default}";
    let providers = format!(
        "{{name: a, issuer: one, audiences: [shop], jwks: '{}/keys'}}, {{name: b, issuer: two, forwardJWT: true, jwks: '{}/keys', {roots}}},
         {{name: c, issuer: three, jwks: '{}/keys', {roots}}}",
        plain.url, secure.url, untrusted.url
    );
    let guarded = api_of(
        "p",
        "upstream: $a",
        &format!("/x: {{get: {{x-kusk: {{auth: {{jwt: {{providers: [{providers}]}}}}}}}}}}"),
    );
    let (_gate, envoy) = Gate::with_envoy(variant, &[backend.fill(&guarded), authority.secret("ca")].concat());
    let send = |token: &str| envoy.send("GET", "h/x", &[("authorization", token)]);
    let (first, second) = (plain.bearer(json!({"iss": "one", "aud": "shop"})), secure.bearer(json!({"iss": "two"})));
    let forwarded = |token: &str| (send(token).outcome(), send(token).json()["headers"]["authorization"].take());
    assert_eq!(
        [forwarded(&first), forwarded(&second)],
        [("a".to_owned(), json!(null)), ("a".to_owned(), json!(second))]
    );
    for scheme in ["bearer", "BEARER"] {
        assert_eq!(forwarded(&first.replace("Bearer", scheme)), ("a".to_owned(), json!(null)));
    }
    envoy.assert(&[(&format!("h/x?access_token={}", &first["Bearer ".len()..]), "a"), ("h/x", "401")]);
    for (token, status) in [
        (plain.bearer(json!({"iss": "one", "aud": "bank"})), 403),
        (plain.bearer(json!({"iss": "one", "aud": "shop", "exp": 1})), 401),
        (plain.bearer(json!({"iss": "two"})), 401),
        (untrusted.bearer(json!({"iss": "three"})), 401),
        ("Bearer a.b.c".to_owned(), 401),
    ] {
        assert_eq!(send(&token).status, status, "{token}");
    }
}

fn ext_authz_is_called_once_and_alone_sets_the_user_header(variant: Variant) {
    let (backend, ours, theirs) = (Backend::start("a"), IdentityProvider::start(), IdentityProvider::start());
    let host =
        |provider: &IdentityProvider| format!("host: {{hostname: 127.0.0.1, port: {}}}", provider.address.port());
    let manifests = [
        api_of(
            "ours",
            &format!("upstream: $a, auth: {{custom: {{{}, path_prefix: /check}}}}", host(&ours)),
            "/a: {get: {}}, /b: {get: {}}",
        ),
        api_of(
            "older",
            &format!("upstream: $a, auth: {{scheme: basic, path_prefix: old, auth-upstream: {{{}}}}}", host(&theirs)),
            "/c: {put: {}}",
        ),
        route("down", "auth: {custom: {host: {hostname: 127.0.0.1, port: 1}}}, hosts: [down], upstream: $a"),
    ];
    let (_gate, envoy) = Gate::with_envoy(variant, &backend.fill(&manifests.concat()));
    let send =
        |method, target, user| envoy.send(method, target, &[("authorization", user), ("x-current-user", "root")]);
    let seen = send("GET", "h/a?q", "ann").json()["headers"].take();
    assert_eq!(json!([seen["x-current-user"], seen["x-internal"]]), json!(["ann", null]));
    assert_eq!(send("PUT", "h/c", "bob").outcome(), "a");
    assert_eq!([ours.checks.lock().clone(), theirs.checks.lock().clone()], [["GET /check/a?q"], ["PUT /old/c"]]);

    let nameless = send("GET", "h/a", "nameless");
    assert_eq!(
        (nameless.outcome(), nameless.json()["headers"]["x-current-user"].take()),
        ("a".to_owned(), json!(null))
    );
    let refused = send("GET", "h/a", "mallory");
    assert_eq!(
        (refused.status, refused.header("www-authenticate"), refused.body.as_str()),
        (401, Some("Basic"), "who are you?")
    );
    assert_eq!([send("GET", "h/a", "crash").status, send("GET", "down/", "ann").status], [503; 2]);
}

fn jwt_auth_combines_with_ext_authz_and_with_oauth2(variant: Variant) {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    let both = |host: &str, other: &str| {
        let auth = format!("{}, {}", provider.jwt().strip_suffix('}').unwrap(), &other[1..]);
        backend.fill(&route(host, &format!("hosts: [{host}], upstream: $a, auth: {auth}")))
    };
    let login = |salt: &str| {
        both(
            "login",
            &provider.oauth2(&format!("client_secret: hunter2, hmac_secret: {salt}"), "forward_bearer_token: true"),
        )
    };
    let (gate, envoy) = Gate::with_envoy(variant, &both("custom", &provider.custom()));
    let send = |token: &str| envoy.send("GET", "custom/", &[("authorization", token)]);
    let passed = send(&provider.bearer(json!({})));
    assert!(passed.outcome() == "a" && !passed.body.contains("x-fleetgate"), "{passed:?}");
    assert_eq!([send("ann").body.starts_with("Jwt"), send("mallory").body == "who are you?"], [true; 2]);

    gate.apply("login.yaml", login("one"));
    let cookies = eventually("the login", || log_in(&envoy, "login/"), Option::is_some).unwrap();
    // The JWT check fails, because the provider's access token is not a JWT.
    let visit = || envoy.send("GET", "login/", &[("cookie", &cookies)]).status;
    assert_eq!(visit(), 401);
    gate.apply("login.yaml", login("two"));
    eventually("the cookie to lose its worth", visit, |status| *status == 302);
}

fn oauth2_uses_the_current_client_secret_and_sessions_survive_a_restart(variant: Variant) {
    let (backend, authority) = (Backend::start("a"), Authority::new("ca"));
    let provider = IdentityProvider::start_at("127.0.0.1", Some(&authority));
    let roots = "ca_secret: {name: ca, namespace: default}";
    let login = provider.oauth2(SECRET_REF, &format!("{roots}, forward_bearer_token: true, auth_scopes: [read, write], resources: [shop], pass_through_matcher: [/health]"));
    let quiet = provider.oauth2(
        "client_secret: hunter2, cookie_names: {oauth_hmac: Seal}",
        &format!("{roots}, forward_bearer_token: false"),
    );
    let manifests = [
        route("site", &format!("hosts: [a.test], auth: {login}, upstream: $a")),
        api_of(
            "api",
            &format!("hosts: [a.test], upstream: $a, cache: {{enabled: true}}, auth: {login}"),
            "/api: {get: {}}",
        ),
        route("quiet", &format!("hosts: [b.test], auth: {{scheme: oauth2, {}, upstream: $a", &quiet[1..])),
        authority.secret("ca"),
    ];
    let (port, state) = (free_port(), tempfile::TempDir::new().unwrap());
    let all = [variant.fleet("edge", port, ""), backend.fill(&manifests.concat())].concat();
    let start = |state: &str| {
        Gate::start_with(
            &[("a.yaml", &all), ("secret.yaml", &secret("client", "client_secret", "hunter2"))],
            &["--state-dir", state, "--log-level", "debug"],
        )
    };
    let gate = start(state.path().join("own").to_str().unwrap());
    let envoy = gate.envoy("edge.default", port, variant);
    assert_eq!(gate.await_synced(1)["refusals"], json!([]));
    assert_contains(envoy.get("a.test/").header("location").unwrap(), &["scope=read%20write", "resource=shop"]);
    envoy.assert(&[("a.test/health", "a"), ("a.test/health?x", "302"), ("b.test/", "302")]);

    let [cookies, other_cookies] = ["a.test/shop?q", "b.test/"].map(|target| log_in(&envoy, target).unwrap());
    let with = |envoy: &Envoy, target, cookies: &str| envoy.send("GET", target, &[("cookie", cookies)]);
    assert_eq!(with(&envoy, "a.test/", &cookies).json()["headers"]["authorization"], "Bearer the-token");
    assert_eq!(with(&envoy, "a.test/api", &cookies).header("cache-control"), Some("private, max-age=60"));
    let unforwarded = with(&envoy, "b.test/", &other_cookies);
    assert!(
        other_cookies.contains("Seal=")
            && unforwarded.outcome() == "a"
            && unforwarded.json()["headers"]["authorization"].is_null()
    );
    assert_eq!(
        [
            with(&envoy, "a.test/api", "").status,
            with(&envoy, "a.test/", &cookies.replace("OauthExpires=1", "OauthExpires=2")).status
        ],
        [302; 2]
    );
    assert!(with(&envoy, "a.test/signout", &cookies).header("set-cookie").unwrap().contains("deleted"));

    *provider.client_secret.lock() = "rotated".to_owned();
    assert_eq!(log_in(&envoy, "a.test/"), None);
    gate.apply("secret.yaml", secret("client", "client_secret", "rotated\n"));
    eventually("the new secret", || log_in(&envoy, "a.test/"), Option::is_some);
    let key_file = state.path().join("own/root.key");
    let key = std::fs::read_to_string(&key_file).unwrap();
    let told = [gate.process.output(), gate.status().to_string(), envoy.admin("/config_dump").body].concat();
    assert!(["hunter2", "rotated", key.trim()].iter().all(|secret| !told.contains(secret)));
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o077, 0);
    drop((envoy, gate));

    for (directory, outcome) in [("own", "a"), ("another", "302"), ("own/root.key/below", "500")] {
        let gate = start(state.path().join(directory).to_str().unwrap());
        let envoy = gate.envoy("edge.default", port, variant);
        gate.await_synced(1);
        assert_eq!(with(&envoy, "a.test/", &cookies).outcome(), outcome);
    }
}

fn a_route_with_invalid_auth_answers_500(variant: Variant) {
    let (backend, provider, port) = (Backend::start("a"), IdentityProvider::start(), free_port());
    let guarded = |name, auth: &str, upstream| {
        backend
            .fill(&route(name, &format!("paths: {{/private: {{get: {{route: {{upstream: {upstream}}}, {auth}}}}}}}")))
    };
    let login = format!("auth: {}", provider.oauth2(SECRET_REF, ""));
    let base = [variant.fleet("edge", port, ""), site("rest", "*", &backend)].concat();
    let gate = Gate::start_with(
        &[("base.yaml", &base), ("r.yaml", &guarded("team/r", "", "$a"))],
        &["--operator-namespaces", "default"],
    );
    let envoy = gate.envoy("edge.default", port, variant);
    let expect = |reason, outcome| {
        gate.await_refusal("r", reason);
        gate.await_synced(1);
        envoy.assert(&[("h/private", outcome), ("h/other", "a")]);
    };
    gate.apply("r.yaml", guarded("team/r", "", "{}"));
    expect("Invalid", "a");
    gate.apply("r.yaml", guarded("team/r", &format!("auth: {}", provider.jwt()), "{}"));
    expect("Invalid", "500");
    gate.apply("r.yaml", guarded("team/r", &login, "$a"));
    expect("RefNotPermitted", "500");
    let grant = |kind: &str| {
        document(
            "ReferenceGrant",
            "g",
            "",
            &format!(
                "spec: {{from: [{{group: gateway.kusk.io, kind: {kind}, namespace: team}}], to: [{{group: '', kind: Secret, name: client}}]}}"
            ),
        )
    };
    gate.apply("grant.yaml", grant("StaticRoute"));
    expect("SecretNotFound", "500");
    gate.apply("secret.yaml", secret("client", "password", "hunter2"));
    expect("InvalidSecret", "500");
    gate.apply("secret.yaml", secret("client", "client_secret", "hunter2"));
    eventually("the login", || log_in(&envoy, "h/private"), Option::is_some);
    gate.apply("grant.yaml", grant("API"));
    expect("RefNotPermitted", "500");
}

#[test]
fn an_older_envoy_answers_500_on_routes_with_unsupported_auth_and_serves_the_rest() {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    let filler: String = (0..130).map(|n| format!("/p{n}: {{get: {{}}}},")).collect();
    let paths = format!(
        "/jwt: {{get: {{x-kusk: {{auth: {}}}}}}}, /login: {{get: {{x-kusk: {{auth: {}}}}}}}, /custom: {{get: {{x-kusk: {{auth: {}}}}}}},
         /mock: {{get: {{x-kusk: {{mocking: {{enabled: true}}}}}}}}, /cached: {{get: {{x-kusk: {{cache: {{enabled: true}}}}}}}},
         /checked: {{get: {{parameters: [{{name: n, in: query, required: true}}], x-kusk: {{validation: {{request: {{enabled: true}}}}}}}}}}",
        provider.jwt(),
        provider.oauth2("client_secret: hunter2", ""),
        provider.custom()
    );
    let apis = [
        api_of("list", "upstream: $a, websocket: true, hosts: [list]", &paths),
        api_of("tree", "upstream: $a, websocket: true, hosts: [tree]", &(filler + &paths)),
    ];
    for layout in Layout::ALL {
        let variant = Variant { protocol: Protocol::Delta, layout, envoy: EnvoyVersion::Oldest };
        let (gate, envoy) = Gate::with_envoy(variant, &backend.fill(&apis.concat()));
        for host in ["list", "tree", "LIST"] {
            for (path, outcome) in [
                ("jwt", "500"),
                ("login", "500"),
                ("custom", "401"),
                ("mock", "200"),
                ("cached", "a"),
                ("checked", "400"),
                ("checked?n", "a"),
            ] {
                envoy.assert(&[(&format!("{host}/{path}"), outcome)]);
            }
            assert_eq!(envoy.websocket(&format!("{host}/custom")).err(), Some(401));
        }
        gate.await_synced(1);
        gate.process.await_line("upgrade it to 1.40");
        assert_contains(&gate.ask(&["status", "--wait"]).expect(1).stdout, &["EnvoyTooOld", "which runs 1.36"]);
    }
}
