//! These tests check how the `serve` and `dev` processes start, log and stop.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

under_each_setup!(sigterm_ends_the_server_cleanly_and_envoy_keeps_serving,);

fn sigterm_ends_the_server_cleanly_and_envoy_keeps_serving(variant: Variant) {
    let backend = Backend::start("site");
    let (mut gate, envoy) = Gate::with_envoy(variant, &site("site", "*", &backend));
    assert_eq!(gate.get("/healthz").status, 200);
    assert_contains(
        &run(&mut fleetgate(&["status", "--admin-addr", &gate.admin])).expect(0).stdout,
        &["edge.default", if variant.protocol == Protocol::Delta { "delta" } else { "sotw" }],
    );
    let load = Load::start(&envoy, "h/");
    gate.process.signal("TERM");
    assert_eq!(gate.process.await_exit(), Some(0));
    load.assert_only(&["site"]);
    assert_contains(
        &run(&mut fleetgate(&["status", "--admin-addr", &gate.admin])).expect(1).stderr,
        &["no answer", "--admin-addr"],
    );
}

#[test]
fn plaintext_xds_beyond_loopback_needs_a_flag() {
    in_private_network(&[], || {
        let directory = TempDir::new().unwrap();
        let serve = || {
            let mut command = fleetgate(&["serve", "--xds-addr", "0.0.0.0:18000", "--xds-security", "plaintext"]);
            command.env("FLEETGATE_DIR", directory.path());
            command
        };
        assert_contains(&run(&mut serve()).expect(2).stderr, &["--insecure-xds"]);
        let server = Process::start(serve().env("FLEETGATE_INSECURE_XDS", "1"));
        server.await_line("ready");
        assert_contains(
            &run(serve().arg("--insecure-xds")).expect(1).stderr,
            &["cannot listen on 0.0.0.0:18000", "--xds-addr"],
        );
    });
}

#[test]
fn a_directory_without_resources_gets_a_warning() {
    let warns = |file| {
        let gate = Gate::start_with(&[(file, &fleet("edge", 8080, ""))], &[]);
        gate.process.await_line("ready");
        gate.process.output().contains("defines a resource; add an EnvoyFleet")
    };
    assert_eq!(["fleet.yaml.example", "fleet.yaml"].map(warns), [true, false]);
}

#[test]
fn json_logs_are_one_object_a_line() {
    let gate = Gate::start_with(&[("a.yaml", &route("lost", r#"hosts: ["a\nb"]"#))], &["--log-format", "json"]);
    gate.process.await_line("ready");
    let entries: Vec<Value> = gate.process.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let refusal = entries.iter().find(|entry| entry["level"] == "ERROR").unwrap();
    assert_eq!((&refusal["resource"], &refusal["reason"]), (&"StaticRoute default/lost".into(), &"NoFleet".into()));
}

#[test]
fn no_xds_response_is_sent_before_the_first_load_is_complete() {
    let directory = TempDir::new().unwrap();
    let routes = |file: usize| {
        (0..200).map(move |n| {
            route(
                &format!("r{file}-{n}"),
                &format!(
                    "hosts: [h{file}-{n}], upstream: {{host: {{hostname: 127.0.0.1, port: {}}}}}",
                    file * 200 + n + 1
                ),
            )
        })
    };
    (0..10).for_each(|file| {
        fs::write(directory.path().join(format!("r{file}.yaml")), routes(file).collect::<String>()).unwrap()
    });
    fs::write(directory.path().join("a-fleet.yaml"), fleet("edge", 8080, "")).unwrap();
    let xds = format!("127.0.0.1:{}", free_port());
    let server = Process::start(
        fleetgate(&["serve", "--xds-addr", &xds, "--admin-addr", "127.0.0.1:0", "--dir"]).arg(directory.path()),
    );
    server.await_line("listening");
    assert_eq!(Client::connect(&xds, "edge.default", Protocol::StateOfTheWorld).fetch(CDS, &[]).resources.len(), 2000);
}

#[test]
fn dev_runs_an_envoy_for_each_fleet_on_loopback_and_ends_them() {
    in_private_network(&[], || {
        let [a, b] = ["a", "b"].map(Backend::start);
        let directory = TempDir::new().unwrap();
        let add = |name: &str, backend: &Backend| {
            let spec = format!("fleet: {{name: {name}, namespace: default}}, upstream: {}", backend.upstream());
            fs::write(
                directory.path().join(format!("{name}.yaml")),
                [fleet(name, 8080, ""), route(name, &spec)].concat(),
            )
            .unwrap();
        };
        add("a", &a);
        let mut dev = Process::start(fleetgate(&["dev"]).arg(directory.path()));
        let urls = |id: &str| -> Vec<String> {
            let line = dev.await_line(&format!("{id} listens on"));
            line.split([' ', ')']).filter(|word| word.starts_with("http://")).map(String::from).collect()
        };
        let of_a = urls("a.default");
        add("b", &b);
        let of_b = urls("b.default");
        assert_eq!(of_a[0], "http://127.0.0.1:8080");
        for (urls, name) in [(&of_a, "a"), (&of_b, "b")] {
            eventually("the fleet's answer", || request("GET", &urls[0], &[]).outcome(), |outcome| outcome == name);
            let rejections = request("GET", &format!("{}/stats?filter=update_rejected", urls[1]), &[]).body;
            assert!(rejections.contains(": 0") && rejections.lines().all(|line| line.ends_with(": 0")), "{rejections}");
        }
        assert_eq!(request("GET", "http://192.0.2.1:8080/", &[]).status, 0);

        dev.signal("TERM");
        assert_eq!(dev.await_exit(), Some(0));
        assert_eq!([&of_a[1], &of_b[1]].map(|admin| request("GET", admin, &[]).status), [0, 0]);
        assert_contains(
            &run(&mut fleetgate(&["dev", ".", "--envoy", "/absent"])).expect(1).stderr,
            &["cannot run /absent", "$ENVOY"],
        );
    });
}

#[test]
fn the_server_takes_more_connections_than_its_soft_limit_on_open_files() {
    let (directory, admin) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
    let mut serve = std::process::Command::new("sh");
    serve.args(["-c", r#"ulimit -Sn 64 && exec "$@""#, "-", env!("CARGO_BIN_EXE_fleetgate"), "serve"]);
    serve.args(["--xds-addr=127.0.0.1:0", "--admin-addr", &admin, "--dir=.", "--state-dir=.state"]);
    let _server = Process::start(serve.current_dir(&directory));
    let health = || request("GET", &format!("http://{admin}/healthz"), &[]).status;
    eventually("the server", health, |status| *status == 200);

    let _held = [(); 100].map(|()| std::net::TcpStream::connect(&admin).unwrap());
    assert_eq!(health(), 200);
}
