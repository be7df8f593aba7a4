//! `history`, `undo` and `diff REVISION live` tell what changed, and give it back.

use super::*;

#[test]
fn history_tells_each_change_with_its_effect_and_undo_gives_back_an_edited_or_deleted_route() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (mut gate, _state) = serve(port, "", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let envoy = gate.envoy("edge.default", port, Variant::default());
    let first = await_outcome(&gate, "shop", 1, "Accepted");
    gate.apply("shop.yaml", site("shop", "shop.test", &b));
    let second = await_outcome(&gate, "shop", 2, "Accepted");
    assert_contains(&gate.process.await_line("the resource changed"), &["shop", second["revision"].as_str().unwrap()]);
    await_stored(&gate);
    gate.restart();

    let ports = [&a, &b].map(|it| it.port().to_string());
    let text = gate.ask(&["history", "--fleet", "edge.default", "--since", "1h", "--limit", "1"]).expect(0).stdout;
    assert_contains(
        &text,
        &["StaticRoute/default/shop  Accepted", "on edge.default", "shop.yaml", &ports[0], &ports[1]],
    );
    assert_contains(&gate.ask(&["diff", first["revision"].as_str().unwrap(), "live"]).stdout, &[&ports[0], &ports[1]]);
    assert_contains(&gate.ask(&["history", "--fleet", "egde.default"]).stderr, &["did you mean `edge.default`?"]);
    assert_eq!(gate.ask(&["history", "StaticRoute/default/other"]).expect(0).stdout, "No change matches.\n");

    let undo = || gate.ask(&["undo", "StaticRoute/default/shop"]).expect(0).stdout;
    gate.apply("shop.yaml", undo());
    envoy.expect("shop.test/", "a");
    assert_eq!(await_outcome(&gate, "shop", 3, "Accepted")["revision"], first["revision"]);
    gate.remove("shop.yaml");
    await_outcome(&gate, "shop", 4, "Deleted");
    envoy.expect("shop.test/", "404");
    gate.apply("shop.yaml", undo());
    envoy.expect("shop.test/", "a");
}

#[test]
fn an_inline_secret_stands_in_no_history_and_no_undo() {
    let backend = Backend::start("a");
    let form = |secret: &str| {
        let auth = oauth2_at("https://login.test", &format!("client_secret: {secret}"), "");
        route("app", &format!("hosts: [app.test], auth: {auth}, upstream: {}", backend.upstream()))
    };
    let (gate, _state) = serve(free_port(), "", &[("app.yaml", &form("hunter-one"))]);
    gate.apply("app.yaml", form("hunter-two"));
    await_outcome(&gate, "app", 2, "Accepted");
    let undone = gate.ask(&["undo", "StaticRoute/default/app"]).expect(0);
    assert_contains(&undone.stderr, &["held a secret"]);
    let listed = gate.call("ListRevisions", serde_json::json!({"withManifests": true, "withEffects": true})).body;
    assert_contains(&listed, &["app.test"]);
    assert!(![undone.stdout, listed, gate.ask(&["history"]).stdout, gate.process.output()].concat().contains("hunter"));
}
