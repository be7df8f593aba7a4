//! These tests cover `fleetgate diff`.

use serde_json::json;

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

fn diff(old: &str, new: &str, flags: &[&str]) -> Finished {
    beside(&[("old.yaml", old), ("new.yaml", new)], &[&["diff", "old.yaml", "new.yaml"], flags].concat())
}

fn on_edge(routes: &[&str]) -> String {
    fleet("edge", 8080, "") + &routes.concat()
}

#[test]
fn reordered_resources_and_comments_are_no_difference() {
    let [a, b] =
        [("a", 1), ("b", 2)].map(|(name, port)| route(name, &format!("hosts: [{name}.test], upstream: {}", at(port))));
    assert_contains(
        &diff(&on_edge(&[&a, &b]), &on_edge(&["# a comment\n", &b, &a]), &[]).expect(0).stdout,
        &["No request"],
    );
    assert_contains(&diff(&a, "a: [", &[]).expect(1).stderr, &["cannot read new.yaml"]);
}

#[test]
fn requests_that_fall_to_a_route_without_auth_are_reported_as_removed_auth() {
    let open = route("open", &format!("paths: {{/: {{any: {}}}}}", to(1)));
    let guarded = route("admin", &format!("auth: {JWT}, paths: {{/admin/: {{post: {}}}}}", to(2)));
    let (old, new) = (on_edge(&[&open, &guarded]), on_edge(&[&open]));
    let json = diff(&old, &new, &["-o", "json"]).expect(1).json();
    let [change] = &json["fleets"][0]["requests"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert_eq!(
        (&change["change"], &change["methods"], &change["removedAuth"]),
        (&json!("changed"), &json!(["POST"]), &json!(["jwt"]))
    );
    assert_eq!(
        (&change["before"]["resource"]["name"], &change["after"]["resource"]["name"]),
        (&json!("admin"), &json!("open"))
    );
    let markdown = diff(&old, &new, &["-o", "markdown"]).expect(1).stdout;
    assert_contains(&markdown, &["AUTH IS REMOVED from 1", "```diff\n", "! AUTH REMOVED (jwt): POST /admin/* on *"]);
    assert!(!diff(&new, &old, &[]).expect(1).stdout.contains("AUTH"));
}

#[test]
fn a_new_host_takes_its_requests_away_from_a_wildcard() {
    let rest = route("rest", &format!("paths: {{/y: {{get: {}}}}}", to(1)));
    let own = route("own", &format!("hosts: [a.test], paths: {{/x: {{get: {}}}}}", to(2)));
    let text = diff(&on_edge(&[&rest]), &on_edge(&[&rest, &own]), &[]).expect(1).stdout;
    assert_contains(
        &text,
        &["+ GET /x on a.test", "- GET /y on a.test", "1 gained, 1 lost, 0 changed", "No connection drains"],
    );
}

#[test]
fn a_new_fleet_takes_some_routes_and_makes_others_ambiguous() {
    let [shop, blog] = ["shop", "blog"].map(|name| route(name, &format!("hosts: [{name}.test], upstream: {}", at(1))));
    let more = fleet("other", 8081, "") + &fleet("shops", 8082, "domains: [shop.test]");
    let text = diff(&on_edge(&[&shop, &blog]), &on_edge(&[&shop, &blog, &more]), &[]).expect(1).stdout;
    assert_contains(
        &text,
        &[
            "~ StaticRoute default/shop moves from edge.default to shops.default",
            "! StaticRoute default/blog becomes ambiguous, and leaves edge.default",
            "Fleet shops.default (new)\n+ ANY /* on shop.test",
            "- ANY /* on blog.test",
        ],
    );
}

#[test]
fn making_client_certificates_optional_is_reported_as_removed_auth() {
    let authority = Authority::new("clients");
    let rest = [
        authority.secret("ca"),
        authority.issue(&["a.test"]).secret("a"),
        route("a", &format!("hosts: [a.test], upstream: {}", at(1))),
    ]
    .concat();
    let with = |check: &str| fleet("edge", 8080, &tls(&["a"], check)) + &rest;
    let text = diff(&with(&client_validation("ca", "")), &with(&client_validation("ca", "required: false")), &[])
        .expect(1)
        .stdout;
    assert_contains(
        &text,
        &[
            "(client-certificate): ANY /* on http://a.test",
            "(client-certificate): ANY /* on https://a.test",
            "drains TLS connections with the certificate default/a",
        ],
    );
}

#[test]
fn changes_of_rule_order_header_values_and_tls_routes_are_reported() {
    let listeners =
        "{name: web, port: 80, protocol: HTTP}, {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}";
    let side = |rules: &str, db: &str| {
        [
            gateway_class(),
            gateway("gw", listeners, ""),
            http_route("web", "a.test", rules),
            attached("TLSRoute", "db", "{name: gw}", "db.test", db),
        ]
        .concat()
    };
    let keyed = |key| {
        format!(
            "{{filters: [{{type: RequestHeaderModifier, requestHeaderModifier: {{set: [{{name: x-key, value: {key}}}]}}}}], $a}}"
        )
    };
    let text = diff(&side("{$a}, {$b}", "{$a}"), &side("{$b}, {$a}", "{$b}"), &[]).expect(1).stdout;
    assert_contains(
        &text,
        &["~ ANY /* on a.test:80", "~ TLS connections on db.test:443", "port 10443 drains TLS connections for db.test"],
    );
    let text = diff(&side(&keyed("hush1"), "{$a}"), &side(&keyed("hush2"), "{$a}"), &[]).expect(1).stdout;
    assert!(
        text.contains("x-key in the request: a hidden value -> another hidden value") && !text.contains("hush"),
        "{text}"
    );
}

#[test]
fn removing_an_enum_value_of_a_path_parameter_is_reported_as_removed_auth() {
    let side = |last: u8, port: u16| {
        let values: Vec<_> = (1..=last).map(|number| format!("a{number}")).collect();
        let id = format!("{{name: id, in: path, schema: {{enum: [{}]}}}}", values.join(", "));
        let paths = format!("/: {{get: {{}}}}, '/e/{{id}}': {{get: {{parameters: [{id}], x-kusk: {{auth: {JWT}}}}}}}");
        on_edge(&[&api_of("api", &format!("upstream: {}", at(port)), &paths)])
    };
    assert_contains(
        &diff(&side(8, 1), &side(7, 1), &[]).expect(1).stdout,
        &["AUTH REMOVED (jwt): GET /e/{id} on *\n    only some requests, such as http://any.invalid/e/a8", "1 changed"],
    );
    assert_contains(&diff(&side(8, 1), &side(7, 2), &[]).expect(1).stdout, &["AUTH IS REMOVED from 1"]);
    diff(&side(8, 1), &side(8, 1).replace("{id}", "{key}").replace("name: id, in", "name: key, in"), &[]).expect(0);
}

#[test]
fn no_edit_of_a_regex_or_a_backend_goes_unreported() {
    let side = |regex: &str, target: &str| {
        let rule = format!("{{matches: [{{path: {{type: RegularExpression, value: '{regex}'}}}}], $a}}");
        let service = document("Service", "a", "", &format!("spec: {{type: ExternalName, externalName: {target}}}"));
        let listener = "{name: web, port: 80, protocol: HTTP}";
        [gateway_class(), gateway("gw", listener, ""), http_route("web", "a.test", &rule), service].concat()
    };
    for (old, new, shown) in [
        ("/(aa|bb|cc|dd|ee)", "/(aa|bb|cc|dd)", "such as http://a.test/ee"),
        ("/x{1,3}", "/x{1,2}", "such as http://a.test/xxx"),
        ("/[0-9]", "/[0-8]", "such as http://a.test/9"),
        ("/x+", "/x{1,500}", "its match is edited"),
    ] {
        assert_contains(&diff(&side(old, "one.test"), &side(new, "one.test"), &[]).expect(1).stdout, &[shown]);
    }
    assert_contains(&diff(&side("/", "one.test"), &side("/", "two.test"), &[]).expect(1).stdout, &["at two.test"]);
}

#[test]
fn an_oauth2_pass_through_path_is_reported_as_having_no_auth() {
    let side = |more: &str| {
        on_edge(&[&route(
            "a",
            &format!("auth: {}, upstream: {}", oauth2_at("http://127.0.0.1:9", "client_secret: s", more), at(1)),
        )])
    };
    let open = side("pass_through_matcher: [/admin]");
    assert_contains(&diff(&side(""), &open, &[]).expect(1).stdout, &["AUTH REMOVED (oauth2): ANY /admin on *"]);
    assert_contains(&diff(&side(""), &side("pass_through_matcher: [/]"), &[]).stdout, &["AUTH IS REMOVED from 1"]);
    let kind = |url| {
        let explained = beside(&[("all.yaml", &open)], &["explain", "all.yaml", "GET", url, "-o", "json"]);
        explained.json()["policies"][0]["kind"].take()
    };
    assert_eq!(["h/admin", "h/admin?x"].map(kind), ["open", "oauth2"]);
}

#[test]
fn the_drain_of_one_https_listener_of_a_gateway_names_its_host() {
    let authority = Authority::new("servers");
    let side = |hosts: &[&str]| {
        let listener = |host: &&str| {
            format!(
                "{{name: {host}, hostname: {host}.test, port: 443, protocol: HTTPS, tls: {{certificateRefs: [{{name: both}}]}}}}"
            )
        };
        let listeners = Vec::from_iter(hosts.iter().map(listener)).join(", ");
        [gateway_class(), gateway("gw", &listeners, ""), authority.issue(&["a.test", "b.test"]).secret("both")].concat()
    };
    let text = diff(&side(&["a", "b"]), &side(&["a"]), &[]).expect(1).stdout;
    assert!(text.contains("drains TLS connections for b.test") && !text.contains("plain"), "{text}");
}

fn on_gateway(rules: &str) -> String {
    [gateway_class(), gateway("gw", "{name: web, port: 80, protocol: HTTP}", ""), http_route("web", "a.test", rules)]
        .concat()
}

#[test]
fn a_changed_value_is_shown_and_no_hash_is() {
    let header = |value: &str| {
        let modifier = format!("requestHeaderModifier: {{set: [{{name: x-tier, value: '{value}'}}]}}");
        on_gateway(&format!("{{filters: [{{type: RequestHeaderModifier, {modifier}}}], $a}}"))
    };
    let cors = |method: &str| {
        on_gateway(&format!(
            "{{filters: [{{type: CORS, cors: {{allowOrigins: ['*'], allowMethods: [{method}]}}}}], $a}}"
        ))
    };
    let retry = |code: &str| on_gateway(&format!("{{retry: {{attempts: 2, codes: [{code}]}}, $a}}"));
    let annotated =
        |lines: &str| fleet("edge", 8080, "ingressClasses: [nginx]") + &ingress("shop", lines, "a.test/>a", "");
    let policy = |spec: &str| {
        on_edge(&[&route("a", &format!("upstream: {}", at(1))), &route_policy("p", "StaticRoute/a", spec)])
    };
    let page = |end: &str| policy(&format!("respond: {{status: 503, body: {}{end}}}", "x".repeat(500)));
    let secret_header = |value: &str| policy(&format!("requestHeaders: {{set: {{x-token: {value}}}}}"));
    let validated = |maximum: &str| {
        let content = "{content: {application/json: {schema: {$ref: '#/components/schemas/Pet'}}}}";
        let options = format!("upstream: {}, validation: {{request: {{enabled: true}}}}", at(1));
        let pet = format!(
            "{{Pet: {{properties: {{age: {{maximum: {maximum}}}, mother: {{$ref: '#/components/schemas/Pet'}}}}}}}}"
        );
        let paths = format!("{{/: {{post: {{requestBody: {content}}}}}}}");
        on_edge(&[&api(
            "api",
            &format!("{{openapi: 3.0.3, x-kusk: {{{options}}}, paths: {paths}, components: {{schemas: {pet}}}}}"),
        )])
    };
    let mocked = |name: &str| {
        let paths = format!(
            "/: {{get: {{responses: {{200: {{content: {{application/json: {{example: {{name: {name}}}}}}}}}}}}}}}"
        );
        on_edge(&[&api_of("api", "mocking: {enabled: true}", &paths)])
    };
    let settings = |spec: &str| fleet("edge", 8080, spec);
    type Side<'a> = &'a dyn Fn(&str) -> String;
    let cases: [(Side, &str, &str, &str); 14] = [
        (&header, "gold", "silver", "headers, sets x-tier in the request: `gold` -> `silver`"),
        (&header, "Bearer hush1", "Bearer hush2", "a hidden value -> another hidden value"),
        (&cors, "GET", "PUT", "cors, methods: `GET` -> `PUT`"),
        (&retry, "502", "503", "retries, statuses: `502` -> `503`"),
        (
            &annotated,
            "mirror-target: http://m.test/a",
            "mirror-target: http://m.test/b",
            "`http://m.test/a` -> `http://m.test/b`",
        ),
        (
            &annotated,
            "auth-url: http://a.test/?k=hush1",
            "auth-url: http://a.test/?k=hush2",
            "query of the URL: a hidden",
        ),
        (&annotated, "auth-url: http://a.test/", "auth-url: http://a.test/\nauth-method: POST", "`GET` -> `POST`"),
        (&annotated, "proxy-next-upstream-tries: 2", "proxy-next-upstream-tries: 5", "retry.attempts (4)"),
        (&page, "one", "two", "xxxone` -> `…xxx"),
        (&secret_header, "hush1", "hush2", "requestHeaders.x-token, value: a hidden value -> another hidden value"),
        (&validated, "10", "20", "properties.age.maximum: `10` -> `20`"),
        (&mocked, "Rex", "Tom", r#"name: `"Rex"` -> `"Tom"`"#),
        (&settings, "", "connections: {upstream: {retries: 1}}", "~ connections.upstream.retries: 2 -> 1"),
        (&settings, "", "front: {trustedHops: 1}", "~ front.trustedHops: 0 -> 1"),
    ];
    let hash = regex::Regex::new("[0-9a-f]{16}").unwrap();
    for (side, old, new, shown) in cases {
        let [text, json] = ["text", "json"].map(|it| diff(&side(old), &side(new), &["-o", it]).expect(1).stdout);
        assert!(text.contains(shown) && !hash.is_match(&text), "{shown}:\n{text}");
        assert!(!text.contains("hush") && !json.contains("hush"), "{text}{json}");
    }
}

#[test]
fn a_secret_in_a_match_is_not_printed() {
    let side = |key: &str| {
        on_gateway(&format!(
            "{{matches: [{{headers: [{{name: x-api-key, value: {key}}}], queryParams: [{{name: token, value: {key}}}]}}], $a}}"
        ))
    };
    for format in ["text", "json", "markdown", "github"] {
        let printed = diff(&side("hush1"), &side("hush2"), &["-o", format]).expect(1).stdout;
        assert!(printed.contains("[x-api-key=REDACTED]") && !printed.contains("hush"), "{printed}");
    }
}

#[test]
fn a_route_that_takes_the_traffic_of_a_serving_route_is_flagged() {
    let whole = |name: &str, host: &str| route(name, &format!("hosts: ['{host}'], upstream: {}", at(1)));
    let cart = route("new", &format!("hosts: [a.test], paths: {{/cart: {{get: {}}}}}", to(2)));
    for (old, new) in [
        (whole("shop", "a.test"), whole("new", "a.test")),
        (whole("shop", "a.test"), cart.clone()),
        (whole("shop", "*.test"), whole("new", "a.test")),
        (route("shop", &format!("paths: {{/other: {{get: {}}}}}", to(1))), cart),
    ] {
        let text = diff(&on_edge(&[&old]), &on_edge(&[&old, &new]), &[]).expect(1).stdout;
        assert_contains(
            &text,
            &["! StaticRoute default/new TAKES TRAFFIC from StaticRoute default/shop", "from 1 serving route"],
        );
        assert!(!diff(&on_edge(&[&old, &new]), &on_edge(&[&old]), &[]).stdout.contains("TRAFFIC"));
        assert!(!diff(&on_edge(&[&old]), &on_edge(&[&new]), &[]).stdout.contains("TRAFFIC"));
    }
    let tcp = |name: &str| {
        of_kind("TCPRoute", name, "parentRefs: [{name: gw}], rules: [{backendRefs: [{name: db, port: 1}]}]")
    };
    let old = [gateway_class(), gateway("gw", "{name: db, port: 5432, protocol: TCP}", ""), tcp("old")].concat();
    assert_contains(&diff(&old, &(old.clone() + &tcp("new")), &[]).stdout, &["TCPRoute default/new TAKES TRAFFIC"]);
}

#[test]
fn requests_that_only_two_rules_together_match_are_reported() {
    let [a, b] = ["a", "b"].map(|it| format!("{{matches: [{{headers: [{{name: x-{it}, value: {it}}}]}}], ${it}}}"));
    let swapped = diff(&on_gateway(&format!("{a}, {b}")), &on_gateway(&format!("{b}, {a}")), &[]).expect(1);
    assert_contains(&swapped.stdout, &["with x-a: a, with x-b: b"]);
    let [shop, edit] = [("/shop/[a-z]{4}", "a"), ("/[a-z]{4}/(edit)", "b")]
        .map(|(regex, to)| format!("{{matches: [{{path: {{type: RegularExpression, value: '{regex}'}}}}], ${to}}}"));
    let added = diff(&on_gateway(&shop), &on_gateway(&format!("{shop}, {edit}")), &[]).expect(1);
    assert_contains(&added.stdout, &["such as http://a.test/shop/edit"]);
}

#[test]
fn a_redirect_to_https_hides_no_change_and_is_itself_reported() {
    let shop = |auth: &str| route("shop", &format!("hosts: ['*.test'], {auth} upstream: {}", at(1)));
    let behind_a_proxy = fleet("edge", 8080, "front: {trustedHops: 1}, tls: {httpsRedirect: true}");
    let text = diff(&(behind_a_proxy.clone() + &shop(&format!("auth: {JWT},"))), &(behind_a_proxy + &shop("")), &[]);
    assert_contains(&text.expect(1).stdout, &["AUTH REMOVED (jwt): ANY /* on https://*.test"]);
    let redirecting = fleet("edge", 8080, "tls: {https_redirect_hosts: [a.test]}");
    let text = diff(&on_edge(&[&shop("")]), &(redirecting + &shop("")), &[]);
    assert_contains(&text.expect(1).stdout, &["~ ANY /* on a.test", "redirects with 301"]);
}
