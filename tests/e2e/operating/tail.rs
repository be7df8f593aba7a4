//! These tests cover `fleetgate tail`.

use super::*;

fn tail(gate: &Gate, flags: &str) -> Process {
    let process = Process::start(fleetgate(&["tail", "--admin-addr", &gate.admin]).args(flags.split(' ')));
    process.await_line("following the requests");
    process
}

fn requests(mut tail: Process) -> Vec<Value> {
    assert_eq!(tail.await_exit(), Some(0), "{}", tail.output());
    tail.output().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn a_tail_shows_what_the_client_asked_for_without_credentials_and_drains_nothing() {
    let (backend, closed) = (Backend::start("a"), free_port());
    let rewrite =
        "{type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplaceFullPath, replaceFullPath: /in}}}";
    let routes = http_route("shop", "shop.test", &format!("{{filters: [{rewrite}], $a}}"))
        + &route("down", &format!("{}, hosts: ['*.down.test'], upstream: {}", edge::ON_FLEET, at(closed)));
    let edge = edge::Edge::start(Protocol::Delta, "", &[backend.address], &routes);
    let (gate, updates) = (&edge.gate, || edge.gate.metric("fleetgate_xds_responses_total"));
    gate.await_current(2);
    let before = updates();
    let narrowed = ["--fleet gw.default", "--route httproute/default/shop", "--host shop.test", "--status 2xx,404"];
    let narrowed = narrowed.map(|flags| tail(gate, &format!("{flags} -n 1 -o json")));
    let mut failing = tail(gate, "--host *.down.test --status 503 --route down -n 1");

    assert_eq!(edge.fleet.get("a.down.test/x%0Ay?token=hush").status, 503);
    assert_eq!(failing.await_exit(), Some(0));
    let line = format!(
        "GET a.down.test/x%0Ay  StaticRoute default/down on edge.default -> 127.0.0.1:{closed}: the backend refused"
    );
    assert_contains(&failing.output(), &[" 503 ", &line]);
    let headers = [
        ("authorization", "Bearer hush"),
        ("cookie", "a=hush"),
        ("referer", "http://a/?hush"),
        ("x-envoy-original-host", "hush"),
        ("x-envoy-original-path", "/hush"),
    ];
    assert_eq!(edge.gateway.send("POST", "shop.test/cart;jsessionid=hush?key=hush", &headers).outcome(), "a");
    for seen in narrowed.map(requests) {
        let fields = ["method", "host", "path", "backend", "endpoint", "cause"].map(|it| seen[0][it].as_str().unwrap());
        assert_eq!(fields, ["POST", "shop.test", "/cart", "default/a:80", &backend.address.to_string(), ""]);
        assert!(!seen[0].to_string().contains("hush") && seen[0]["resource"]["name"] == "shop", "{seen:?}");
    }
    assert!(!failing.output().contains("hush") && !gate.process.output().contains("hush"));
    assert_eq!(updates(), before);
}

#[test]
fn a_client_cannot_make_its_request_show_as_another() {
    let backend = Backend::start("a");
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("shop", "a.test", &backend));
    let all = tail(&gate, "-n 2 -o json");
    for target in ["a.test/real", "b.test/real"] {
        envoy.send("GET", target, &[("x-envoy-original-host", "forged"), ("x-envoy-original-path", "/forged")]);
    }
    let seen = Vec::from_iter(requests(all).iter().map(|it| json!([it["host"], it["path"], it["cause"]])));
    assert_eq!(seen, [json!(["a.test", "/real", ""]), json!(["b.test", "/real", "no route matches"])]);
}

#[test]
fn a_tail_says_what_it_leaves_out_and_outlasts_a_restart() {
    let backend = Backend::start("a");
    let (mut gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("shop", "*.test", &backend));
    let all = tail(&gate, "--fleet edge.default");
    let mut flood = std::io::BufReader::new(std::net::TcpStream::connect(("127.0.0.1", envoy.port)).unwrap());
    let send_many = || {
        for _ in 0..300 {
            std::io::Write::write_all(flood.get_mut(), b"GET / HTTP/1.1\r\nhost: other\r\n\r\n").unwrap();
            assert_eq!(http::read_reply(&mut flood).unwrap().status, 404);
        }
        all.output().contains("requests are left out")
    };
    eventually("a note on the requests that are left out", send_many, |is_said| *is_said);

    let load = Load::start(&envoy, "before.test/");
    gate.restart();
    load.assert_only(&["a"]);
    let _load = Load::start(&envoy, "after.test/");
    all.await_line("after.test/");
    all.await_line("requests are missed until");
}

#[test]
fn a_filter_that_cannot_match_is_refused() {
    let gate = Gate::start(&[("fleet.yaml", &fleet("edge", free_port(), ""))]);
    for (flags, code, message) in [
        (["--status", "6xx"], 2, "`6xx` is not a status"),
        (["--host", "a b"], 2, "`a b`"),
        (["--route", "Service/a/b"], 2, "no kind of route"),
        (["--route", "default/absent"], 1, "no fleet serves such a route"),
        (["--fleet", "gone.default"], 1, "there is no fleet `gone.default`"),
    ] {
        assert_contains(&gate.ask(&["tail", flags[0], flags[1]]).expect(code).stderr, &[message]);
    }
}
