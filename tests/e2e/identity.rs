//! These tests check which xDS clients may read a fleet's configuration when the server reads files.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{manifest::*, *};

/// This fixture runs a server with its own state directory, and two fleets that each have a certificate.
struct Site {
    gate: Gate,
    home: TempDir,
    ports: [u16; 2],
    client: TlsClient,
    backend: Backend,
}

impl Site {
    fn start(flags: &[&str]) -> Self {
        let (home, ports, ca, backend) =
            (TempDir::new().unwrap(), [free_port(), free_port()], Authority::new("ca"), Backend::start("site"));
        let [a, b] = [0, 1].map(|index| {
            let name = ["a", "b"][index];
            fleet(name, ports[index], &format!("domains: [{name}.test], {}", tls(&[name], "")))
        });
        let checked = "hosts: [api.a.test], upstream: $site, validation: {request: {enabled: true}}";
        let rest = [
            ca.issue(&["a.test"]).secret("a"),
            ca.issue(&["b.test"]).secret("b"),
            site("a", "a.test", &backend),
            api_of("api", &backend.fill(checked), INTEGER_QUERY),
        ];
        let state = format!("--state-dir={}", home.path().join("state").display());
        let gate = Gate::start_with(
            &[("a.yaml", &a), ("b.yaml", &b), ("rest.yaml", &rest.concat())],
            &[flags, &[&state]].concat(),
        );
        Self { gate, home, ports, client: TlsClient::trusting(&ca), backend }
    }

    /// Runs `bootstrap --out`, and returns the output directory and Envoy's admin port.
    fn bootstrap(&self, fleet: &str, flags: &[&str]) -> (PathBuf, u16) {
        let admin = free_port();
        let out = self.home.path().join(admin.to_string());
        let mut command =
            fleetgate(&["bootstrap", "--fleet", fleet, "--state-dir=state", &format!("--admin-port={admin}")]);
        command.env("FLEETGATE_XDS", &self.gate.xds).current_dir(&self.home).arg(self.gate.path("")).args(flags);
        run(command.arg("--out").arg(&out)).expect(0);
        (out, admin)
    }

    fn envoy(&self, flags: &[&str]) -> (Envoy, PathBuf) {
        let (out, admin) = self.bootstrap("a.default", flags);
        let envoy = Envoy::from_file(&out.join("envoy.yaml"), self.ports[0], admin, 1);
        envoy.await_ready();
        (envoy, out)
    }

    fn caller(&self, fleet: &str) -> Caller {
        Caller::with_files(&self.gate.xds, &self.bootstrap(fleet, &[]).0)
    }

    #[track_caller]
    fn assert_follows(&self, envoy: &Envoy, host: &str) {
        self.gate.apply("news.yaml", site("news", &format!("{host}.a.test"), &self.backend));
        envoy.expect(&format!("{host}.a.test/"), "site");
    }
}

#[test]
fn an_identity_can_read_only_its_own_fleet() {
    let site = Site::start(&["--xds-security=tls"]);
    let (envoy, files) = site.envoy(&[]);
    site.client.assert(&envoy, &[("a.test/", "site")]);
    envoy.assert(&[("api.a.test/n?n=1", "site"), ("api.a.test/n?n=x", "400")]);
    assert_eq!(site.gate.status()["envoys"][0]["authentication"], "mtls");
    for private in
        [files.join("identity.pem"), site.home.path().join("state/xds-ca/tls.key"), site.home.path().join("state")]
    {
        assert_eq!(fs::metadata(private).unwrap().permissions().mode() & 0o077, 0);
    }

    let of_a = site.caller("a.default");
    of_a.assert_all("a.default", "served");
    assert!(of_a.outcomes("b.default")[..2].iter().all(|outcome| outcome.contains("node.cluster")));
    for protocol in [Protocol::Delta, Protocol::StateOfTheWorld] {
        let mut client = Client::open(&of_a, "a.default", protocol).unwrap();
        assert_eq!(
            client.fetch(SDS, &["certificate/default/a", "certificate/default/b", "*"]).names(),
            ["certificate/default/a"]
        );
    }

    let roots = fs::read_to_string(files.join("ca.crt")).unwrap();
    let showing = |leaf: Option<&Leaf>| Caller { tls: Some(TlsClient::new(&roots, leaf)), ..of_a.clone() };
    Caller::plain(&site.gate.xds).assert_all("a.default", "needs TLS");
    showing(None).assert_all("a.default", "neither");
    Caller { token: Some("a.b.c".to_owned()), ..showing(None) }.assert_all("a.default", "cannot be checked");
    assert!(
        showing(Some(&Authority::new("other").issue(&["spiffe://fleetgate/fleet/default/a/0"])))
            .is_shut_out("a.default")
    );
    assert_eq!(site.gate.metric(r#"fleetgate_xds_refusals_total{reason="OtherFleet"}"#), 2);

    site.gate.apply("a.yaml", fleet("a", envoy.port, "domains: [a.test], controlPlane: {authentications: [token]}"));
    site.gate.await_synced(0);
    of_a.assert_all("a.default", "authentications");
    site.client.assert(&envoy, &[("a.test/", "site")]);
}

#[test]
fn a_deleted_fleets_identity_cannot_read_a_new_fleet_of_the_same_name() {
    let mut site = Site::start(&["--xds-security=tls", NO_GRACE_PERIOD]);
    let ((envoy, _), [of_a, of_b]) = (site.envoy(&[]), ["a.default", "b.default"].map(|fleet| site.caller(fleet)));
    let [a, b] = ["a.yaml", "b.yaml"].map(|name| fs::read(site.gate.path(name)).unwrap());
    site.gate.remove("a.yaml");
    site.gate.await_refusal("a", "NoFleet");
    site.gate.apply("a.yaml", a);
    site.gate.await_synced(0);
    envoy.expect("a.test/", "0");
    of_a.assert_all("a.default", "fleet no longer exists");
    site.caller("a.default").assert_all("a.default", "served");
    of_b.assert_all("b.default", "served");

    // Fleet `b` is deleted while no server runs.
    site.gate.process.kill();
    site.gate.remove("b.yaml");
    site.gate.restart();
    site.gate.process.await_line("its identities are revoked");
    site.gate.await_status("the deletion", |status| status["missingFleets"] == json!([]));
    site.gate.apply("b.yaml", b);
    site.gate.restart();
    of_a.assert_all("a.default", "fleet no longer exists");
    of_b.assert_all("b.default", "fleet no longer exists");
    site.caller("b.default").assert_all("b.default", "served");
}

#[test]
fn envoy_and_the_server_renew_their_xds_certificates_without_a_restart() {
    let site = Site::start(&["--xds-security=tls", "--certificate-seconds=10"]);
    let (envoy, files) = site.envoy(&["--certificate-seconds=10"]);
    let (_renewer, load) =
        (Process::start(fleetgate(&["renew", "--follow"]).arg(&files)), Load::start(&envoy, "api.a.test/n?n=1"));
    let (first, expiry) =
        (Caller::with_files(&site.gate.xds, &files), || site.gate.metric("fleetgate_xds_certificate_expiry"));
    let (first_expiry, mut unrenewed) = (expiry(), Client::open(&first, "a.default", Protocol::Delta).unwrap());
    unrenewed.fetch(CDS, &[]);

    assert_contains(unrenewed.try_next().unwrap_err().message(), &["expired"]);
    assert!(first.is_shut_out("a.default") && expiry() > first_expiry);
    site.assert_follows(&envoy, "new");
    load.assert_only(&["site"]);
}

#[test]
fn the_xds_ca_can_be_replaced_by_the_users_ca_without_failing_a_request() {
    let site = Site::start(&["--xds-security=tls", "--certificate-seconds=60"]);
    let ((envoy, files), theirs) = (site.envoy(&[]), Authority::new("theirs"));
    let (old, home) = (site.caller("a.default"), site.home.path().join("state/xds-ca"));
    let ours = fs::read_to_string(home.join("tls.crt")).unwrap();
    let put = |name: &str, text: &str| fs::write(home.join(name), text).unwrap();
    let renew = |name: &str| {
        run(fleetgate(&["renew"]).arg(&files)).expect(0);
        fs::read_to_string(files.join(name)).unwrap()
    };
    let load = Load::start(&envoy, "api.a.test/n?n=1");

    put("ca.crt", &(theirs.pem() + &ours));
    eventually("both authorities", || renew("ca.crt"), |roots| roots.contains(&theirs.pem()));
    put("tls.crt", &theirs.pem());
    site.gate.process.await_line("does not match");
    put("tls.key", &theirs.key_pem());
    eventually("their signature", || renew("identity.pem"), |chain| chain.contains(&theirs.pem()));
    put("ca.crt", "");
    eventually("their authority alone", || renew("ca.crt"), |roots| *roots == theirs.pem());

    site.assert_follows(&envoy, "new");
    load.assert_only(&["site"]);
    let trusting_theirs = |leaf: &Leaf| Caller { tls: Some(TlsClient::new(&theirs.pem(), Some(leaf))), ..old.clone() };
    assert!(old.is_shut_out("a.default"));
    trusting_theirs(&theirs.issue(&["spiffe://fleetgate/fleet/default/a/0"])).assert_all("a.default", "served");
    trusting_theirs(&theirs.issue(&["a.default"])).assert_all("a.default", "neither");
}

#[test]
fn a_plaintext_stream_gets_no_secrets_beside_tls_unless_insecure_xds_is_set() {
    for (flags, secrets) in [(&["--xds-security=both"][..], 0), (&["--xds-security=both", "--insecure-xds"], 1)] {
        let site = Site::start(flags);
        let mut plain = Client::connect(&site.gate.xds, "a.default", Protocol::Delta);
        assert_eq!(plain.fetch(SDS, &["certificate/default/a"]).resources.len(), secrets);
        site.caller("a.default").assert_all("a.default", "served");
        assert_eq!(site.gate.metric("fleetgate_xds_plaintext_streams"), 1);
    }
}

under_each_protocol!(a_plaintext_envoy_keeps_its_secrets_and_gets_updates_while_xds_moves_to_tls);

fn a_plaintext_envoy_keeps_its_secrets_and_gets_updates_while_xds_moves_to_tls(protocol: Protocol) {
    let mut site = Site::start(&[]);
    let old = site.gate.envoy("a.default", site.ports[0], protocol);
    let load = Load::start(&old, "a.test/");
    site.gate.restart_with("--xds-security=both");
    site.assert_follows(&old, "one");
    site.gate.process.await_line("gets no keys");
    let listener = fs::read_to_string(site.gate.path("a.yaml"))
        .unwrap()
        .replace("domains", "paths: {mergeSlashes: false}, domains");
    load.assert_only(&["site"]);
    site.gate.apply("a.yaml", listener);
    eventually("the new listener", || site.client.get(&old, "a.test//x").json()["path"].take(), |path| path == "//x");

    // The old and the new Envoy share the listener's port.
    let new = site.envoy(&[]).0;
    drop(old);
    site.gate.restart_with("--xds-security=tls");
    site.assert_follows(&new, "two");
    site.client.assert(&new, &[("a.test/", "site")]);
}

#[test]
fn one_bootstrap_command_connects_an_envoy_from_another_network_through_a_tcp_proxy() {
    in_private_network(&["gate.example.test"], || {
        let (home, backend) = (TempDir::new().unwrap(), Backend::start("site"));
        let at = |name: &str| home.path().join(name);
        let edge = fleet("edge", 8080, "controlPlane: {host: gate.example.test, port: 443}");
        fs::create_dir(at("manifests"))
            .and_then(|()| fs::write(at("manifests/all.yaml"), edge + &site("site", "*", &backend)))
            .unwrap();
        let serve = "serve --dir manifests --state-dir state --xds-addr 0.0.0.0:18000 --admin-addr 0.0.0.0:18001";
        let mut command = Command::new("unshare");
        command.args(["--net", env!("CARGO_BIN_EXE_fleetgate")]).args(serve.split(' ')).current_dir(&home);
        let server = Process::start(&mut command);
        server.await_line("ready");
        let wire = "ip link add near type veth peer name far netns $0 && ip address add 198.51.100.1/24 dev near && ip link set near up && \
                    nsenter --target $0 --net sh -c 'ip address add 198.51.100.2/24 dev far && ip link set far up'";
        run(Command::new("sh").args(["-c", wire, &server.id().to_string()])).expect(0);
        let _forwarder = Link::between("127.0.0.1:443", "198.51.100.2:18000".parse().unwrap());

        for (name, flags) in [("forwarded", &[][..]), ("direct", &["--xds", "198.51.100.2:18000"])] {
            let call = "bootstrap manifests --fleet edge.default --state-dir state --out parcel --install-dir";
            run(fleetgate(&[]).args(call.split(' ')).arg(at(name)).args(flags).current_dir(&home)).expect(0);
            fs::rename(at("parcel"), at(name)).unwrap();
            let envoy = Envoy::from_file(&at(name).join("envoy.yaml"), 8080, 19000, 1);
            envoy.expect("h/", "site");
            run(fleetgate(&["renew"]).arg(at(name))).expect(0);
            let status = run(&mut fleetgate(&["status", "--admin-addr", "198.51.100.2:18001", "-o", "json"])).json();
            assert_eq!(status["envoys"][0]["authentication"], json!("mtls"));
        }
        Caller::plain("198.51.100.2:18000").assert_all("edge.default", "needs TLS");
    });
}

#[test]
fn an_envoy_trusts_only_its_fleets_ca_bundle() {
    let site = Site::start(&["--xds-security=tls"]);
    let other = Authority::new("other").pem();
    site.gate.apply("a.yaml", fleet("a", site.ports[0], &format!("controlPlane: {{caBundle: {}}}", json!(other))));
    let (files, admin) = site.bootstrap("a.default", &[]);
    assert_eq!(fs::read_to_string(files.join("ca.crt")).unwrap(), other);
    let envoy = Envoy::from_file(&files.join("envoy.yaml"), site.ports[0], admin, 1);
    eventually("Envoy's distrust", || envoy.stat("xds_cluster.ssl.fail_verify"), |failures| *failures > 0);
    assert_contains(&run(fleetgate(&["renew"]).arg(&files)).expect(1).stderr, &["cannot renew", "UnknownIssuer"]);
}
