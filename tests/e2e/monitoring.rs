//! These tests check the dashboard, the alerts and the manual's table of metrics against Prometheus and a server.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{manifest::*, manual::*, *};

#[track_caller]
fn promtool(args: &[&str]) {
    run(Command::new("promtool").args(args).current_dir(in_repository("deploy/monitoring"))).expect(0);
}

#[test]
fn the_alerts_pass_their_tests() {
    promtool(&["check", "rules", "alerts.yaml"]);
    promtool(&["test", "rules", "alerts.test.yaml"]);
}

#[test]
fn the_prometheus_configuration_of_the_docs_loads_the_alerts() {
    let blocks: Vec<_> = yaml_blocks().filter(|(_, text)| text.starts_with("rule_files:")).collect();
    assert!(!blocks.is_empty());
    for (page, text) in blocks {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("shown.yaml");
        fs::write(&file, &text).unwrap();
        fs::copy(in_repository("deploy/monitoring/alerts.yaml"), home.path().join("alerts.yaml")).unwrap();
        let ran = run(Command::new("promtool").args(["check", "config"]).arg(&file));
        assert!(ran.code == Some(0) && ran.stdout.contains("1 rule files found"), "{page}:\n{text}\n{ran:#?}");
    }
}

#[test]
fn every_query_of_the_dashboard_parses() {
    let text = fs::read_to_string(in_repository("deploy/monitoring/dashboard.json")).unwrap();
    // Only this variable needs a value, because the dashboard's other variables stand inside PromQL strings.
    let dashboard: Value = serde_json::from_str(&text.replace("$__rate_interval", "5m")).unwrap();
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
fn a_server_exposes_exactly_the_documented_metrics() {
    // Some metrics appear only when there is a certificate, a refusal or an xDS stream.
    let certificate = Authority::new("ca").issue(&["a.test"]).secret("a");
    let refused = route("lost", "fleet: {name: gone, namespace: default}");
    let (gate, _envoy) = Gate::with_fleet(Protocol::Delta, &tls(&["a"], ""), &[certificate, refused].concat());
    let metrics = gate.get("/metrics").body;
    let types = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE fleetgate_")?.split_once(' '));
    let exposed: BTreeSet<_> =
        types.map(|(name, kind)| if kind == "counter" { format!("{name}_total") } else { name.to_owned() }).collect();
    assert_eq!(
        exposed,
        documented_metrics(|row| ["`--kube` |", "a tunnel |", "`rollout` |"].iter().all(|it| !row.ends_with(it)))
    );
}
