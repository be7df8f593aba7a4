//! These tests run the commands of the docs. Those that need a cluster are in `kube/docs.rs`, and `tests/cli/docs.rs`
//! checks the manifests and the links.

use std::{fs, process::Command};

use crate::harness::{manifest::*, manual::blocks_of, *};

const SHOP: &str = "shop.example.com";

/// Makes a test of each row, which calls the function of that name, or the one after `=`, with the row's pages. It lists
/// all those pages in `FOLLOWED_PAGES`.
macro_rules! follow_pages {
    (@call $test:ident, $($page:literal),+) => { super::$test($($page),+) };
    (@call $test:ident $function:ident, $page:literal) => { super::$function($page) };
    ($($test:ident($($page:literal),+) $(= $function:ident)?),* $(,)?) => {
        pub const FOLLOWED_PAGES: &[&str] = &[$($($page),+),*];
        mod followed {
            $(#[test] fn $test() { crate::docs::follow_pages!(@call $test $($function)?, $($page),+) })*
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
    the_guide_to_restricting_access_works("docs/guides/restrict-access.md") = is_as_shown,
    the_guide_to_api_keys_works("docs/guides/api-keys.md") = is_as_shown,
    the_guide_to_rate_limits_works("docs/guides/rate-limits.md") = is_as_shown,
    the_guide_to_single_sign_on_works("docs/guides/single-sign-on.md") = is_as_shown,
    the_guide_to_sticky_sessions_works("docs/guides/sticky-sessions.md") = is_as_shown,
    the_guide_to_sick_pods_works("docs/guides/sick-pods.md") = is_as_shown,
    the_guide_to_error_pages_works("docs/guides/error-pages.md") = is_as_shown,
    the_guide_to_compression_works("docs/guides/compression.md") = is_as_shown,
    each_outcome_of_the_fleet_rule_is_as_shown("docs/fleet-assignment.md") = is_as_shown,
    no_mistake_takes_the_site_down("docs/mistakes.md"),
    the_guide_to_history_works("docs/history.md") = is_as_shown,
    the_openapi_guide_works("docs/openapi.md"),
    the_operating_guide_works("docs/operating.md") = is_as_shown,
    the_tunnel_guide_works("docs/tunnels.md") = is_as_shown,
    the_security_guide_connects_an_envoy_with_an_identity("docs/security.md"),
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
        let reports = fs::read_to_string(in_repository("examples/ambiguous/reports.yaml")).unwrap();
        fs::write(reader.path("reports.yaml"), format!("---\n{reports}")).unwrap();
        let reviewed = reader.run("cat reports.yaml >> safe.yaml && bash review.sh base.yaml safe.yaml");
        assert_contains(&reviewed.expect(1).stdout, &["AmbiguousFleet"]);
        assert_contains(&fs::read_to_string(reader.path("comment.md")).unwrap(), &["reports becomes ambiguous"]);
        reader.run("bash review.sh base.yaml base.yaml").expect(0);
    });
}

fn is_as_shown(page: &str) {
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
