//! Replaces the last release by the archive's binary, under Envoys that keep their bootstraps and identities.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use tempfile::TempDir;

use crate::{
    archive,
    cluster::validated_api,
    harness::{manifest::*, *},
    shell,
    traffic::Traffic,
    variable,
};

const UPGRADES: usize = 8;

/// Unpacks the archive, and returns its binary.
fn unpack(home: &TempDir) -> PathBuf {
    shell(&format!("tar -xzf {} -C {} --strip-components 1", archive().display(), home.path().display()));
    home.path().join("bin/fleetgate")
}

fn last_release(home: &TempDir, manifests: &str, flags: &[&str]) -> Gate {
    let state = format!("--state-dir={}", home.path().join("state").display());
    Gate::start_program(Path::new(&variable("RELEASED")), &[("all.yaml", manifests)], &[flags, &[&state]].concat())
}

/// Stops the server as a service manager does, calls `meanwhile`, and starts the new binary in its place.
fn upgrade(gate: &mut Gate, program: PathBuf, meanwhile: impl FnOnce(&Gate)) {
    gate.process.signal("TERM");
    assert_eq!(gate.process.await_exit(), Some(0));
    meanwhile(gate);
    gate.program = program;
    gate.restart();
}

fn has_new_listeners(envoy: &Envoy) -> bool {
    envoy.stat("listener_manager.listener_modified") > 0 && envoy.stat("total_listeners_warming") == 0
}

#[test]
fn an_upgrade_with_files_fails_no_request_in_any_layout_or_protocol() {
    let (backend, provider, ca) = (Backend::start("a"), IdentityProvider::start(), Authority::new("ca"));
    let mock = "{x-kusk: {mocking: {enabled: true}}, responses: {'200': {description: d, content: {text/plain: {example: e}}}}}";
    let paths = format!("/mock: {{get: {mock}}}, /cached: {{get: {{x-kusk: {{cache: {{enabled: true}}}}}}}}");
    let on_fleet = "fleet: {name: edge, namespace: default}";
    let optional_check = format!("{on_fleet}, {}", client_validation("clients", "required: false"));
    let routes = [
        backed_service("a", &backend) + &site_of_service("service", "service.test", "a") + &chat(&backend),
        api_of("api", &backend.fill("hosts: [api.test], upstream: $a"), &paths),
        route("guarded", &backend.fill(&format!("hosts: [guarded.test], upstream: $a, auth: {}", provider.custom()))),
        ca.issue(&["optional.test"]).secret("optional") + &ca.secret("clients"),
        custom_domain("optional", "optional.test", &optional_check) + &site("optional", "optional.test", &backend),
        gateway_class() + &http_route("rule", "rule.test", "{$a}"),
    ];
    let mut requests = 0;
    for number in 0..UPGRADES {
        let protocol = [Protocol::Delta, Protocol::StateOfTheWorld][number / 2 % 2];
        let (ports, variant) =
            ([free_port(), free_port()], Variant::from(protocol).with_layout(Layout::ALL[number % 2]));
        let fleets = variant.fleet("edge", ports[0], "")
            + &gateway("gw", &format!("{{name: http, port: {}, protocol: HTTP}}", ports[1]), "");
        let home = TempDir::new().unwrap();
        let mut gate = last_release(&home, &(fleets + &routes.concat()), &[]);
        let envoys = [gate.envoy("edge.default", ports[0], variant), gate.envoy("gw.default", ports[1], variant)];
        let ([edge, gateway], mut traffic) = (ports.map(|port| format!("127.0.0.1:{port}")), Traffic::default());
        for (target, outcome) in [
            ("service.test/", "a"),
            ("api.test/mock", "200"),
            ("api.test/cached", "a"),
            ("guarded.test/", "401"),
            ("optional.test/", "a"),
        ] {
            traffic.add(&edge, target, outcome);
        }
        traffic.add(&gateway, "rule.test/", "a");
        let (with_socket, client) = (Load::with_websocket(&envoys[0], "service.test/"), TlsClient::trusting(&ca));
        thread::scope(|scope| {
            let upgrading = scope.spawn(|| {
                upgrade(&mut gate, unpack(&home), |_| {});
                eventually("the new listeners", || envoys.iter().all(has_new_listeners), |is_done| *is_done);
            });
            while !upgrading.is_finished() {
                client.assert(&envoys[0], &[("optional.test/", "a")]);
            }
        });
        gate.await_synced(2);
        with_socket.assert_only(&["a"]);
        requests += traffic.finish();
    }
    eprintln!("None of {requests} requests failed in {UPGRADES} upgrades with files.");
}

#[test]
fn an_upgrade_with_files_keeps_identities_revocations_logins_and_tunnels() {
    let (home, backend, provider) = (TempDir::new().unwrap(), Backend::start("a"), IdentityProvider::start());
    let [port, site_port, accept_port] = [(); 3].map(|()| free_port());
    let login = |more: &str| {
        let auth = provider.oauth2("client_secret: hunter2", more);
        route("login", &backend.fill(&format!("hosts: [login.test], upstream: $a, auth: {auth}")))
    };
    let via = "{host: {@a}, via: {name: site, namespace: default}}";
    let manifests = [
        fleet("hub", port, &format!("default: true, tunnel: {{acceptPort: {accept_port}}}")),
        fleet(
            "site",
            site_port,
            &format!("tunnel: {{hub: {{name: hub, namespace: default}}, host: 127.0.0.1, port: {accept_port}}}"),
        ),
        route("remote", &backend.fill(&format!("hosts: [remote.test], upstream: {via}"))),
        validated_api("api", "api.test", &backend),
    ];
    let mut gate =
        last_release(&home, &manifests.concat(), &["--xds-security=tls", "--feature-gates=ReverseTunnel=true"]);
    gate.apply("login.yaml", login(""));

    // In the last release, deleting a fleet is the way to revoke its identities.
    let has_fleets =
        |count: usize| move |status: &serde_json::Value| status["fleets"].as_array().unwrap().len() == count;
    let other = fleet("other", 1, "domains: [other.test]");
    gate.write("other.yaml", &other);
    gate.await_status("the fleet", has_fleets(3));
    let revoked = Caller::with_files(&gate.xds, &gate.bootstrap("other.default", &gate.xds).0);
    revoked.assert_all("other.default", "served");
    gate.remove("other.yaml");
    gate.await_status("the deletion", has_fleets(2));
    gate.write("other.yaml", &other);
    gate.await_status("the fleet", has_fleets(3));
    let reissued = Caller::with_files(&gate.xds, &gate.bootstrap("other.default", &gate.xds).0);

    let (files, admin) = gate.bootstrap("hub.default", &gate.xds);
    let hub = Envoy::from_file(&files.join("envoy.yaml"), port, admin, 1);
    hub.await_ready();
    let site_envoy = gate.identified_envoy("site.default", &gate.xds, site_port, 1);
    let (address, mut traffic) = (format!("127.0.0.1:{port}"), Traffic::default());
    traffic.add(&address, "remote.test/", "a");
    hub.assert(&[("api.test/n?n=1", "a"), ("api.test/n?n=x", "400")]);
    let cookies = log_in(&hub, "login.test/").unwrap();

    upgrade(&mut gate, unpack(&home), |gate| gate.write("login.yaml", login("token_cookies: Encrypted")));
    eventually("the new listeners", || has_new_listeners(&hub), |is_done| *is_done);
    gate.await_current(2);
    eprintln!("None of {} requests through a tunnel failed in the upgrade.", traffic.finish());
    assert_eq!(hub.send("GET", "login.test/", &[("cookie", &cookies)]).outcome(), "a");
    hub.assert(&[("api.test/n?n=1", "a"), ("api.test/n?n=x", "400")]);
    revoked.assert_all("other.default", "fleet no longer exists");
    reissued.assert_all("other.default", "served");

    // The Envoy's machine may have either binary.
    for program in [PathBuf::from(variable("RELEASED")), gate.program.clone()] {
        let before = fs::read(files.join("identity.pem")).unwrap();
        run(Command::new(program).arg("renew").arg(&files)).expect(0);
        assert_ne!(fs::read(files.join("identity.pem")).unwrap(), before);
    }
    drop(hub);
    let hub = Envoy::from_file(&files.join("envoy.yaml"), port, admin, 1);
    hub.expect("remote.test/", "a");
    hub.assert(&[("api.test/n?n=1", "a"), ("api.test/n?n=x", "400")]);
    drop(site_envoy);
}
