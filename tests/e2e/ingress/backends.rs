//! These tests cover canaries, sessions, retries and mirrors.

use std::{collections::BTreeSet, io::Write, sync::mpsc};

use super::*;

#[test]
fn a_canary_joins_by_header_then_by_cookie_then_by_weight() {
    let main = ingress("main", &format!("{BASIC_AUTH}\nrewrite-target: /new"), "shop.test/>a", "") + &users();
    let canary = |annotations: &str, service: &str| {
        ingress("canary", &format!("canary: true\n{annotations}"), &format!("shop.test/>{service}"), "")
    };
    let it = Adopted::start(
        &(main.clone() + &canary("canary-by-header: x-try\ncanary-by-cookie: try\ncanary-weight: 25", "b")),
    );
    let outcomes = |headers: &[(&str, &str)], count| {
        Vec::from_iter((0..count).map(|_| it.envoy.send("GET", "shop.test/", &[headers, &[AS_ANN]].concat()).outcome()))
    };
    for (headers, backend) in [
        (&[("x-try", "always"), ("cookie", "try=never")][..], "b"),
        (&[("x-try", "never"), ("cookie", "try=always")], "a"),
        (&[("x-try", "other"), ("cookie", "a=1; try=always")], "b"),
        (&[("cookie", "retry=always; try=never")], "a"),
    ] {
        assert_eq!(outcomes(headers, 20), [backend; 20], "{headers:?}");
    }
    let share = outcomes(&[], 400).iter().filter(|it| *it == "b").count();
    assert!((60..140).contains(&share), "{share}");
    assert_eq!(it.envoy.send("GET", "shop.test/", &[("x-try", "always")]).status, 401);
    assert_eq!(it.envoy.send("GET", "shop.test/", &[("x-try", "always"), AS_ANN]).json()["path"], "/new");

    it.apply(&(main.clone() + &canary("canary-by-header: x-try\ncanary-by-header-pattern: ^v[23]", "b")));
    eventually("the pattern", || outcomes(&[("x-try", "v2.1")], 20), |it| *it == ["b"; 20]);
    assert_eq!(outcomes(&[("x-try", "always")], 20), ["a"; 20]);

    // Neither a canary without endpoints nor that of another namespace gets a request.
    let idle = service("idle") + &slice("idle", "idle", it.b.address, "ready: false");
    let foreign = ingress("tenant/foreign", "canary: true\ncanary-weight: 100", "shop.test/>b", "")
        + &backed_service("tenant/b", &it.b);
    it.apply(&(main + &canary("canary-weight: 100", "idle") + &idle + &foreign));
    it.gate.await_refusal("foreign", "TargetNotFound");
    it.gate.await_synced(1);
    assert_eq!(outcomes(&[], 20), ["a"; 20]);
}

#[test]
fn a_cookie_or_a_hash_keeps_a_client_on_its_endpoint() {
    let it = Adopted::start("");
    let both = service("both") + &slice("one", "both", it.a.address, "") + &slice("two", "both", it.b.address, "");
    let cookie = "affinity: cookie\nsession-cookie-name: pod\nsession-cookie-max-age: 600\nsession-cookie-samesite: lax\nsession-cookie-domain: cookie.test";
    it.apply(
        &[
            both,
            ingress("cookie", cookie, "cookie.test/app>both", ""),
            ingress("hash", "upstream-hash-by: $host$request_uri", "hash.test/>both", ""),
            ingress("split", "affinity: cookie", "split.test/>a", ""),
            ingress("canary", "canary: true\ncanary-weight: 50", "split.test/>b", ""),
        ]
        .concat(),
    );
    let outcomes = |target: &str, cookie: &str| {
        BTreeSet::from_iter((0..20).map(|_| it.envoy.send("GET", target, &[("cookie", cookie)]).outcome()))
    };
    for (target, attributes) in [
        ("cookie.test/app/x", &["pod=", "Max-Age=600", "Path=/app", "SameSite=Lax", "Domain=cookie.test"][..]),
        ("split.test/", &["INGRESSCOOKIE="]),
    ] {
        let first = eventually("the route", || it.envoy.get(target), |it| it.status == 200);
        let cookies: Vec<_> = first.headers.get_all("set-cookie").iter().map(|it| it.to_str().unwrap()).collect();
        assert_contains(&cookies.join(" "), attributes);
        let sent_back = cookies.iter().map(|it| it.split(';').next().unwrap()).collect::<Vec<_>>().join("; ");
        assert_eq!((outcomes(target, &sent_back), outcomes(target, "").len()), ([first.outcome()].into(), 2));
    }
    let by_path: Vec<_> = (0..16).map(|path| outcomes(&format!("hash.test/{path}"), "")).collect();
    assert!(by_path.iter().all(|it| it.len() == 1) && BTreeSet::from_iter(by_path).len() == 2);
}

#[test]
fn retries_follow_proxy_next_upstream() {
    let it = Adopted::start(
        &[
            ingress("usual", "", "usual.test/>a", ""),
            ingress("more", "proxy-next-upstream: error http_503\nproxy-next-upstream-tries: 4", "more.test/>a", ""),
            ingress(
                "any",
                "proxy-next-upstream: http_503 non_idempotent\nproxy-next-upstream-timeout: 6",
                "any.test/>a",
                "",
            ),
        ]
        .concat(),
    );
    let tries = |method, target| {
        let before = it.a.requests();
        assert_eq!(it.envoy.send(method, target, &[("x-fail-first", "1000")]).status, 503);
        it.a.requests() - before
    };
    assert_eq!(
        [
            tries("GET", "usual.test/"),
            tries("GET", "more.test/"),
            tries("POST", "more.test/"),
            tries("POST", "any.test/")
        ],
        [1, 4, 1, 2]
    );
}

#[test]
fn a_mirror_gets_its_own_url_and_the_backend_its_protocol() {
    let (sender, copies) = mpsc::channel();
    let mirror = raw_backend(move |head, connection| {
        _ = sender.send(head.to_owned());
        _ = connection.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        false
    });
    let it = Adopted::start(
        &[
            ingress(
                "whole",
                &format!("mirror-target: http://{mirror}/copy$request_uri\nrewrite-target: /new"),
                "whole.test/>a",
                "",
            ),
            ingress(
                "bare",
                &format!("mirror-target: http://{mirror}/\nmirror-host: m.test\nmirror-request-body: off"),
                "bare.test/>a",
                "",
            ),
            ingress("grpc", "backend-protocol: GRPC", "grpc.test/>a", ""),
        ]
        .concat(),
    );
    for (target, parts) in [
        ("whole.test/x?y", ["POST /copy/x?y ", &format!("host: {mirror}"), "content-length: 4"]),
        ("bare.test/x", ["POST / ", "host: m.test", "content-length: 0"]),
    ] {
        assert_eq!(it.envoy.post(target, "text/plain", "body").json()["bodyBytes"], 4);
        let copy = copies.recv_timeout(DEADLINE).unwrap();
        assert_contains(&copy, &parts);
        assert!(!copy.contains("x-fleetgate"), "{copy}");
    }
    assert_eq!(it.envoy.get("grpc.test/").json()["version"], "HTTP/2.0");
}
