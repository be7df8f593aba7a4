//! The last good form outlasts the process.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use super::*;

fn segments(state: &TempDir) -> Vec<PathBuf> {
    let entries = |it: PathBuf| fs::read_dir(it).into_iter().flatten().map(|it| it.unwrap().path());
    entries(state.path().join("revisions"))
        .flat_map(entries)
        .filter(|it| it.extension().is_some_and(|it| it == "json"))
        .collect()
}

#[test]
fn a_refused_edit_and_an_unreadable_file_keep_their_forms_through_a_kill_and_a_refused_guard_stays_closed() {
    let (backend, port) = (Backend::start("a"), free_port());
    let [typo, torn, guarded] = ["typo", "torn", "guarded"].map(|name| site(name, &format!("{name}.test"), &backend));
    let (mut gate, _state) = serve(port, "", &[("typo.yaml", &typo), ("torn.yaml", &torn), ("guarded.yaml", &guarded)]);
    let envoy = gate.envoy("edge.default", port, Variant::default());
    envoy.expect("guarded.test/", "a");
    gate.apply("typo.yaml", typo.replace("upstream", "upstraem"));
    gate.apply("torn.yaml", "kind: [");
    gate.apply("guarded.yaml", guarded.replace("hosts:", "auth: {jwt: {}}, hosts:"));
    let closed = eventually("the route to close", || envoy.get("guarded.test/").outcome(), |it| it != "a");
    await_stored(&gate);

    let loads = ["typo.test/", "torn.test/", "guarded.test/"].map(|target| Load::start(&envoy, target));
    for _ in 0..2 {
        gate.restart();
        gate.await_synced(1);
    }
    loads.into_iter().zip(["a", "a", &closed]).for_each(|(load, outcome)| load.assert_only(&[outcome]));
    gate.await_refusal("typo", "Invalid");

    gate.remove("torn.yaml");
    envoy.expect("torn.test/", "404");
}

#[test]
fn a_damaged_or_lost_store_is_reported_and_the_current_forms_serve() {
    let (backend, port) = (Backend::start("a"), free_port());
    let (mut gate, state) = serve(port, "", &[("site.yaml", &site("site", "a.test", &backend))]);
    let envoy = gate.envoy("edge.default", port, Variant::default());
    envoy.expect("a.test/", "a");
    await_stored(&gate);
    let load = Load::start(&envoy, "a.test/");
    gate.process.kill();
    for segment in segments(&state) {
        assert_eq!(segment.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::write(segment, "{").unwrap();
    }
    gate.restart();
    assert_contains(&gate.ask(&["status"]).stdout, &["it is damaged; delete it"]);
    assert!(gate.metric("fleetgate_revision_store_faults") > 0);

    await_stored(&gate);
    fs::remove_dir_all(state.path().join("revisions")).unwrap();
    eventually("the revisions to be written again", || segments(&state), |it| !it.is_empty());
    assert_eq!(gate.metric("fleetgate_revision_store_faults"), 0);
    gate.await_synced(1);
    load.assert_only(&["a"]);
}

#[test]
fn a_segment_that_cannot_be_opened_is_not_called_damaged_and_is_read_once_it_opens() {
    let (backend, port) = (Backend::start("a"), free_port());
    let good = site("site", "a.test", &backend);
    let (mut gate, state) = serve(port, "", &[("site.yaml", &good)]);
    await_stored(&gate);
    gate.apply("site.yaml", good.replace("upstream", "upstraem"));
    await_stored(&gate);
    gate.process.kill();
    // Permissions do not stop root, but nobody can open a link to itself.
    let hidden = segments(&state);
    for segment in &hidden {
        fs::rename(segment, segment.with_extension("aside")).unwrap();
        std::os::unix::fs::symlink(segment, segment).unwrap();
    }
    gate.restart();
    let status = gate.ask(&["status"]).stdout;
    assert_contains(&status, &["REVISIONS AT RISK", ".json cannot be opened", "make it readable"]);
    assert!(!status.contains("damaged"), "{status}");
    let envoy = gate.envoy("edge.default", port, Variant::default());
    envoy.expect("a.test/", "500");

    hidden.iter().for_each(|segment| fs::rename(segment.with_extension("aside"), segment).unwrap());
    envoy.expect("a.test/", "a");
    eventually("the fault to end", || gate.metric("fleetgate_revision_store_faults"), |count| *count == 0);
}

#[test]
fn the_last_good_certificate_outlasts_a_kill_with_a_half_rotated_or_deleted_secret() {
    let (ca, backend, port) = (Authority::new("ca"), Backend::start("a"), free_port());
    let (good, client) = (ca.issue(&["a.test"]), TlsClient::trusting(&ca));
    let (mut gate, _state) = serve(
        port,
        &tls(&["pair"], ""),
        &[("site.yaml", &site("site", "a.test", &backend)), ("pair.yaml", &good.secret("pair"))],
    );
    await_stored(&gate);
    for content in [Leaf { key: good.key.clone(), ..ca.issue(&["a.test"]) }.secret("pair"), String::new()] {
        gate.apply("pair.yaml", content);
        await_stored(&gate);
        gate.restart();
        client.await_certificate(&gate.envoy("edge.default", port, Variant::default()), "a.test", &good);
    }
}

#[test]
fn a_stored_form_does_not_outlive_its_reference_grant() {
    let (backend, port) = (Backend::start("far"), free_port());
    let form =
        http_route("r", "", "{matches: [{path: {value: /}}], backendRefs: [{name: far, namespace: shop, port: 80}]}");
    let grant = "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: default}], to: [{group: '', kind: Service}]";
    let others = gateway_class()
        + &gateway("gw", &format!("{{name: http, port: {port}, protocol: HTTP}}"), "")
        + &backed_service("shop/far", &backend);
    let files =
        [("others.yaml", &*others), ("route.yaml", &form), ("grant.yaml", &of_kind("ReferenceGrant", "shop/g", grant))];
    let (mut gate, _state) = serve(free_port(), "", &files);
    gate.apply("route.yaml", form.replace("matches", "matchs"));
    await_stored(&gate);
    gate.restart();
    let envoy = gate.envoy("gw.default", port, Variant::default());
    envoy.expect("h/", "far");
    gate.process.kill();
    gate.remove("grant.yaml");
    gate.restart();
    envoy.expect("h/", "404");
}

#[test]
fn a_stored_form_does_not_outlive_the_fleets_refusal_to_admit_it() {
    let (backend, port) = (Backend::start("a"), free_port());
    let (form, other) = (site("shop", "shop.test", &backend), site("blog", "blog.example", &backend));
    let (mut gate, _state) = serve(port, "", &[("shop.yaml", &form), ("blog.yaml", &other)]);
    gate.apply("shop.yaml", form.replace("upstream", "upstraem"));
    await_stored(&gate);
    gate.process.kill();
    gate.write("fleet.yaml", fleet("edge", port, "domains: [blog.example]"));
    gate.restart();
    gate.envoy("edge.default", port, Variant::default()).assert(&[("blog.example/", "a"), ("shop.test/", "404")]);
}

#[test]
fn a_gateway_keeps_its_settings_through_a_restart_after_its_class_and_its_template_were_deleted() {
    let (backend, port) = (Backend::start("a"), free_port());
    let class = class_with_layout("PerHost, paths: {escapedSlashes: Reject}");
    let others = gateway("gw", &format!("{{name: http, port: {port}, protocol: HTTP}}"), "")
        + &backed_service("a", &backend)
        + &http_route("r", "", "{$a}");
    let (mut gate, _state) = serve(free_port(), "", &[("class.yaml", &class), ("others.yaml", &others)]);
    await_stored(&gate);
    gate.process.kill();
    gate.remove("class.yaml");
    gate.restart();
    gate.await_refusal("gw", "FleetNotFound");
    gate.envoy("gw.default", port, Variant::default()).assert(&[("h/", "a"), ("h/a%2Fb", "400")]);
}

#[test]
fn what_was_acknowledged_opens_whole_after_a_kill_at_each_operation_of_a_write() {
    let form = |port| route("shop", &format!("hosts: [shop.test], upstream: {}", at(port)));
    let (mut gate, state) = serve(free_port(), "", &[("shop.yaml", &form(1))]);
    // A write creates, fills, closes and renames a file, and may delete the files that it replaces.
    for operations in 1..=8 {
        gate.apply("shop.yaml", form(2 * operations));
        await_stored(&gate);
        let acknowledged = revisions_of(&gate, "shop").remove(0);
        let (sender, events) = std::sync::mpsc::channel();
        let mut watcher = notify::recommended_watcher(sender).unwrap();
        notify::Watcher::watch(
            &mut watcher,
            segments(&state)[0].parent().unwrap(),
            notify::RecursiveMode::NonRecursive,
        )
        .unwrap();
        gate.write("shop.yaml", form(2 * operations + 1));
        let events = std::iter::repeat_with(|| events.recv_timeout(DEADLINE).unwrap().unwrap());
        events.skip_while(|it| !it.kind.is_create()).nth(usize::from(operations) - 1);
        gate.restart();
        assert_eq!(gate.metric("fleetgate_revision_store_faults"), 0);
        assert!(revisions_of(&gate, "shop").contains(&acknowledged));
    }
}
