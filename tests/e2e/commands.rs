//! These tests give the output of `render` and `bootstrap` to Envoy.

use std::fs;

use tempfile::TempDir;

use crate::harness::{manifest::*, *};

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
