//! These tests cover what `check`, `explain`, `diff` and `test` say about policies.

use serde_json::{Value, json};

use crate::common::{manifest::*, *};

fn shop_with(policies: &str) -> String {
    let secrets = secret("staff", "auth", "ann:{SHA}qvTGHdzF6KLavt4PO0gs2a6pQ00=")
        + &secret("other", "auth", "bob:{SHA}qvTGHdzF6KLavt4PO0gs2a6pQ00=");
    fleet("edge", 8080, "")
        + &route("shop", &format!("hosts: [shop.test], upstream: {}", at(1)))
        + &secrets
        + &secret("login", "client_secret", "s")
        + policies
}

fn on_shop(spec: &str) -> String {
    shop_with(&route_policy("p", "StaticRoute/shop", spec))
}

#[test]
fn explain_lists_each_field_with_the_resource_that_it_came_from() {
    let policies = [
        route_policy(
            "platform",
            "EnvoyFleet/edge",
            "ipFilter: {allow: [10.0.0.0/8]}, timeouts: {request: 30s, idle: 10m}",
        ),
        route_policy(
            "team",
            "StaticRoute/shop",
            "basicAuth: {secretRef: {name: staff}}, exemptPaths: [/healthz], timeouts: {request: 2m}",
        ),
        backend_policy("pods", "StaticRoute/shop", "limits: {requests: 7}"),
    ];
    let explain = |words: &[&str]| {
        beside(&[("all.yaml", &shop_with(&policies.concat()))], &[&["explain", "all.yaml"], words].concat())
    };
    let text = explain(&["GET", "shop.test/x"]).expect(0).stdout;
    for (value, source) in [
        ("allows 10.0.0.0/8", "RoutePolicy default/platform"),
        ("a password from Secret default/staff", "RoutePolicy default/team"),
        ("timeouts.request: 2m", "RoutePolicy default/team"),
        ("timeouts.idle: 10m", "RoutePolicy default/platform"),
        ("limits.requests: 7", "BackendPolicy default/pods"),
    ] {
        assert!(text.lines().any(|line| line.contains(value) && line.contains(source)), "{value}:\n{text}");
    }
    assert!(!text.contains("30s") && !text.contains("qvTG"), "{text}");
    assert_contains(&explain(&["GET", "shop.test/x", "--client-ip", "192.0.2.1"]).stdout, &["403"]);
    assert!(!explain(&["GET", "shop.test/x", "--client-ip", "10.0.0.1"]).stdout.contains("403"));
}

#[test]
fn diff_flags_exactly_the_guards_that_are_removed_or_loosened() {
    let jwt = |provider: &str, more: &str| {
        format!("jwt: {{providers: [{{jwksURL: 'http://id.test/keys', {provider}}}], {more}}}")
    };
    let basic = "basicAuth: {secretRef: {name: staff}}";
    let compare = |old: &str, new: &str, format: &str| {
        beside(
            &[("old.yaml", &on_shop(old)), ("new.yaml", &on_shop(new))],
            &["diff", "old.yaml", "new.yaml", "-o", format],
        )
        .expect(1)
    };
    let is_flagged = |old: &str, new: &str| {
        let changes = compare(old, new, "json").json()["fleets"][0]["requests"].take();
        changes.as_array().unwrap().iter().any(|it| it["loosenedGuards"] != json!([]) || it["removedAuth"] != json!([]))
    };
    for (strict, loose) in [
        (basic, ""),
        (basic, &*format!("{basic}, exemptPaths: [/public/]")),
        ("ipFilter: {allow: [10.0.0.0/16]}", "ipFilter: {allow: [10.0.0.0/8]}"),
        ("ipFilter: {deny: [10.0.0.0/8]}", "ipFilter: {deny: [10.0.0.0/16]}"),
        ("rateLimits: [{requests: 60, per: 1m}]", "rateLimits: [{requests: 120, per: 1m}]"),
        ("rateLimits: [{requests: 10, per: 1s}]", "rateLimits: [{requests: 600, per: 1m}]"),
        (&jwt("issuer: a", ""), &jwt("", "")),
        (&jwt("audiences: [a]", ""), &jwt("audiences: [a, b]", "")),
        (&jwt("", "requireClaims: {groups: [a]}"), &jwt("", "requireClaims: {groups: [a, b]}")),
        (&jwt("", "requireClaims: {groups: [a]}"), &jwt("", "")),
    ] {
        assert_eq!([is_flagged(strict, loose), is_flagged(loose, strict)], [true, false], "{strict} and {loose}");
    }
    assert!(is_flagged(basic, &basic.replace("staff", "other")));
    let login = |host: &str| {
        format!(
            "oidc: {{issuer: 'https://id.test', clientID: a, clientSecretRef: {{name: login}}, authorizationEndpoint: 'https://{host}/a', tokenEndpoint: 'https://{host}/t'}}"
        )
    };
    assert!(is_flagged(&login("id.test"), &login("other.test")));
    assert_contains(
        &compare(basic, &format!("{basic}, exemptPaths: [/public/]"), "text").stdout,
        &["ANY /public/* on"],
    );
    let text = compare(
        "timeouts: {request: 30s}, ipFilter: {allow: [10.0.0.0/16]}",
        "timeouts: {request: 2m}, ipFilter: {allow: [10.0.0.0/8]}",
        "text",
    );
    assert_contains(&text.stdout, &["GUARD REMOVED OR LOOSENED", "30s", "2m", "10.0.0.0/16", "10.0.0.0/8"]);
}

#[test]
fn a_route_test_can_assert_the_guards() {
    let manifests =
        on_shop("ipFilter: {allow: [10.0.0.0/8]}, basicAuth: {secretRef: {name: staff}}, exemptPaths: [/healthz]");
    let test = |entry: &str| {
        let tests = format!("apiVersion: fleetgate.dev/v1alpha1\nkind: RouteTest\ntests: [{entry}]");
        beside(&[("all.yaml", &manifests), ("tests.yaml", &tests)], &["test"])
    };
    test("{request: shop.test/x, expect: {guards: [ip-filter, basic-auth]}}").expect(0);
    test("{request: shop.test/healthz, expect: {guards: []}}").expect(0);
    test("{request: shop.test/x, clientIP: 192.0.2.1, expect: {status: 403}}").expect(0);
    test("{request: shop.test/x, clientIP: 10.0.0.1, expect: {status: 403}}").expect(1);
    assert_contains(
        &test("{request: shop.test/healthz, expect: {guards: [basic-auth]}}").expect(1).stdout,
        &["guards: expected `[basic-auth]`"],
    );
    assert_contains(&test("{request: shop.test/x, expect: {guards: [basic]}}").expect(1).stderr, &["basic-auth"]);
}

#[test]
fn check_fails_for_a_misspelt_target_and_warns_of_hidden_client_addresses() {
    let misspelt = check(&shop_with(&route_policy("p", "StaticRoute/shpo", "ipFilter: {allow: [10.0.0.0/8]}")));
    assert_contains(&misspelt.expect(1).stdout, &["TargetNotFound", "did you mean `shop`"]);
    for (service, more, warns) in [
        ("type: LoadBalancer", "", true),
        ("type: NodePort", "", true),
        ("type: LoadBalancer, externalTrafficPolicy: Local", "", false),
        ("type: LoadBalancer", "front: {trustedCIDRs: [10.0.0.0/8]}", false),
        ("type: ClusterIP", "", false),
    ] {
        let fleet = of_kind("EnvoyFleet", "edge", &format!("service: {{{service}, ports: [{{port: 80}}]}}, {more}"));
        let checked = check(
            &(fleet + &route_policy("p", "EnvoyFleet/edge", "rateLimits: [{requests: 1, per: 1s, by: ClientIP}]")),
        );
        assert_eq!(checked.expect(0).stdout.contains("externalTrafficPolicy: Local"), warns, "{service}, {more}");
    }
}

#[test]
fn a_mistake_in_credentials_or_a_page_names_its_place_and_shows_no_secret() {
    let with_users = |users: &str| on_shop("basicAuth: {secretRef: {name: bad}}") + &secret("bad", "auth", users);
    let with_keys = |keys: Value| {
        on_shop("apiKey: {secretRef: {name: bad}}") + &document("Secret", "bad", "", &format!("stringData: {keys}"))
    };
    for (manifests, cause) in [
        (with_users("# staff\nann:hunter2"), "line 2"),
        (with_users("hunter2"), "line 1"),
        (with_users(&format!("ann:$2y$15$hunter2{}", "a".repeat(46))), "12"),
        (with_keys(json!({"ann": "hunter2-hunter2-hunter2", "bob": "hunter2-hunter2-hunter2"})), "bob"),
        (on_shop(&format!("respond: {{status: 200, body: {}}}", "x".repeat(65_537))), "64 KiB"),
    ] {
        let shown = check(&manifests).expect(1).stdout;
        assert!(
            shown.contains(cause) && shown.contains("RoutePolicy default/p") && !shown.contains("hunter2"),
            "{cause}:\n{shown}"
        );
    }
}

#[test]
fn no_slip_in_a_policy_leaves_its_route_open() {
    let guard = "ipFilter: {allow: [10.0.0.0/8]}";
    let policy = |spec: &str| shop_with(&of_kind("RoutePolicy", "p", spec));
    let required = document(
        "StaticRoute",
        "shop",
        "annotations: {fleetgate.dev/requires-policy: p}",
        &format!("spec: {{paths: {{/a/: {{get: {0}}}, /x: {{get: {0}}}}}}}", crate::fixtures::to(1)),
    );
    for manifests in [
        policy(&format!("targetRef: {{kind: StaticRoute, name: shop}}, {guard}")),
        policy(&format!("targetRefs: {{kind: StaticRoute, name: shop}}, {guard}")),
        policy(&format!("targetRefs: [{{kind: StaticRoute, name: shop, sectionName: 1}}], {guard}")),
        on_shop("ipFilter: {allow: null, deny: [10.0.0.1]}"),
        on_shop("jwt: {providers: [{jwksURL: 'http://id.test', audiences: null}]}"),
        on_shop("jwt: {providers: [{jwksURL: 'http://id.test'}], requireClaims: null}"),
        fleet("edge", 8080, "") + &required + &route_policy("p", "StaticRoute/shop//a/ StaticRoute/shop//y", guard),
    ] {
        let explained = beside(&[("all.yaml", &manifests)], &["explain", "all.yaml", "GET", "shop.test/x"]);
        assert_contains(&explained.stdout, &["Envoy answers 500", "RoutePolicy default/p"]);
    }
    assert_contains(&check(&policy(guard)).expect(0).stdout, &["no route names it"]);
    let without_page = on_shop("respond: {status: 503, configMapRef: {name: missing}}");
    assert_contains(
        &beside(&[("all.yaml", &without_page)], &["explain", "all.yaml", "GET", "shop.test/"]).stdout,
        &["503"],
    );
}

#[test]
fn render_writes_out_every_filter_of_a_policy() {
    let guards =
        "rateLimits: [{requests: 1, per: 1s}], forwardAuth: {url: 'http://sso.test'}, ipFilter: {deny: [10.0.0.1]},
        jwt: {providers: [{jwksURL: 'http://id.test'}], requireClaims: {a: [b]}}";
    let settings =
        "errorPages: [{status: [503], body: a}], compression: [br], maxRequestBody: 1Mi, fault: {abort: 500}";
    let manifests =
        on_shop(&format!("{guards}, {settings}")) + &backend_policy("b", "StaticRoute/shop", "stickyCookie: {name: a}");
    let rendered = beside(&[("all.yaml", &manifests)], &["render", "all.yaml", "--fleet", "edge.default"]).expect(0);
    assert_contains(&rendered.stdout, &["jwt_authn", "set_metadata", "header_to_metadata", "stateful_session"]);
}
