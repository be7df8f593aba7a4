//! These tests cover `fleetgate render`, and the choice of a fleet that it shares with other subcommands.

use serde_json::json;

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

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
fn an_unknown_fleet_is_reported_with_the_known_ones() {
    let unknown = offline(&[("a.yaml", CLEAN.as_bytes())], &["render", ".", "--fleet", "egde.default"]).expect(1);
    assert_contains(&unknown.stderr, &["no fleet `egde.default`", "`edge.default`"]);
}

#[test]
fn render_bootstrap_and_explain_report_why_a_defined_fleet_is_not_served() {
    let own = gateway("edge", "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}", "");
    let template = of_kind("EnvoyFleet", "edge", "template: true");
    for (manifests, cause) in [
        (fleet("edge", 8080, "domains: 5"), "is refused: ./all.yaml"),
        (custom_domain("edge", "a.test", "scope: Nowhere"), "is refused, since CustomDomain default/edge is refused"),
        ([class_with_layout("Shared"), own.clone(), template.clone()].concat(), "an EnvoyFleet has the id"),
        (own.clone(), "GatewayClass fleetgate does not exist"),
        (
            own + &of_kind("GatewayClass", "fleetgate", "controllerName: other.test/c"),
            "not name an accepted GatewayClass",
        ),
        (template, "is a template"),
    ] {
        for args in [&["render", "."][..], &["bootstrap", "."], &["explain", ".", "GET", "http://h/"]] {
            let failure =
                beside(&[("all.yaml", &manifests)], &[args, &["--fleet", "edge.default"]].concat()).expect(1).stderr;
            assert_contains(&failure, &["fleet `edge.default` is", cause]);
        }
    }
}
