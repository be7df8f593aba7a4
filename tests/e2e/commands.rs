//! These tests cover the commands that need no server: `check`, `render` and `bootstrap`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

/// Runs fleetgate in a temporary directory that holds `files`.
pub fn offline(files: &[(&str, &[u8])], args: &[&str]) -> Finished {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, content)| fs::write(directory.path().join(name), content).unwrap());
    run(fleetgate(args).current_dir(&directory))
}

pub fn check(text: &str) -> Finished {
    offline(&[("a.yaml", text.as_bytes())], &["check", "a.yaml"])
}

const CLEAN: &str = "\
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: shop
spec:
  hosts: [a.test]
  paths:
    /shop/:
      get: {route: {upstream: {host: {hostname: shop.test, port: 80}}, websocket: true}}
      post: {route: {upstream: {host: {hostname: shop.test, port: 80}}, websocket: true}}
";

#[test]
fn encodings_line_endings_and_yaml_styles_do_not_change_the_rendered_configuration() {
    let render =
        |content: &[u8]| offline(&[("a.yaml", content)], &["render", ".", "--fleet", "edge.default"]).expect(0).stdout;
    let utf16 = |text: &str, to_bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    let operation = json!({"route": {"upstream": {"host": {"hostname": "shop.test", "port": 80}}, "websocket": true}});
    let from_kubectl = json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": [
        {"apiVersion": "gateway.kusk.io/v1alpha1", "kind": "EnvoyFleet", "status": {"state": "Deployed"}, "spec": {"default": false},
         "metadata": {"name": "edge", "namespace": "default", "uid": "1", "generation": 2, "resourceVersion": "3",
                      "creationTimestamp": "2022-10-01T10:00:00Z", "finalizers": ["x"], "managedFields": [{}]}},
        {"apiVersion": "gateway.kusk.io/v1alpha1", "kind": "StaticRoute", "status": {},
         "metadata": {"name": "shop", "creationTimestamp": null, "annotations": {"a": "{}"}},
         "spec": {"hosts": ["a.test"], "upstream": null, "paths": {"/shop/": {"get": operation, "post": operation}}}},
    ]});
    let unrelated = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: x}\n---\napiVersion: other.test/v1\nkind: API\n---\nplain: data\n";
    let (head, _) = CLEAN.split_once("      post:").unwrap();
    let anchored = head.replace("get: {", "get: &get {");
    let variants = [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{}", CLEAN.replace("---\n", "---\n\u{feff}")).into_bytes(),
        utf16(&format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        format!("---\n# nothing\n---\n{CLEAN}...\n---\n---\n{unrelated}").into_bytes(),
        format!("{anchored}      post: *get").into_bytes(),
        format!("{anchored}      post: {{<<: *get}}\n").into_bytes(),
        CLEAN.replace("true", "yes").into_bytes(),
        serde_json::to_string_pretty(&from_kubectl).unwrap().replace("  ", "\t").into_bytes(),
        serde_saphyr::to_string(&from_kubectl).unwrap().into_bytes(),
    ];
    let clean = render(CLEAN.as_bytes());
    assert_contains(&clean, &["/shop/-POST"]);
    variants.iter().for_each(|variant| assert_eq!(render(variant), clean, "{}", String::from_utf8_lossy(variant)));
}

#[test]
fn mistakes_are_shown_with_file_line_and_a_suggestion() {
    for (from, to, shown) in [
        ("hosts:", "host:", "a.yaml:10: spec.host: unknown field `host`; did you mean `hosts`?"),
        ("[a.test]", "a.test", "a.yaml:10: spec.hosts: expected a list, found text; put it in square brackets"),
        ("[a.test]", "[*.a.test]", "put a value that starts with `*` in quotes"),
        (
            "post: {route",
            "post: {rout",
            "a.yaml:14: spec.paths[\"/shop/\"].post.rout: unknown field `rout`; did you mean `route`?",
        ),
        (
            "kind: StaticRoute",
            "kind: StaticRoutes",
            "a.yaml:6: kind: gateway.kusk.io has no kind `StaticRoutes`; did you mean",
        ),
        ("  name: shop\n", "  namespace: shop\n", "a.yaml:7: metadata.name: this StaticRoute has no name"),
        ("---\n", "", "a.yaml:4: "),
        (
            "  name: shop\n",
            "  name: shop\n  fleet: {}\n",
            "a.yaml:9: metadata.fleet: unknown field `fleet`; indent it under `spec`",
        ),
        ("  hosts: [a.test]", "  fleet: edge.default", "write `{name: …, namespace: …}`"),
        ("post: {route: {", "route: {a: {", "spec.paths[\"/shop/\"].route: this field belongs under a method"),
    ] {
        assert_contains(&check(&CLEAN.replace(from, to)).expect(1).stdout, &[shown]);
    }
    let twice =
        offline(&[("a.yaml", CLEAN.as_bytes()), ("b.yml", CLEAN.replace("80", "81").as_bytes())], &["check", "."])
            .expect(1);
    assert_contains(&twice.stdout, &["StaticRoute default/shop", "DuplicateResource", "a.yaml:", "b.yml:", "keep one"]);
    assert_contains(&offline(&[], &["check", "absent.yaml"]).expect(1).stdout, &["absent.yaml: cannot read"]);
    assert_contains(
        &offline(&[("a.yaml", b"a: 1\nb: caf\xe9\n")], &["check", "."]).expect(1).stdout,
        &["a.yaml:2", "UTF-8"],
    );
}

#[test]
fn check_prints_the_documented_json() {
    let text =
        [fleet("a", 1, "image: envoy"), fleet("b", 2, ""), route("r", "upstream: {host: {hostname: h, port: 1}}")]
            .concat();
    let report = offline(&[("a.yaml", text.as_bytes())], &["check", ".", "a.yaml", "-o", "json"]).expect(1).json();
    let brief = |it: &Value| ["kind", "namespace", "name", "fleet", "accepted", "reason"].map(|key| it[key].clone());
    assert_eq!(
        json!(report["resources"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>()),
        json!([
            ["EnvoyFleet", "default", "a", "a.default", true, "Accepted"],
            ["EnvoyFleet", "default", "b", "b.default", true, "Accepted"],
            ["StaticRoute", "default", "r", null, false, "AmbiguousFleet"],
        ])
    );
    assert_contains(report["resources"][0]["warnings"][0].as_str().unwrap(), &["spec.image", "no effect"]);
    assert_contains(report["resources"][2]["message"].as_str().unwrap(), &["spec.fleet"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    for args in [
        &[][..],
        &["check"],
        &["serve"],
        &["render", ".", "--fleet", "edge"],
        &["bootstrap", "--fleet", "a.b", "--xds", "h"],
    ] {
        assert_eq!(offline(&[], args).expect(2).stdout, "");
    }
}

#[test]
fn a_rendered_configuration_serves_without_a_control_plane() {
    for layout in Layout::ALL {
        assert_rendered_configuration_serves(Variant::default().with_layout(layout));
    }
}

fn assert_rendered_configuration_serves(variant: Variant) {
    let [direct, discovered] = ["direct", "discovered"].map(Backend::start);
    let (port, admin) = (free_port(), free_port());
    let cors = format!("{{route: {{upstream: {}, cors: {{origins: ['*'], max_age: 5}}}}}}", direct.upstream());
    let text = [
        variant.fleet("edge", port, "accesslog: {format: json}"),
        route("direct", &format!("hosts: ['123', 'no'], paths: {{'/[a-z]{{200}}|/x': {{get: {cors}}}}}")),
        site_of_service("discovered", "b.test", "web"),
        service("web"),
        slice("web", "web", discovered.address, ""),
        document("Secret", "key", "", "stringData: {password: hunter2}"),
    ];
    let config =
        offline(&[("a.yaml", text.concat().as_bytes())], &["render", ".", "--fleet", "edge.default"]).expect(0).stdout;
    assert!(!config.contains("hunter2"));
    let with_admin =
        format!("{config}admin: {{address: {{socket_address: {{address: 127.0.0.1, port_value: {admin}}}}}}}\n");
    let envoy = Envoy::from_text(&with_admin, port, admin, 1);
    envoy.await_ready();
    envoy.assert(&[("123/x", "direct"), ("no/x", "direct"), ("B.test/", "discovered")]);

    let unknown = offline(&[("a.yaml", CLEAN.as_bytes())], &["render", ".", "--fleet", "egde.default"]).expect(1);
    assert_contains(&unknown.stderr, &["no fleet `egde.default`", "`edge.default`"]);
}

#[test]
fn a_bootstrap_takes_the_fleets_settings_unless_a_flag_overrides_them() {
    let text = fleet("edge", 1, "controlPlane: {host: xds.test, port: 1234}");
    let files = [("a.yaml", text.as_bytes())];
    let args = ["bootstrap", ".", "--fleet", "edge.default"];
    assert_contains(
        &offline(&files, &args).expect(0).stdout,
        &["address: xds.test", "port_value: 1234", "STRICT_DNS", "DELTA_GRPC"],
    );

    let out = TempDir::new().unwrap();
    offline(&files, &[&args[..], &["--xds", "[::1]:99", "--out", out.path().to_str().unwrap()]].concat()).expect(0);
    let file = out.path().join("envoy.yaml");
    assert_contains(&fs::read_to_string(&file).unwrap(), &["::1", "port_value: 99"]);
    run(envoy_binary().args(["--mode", "validate", "-c"]).arg(file)).expect(0);
}
