//! These tests check that the server follows a directory while people and tools write to it.

use std::{fs, io::Write, os::unix::fs::symlink, process::Command};

use crate::harness::{manifest::*, *};

under_each_setup!(
    an_editor_that_saves_by_renaming_fails_no_request,
    a_half_written_file_is_not_read_until_closed,
    moving_a_resource_between_files_is_no_change,
    a_git_checkout_fails_no_request,
    the_symlink_swap_of_a_config_map_fails_no_request,
    routes_keep_serving_while_the_directory_is_missing,
    only_the_changed_file_is_read_and_only_the_changed_resource_compiled,
    an_unreadable_file_keeps_serving_and_is_reported,
    a_refused_edit_keeps_the_last_accepted_route_unless_the_edit_adds_auth,
    a_new_unreadable_file_at_start_means_exit_1_and_envoy_keeps_its_routes,
    a_resource_that_moves_into_an_unreadable_file_goes_on_serving,
    a_symlink_to_a_neighbouring_file_is_not_a_duplicate,
);

/// Starts two backends, and sends continuous requests through a route to the first.
fn under_load(variant: Variant) -> ([Backend; 2], Gate, Envoy, Load) {
    let backends = ["old", "new"].map(Backend::start);
    let (gate, envoy) = Gate::with_envoy(variant, &site("site", "a.test", &backends[0]));
    let load = Load::start(&envoy, "a.test/");
    (backends, gate, envoy, load)
}

/// Deletes a marker route and waits until it is gone. By then, any earlier accidental deletion has taken effect too.
fn outwait_deletions(gate: &Gate) {
    gate.apply("marker.yaml", route("marker", ""));
    gate.await_refusal("marker", "Invalid");
    gate.remove("marker.yaml");
    gate.await_status("the marker to go", |status| !status["refusals"].to_string().contains("marker"));
}

fn an_editor_that_saves_by_renaming_fails_no_request(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    fs::write(gate.path(".routes.yaml.swp"), "\0\0").unwrap();
    symlink("someone@somewhere", gate.path(".#routes.yaml")).unwrap();
    fs::rename(gate.path("routes.yaml"), gate.path("routes.yaml~")).unwrap();
    fs::write(gate.path("routes.yaml"), site("site", "a.test", &new)).unwrap();
    envoy.expect("a.test/", "new");
    outwait_deletions(&gate);
    load.assert_only(&["old", "new"]);
    assert_eq!(gate.status()["unreadableFiles"], serde_json::json!([]));
}

fn a_half_written_file_is_not_read_until_closed(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    let mut file = fs::File::create(gate.path("routes.yaml")).unwrap();
    // The half-written file is valid, but lacks the path that is under load.
    let head = document("StaticRoute", "site", "", "spec:\n  hosts: [a.test]\n  paths:");
    writeln!(file, "{head}    /first: {{get: {}}}", new.operation()).unwrap();
    outwait_deletions(&gate);
    envoy.assert(&[("a.test/first", "old")]);

    writeln!(file, "    /: {{get: {}}}", new.operation()).unwrap();
    drop(file);
    envoy.expect("a.test/", "new");
    load.assert_only(&["old", "new"]);
}

fn moving_a_resource_between_files_is_no_change(variant: Variant) {
    let ([old, _new], gate, _envoy, load) = under_load(variant);
    gate.await_synced(1);
    let responses = gate.metric("fleetgate_xds_responses_total");
    let text = site("site", "a.test", &old);

    gate.apply("routes.yaml", "");
    gate.apply("second.yml", &text);
    gate.apply("third.yaml", &text);
    gate.apply("second.yml", "");
    fs::create_dir_all(gate.path("a/b")).unwrap();
    fs::rename(gate.path("third.yaml"), gate.path("a/b/third.yaml")).unwrap();
    fs::rename(gate.path("a"), gate.path("c")).unwrap();
    outwait_deletions(&gate);

    load.assert_only(&["old"]);
    assert_eq!(gate.metric("fleetgate_xds_responses_total"), responses);
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
}

fn a_git_checkout_fails_no_request(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    let git = |args: &str| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@a.test", "-c", "commit.gpgsign=false"];
        run(Command::new("git").current_dir(gate.path("")).args(identity).args(args.split(' '))).expect(0);
    };
    ["init --initial-branch old", "add .", "commit -m old", "checkout -b new"].into_iter().for_each(git);
    fs::create_dir(gate.path("team")).unwrap();
    gate.remove("routes.yaml");
    fs::write(gate.path("team/site.yaml"), site("site", "a.test", &new)).unwrap();
    ["add --all", "commit -m new"].into_iter().for_each(git);

    for branch in ["new", "old", "new", "old"] {
        git(&format!("checkout {branch}"));
        envoy.expect("a.test/", branch);
    }
    outwait_deletions(&gate);
    load.assert_only(&["old", "new"]);
}

fn the_symlink_swap_of_a_config_map_fails_no_request(variant: Variant) {
    let ([old, new], gate, envoy, load) = under_load(variant);
    let mount = |version: &str, backend| {
        fs::create_dir(gate.path(version)).unwrap();
        fs::write(gate.path(version).join("routes.yaml"), site("site", "a.test", backend)).unwrap();
        symlink(version, gate.path("..data_tmp")).unwrap();
        fs::rename(gate.path("..data_tmp"), gate.path("..data")).unwrap();
    };
    mount("..v0", &old);
    symlink("..data/routes.yaml", gate.path(".link")).unwrap();
    fs::rename(gate.path(".link"), gate.path("routes.yaml")).unwrap();
    for (version, (name, backend)) in [("new", &new), ("old", &old), ("new", &new)].into_iter().enumerate() {
        mount(&format!("..v{}", version + 1), backend);
        fs::remove_dir_all(gate.path(&format!("..v{version}"))).unwrap();
        envoy.expect("a.test/", name);
    }
    outwait_deletions(&gate);
    load.assert_only(&["old", "new"]);
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
}

fn routes_keep_serving_while_the_directory_is_missing(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    let away = gate.path("").with_file_name("away");
    fs::rename(gate.path(""), &away).unwrap();
    gate.await_status("the fault", |status| status["unreadableFiles"][0].is_object());
    fs::write(away.join("routes.yaml"), site("site", "a.test", &new)).unwrap();
    fs::rename(away, gate.path("")).unwrap();
    envoy.expect("a.test/", "new");
    load.assert_only(&["old", "new"]);
}

fn only_the_changed_file_is_read_and_only_the_changed_resource_compiled(variant: Variant) {
    let backend = Backend::start("site");
    let many = |changed: &str| {
        (0..50)
            .map(|n| site(&format!("r{n}"), &format!("{}{n}.test", if n == 7 { changed } else { "h" }), &backend))
            .collect::<String>()
    };
    let (gate, envoy) = Gate::with_envoy(variant, &many("h"));
    let work = || {
        ["file_reads_total", r#"engine_steps_total{step="compile"}"#, r#"engine_steps_total{step="render_path"}"#]
            .map(|name| gate.metric(&format!("fleetgate_{name}")))
    };
    let before = work();
    gate.apply("routes.yaml", many("moved"));
    envoy.expect("moved7.test/", "site");
    assert_eq!(work(), [before[0] + 1, before[1] + 1, before[2] + 1]);
}

fn an_unreadable_file_keeps_serving_and_is_reported(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    gate.apply("routes.yaml", "- ".repeat(1000));
    gate.apply("routes.yaml", "kind: StaticRoute\nspec:\n\thosts: []\n");
    gate.write("other.yaml", site("other", "b.test", &new));
    envoy.expect("b.test/", "new");
    outwait_deletions(&gate);
    assert_eq!(gate.metric("fleetgate_unreadable_files"), 1);
    assert_contains(&gate.process.await_line("routes.yaml:3"), &["ERROR", "not tabs", "goes on serving"]);
    assert_contains(
        &run(&mut fleetgate(&["status", "--admin-addr", &gate.admin])).expect(1).stdout,
        &["UNREADABLE", "routes.yaml:3"],
    );

    gate.apply("routes.yaml", site("site", "a.test", &new));
    envoy.expect("a.test/", "new");
    assert_eq!(gate.metric("fleetgate_unreadable_files"), 0);
    load.assert_only(&["old", "new"]);
}

fn a_refused_edit_keeps_the_last_accepted_route_unless_the_edit_adds_auth(variant: Variant) {
    let ([_old, new], gate, envoy, load) = under_load(variant);
    let upstream = format!("hosts: [a.test], upstream: {}", new.upstream());
    for (edit, reason) in [
        (route("site", &upstream.replace("upstream", "upstraem")), "Invalid"),
        (route("site", &format!("fleet: {{name: egde, namespace: default}}, {upstream}")), "FleetNotFound"),
        ([route("site", &upstream), site("site", "b.test", &new)].concat(), "DuplicateResource"),
    ] {
        gate.apply("routes.yaml", edit);
        assert_eq!(gate.await_refusal("site", reason)["servesOlderForm"], true);
        assert_eq!(gate.metric("fleetgate_resources_serving_older_form"), 1);
    }
    gate.apply("fleet.yaml", variant.fleet("edge", 70, "routeSelecter: {}"));
    assert_eq!(gate.await_refusal("edge", "Invalid")["servesOlderForm"], true);
    gate.process.await_line("the last accepted form goes on serving");
    load.assert_only(&["old"]);

    gate.write("routes.yaml", route("site", &format!("auth: {{jwt: {{}}}}, {upstream}")));
    envoy.expect("a.test/", "500");
    gate.apply("routes.yaml", route("site", "hosts: [a.test], upstream: {}"));
    gate.await_synced(1);
    envoy.assert(&[("a.test/", "500")]);
}

fn a_new_unreadable_file_at_start_means_exit_1_and_envoy_keeps_its_routes(variant: Variant) {
    let (_backends, mut gate, _envoy, load) = under_load(variant);
    gate.process.kill();
    gate.remove("routes.yaml");
    gate.write("more-routes.yaml", "a: [");
    let directory = gate.path("");
    let args = ["serve", "--xds-addr", &gate.xds, "--admin-addr", &gate.admin, "--dir", directory.to_str().unwrap()];
    assert_contains(&run(&mut fleetgate(&args)).expect(1).stderr, &["routes.yaml:"]);
    load.assert_only(&["old"]);
}

fn a_resource_that_moves_into_an_unreadable_file_goes_on_serving(variant: Variant) {
    let ([old, _new], gate, envoy, load) = under_load(variant);
    gate.apply("broken.yaml", site("site", "a.test", &old) + "a: [");
    gate.remove("routes.yaml");
    outwait_deletions(&gate);
    load.assert_only(&["old"]);
    gate.remove("broken.yaml");
    envoy.expect("a.test/", "404");
}

fn a_symlink_to_a_neighbouring_file_is_not_a_duplicate(variant: Variant) {
    let ([_old, new], gate, envoy, _load) = under_load(variant);
    symlink("routes.yaml", gate.path("current.yaml")).unwrap();
    outwait_deletions(&gate);
    gate.apply("routes.yaml", site("site", "a.test", &new));
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
    envoy.expect("a.test/", "new");
}

#[test]
fn a_symlink_that_is_swapped_to_a_new_release_is_followed_without_a_rescan() {
    let ([old, new], port, home) = (["old", "new"].map(Backend::start), free_port(), tempfile::tempdir().unwrap());
    let release = |name: &str, backend| {
        let directory = home.path().join(name).join("manifests");
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("all.yaml"), fleet("edge", port, "") + &site("site", "a.test", backend)).unwrap();
        // With this many files, the next rescan comes after the test's deadline.
        fs::write(directory.join("0.yaml"), "").unwrap();
        (1..10_000).for_each(|n| fs::hard_link(directory.join("0.yaml"), directory.join(format!("{n}.yaml"))).unwrap());
    };
    let point_at = |name: &str| {
        symlink(name, home.path().join("next")).unwrap();
        fs::rename(home.path().join("next"), home.path().join("current")).unwrap();
    };
    release("v1", &old);
    release("v2", &new);
    point_at("v1");
    let gate = Gate::start(&[]);
    symlink(home.path().join("current/manifests"), gate.path("linked")).unwrap();
    let envoy = gate.envoy("edge.default", port, Protocol::Delta);
    let load = Load::start(&envoy, "a.test/");

    point_at("v2");
    envoy.expect("a.test/", "new");
    // The new release is watched in place of the old one.
    fs::write(home.path().join("v2/manifests/more.yaml"), site("more", "b.test", &old)).unwrap();
    envoy.expect("b.test/", "old");
    load.assert_only(&["old", "new"]);
}
