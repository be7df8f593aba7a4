//! These tests run `generate` and `dev` on an OpenAPI document, and `render` on an API.

use std::fs;

use serde_json::json;

use super::*;
use crate::harness::shop_api::{MAIN, PARTS, PET, generate};

#[test]
fn generate_inlines_files_applies_overlays_and_the_result_serves() {
    let backend = Backend::start("a");
    let made = generate(&format!(
        "--overlay draft.yaml --overlay overlay.yaml --fleet edge.default --upstream http://{}",
        backend.address
    ))
    .expect(0);
    assert_contains(&made.stdout, &["kind: API", "name: my-shop-v1-0", "spec: |"]);
    assert_contains(&made.stderr, &["`$.nothing` matches nothing"]);
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &made.stdout);
    let post = |body| envoy.post("h/pets", "application/json", body);
    assert_eq!(post(r#"{"name": 1, "mother": {"name": 2, "age": 3}}"#).body, "yes");
    assert_contains(&post(r#"{"name": 1, "mother": {"age": "x"}}"#).body, &["`mother.age`", "required"]);
    envoy.assert(&[("h/old", "404"), ("PUT h/old", "a")]);
}

#[test]
fn dev_serves_an_openapi_document_mocks_operations_without_an_upstream_and_reloads_edits() {
    let (backend, home) = (Backend::start("a"), tempfile::TempDir::new().unwrap());
    let write = |name: &str, text: &str| fs::write(home.path().join(name), text).unwrap();
    write("api.yaml", &backend.fill(&MAIN.replace("put: {}", "put: {x-kusk: {upstream: $a}}")));
    [("parts.yaml", PARTS), ("pet.json", PET)].into_iter().for_each(|(name, text)| write(name, text));
    let port = free_port().to_string();
    let args = ["dev", "api.yaml", "--port", &port, "--xds-addr", "127.0.0.1:0", "--admin-addr", "127.0.0.1:0"];
    let mut dev = Process::start(fleetgate(&args).current_dir(&home));
    let line = dev.await_line(&format!("listens on http://127.0.0.1:{port}"));
    let send = |method, path| request(method, &format!("http://127.0.0.1:{port}{path}"), &[]);
    eventually("the mock", || send("POST", "/pets"), |reply| reply.body == "yes");
    assert_eq!([send("GET", "/old").outcome(), send("PUT", "/old").outcome()], ["200", "a"]);

    write("parts.yaml", "pets: [");
    dev.await_line("is still served");
    assert_eq!(send("POST", "/pets").body, "yes");
    write("parts.yaml", &PARTS.replace("yes", "changed"));
    eventually("the edit", || send("POST", "/pets"), |reply| reply.body == "changed");
    let admin = line.split("admin: ").nth(1).unwrap().trim_end().trim_end_matches(')');
    let rejections = request("GET", &format!("{admin}/stats?filter=update_rejected"), &[]).body;
    assert!(!rejections.is_empty() && rejections.lines().all(|line| line.ends_with(": 0")), "{rejections}");
    dev.signal("TERM");
    assert_eq!(dev.await_exit(), Some(0));
}

#[test]
fn a_rendered_api_serves_without_a_control_plane_and_holds_no_secret() {
    let (authority, provider) = (Authority::new("ca"), IdentityProvider::start());
    let backend = Backend::with_tls("a", &authority, "127.0.0.1");
    let paths = format!(
        "/tls: {{get: {{}}}}, /mock: {{get: {{x-kusk: {{mocking: {{enabled: true}}}}}}}}, /jwt: {{get: {{x-kusk: {{auth: {}}}}}}},
         /login: {{get: {{x-kusk: {{auth: {}}}}}}}, /checked: {{get: {{x-kusk: {{validation: {{request: {{enabled: true}}}}}}}}}}",
        provider.jwt(),
        provider.oauth2("client_secret: hunter2", "")
    );
    let options = "hosts: [a.test], upstream: {host: {@a}, tls: {ca_secret: {name: ca, namespace: default}}}";
    for layout in Layout::ALL {
        let variant = Variant::default().with_layout(layout);
        let (port, admin) = (free_port(), free_port());
        let manifests =
            [variant.fleet("edge", port, ""), backend.fill(&api_of("p", options, &paths)), authority.secret("ca")]
                .concat();
        let rendered =
            offline(&[("a.yaml", manifests.as_bytes())], &["render", ".", "--fleet", "edge.default", "-o", "json"])
                .expect(0);
        assert!(!rendered.stdout.contains("generic_secret") && !rendered.stdout.contains("hunter2"));
        assert_contains(&rendered.stderr, &["`/checked-GET`", "`/login-GET`"]);
        let mut config = rendered.json();
        config["admin"] = json!({"address": {"socket_address": {"address": "127.0.0.1", "port_value": admin}}});
        let envoy = Envoy::from_text(&config.to_string(), port, admin, 1);
        envoy.await_ready();
        envoy.assert(&[
            ("a.test/tls", "a"),
            ("a.test/mock", "200"),
            ("A.test/jwt", "401"),
            ("a.test/login", "500"),
            ("a.test/checked", "500"),
        ]);
    }
}
