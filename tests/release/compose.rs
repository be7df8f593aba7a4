//! Brings up `docker-compose.yml` with Docker's own Compose, on podman's Docker API.

use std::{path::Path, process::Command};

use crate::{
    IMAGE,
    harness::{manual::blocks_of, *},
    items, shell, with_containers,
};

const SOCKET: &str = "/run/podman.sock";
const PAGE: &str = "docs/compose.md";

struct Project(Process);

impl Project {
    /// Runs a line of the manual, in which `docker compose` is the stand-alone program.
    fn run(&self, line: &str) -> Finished {
        let mut bash = Command::new("bash");
        bash.args(["-c", &line.replace("docker compose", "docker-compose")]).current_dir(in_repository(""));
        run(bash.env("DOCKER_HOST", format!("unix://{SOCKET}")).env("COMPOSE_PROJECT_NAME", "check"))
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.run("docker compose down --timeout 1");
    }
}

/// podman's bridge borrows the MAC address of one of its ports. If that port's container restarts, the other
/// containers cannot reach the DNS server on the bridge until their neighbour entries expire, which takes up to 100 s.
fn pin_the_mac_address_of_the_bridge() {
    let bridge = shell("podman network inspect --format '{{.NetworkInterface}}' check_default");
    let link = shell(&format!("ip -brief link show {}", bridge.trim()));
    shell(&format!("ip link set {} address {}", bridge.trim(), link.split_whitespace().nth(2).unwrap()));
}

#[test]
fn the_compose_project_answers_the_requests_of_the_manual() {
    with_containers(|| {
        let project = Project(Process::start(
            Command::new("podman").args(["system", "service", "--time=0"]).arg(format!("unix://{SOCKET}")),
        ));
        eventually("podman", || (Path::new(SOCKET).exists(), project.0.output()), |(exists, _)| *exists);
        // Compose builds with BuildKit, which podman lacks. The release's image has the same Dockerfile.
        shell(&format!("podman tag {IMAGE} localhost/check-fleetgate"));
        let blocks = blocks_of(PAGE);
        project.run(&blocks[0].1.replace("--build", "--no-build")).expect(0);
        pin_the_mac_address_of_the_bridge();
        for step in blocks[1].1.split("$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap();
            eventually(command, || project.run(command), |ran| ran.stdout == shown);
        }
        assert_eq!(request("GET", "http://127.0.0.1:8081/", &[]).status, 404);

        let status = project.run(&format!("{} --wait -o json", blocks[2].1.lines().next().unwrap())).expect(0).json();
        assert_eq!(items(&status["envoys"]).map(|it| &it["state"]).collect::<Vec<_>>(), ["Synced"; 2]);
        let load = Load::at("http://127.0.0.1:8080/", "localhost");
        project.run("docker compose restart fleetgate").expect(0);
        eventually(
            "the Envoys to reconnect",
            || project.run(&blocks[2].1).stdout,
            |it| it.matches("Synced").count() == 2,
        );
        load.assert_only(&["200"]);
        let log = project.run("docker compose logs").expect(0).stdout;
        assert!(!log.contains("rejected") && !log.contains("ERROR"), "{log}");
    });
}

#[test]
fn the_image_has_no_shell_and_its_sbom_names_the_crates_and_the_libraries() {
    let files =
        shell(&format!("id=$(podman create --network none {IMAGE}); podman export $id | tar -tv; podman rm $id"));
    let programs: Vec<_> = files.lines().filter(|line| line.starts_with('-') && line.contains("bin/")).collect();
    assert!(programs.len() == 1 && programs[0].ends_with("usr/local/bin/fleetgate"), "{programs:?}");
    assert_eq!(shell(&format!("podman inspect --format '{{{{.Config.User}}}}' {IMAGE}")), "65532:65532\n");

    let sbom = std::fs::read_to_string(crate::dist(".spdx.json")).unwrap();
    assert_contains(&sbom, &["pkg:cargo/tonic@", "pkg:cargo/rustls@", "pkg:deb/debian/libc6@"]);
    assert!(!sbom.contains("pkg:cargo/proptest@"), "the SBOM has a dependency of the tests");
    assert_eq!(shell("cd dist && sha256sum --check SHA256SUMS").lines().count(), 6);
}
