//! These tests cover `fleetgate generate`.

use serde_json::{Value, json};

use crate::common::{assert_contains, shop_api::generate};

#[test]
fn generate_keeps_a_whole_document_as_written_and_explains_its_failures() {
    let manifest = |args| serde_saphyr::from_str::<Value>(&generate(args).expect(0).stdout).unwrap();
    let plain = manifest("plain.yaml --name a.b --namespace shop");
    assert_eq!(
        (&plain["metadata"], &plain["spec"]["fleet"]),
        (&json!({"name": "a.b", "namespace": "shop"}), &Value::Null)
    );
    assert!(plain["spec"]["spec"].as_str().unwrap().starts_with("# Kept."));
    let document: Value = serde_saphyr::from_str(
        manifest("api.yaml --service web:81 --namespace shop")["spec"]["spec"].as_str().unwrap(),
    )
    .unwrap();
    assert_eq!(document["x-kusk"]["upstream"], json!({"service": {"name": "web", "namespace": "shop", "port": 81}}));
    for (args, code, part) in [
        ("api.yaml", 1, "has no destination"),
        ("plain.yaml", 2, "--name"),
        ("missing.yaml", 1, "missing.yaml: cannot read"),
        ("remote.yaml --name a", 1, "does not fetch URLs"),
        ("loop.yaml --name a", 1, "form a loop"),
        ("api.yaml --overlay parts.yaml", 1, "not an overlay"),
        ("api.yaml --upstream http://a/b", 2, "no path"),
    ] {
        assert_contains(&generate(args).expect(code).stderr, &[part]);
    }
}
