//! These tests cover `fleetgate bootstrap`.

use std::fs;

use serde_json::Value;

use crate::common::{manifest::*, *};

#[test]
fn the_heap_limit_follows_the_containers_memory_limit() {
    let heap_for = |spec: &str| {
        let args = ["bootstrap", "--fleet", "edge.default", "all.yaml"];
        let printed = beside(&[("all.yaml", &fleet("edge", 8080, spec))], &args).expect(0).stdout;
        let bootstrap: Value = serde_saphyr::from_str(&printed).unwrap();
        bootstrap["overload_manager"]["resource_monitors"][1]["typed_config"]["max_heap_size_bytes"].as_u64()
    };
    let limited = |memory| format!("resources: {{limits: {{memory: {memory}}}}}");
    assert_eq!(heap_for(""), None);
    assert_eq!(["1G", "1e9", "1000000000", "1000M"].map(|it| heap_for(&limited(it))), [Some(800_000_000); 4]);
    assert_eq!(heap_for(&limited("1.5625Gi")), Some(1280 << 20));
    assert_eq!(heap_for(&(limited("1G") + ", connections: {memoryLimit: 100Mi}")), Some(80 << 20));
}

#[test]
fn the_committed_bootstraps_are_what_the_command_prints() {
    for (file, args) in [
        ("bootstraps/public.yaml", "--fleet public.default"),
        ("compose/public/envoy.yaml", "examples/compose/manifests --fleet public.default"),
        ("compose/internal/envoy.yaml", "examples/compose/manifests --fleet internal.default --admin-port 19001"),
    ] {
        let printed =
            run(fleetgate(&["bootstrap"]).args(args.split(' ')).current_dir(in_repository(""))).expect(0).stdout;
        let committed = fs::read_to_string(in_repository("examples").join(file)).unwrap();
        assert!(printed == committed, "run: fleetgate bootstrap {args} > examples/{file}");
    }
}

#[test]
fn an_identity_from_a_state_directory_that_no_server_uses_always_gets_a_warning() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("all.yaml"), fleet("edge", 8080, "")).unwrap();
    let args = ["bootstrap", "all.yaml", "--fleet=edge.default", "--state-dir=state", "--out=edge"];
    let warnings = || run(fleetgate(&args).current_dir(&home)).expect(0).stderr;
    for _ in 0..2 {
        assert_contains(&warnings(), &["no server with the state directory state", "--state-dir"]);
    }
    fs::create_dir(home.path().join("state/served-fleets")).unwrap();
    fs::write(home.path().join("state/served-fleets/manifests"), "edge.default 0\n").unwrap();
    assert_eq!(warnings(), "");
}
