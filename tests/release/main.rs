//! These tests run the files that `scripts/release` has put into `dist/`. `scripts/check-release` provides what they
//! need, and docs/releasing.md says what stands in for what.

mod cluster;
mod compose;
#[path = "../e2e/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the end-to-end tests use the rest")]
mod harness;
mod host;
mod node;
mod traffic;
mod upgrade_cluster;
mod upgrade_files;

use std::{env, path::PathBuf, process::Command};

use harness::{
    in_repository,
    json::{items, text},
    network::in_namespaces,
    run,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGE: &str = concat!("localhost/fleetgate:", env!("CARGO_PKG_VERSION"));

/// Returns the file of the release whose name has this ending after the version.
fn dist(ending: &str) -> PathBuf {
    in_repository(&format!("dist/fleetgate-{VERSION}{ending}"))
}

fn archive() -> PathBuf {
    dist(&format!("-{}-linux.tar.gz", env::consts::ARCH))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is unset; run scripts/check-release"))
}

/// Runs a line of bash in the repository, and returns its output.
#[track_caller]
fn shell(line: &str) -> String {
    run(Command::new("bash").args(["-eo", "pipefail", "-c", line]).current_dir(in_repository(""))).expect(0).stdout
}

/// Runs a test as root, with its own network, processes and runtime directories, so that no container outlasts it. A
/// kubelet insists on changing some of the kernel's global settings, so it gets plain files in their place.
fn with_containers(test: impl FnOnce()) {
    let start = r#"set -e
        for path in /run /var/lib /var/log; do mount -t tmpfs none $path; done
        for path in /proc/sys/kernel /proc/sys/vm; do mount --bind -o ro $path $path; done
        for path in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys \
            kernel/keys/root_maxbytes; do
            cat /proc/sys/$path > /run/${path##*/}
            mount --bind /run/${path##*/} /proc/sys/$path
        done
        mount --make-rshared /
        "$@"
        exit"#;
    in_namespaces(&["--pid", "--fork", "--kill-child", "--mount-proc"], start, &["node"], test);
}
