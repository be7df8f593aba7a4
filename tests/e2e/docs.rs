//! The commands, the manifests and the links of the docs. Those that need a cluster are in `kube/docs.rs`.

use std::{fs, path::Path, process::Command};

use regex::Regex;
use serde_json::Value;

use crate::harness::{manifest::*, *};

const GATE: &str = "--feature-gates=ReverseTunnel=true";

fn pages() -> Vec<String> {
    let names = fs::read_dir(in_repository("docs")).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).chain(["README.md".into()]).collect()
}

#[test]
fn the_readme_works() {
    in_private_network(&[], || {
        let mut reader = Reader::of("README.md");
        // `examples.rs` runs the demo, and `scripts/check-install` installs.
        reader.skip(&["scripts/demo", "scripts/test", "cargo install"]);
        reader.follow_through("fleetgate explain");
        assert_eq!(request("GET", "http://localhost:8080/store", &[]).status, 302);
        assert_contains(&request("GET", "http://127.0.0.1:18001/", &[]).body, &["<title>fleetgate"]);
        reader.stop_all();
        reader.follow_through("fleetgate dev");
        reader.latest().await_line("listens on http://127.0.0.1:8080");
        let install = blocks_of("README.md").pop().unwrap().1;
        assert!(blocks_of("docs/install.md")[0].1.starts_with(&install), "only that page's way to install is tested");
        reader.skip(&["helm install"]);
    });
}

#[test]
fn the_openapi_guide_works() {
    in_private_network(&[], || {
        let mut reader = Reader::of("docs/openapi.md");
        reader.follow_through("fleetgate dev");
        eventually("Envoy", || request("GET", "http://127.0.0.1:8080/openapi.json", &[]).status, |it| *it == 200);
        reader.follow_the_rest();
        run(fleetgate(&["check"]).args(["books-api.yaml", "examples/two-fleets"].map(|it| reader.path(it)))).expect(0);
    });
}

#[test]
fn the_operating_guide_works() {
    in_private_network(&[], || Reader::of("docs/operating.md").follow_the_rest());
}

#[test]
fn the_tunnel_guide_works() {
    in_private_network(&[], || Reader::of("docs/tunnels.md").follow_the_rest());
}

#[test]
fn the_security_guide_connects_an_envoy_with_an_identity() {
    in_private_network(&["gate.example.com"], || {
        let (installed, backend) = (tempfile::tempdir().unwrap(), Backend::start("shop"));
        let mut reader = Reader::of("docs/security.md").replacing("/etc/envoy", installed.path().to_str().unwrap());
        fs::create_dir(reader.path("manifests")).unwrap();
        fs::write(reader.path("manifests/all.yaml"), fleet("edge", 8080, "") + &site("shop", "*", &backend)).unwrap();
        reader.follow_through("fleetgate bootstrap");
        run(Command::new("cp").arg("-r").arg(reader.path("edge/.")).arg(installed.path())).expect(0);
        reader.follow_through("fleetgate renew");
        let status = run(&mut fleetgate(&["status", "--wait", "-o", "json"])).expect(0).json();
        assert_eq!(status["envoys"][0]["authentication"], "mtls");
        eventually("the shop", || request("GET", "http://127.0.0.1:8080/", &[]).outcome(), |it| it == "shop");
        reader.follow_the_rest();
        eventually("the revocation", || run(&mut fleetgate(&["status"])).stdout, |it| it.contains("TURNED AWAY"));
    });
}

#[test]
fn no_other_page_has_commands() {
    let has_commands = |page: &String| blocks_of(page).iter().any(|(it, _)| ["sh", "console"].contains(&it.as_str()));
    let tests = ["docs.rs", "kube/docs.rs"].map(|it| fs::read_to_string(in_repository("tests/e2e").join(it)).unwrap());
    let is_followed = |page: &String| tests.iter().any(|test| test.contains(&format!("(\"{page}\")")));
    let others: Vec<_> = pages().into_iter().filter(|page| has_commands(page) && !is_followed(page)).collect();
    // It tells how to run the tests.
    assert_eq!(others, ["docs/architecture.md"]);
}

/// What the manifests of the docs refer to.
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

#[test]
fn every_manifest_of_the_docs_is_accepted() {
    for (page, (_, text)) in pages()
        .iter()
        .flat_map(|page| blocks_of(page).into_iter().filter(|it| it.0 == "yaml").map(move |it| (page, it)))
    {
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
            "rule_files" => {
                fs::copy(in_repository("deploy/monitoring/alerts.yaml"), home.path().join("alerts.yaml")).unwrap();
                let mut promtool = Command::new("promtool");
                promtool.args(["check", "config"]).arg(&file);
                (promtool, "1 rule files found")
            }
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
        title.replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    for page in pages().iter().map(|it| in_repository(it)) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |target: &Path, name: &str| {
                fs::read_to_string(target).unwrap().lines().any(|it| it.starts_with('#') && anchor(it) == name)
            };
            let leads_somewhere = target.exists() && found.get(2).is_none_or(|name| has(&target, name.as_str()));
            assert!(leads_somewhere, "{}: {}", page.display(), &found[0]);
        }
    }
}
