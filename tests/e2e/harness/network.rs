//! Runs a test in a network of its own, where it may use fixed ports and any name or address.

use std::{env, fs, process::Command, thread};

use super::run;

const INSIDE: &str = "FLEETGATE_TEST_IN_PRIVATE_NETWORK";

/// Runs `test` in a network namespace where `names` resolve to loopback, every address of 192.0.2.0/24 is local, and no
/// packet can leave.
pub fn in_private_network(names: &[&str], test: impl FnOnce()) {
    in_namespaces(&["--map-root-user"], r#"exec "$@""#, names, test);
}

/// Works like [`in_private_network`], with more `flags` for `unshare`. The shell commands in `start` must run `"$@"`.
pub fn in_namespaces(flags: &[&str], start: &str, names: &[&str], test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let hosts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hosts, format!("127.0.0.1 localhost {}\n", names.join(" "))).unwrap();
    let set_up = format!(
        r#"ip link set lo up && ip address add 192.0.2.1/24 dev lo && mount --bind "$0" /etc/hosts && {start}"#
    );
    let mut command = Command::new("unshare");
    command.args(flags).args(["--net", "--mount", "sh", "-c", &set_up]).arg(hosts.path());
    command.arg(env::current_exe().unwrap()).args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    let inner = run(command.env(INSIDE, "1")).expect(0);
    assert!(inner.stdout.contains(" 1 passed"), "the test did not run:\n{}", inner.stdout);
    eprint!("{}", inner.stderr);
}
