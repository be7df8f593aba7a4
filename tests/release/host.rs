//! Installs the archive on a Debian host with systemd, by the commands of the manual. The host is a container.

use std::{fs, process::Command};

use crate::{
    archive,
    cluster::assert_confined,
    harness::{manifest::*, manual::blocks_of, *},
    shell, with_containers,
};

struct Host(tempfile::TempDir);

impl Host {
    fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        // The unit's sandbox needs mounts of its own.
        shell(&format!(
            "podman run --detach --replace --name host --systemd always --cap-add SYS_ADMIN --network host \
             --volume {}:/home/operator --workdir /home/operator localhost/systemd",
            home.path().display()
        ));
        let host = Self(home);
        eventually("systemd", || host.run("systemctl is-active multi-user.target"), |it| it.code == Some(0));
        host
    }

    fn run(&self, script: &str) -> Finished {
        run(Command::new("podman").args(["exec", "host", "bash", "-ec", script]))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run("journalctl --lines 40").stdout);
        }
        run(Command::new("podman").args(["rm", "--force", "--time=0", "host"]));
    }
}

#[test]
fn the_archive_serves_under_systemd() {
    with_containers(|| {
        let (host, backend) = (Host::start(), Backend::start("shop"));
        let home = host.0.path();
        fs::copy(archive(), home.join(archive().file_name().unwrap())).unwrap();
        fs::create_dir(home.join("manifests")).unwrap();
        fs::write(home.join("manifests/all.yaml"), fleet("edge", 8080, "") + &site("shop", "*", &backend)).unwrap();
        let steps: Vec<_> = blocks_of("docs/hosts.md").into_iter().map(|(_, commands)| commands).collect();
        let [install, start, connect, upgrade] = &steps[..] else { panic!("the page has other steps: {steps:?}") };

        host.run(install).expect(0);
        assert_contains(&host.run("man fleetgate-serve").expect(0).stdout, &["--xds-addr"]);
        host.run("source /usr/local/share/bash-completion/completions/fleetgate; complete -p fleetgate").expect(0);
        host.run(start).expect(0);
        // The test's Envoy runs outside the container, and reads the files where they were written.
        let files = home.join("edge");
        host.run(&connect.replace("gate.example.com", "192.0.2.1").replace("/etc/envoy", files.to_str().unwrap()))
            .expect(0);
        let mut command = envoy_binary();
        command.args(["--disable-hot-restart", "--concurrency", "1", "--service-node", "canary", "-c"]);
        let envoy = Envoy::from_command(command.arg(files.join("envoy.yaml")), 8080, 19000);
        envoy.expect("h/", "shop");
        assert_ne!(assert_confined(shell("pgrep -f '^/usr/local/bin/fleetgate serve'").trim()), "0");

        let load = Load::start(&envoy, "shop.test/");
        host.run("systemctl kill --signal KILL fleetgate").expect(0);
        let put = |name: &str, manifests: String| {
            fs::write(home.join(name), manifests).unwrap();
            host.run(&format!("cp {name} /etc/fleetgate")).expect(0);
        };
        put("news.yaml", route("news", "hosts: [news.test], paths: {/: {get: {redirect: {path_redirect: /x}}}}"));
        envoy.expect("news.test/", "301");
        host.run(upgrade).expect(0);
        let status =
            eventually("the restart", || host.run("fleetgate status --wait -o json"), |it| it.code == Some(0)).json();
        assert_eq!(status["envoys"][0]["authentication"], "mtls");
        load.assert_only(&["shop"]);

        // Root writes the end of a rollout and the record of a revocation, and the server's own user must read them.
        put("all.yaml", fleet("edge", 8080, "rollout: {bake: 1h}") + &site("shop", "*", &backend));
        host.run("fleetgate status --wait").expect(0);
        put("news.yaml", site("news", "news.test", &backend));
        envoy.expect("news.test/", "shop");
        let abort = "fleetgate rollout abort --fleet edge.default --state-dir /var/lib/fleetgate";
        eventually("the stored rollout", || host.run(abort), |it| it.code == Some(0));
        envoy.expect("news.test/", "301");
        host.run("fleetgate revoke --fleet edge.default --state-dir /var/lib/fleetgate").expect(0);
        envoy.expect("h/", "0");
    });
}

#[test]
fn an_authority_that_root_makes_belongs_to_the_owner_of_the_state_directory() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("fleet.yaml"), fleet("edge", 8080, "")).unwrap();
    let state = home.path().join("state");
    shell(&format!("install --directory --owner 1234 {}", state.display()));
    let bootstrap = ["bootstrap", "fleet.yaml", "--fleet=edge.default", "--state-dir=state", "--out=edge"];
    run(fleetgate(&bootstrap).current_dir(&home)).expect(0);
    assert_eq!(shell(&format!("find {} -printf '%U\\n' | uniq", state.display())), "1234\n");
    assert!(state.join("xds-ca/tls.key").exists());
}

#[test]
fn root_gives_away_nothing_that_a_link_in_the_state_directory_points_to() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path().display();
    shell(&format!(
        "cd {home}; mkdir -p state/served-fleets other; echo edge.default 0 > state/served-fleets/a
         ln -s ../other state/deleted-fleets; chown 1234 state"
    ));
    run(&mut fleetgate(&["revoke", "--fleet=edge.default", &format!("--state-dir={home}/state")])).expect(0);
    assert_eq!(shell(&format!("stat --format %u {home}/other")), "0\n");
}
