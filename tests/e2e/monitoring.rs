//! These tests check the dashboard, the alerts and the manual's table of metrics against Prometheus and each other.

use std::{collections::BTreeSet, fs, process::Command};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{manifest::*, *};

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

#[track_caller]
fn promtool(args: &[&str]) {
    run(Command::new("promtool").args(args).current_dir(in_repository("deploy/monitoring"))).expect(0);
}

/// Returns the metric names, without their prefix, from the rows of docs/monitoring.md that satisfy `is_wanted`.
fn documented(is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let page = read("docs/monitoring.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| `fleetgate_")).take_while(|line| !line.is_empty());
    let cells = table.skip(2).filter(|row| is_wanted(row)).map(|row| row.split('|').nth(1).unwrap());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

#[test]
fn the_alerts_pass_their_tests() {
    promtool(&["check", "rules", "alerts.yaml"]);
    promtool(&["test", "rules", "alerts.test.yaml"]);
}

#[test]
fn every_query_of_the_dashboard_parses() {
    // Only this variable needs a value, because the dashboard's other variables stand inside PromQL strings.
    let dashboard = read("deploy/monitoring/dashboard.json").replace("$__rate_interval", "5m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> =
        targets.enumerate().map(|(n, target)| json!({"record": format!("query{n}"), "expr": target["expr"]})).collect();
    assert!(!rules.is_empty());
    let file = NamedTempFile::new().unwrap();
    fs::write(file.path(), json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()]);
}

#[test]
fn the_dashboard_and_the_alerts_use_only_documented_metrics() {
    let (documented, pattern) = (documented(|_| true), Regex::new(r"fleetgate_(\w+?)(?:_bucket)?\b").unwrap());
    for file in ["dashboard.json", "alerts.yaml"] {
        let text = read(&format!("deploy/monitoring/{file}"));
        for found in pattern.captures_iter(&text) {
            assert!(documented.contains(&found[1]), "{} of {file} is not in docs/monitoring.md", &found[0]);
        }
    }
}

#[test]
fn a_server_exposes_exactly_the_documented_metrics() {
    // Some metrics appear only when there is a certificate, a refusal or an xDS stream.
    let certificate = Authority::new("ca").issue(&["a.test"]).secret("a");
    let refused = route("lost", "fleet: {name: gone, namespace: default}");
    let (gate, _envoy) = Gate::with_fleet(Protocol::Delta, &tls(&["a"], ""), &[certificate, refused].concat());
    let metrics = gate.get("/metrics").body;
    let types = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE fleetgate_")?.split_once(' '));
    let exposed: BTreeSet<_> =
        types.map(|(name, kind)| if kind == "counter" { format!("{name}_total") } else { name.to_owned() }).collect();
    assert_eq!(exposed, documented(|row| !row.ends_with("`--kube` |") && !row.ends_with("a tunnel |")));
}
