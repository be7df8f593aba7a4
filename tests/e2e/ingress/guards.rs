//! These tests cover the annotations and the keys of the ConfigMap that guard an Ingress.

use std::{io::Write, net::SocketAddr, sync::mpsc};

use super::*;

under_each_setup!(addresses_passwords_and_rates_guard_an_ingress);

fn addresses_passwords_and_rates_guard_an_ingress(variant: Variant) {
    let any = format!("{BASIC_AUTH}\nsatisfy: any\nallowlist-source-range: 10.0.0.0/8");
    let it = Adopted::with(
        variant,
        "front: {trustedHops: 1}",
        &[
            users() + &secret("map", "ann", "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="),
            ingress(
                "ranges",
                "whitelist-source-range: 10.0.0.1/8, 192.0.2.1\ndenylist-source-range: 10.9.0.0/16",
                "ranges.test/>a",
                "",
            ),
            ingress(
                "basic",
                &format!("{BASIC_AUTH}\nauth-realm: Staff"),
                "basic.test/>a ~basic.test/.well-known/acme-challenge/t0ken>b",
                "",
            ),
            ingress("map", "auth-type: basic\nauth-secret: default/map\nauth-secret-type: auth-map", "map.test/>a", ""),
            ingress("any", &any, "any.test/>a", ""),
            ingress("rate", "limit-rpm: 1\nlimit-whitelist: 10.0.0.0/8", "rate.test/>a", ""),
        ]
        .concat(),
    );
    let from = |client, target, headers: &[(&str, &str)]| {
        it.envoy.send("GET", target, &[headers, &[("x-forwarded-for", client)]].concat())
    };
    for (client, target, has_password, outcome) in [
        ("10.1.1.1", "ranges.test/", false, "a"),
        ("10.9.1.1", "ranges.test/", false, "403"),
        ("192.0.2.2", "ranges.test/", false, "403"),
        ("10.1.1.1", "basic.test/", false, "401"),
        ("10.1.1.1", "basic.test/", true, "a"),
        ("10.1.1.1", "basic.test/.well-known/acme-challenge/t0ken", false, "b"),
        ("10.1.1.1", "basic.test/.well-known/acme-challenge/other", false, "401"),
        ("10.1.1.1", "map.test/", false, "401"),
        ("10.1.1.1", "map.test/", true, "a"),
        ("10.1.1.1", "any.test/", false, "a"),
        ("192.0.2.2", "any.test/", false, "401"),
        ("192.0.2.2", "any.test/", true, "a"),
    ] {
        assert_eq!(from(client, target, &[AS_ANN][..has_password.into()]).outcome(), outcome, "{client} {target}");
    }
    assert_contains(from("10.1.1.1", "basic.test/", &[]).header("www-authenticate").unwrap(), &["Staff"]);
    let passed = from("10.1.1.1", "basic.test/", &[AS_ANN]);
    assert_eq!(
        ["authorization", "x-real-ip", "x-forwarded-for"].map(|it| seen(&passed, it)),
        ["", "10.1.1.1", "10.1.1.1"]
    );
    let statuses = |client| Vec::from_iter((0..8).map(|_| from(client, "rate.test/", &[]).status));
    for client in ["192.0.2.2", "192.0.2.3"] {
        assert_eq!(statuses(client), [200, 200, 200, 200, 200, 200, 503, 503]);
    }
    // A hand-written bootstrap allows no internal listener, and then the limit stays on for every client.
    let has_internal_listener = matches!(variant.protocol, Protocol::Delta);
    assert_eq!(statuses("10.1.1.1") == [200; 8], has_internal_listener);
}

/// Starts a service that admits the requests with `x-key: open`, and passes on the head of each request.
fn auth_service() -> (SocketAddr, mpsc::Receiver<String>) {
    let (sender, asked) = mpsc::channel();
    let address = raw_backend(move |head, connection| {
        _ = sender.send(head.to_owned());
        let status = if head.contains("x-key: open") {
            "202 Accepted\r\nx-user: ann\r\nset-cookie: s=1"
        } else {
            "401 Unauthorized"
        };
        write!(connection, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").is_ok()
    });
    (address, asked)
}

const WITH_KEY: (&str, &str) = ("x-key", "open");

#[test]
fn auth_url_is_asked_with_the_requests_headers() {
    let (service, asked) = auth_service();
    let annotations = format!(
        "auth-url: http://{service}/check?to=$escaped_request_uri\nauth-signin: https://$host/start\nauth-response-headers: X-User, X-Email
         auth-method: POST\nauth-snippet: proxy_set_header X-Site $host;\nauth-proxy-set-headers: more"
    );
    let own_parameter =
        format!("auth-url: http://{service}/\nauth-signin: https://id.test/start?rd=$escaped_request_uri");
    let more = document("ConfigMap", "more", "", "data: {X-Team: shop}");
    let it = Adopted::start(
        &(ingress("shop", &annotations, "shop.test/>a", "")
            + &ingress("own", &own_parameter, "own.test/>a", "")
            + &more),
    );
    let passed = it.envoy.send("PUT", "shop.test/x?y=1", &[WITH_KEY, ("x-email", "forged")]);
    assert_eq!(
        (["x-user", "x-email"].map(|it| seen(&passed, it)), passed.header("set-cookie")),
        (["ann", ""].map(String::from), Some("s=1"))
    );
    let head = asked.recv().unwrap();
    assert_contains(
        &head,
        &[
            "POST /check?to=%2Fx%3Fy%3D1 ",
            "x-original-url: http://shop.test/x?y=1",
            "x-original-method: PUT",
            "x-site: shop.test",
            "x-team: shop",
        ],
    );
    assert!(!head.contains("x-fleetgate"), "{head}");
    assert_eq!(
        redirect(&it.envoy.get("shop.test/x?y=1")),
        "302 https://shop.test/start?rd=http://shop.test%2Fx%3Fy%3D1"
    );
    assert_eq!(redirect(&it.envoy.get("own.test/x")), "302 https://id.test/start?rd=%2Fx");
}

#[test]
fn what_may_guard_and_cannot_be_honoured_answers_500() {
    let refused = [
        ("snippet", "configuration-snippet: deny all;", "ipFilter"),
        ("waf", "enable-modsecurity: true", "forwardAuth"),
        ("digest", "auth-type: digest\nauth-secret: users", "basicAuth"),
        ("typo", "whitelist-source-rang: 10.0.0.0/8", "write `whitelist-source-range`"),
        ("empty", "whitelist-source-range: ,", "list is empty"),
        ("lost", "auth-type: basic\nauth-secret: lost", "does not exist"),
        ("fcgi", "backend-protocol: FCGI", "FastCGI"),
        ("chosen", "auth-url: http://$http_host/check", "could choose"),
        ("passing", "ssl-passthrough: true\nlimit-rps: 1", "skip a guard"),
        ("older", "secure-backends: true", "`backend-protocol: HTTPS`"),
        ("server", "server-snippet: location /x { return 403; }", "respond"),
    ];
    let routes: String = refused
        .iter()
        .map(|(name, annotations, _)| ingress(name, annotations, &format!("{name}.test/>a"), ""))
        .collect();
    let skipped = ingress(
        "skipped",
        "configuration-snippet: deny all;\nproxy-buffer-size: 8k\nfleetgate.dev/ignore-annotations: configuration-snippet",
        "skipped.test/>a",
        "",
    );
    let regex = ingress("regex", "use-regex: true", "~regex.test/a/(?!b).*>a regex.test/>b", "")
        + &ingress("ahead", "use-regex: true\nwhitelist-source-range: 10.0.0.0/8", "~ahead.test/a(?!b)dmin>a", "")
        + &ingress("rest", "use-regex: true", "~ahead.test/(.*)>b", "");
    let it = Adopted::start(&(routes + &users() + &skipped + &regex + &ingress("peer", "", "server.test/x>a", "")));
    let status = it.gate.status();
    for (name, _, remedy) in refused {
        it.envoy.assert(&[(&format!("{name}.test/"), "500")]);
        assert_contains(&status.to_string(), &[remedy]);
    }
    it.envoy.assert(&[
        ("skipped.test/", "a"),
        ("server.test/x", "500"),
        ("regex.test/a/c", "500"),
        ("regex.test/c", "b"),
        ("ahead.test/ADMIN", "500"),
        ("ahead.test/c", "b"),
    ]);
}

#[test]
fn the_guards_of_the_config_map_cover_every_ingress() {
    let (service, _asked) = auth_service();
    let ingresses = [
        ingress("usual", "", "usual.test/>a", ""),
        ingress("public", "enable-global-auth: false\nwhitelist-source-range: 0.0.0.0/0", "public.test/>a", ""),
        ingress("ours", "", "ours.test/>a", "ingressClassName: ours") + &ingress_class("ours", "edge", false),
    ]
    .concat();
    let with =
        |data: &str| ingresses.clone() + &document("ConfigMap", "nginx/controller", "", &format!("data: {{{data}}}"));
    let it =
        Adopted::with(Variant::default(), "ingressNginxConfigMap: {name: controller, namespace: nginx}", &ingresses);
    it.envoy.assert(&[("usual.test/", "500"), ("public.test/", "500"), ("ours.test/", "500")]);

    let headers = document("ConfigMap", "nginx/headers", "", "data: {X-Edge: $scheme}");
    it.apply(&(with(&format!("global-auth-url: 'http://{service}/', proxy-body-size: '5', proxy-read-timeout: soon, add-headers: nginx/headers")) + &headers));
    assert_eq!(it.envoy.expect("public.test/", "a").header("x-edge"), Some("http"));
    it.envoy.assert(&[("usual.test/", "401"), ("ours.test/", "401")]);
    assert_eq!(it.envoy.send("GET", "usual.test/", &[WITH_KEY]).outcome(), "a");
    assert_eq!(it.envoy.post("public.test/", "text/plain", "too long").status, 413);

    it.apply(&with("whitelist-source-range: 10.0.0.0/8"));
    it.envoy.expect("usual.test/", "403");
    it.envoy.assert(&[("public.test/", "a")]);
    it.apply(&with("block-user-agents: curl"));
    it.envoy.expect("public.test/", "500");
    assert_contains(&it.gate.await_refusal("edge", "Unsupported").to_string(), &["block-user-agents"]);
}
