//! These tests check that input which Envoy would reject affects only its own resource.

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::json;

use crate::harness::{manifest::*, *};

under_each_setup!(input_that_envoy_would_reject_is_refused_and_other_routes_serve);
under_two_setups!(envoy_accepts_every_regex_and_log_format_that_fleetgate_accepts);

fn with_rewrite(name: &str, pattern: &str, substitution: &str) -> String {
    let upstream = json!({"host": {"hostname": "127.0.0.1", "port": 1}, "rewrite": {"pattern": pattern, "substitution": substitution}});
    route(name, &format!("hosts: [{name}.test], upstream: {upstream}"))
}

fn input_that_envoy_would_reject_is_refused_and_other_routes_serve(variant: Variant) {
    let backend = Backend::start("site");
    let patterns = r"*a (?x)a \u0041 a{1001} (a{40}){40} a** \p{Letter} (?P<n.x>a) [a[bc]] \pL{1000}";
    let operations = [
        r#"{redirect: {path_redirect: "/a\nb"}}"#,
        r#"{redirect: {host_redirect: "a\0b"}}"#,
        r#"{route: {upstream: {host: {hostname: "a b", port: 1}}}}"#,
        r#"{route: {upstream: {host: {hostname: a, port: 65536}}}}"#,
        r#"{route: {upstream: {host: {hostname: a, port: 1}}, cors: {origins: [""]}}}"#,
        r#"{route: {upstream: {host: {hostname: a, port: 1}}, cors: {headers: ["a\r\nb: c"]}}}"#,
        r#"{route: {upstream: {host: {hostname: a, port: 1}}, qos: {retries: -1}}}"#,
    ];
    let mut bad: Vec<_> =
        patterns.split(' ').enumerate().map(|(n, it)| with_rewrite(&format!("regex{n}"), it, "x")).collect();
    bad.extend(
        operations
            .iter()
            .enumerate()
            .map(|(n, it)| route(&format!("op{n}"), &format!("paths: {{/op{n}: {{get: {it}}}}}"))),
    );
    bad.push(with_rewrite("group", "a", r"\1"));
    bad.push(route("newline", &format!(r#"hosts: ["a\n.test", "**"], upstream: {}"#, backend.upstream())));
    let repeated = route("repeated", &format!("hosts: [a.test, A.TEST, '*', '*'], upstream: {}", backend.upstream()));

    let (gate, envoy) = Gate::with_fleet(
        variant,
        "accesslog: {format: text, text_template: '%NO_SUCH% 100%'}",
        &(bad.concat() + &repeated),
    );
    envoy.assert(&[("a.test/", "site"), ("regex0.test/", "500"), ("h/op0", "500")]);
    assert_eq!(gate.metric(r#"fleetgate_refused_resources{reason="Invalid""#), bad.len() as u64 + 1);
}

fn envoy_accepts_every_regex_and_log_format_that_fleetgate_accepts(variant: Variant) {
    let pieces = |words: &'static str, count| {
        prop::collection::vec(prop::sample::select(words.split(' ').collect::<Vec<_>>()), 1..count)
            .prop_map(|parts| parts.concat())
    };
    let regex = pieces(
        r"a / é . * + ? | ( ) ) (?: (?i) (?P<n> (?<m> [ [^ ] ] - ^ $ { } {2} {2,} {0,30} {999} \d \W \b \pL \p{Greek} \Q \E \x41 \. \- \< \z \A \C \0 \1 [:alpha:] & ~ #",
        7,
    );
    let log = pieces(
        "% %% ( ) : 5 ? x %REQ( %RESP( %START_TIME( %PATH %DURATION %UPSTREAM_HOST %FILTER_STATE( %GRPC_STATUS )% %E n",
        6,
    );
    let mut runner = TestRunner::deterministic();
    let routes: String = (0..1500)
        .map(|n| with_rewrite(&format!("r{n}"), &regex.new_tree(&mut runner).unwrap().current(), "x"))
        .collect();
    let (gate, envoy) = Gate::with_envoy(variant, &routes);
    let refused = gate.metric("fleetgate_refused_resources");
    assert!((300..1200).contains(&refused), "{refused} refusals leave one side untested");

    // One invalid entry makes fleetgate refuse the whole template, so the test first finds the entries that are
    // accepted.
    let formats: Vec<_> = (0..3000).map(|_| log.new_tree(&mut runner).unwrap().current()).collect();
    let logging = |name: &str, template| {
        variant.fleet(name, envoy.port, &format!("accesslog: {{format: json, json_template: {template}}}"))
    };
    let fleets = formats.iter().enumerate().map(|(n, format)| logging(&format!("f{n}"), json!({"k": format})));
    let verdicts = check(&fleets.collect::<String>()).stdout;
    let accepted = verdicts.lines().filter_map(|line| line.strip_prefix("accepted  EnvoyFleet default/f"));
    let template: serde_json::Map<_, _> =
        accepted.map(|n| (format!("k{n}"), formats[n.parse::<usize>().unwrap()].clone().into())).collect();
    assert!(template.len() > 100);
    gate.apply("fleet.yaml", logging("edge", template.into()));
    eventually("Envoy's answer", || envoy.stat("listener_modified|lds.update_rejected"), |count| *count > 0);
}
