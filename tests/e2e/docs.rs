//! The commands, the manifests and the links of the docs. Those that need a cluster are in `kube/docs.rs`.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use regex::Regex;
use serde_json::Value;

use crate::harness::{manifest::*, *};

const GATE: &str = "--feature-gates=ReverseTunnel=true";
const SHOP: &str = "shop.example.com";

/// Makes a test of each row, which calls the function of that name with the row's pages, and lists all those pages in
/// `FOLLOWED_PAGES`.
macro_rules! follow_pages {
    ($($test:ident($($page:literal),+)),* $(,)?) => {
        pub const FOLLOWED_PAGES: &[&str] = &[$($($page),+),*];
        mod followed {
            $(#[test] fn $test() { super::$test($($page),+) })*
        }
    };
}
pub(crate) use follow_pages;

follow_pages! {
    the_readme_works("README.md"),
    the_tutorials_refusal_disturbs_no_other_route("docs/tutorial.md"),
    https_answers_throughout_a_renewal("docs/guides/https.md"),
    a_canary_gets_its_share_and_its_promotion_fails_no_request("docs/guides/canary.md"),
    a_route_moves_between_fleets_without_a_failed_request("docs/guides/move-a-route.md"),
    a_503_is_traced_to_its_cause("docs/guides/find-a-503.md"),
    the_review_fails_a_refusal_and_a_broken_route_test("docs/guides/review-in-ci.md"),
    each_outcome_of_the_fleet_rule_is_as_shown("docs/fleet-assignment.md"),
    no_mistake_takes_the_site_down("docs/mistakes.md"),
    the_openapi_guide_works("docs/openapi.md"),
    the_operating_guide_works("docs/operating.md"),
    the_tunnel_guide_works("docs/tunnels.md"),
    the_security_guide_connects_an_envoy_with_an_identity("docs/security.md"),
}

/// The Markdown files at the top of the repository and anywhere under `docs/`.
pub fn pages() -> Vec<String> {
    let (mut pages, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(in_repository(&folder)).unwrap() {
            let path = format!("{folder}{}", entry.unwrap().file_name().to_str().unwrap());
            if path.ends_with(".md") {
                pages.push(path);
            } else if Path::new(&path).starts_with("docs") && in_repository(&path).is_dir() {
                folders.push(format!("{path}/"));
            }
        }
    }
    pages.sort();
    pages
}

fn the_readme_works(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        // `examples.rs` runs the demo, and `scripts/check-install` installs.
        reader.skip(&["scripts/demo", "scripts/test", "cargo install"]);
        reader.follow_through("fleetgate explain");
        assert_eq!(request("GET", "http://localhost:8080/store", &[]).status, 302);
        assert_contains(&request("GET", "http://127.0.0.1:18001/", &[]).body, &["<title>fleetgate"]);
        reader.stop_all();
        reader.follow_through("fleetgate dev");
        reader.latest().await_line("listens on http://127.0.0.1:8080");
        let install = blocks_of(page).pop().unwrap().1;
        assert!(blocks_of("docs/install.md")[0].1.starts_with(&install), "only that page's way to install is tested");
        reader.skip(&["helm install"]);
    });
}

fn the_tutorials_refusal_disturbs_no_other_route(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        // `examples.rs` runs the demo, and the reader has both programs on its `PATH` already.
        reader.skip(&["scripts/demo", "export PATH"]);
        reader.follow_until("save manifests/internal.yaml");
        let load = Load::at("http://127.0.0.1:8080/", SHOP);
        reader.follow_the_rest();
        load.assert_only(&["200"]);
    });
}

fn https_answers_throughout_a_renewal(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_until("-keyout new.key");
        // rustls does not take the page's self-signed certificate, so OpenSSL holds the connection.
        let mut client = Command::new("python3");
        client.args(["-c", KEPT_CONNECTION]).args(["tls.crt", "renewed"].map(|it| reader.path(it)));
        let mut client = Process::start(&mut client);
        client.await_line("connected");
        reader.follow_the_rest();
        fs::write(reader.path("renewed"), "").unwrap();
        assert_eq!(client.await_exit(), Some(0), "{}", client.output());
    });
}

/// Sends requests on one TLS connection until a file appears, and fails if any is not answered with 200.
const KEPT_CONNECTION: &str = r#"
import http.client, os, socket, ssl, sys
authority, done = sys.argv[1:]
context = ssl.create_default_context(cafile=authority)
connection = http.client.HTTPConnection("shop.example.com")
connection.auto_open = False
connection.sock = context.wrap_socket(socket.create_connection(("127.0.0.1", 8443)), server_hostname=connection.host)
def get():
    connection.request("GET", "/")
    response = connection.getresponse()
    assert (response.status, response.read()) == (200, b"Hello from the shop.\n")
get()
print("connected", flush=True)
while not os.path.exists(done):
    get()
get()
"#;

fn a_canary_gets_its_share_and_its_promotion_fails_no_request(page: &str) {
    /// Asserts that the new version answers about a tenth of 400 requests. Either bound is at least five standard
    /// deviations from 40.
    #[track_caller]
    fn assert_canary_gets_a_tenth(host: &str) {
        let answers: Vec<_> =
            (0..400).map(|_| request("GET", "http://127.0.0.1:8080/", &[("host", host)]).body).collect();
        let count = |version: &str| answers.iter().filter(|it| it.trim() == version).count();
        assert_eq!(count("v1") + count("v2"), answers.len(), "{answers:?}");
        assert!((10..=75).contains(&count("v2")), "the canary got {} requests", count("v2"));
    }

    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_through("uniq -c");
        assert_canary_gets_a_tenth(SHOP);
        let load = Load::at("http://127.0.0.1:8080/", SHOP);
        reader.follow_through("uniq -c");
        load.assert_only(&["200"]);
        reader.follow_the_rest();
        assert_canary_gets_a_tenth("catalog.example.com");
    });
}

fn a_route_moves_between_fleets_without_a_failed_request(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_until("save manifests/shop-new.yaml");
        let on_old_fleet = Load::at("http://127.0.0.1:8080/", SHOP);
        reader.follow_until("rm manifests/shop.yaml");
        // The clients move, as the page tells its reader to arrange.
        let on_new_fleet = Load::at("http://127.0.0.1:8081/", SHOP);
        on_old_fleet.assert_only(&["200"]);
        reader.follow_the_rest();
        on_new_fleet.assert_only(&["200"]);
    });
}

fn a_503_is_traced_to_its_cause(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_until("sed -i");
        assert_eq!(request("GET", "http://127.0.0.1:8080/", &[("host", SHOP)]).status, 503);
        reader.follow_the_rest();
        assert_eq!(request("GET", "http://127.0.0.1:8080/", &[("host", SHOP)]).status, 200);
    });
}

fn the_review_fails_a_refusal_and_a_broken_route_test(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_the_rest();
        // The page shows a broken route test. This change breaks none, but is refused.
        fs::copy(in_repository("examples/ambiguous/reports.yaml"), reader.path("safe/reports.yaml")).unwrap();
        assert_contains(&reader.run("bash review.sh base safe").expect(1).stdout, &["AmbiguousFleet"]);
        assert_contains(&fs::read_to_string(reader.path("comment.md")).unwrap(), &["reports becomes ambiguous"]);
        reader.run("bash review.sh base base").expect(0);
    });
}

fn each_outcome_of_the_fleet_rule_is_as_shown(page: &str) {
    in_private_network(&[], || Reader::of(page).follow_the_rest());
}

fn no_mistake_takes_the_site_down(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_until("save manifests/admin.yaml");
        eventually("the site", || request("GET", "http://127.0.0.1:8080/", &[]).status, |it| *it == 200);
        let load = Load::at("http://127.0.0.1:8080/", "localhost");
        reader.follow_the_rest();
        load.assert_only(&["200"]);
    });
}

fn the_openapi_guide_works(page: &str) {
    in_private_network(&[], || {
        let mut reader = Reader::of(page);
        reader.follow_through("fleetgate dev");
        eventually("Envoy", || request("GET", "http://127.0.0.1:8080/openapi.json", &[]).status, |it| *it == 200);
        reader.follow_the_rest();
        run(fleetgate(&["check"]).args(["books-api.yaml", "examples/two-fleets"].map(|it| reader.path(it)))).expect(0);
    });
}

fn the_operating_guide_works(page: &str) {
    in_private_network(&[], || Reader::of(page).follow_the_rest());
}

fn the_tunnel_guide_works(page: &str) {
    in_private_network(&[], || Reader::of(page).follow_the_rest());
}

fn the_security_guide_connects_an_envoy_with_an_identity(page: &str) {
    in_private_network(&["gate.example.com"], || {
        let (installed, backend) = (tempfile::tempdir().unwrap(), Backend::start("shop"));
        let mut reader = Reader::of(page).replacing("/etc/envoy", installed.path().to_str().unwrap());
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

/// The page and the text of each YAML block.
fn manifests() -> impl Iterator<Item = (String, String)> {
    pages().into_iter().flat_map(|page| {
        let blocks = blocks_of(&page).into_iter().filter(|(language, _)| language == "yaml");
        blocks.map(move |(_, text)| (page.clone(), text))
    })
}

/// Such a file may need the page's other files, so the test that follows the page shows whether it is accepted. This
/// test catches a wrong field that the page's output would not show.
#[test]
fn a_manifest_that_a_page_saves_is_invalid_only_if_it_says_so() {
    for (page, text) in manifests().filter(|(_, text)| Reader::file_name_in(text).is_some()) {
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
    for (page, text) in manifests().filter(|(_, text)| Reader::file_name_in(text).is_none()) {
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
