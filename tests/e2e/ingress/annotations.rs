//! These tests cover the annotations that shape requests and responses.

use std::time::Instant;

use super::*;

#[test]
fn redirects_and_aliases_answer_as_in_ingress_nginx() {
    let it = Adopted::start(
        &[
            ingress(
                "root",
                "app-root: /app\nserver-alias: alias.test, other.test\nfrom-to-www-redirect: true",
                "site.test/>a",
                "",
            ),
            ingress("peer", "", "site.test/b>b", ""),
            ingress("moved", "permanent-redirect: https://new.test$request_uri", "moved.test/>missing", ""),
            ingress(
                "away",
                "temporal-redirect: https://id.test/?from=$host&to=$escaped_request_uri\ntemporal-redirect-code: 307",
                "away.test/>a",
                "",
            ),
            ingress("forced", "force-ssl-redirect: true", "forced.test/>a", ""),
            ingress("whole", "rewrite-target: https://docs.test/v2/$1", "~whole.test/old/(.*)>a", ""),
        ]
        .concat(),
    );
    for (target, answer) in [
        ("site.test/?x", "302 http://site.test/app"),
        ("www.site.test/x?y", "308 http://site.test/x?y"),
        ("moved.test/x?y=1", "301 https://new.test/x?y=1"),
        ("away.test/x?y=1", "307 https://id.test/?from=away.test&to=%2Fx%3Fy%3D1"),
        ("forced.test/x/", "308 https://forced.test/x/"),
        ("whole.test/old/x?y", "302 https://docs.test/v2/x?y"),
    ] {
        assert_eq!(redirect(&it.envoy.get(target)), answer, "{target}");
        let explained = it.gate.ask(&["explain", "-o", "json", "GET", &format!("http://{target}")]).json();
        assert!(target.starts_with("away") || answer.ends_with(explained["location"].as_str().unwrap()), "{explained}");
    }
    it.envoy.assert(&[
        ("alias.test/x", "a"),
        ("other.test/b", "b"),
        ("forced.test/.well-known/acme-challenge/t0ken", "a"),
    ]);
}

#[test]
fn snippets_and_annotations_change_headers() {
    let snippet = r#"more_set_headers "X-Id: $req_id" 'Server: shop'; add_header X-Via "$scheme://$host 100%" always; proxy_set_header X-From $remote_addr$request_uri; proxy_set_header X-Copy $http_x_source; proxy_set_header Upgrade $http_upgrade; # end"#;
    let annotations = format!(
        "configuration-snippet: {snippet}\nupstream-vhost: inner.test:8080\nx-forwarded-prefix: /p\ncustom-headers: default/more\nrewrite-target: /new
         proxy-redirect-from: http://inner.test/\nproxy-redirect-to: https://$host/p/\nproxy-cookie-path: /in /out\nproxy-cookie-domain: inner.test shop.test"
    );
    let of_host = ingress(
        "other",
        "server-snippet: more_clear_headers X-Backend-Secret; add_header X-Host yes;",
        "shop.test/other>b",
        "",
    );
    let it = Adopted::start(
        &(ingress("shop", &annotations, "shop.test/>a", "")
            + &of_host
            + &document("ConfigMap", "more", "", "data: {X-Price: $5}")),
    );
    let reply = it.envoy.send(
        "GET",
        "shop.test/x?y",
        &[("x-copy", "forged"), ("proxy", "http://evil.test"), ("x-answer-with", "x-backend-secret=1")],
    );
    let sent =
        ["host", "x-forwarded-host", "x-forwarded-prefix", "x-from", "x-copy", "proxy"].map(|it| seen(&reply, it));
    assert_eq!(sent, ["inner.test:8080", "shop.test", "/p", "127.0.0.1/x?y", "", ""]);
    let answered = ["x-id", "server", "x-via", "x-price", "x-host", "x-backend-secret"]
        .map(|it| reply.header(it).unwrap_or_default());
    assert_eq!(answered, [&seen(&reply, "x-request-id"), "shop", "http://shop.test 100%", "$5", "yes", ""]);
    let answered = |header: &str, value: &str| {
        let reply = it.envoy.send("GET", "shop.test/", &[("x-answer-with", &format!("{header}={value}"))]);
        reply.header(header).unwrap().to_owned()
    };
    assert_eq!(answered("location", "http://inner.test/x"), "https://shop.test/p/x");
    assert_eq!(answered("refresh", "5; url=http://inner.test/x"), "5; url=https://shop.test/p/x");
    assert_eq!(
        answered("set-cookie", "path=/in; Path=/in/x; Domain=.inner.test"),
        "path=/in; Path=/out/x; Domain=shop.test"
    );
}

#[test]
fn cors_allows_no_credentials_to_every_origin() {
    let some = "enable-cors: true\ncors-allow-origin: https://a.test, https://*.b.test\ncors-allow-methods: GET, PUT\ncors-max-age: 60";
    let it = Adopted::start(
        &(ingress("some", &format!("{some}\n{BASIC_AUTH}"), "some.test/>a", "")
            + &ingress("any", "enable-cors: true", "any.test/>a", "")
            + &users()),
    );
    let allowed = |target, origin| {
        let reply = it.envoy.send("OPTIONS", target, &[("origin", origin), ("access-control-request-method", "PUT")]);
        ["allow-origin", "allow-credentials", "max-age"]
            .map(|it| reply.header(&format!("access-control-{it}")).unwrap_or("-").to_owned())
            .join(" ")
    };
    assert_eq!(allowed("some.test/", "https://x.b.test"), "https://x.b.test true 60");
    assert!(allowed("some.test/", "https://y.x.b.test").starts_with("- "));
    assert_eq!(allowed("any.test/", "https://c.test"), "https://c.test - 1728000");
}

#[test]
fn only_silence_times_out_and_only_a_body_is_limited() {
    let it = Adopted::start(
        &[
            ingress("usual", "", "usual.test/>a", ""),
            ingress("brief", "proxy-read-timeout: 1\nproxy-body-size: 0", "brief.test/>a", ""),
            ingress("slow", "limit-rate: 1", "slow.test/>a", ""),
        ]
        .concat(),
    );
    assert_eq!(it.envoy.send("GET", "brief.test/", &[("x-drip", "15")]).body.len(), 15);
    assert_eq!(it.envoy.send("GET", "brief.test/", &[("x-hang", "")]).status, 504);
    let post = |target, bytes| it.envoy.post(target, "text/plain", &"x".repeat(bytes)).outcome();
    assert_eq!([post("usual.test/", 1 << 20), post("brief.test/", 3 << 20)], ["a", "a"]);
    let too_large = format!("POST / HTTP/1.1\r\nhost: usual.test\r\ncontent-length: {}\r\n\r\n", (1 << 20) + 1);
    assert_eq!(http::send_raw(it.envoy.port, &too_large).status, 413);

    let mut socket = it.envoy.websocket("usual.test/").unwrap();
    for _ in 0..20 {
        socket.send(vec![0; 100_000].into()).unwrap();
        assert_eq!(socket.read().unwrap().len(), 100_000);
    }
    let start = Instant::now();
    let limited = it.envoy.send("GET", "slow.test/", &[("x-padding", &"x".repeat(2048))]);
    assert!(limited.body.len() > 2048 && start.elapsed().as_millis() > 900, "{limited:?}");
}

under_each_setup!(a_default_backend_answers_for_errors_and_for_a_service_without_endpoints);

fn a_default_backend_answers_for_errors_and_for_a_service_without_endpoints(variant: Variant) {
    let errors = "default-backend: b\ncustom-http-errors: 401,503\nupstream-vhost: inner.test";
    let routes = [
        ingress("pages", errors, "pages.test/>a", ""),
        ingress(
            "guarded",
            &format!("{errors}\n{BASIC_AUTH}\ndisable-proxy-intercept-errors: true"),
            "guarded.test/>a",
            "",
        ) + &users(),
        ingress("idle", "default-backend: b", "idle.test/>idle", "") + &service("idle"),
    ]
    .concat();
    let it = Adopted::with(
        variant,
        "",
        &(routes.clone() + &slice("idle", "idle", ([127, 0, 0, 1], 1).into(), "ready: false")),
    );
    let failing = ("x-fail-first", "1000");
    let page = it.envoy.send("GET", "guarded.test/x?y", &[("accept", "text/html")]);
    let sent =
        ["x-code", "x-original-uri", "x-format", "x-ingress-name", "x-fleetgate-credentials"].map(|it| seen(&page, it));
    assert_eq!(
        (page.outcome(), sent, &page.json()["path"]),
        ("b".into(), ["401", "/x?y", "text/html", "guarded", ""].map(String::from), &"/".into())
    );
    assert_eq!(it.envoy.send("GET", "guarded.test/", &[AS_ANN, failing]).status, 503);
    let before = it.b.requests();
    it.envoy.send("GET", "pages.test/", &[failing]);
    assert_eq!(it.b.requests(), before + 1);
    assert_eq!(
        it.envoy.send("GET", "pages.test/.fleetgate/error/default/pages", &[("x-fleetgate-error", "1")]).outcome(),
        "a"
    );

    assert_eq!(seen(&it.envoy.expect("idle.test/", "b"), "x-code"), "503");
    it.apply(&(routes + &slice("idle", "idle", it.a.address, "")));
    it.envoy.expect("idle.test/", "a");
}
