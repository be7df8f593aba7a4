//! These tests check the manifests, the links and the table of metrics in the docs. `tests/e2e/docs.rs` runs the commands.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;
use serde_json::Value;

use crate::common::{manifest::*, manual::*, *};

const GATE: &str = "--feature-gates=ReverseTunnel=true";

/// Returns the Secrets that the manifests of the docs refer to.
fn surroundings() -> String {
    let authority = Authority::new("ca");
    [
        authority.issue(&["shop.example.com"]).secret("example-com"),
        authority.issue(&["*.shop.example.com"]).secret("shop-wildcard"),
        authority.secret("clients"),
        secret("shop/shop-login", "client_secret", "s"),
    ]
    .concat()
}

/// A saved file may need the page's other files, so the test that follows the page shows whether it is accepted. This
/// test catches a wrong field that the page's output would not show.
#[test]
fn a_manifest_that_a_page_saves_is_invalid_only_if_it_says_so() {
    for (page, text) in yaml_blocks().filter(|(_, text)| file_name_in(text).is_some()) {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("shown.yaml"), format!("{text}{}", fleet("edge", 8080, ""))).unwrap();
        let verdicts = run(fleetgate(&["check", "-o", "json"]).arg(home.path())).json();
        let is_invalid = verdicts["resources"].as_array().unwrap().iter().any(|it| it["reason"] == "Invalid")
            || !verdicts["unreadableFiles"].as_array().unwrap().is_empty();
        assert_eq!(is_invalid, text.contains("# a mistake"), "{page}:\n{text}\n{verdicts:#}");
    }
}

#[test]
fn every_other_manifest_of_the_docs_is_accepted() {
    for (page, text) in yaml_blocks().filter(|(_, text)| file_name_in(text).is_none()) {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("shown.yaml");
        let whole = |manifests: String| {
            fs::write(&file, surroundings() + &manifests).unwrap();
            let mut check = fleetgate(&["check", GATE]);
            check.arg(&file);
            check
        };
        let value = |key: &str| serde_saphyr::from_str::<Value>(&text).unwrap()[key].to_string();
        fs::write(&file, &text).unwrap();
        let (mut command, sign) = match text.split(':').next().unwrap() {
            "apiVersion" if text.contains("kind: RouteTest") => {
                let mut test = fleetgate(&["test"]);
                test.arg(&file).arg(in_repository("examples/two-fleets"));
                (test, "6 passed")
            }
            "apiVersion" => (whole(format!("---\n{text}")), ""),
            "auth" => {
                let spec = format!("auth: {}, upstream: {{host: {{hostname: a, port: 1}}}}", value("auth"));
                (whole(fleet("edge", 8080, "") + &route("shop/shop", &spec)), "")
            }
            "clientValidation" => {
                let check = format!("clientValidation: {}", value("clientValidation"));
                (whole(fleet("edge", 8080, &tls(&["example-com"], &check))), "")
            }
            "overlay" => {
                fs::copy(in_repository("examples/openapi/books.yaml"), home.path().join("books.yaml")).unwrap();
                let mut generate = fleetgate(&["generate", "--service=books", "--overlay"]);
                generate.arg(&file);
                (generate, "disabled: true")
            }
            // This block needs promtool, so `tests/e2e/monitoring.rs` checks it.
            "rule_files" => continue,
            _ => panic!("nothing checks this block of {page}:\n{text}"),
        };
        let ran = run(&mut command);
        assert!(ran.code == Some(0) && ran.stdout.contains(sign), "{page}:\n{text}\n{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn every_link_of_the_docs_leads_somewhere() {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !['-', '_'].contains(&it), "")
    };
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let has_heading = |target: &Path, name: &str| {
        fs::read_to_string(target).unwrap().lines().any(|it| it.starts_with('#') && anchor(it) == name)
    };
    let mut broken = BTreeSet::new();
    for page in pages() {
        let file = in_repository(&page);
        for found in link.captures_iter(&fs::read_to_string(&file).unwrap()) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            if !target.exists() || found.get(2).is_some_and(|name| !has_heading(&target, name.as_str())) {
                broken.insert(format!("{page}: {}", &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_dashboard_and_the_alerts_use_only_documented_metrics() {
    let (documented, pattern) = (documented_metrics(|_| true), Regex::new(r"fleetgate_(\w+?)(?:_bucket)?\b").unwrap());
    for file in ["dashboard.json", "alerts.yaml"] {
        let text = fs::read_to_string(in_repository("deploy/monitoring").join(file)).unwrap();
        for found in pattern.captures_iter(&text) {
            assert!(documented.contains(&found[1]), "{} of {file} is not in docs/monitoring.md", &found[0]);
        }
    }
}
