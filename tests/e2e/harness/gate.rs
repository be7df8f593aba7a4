//! Runs a `fleetgate serve` process, and edits the directory that it watches.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Envoy, Process, THIS_BUILD, Variant, command_of, eventually, fleetgate, free_port, request, run};

/// A test passes this flag when it deletes a fleet and does not want to wait for the grace period.
pub const NO_GRACE_PERIOD: &str = "--grace-seconds=0";

pub struct Gate {
    pub process: Process,
    pub xds: String,
    pub admin: String,
    /// Restarts and subcommands run this binary. A test replaces it to upgrade from the last release.
    pub program: PathBuf,
    args: Vec<String>,
    kubeconfig: Option<PathBuf>,
    home: Arc<TempDir>,
}

impl Gate {
    /// Starts a server on `files`, which are pairs of name and content, and waits until it is ready.
    pub fn start(files: &[(&str, &str)]) -> Self {
        Self::start_with(files, &[])
    }

    pub fn start_with(files: &[(&str, &str)], flags: &[&str]) -> Self {
        Self::start_program(Path::new(THIS_BUILD), files, flags)
    }

    pub fn start_program(program: &Path, files: &[(&str, &str)], flags: &[&str]) -> Self {
        let home = Arc::new(TempDir::new().unwrap());
        let directory = home.path().join("manifests");
        fs::create_dir(&directory).unwrap();
        files.iter().for_each(|(name, text)| fs::write(directory.join(name), text).unwrap());
        let args = ["--dir", directory.to_str().unwrap()].into_iter().chain(flags.iter().copied());
        let gate = Self::launch(program, args.map(String::from).collect(), None, home);
        gate.await_ready();
        gate
    }

    /// Serves the fleet `edge.default` with `routes` in `routes.yaml`, and starts an Envoy for the fleet.
    pub fn with_envoy(variant: impl Into<Variant>, routes: &str) -> (Self, Envoy) {
        Self::with_fleet(variant, "", routes)
    }

    /// Works like [`Self::with_envoy`], and adds the fields in `spec` to the fleet.
    pub fn with_fleet(variant: impl Into<Variant>, spec: &str, routes: &str) -> (Self, Envoy) {
        let (variant, port) = (variant.into(), free_port());
        let gate = Self::start(&[("fleet.yaml", &variant.fleet("edge", port, spec)), ("routes.yaml", routes)]);
        let envoy = gate.envoy("edge.default", port, variant);
        (gate, envoy)
    }

    /// Starts a server that watches a cluster, and does not wait until it is ready.
    pub fn on_cluster(kubeconfig: &Path, flags: &[&str]) -> Self {
        let args = ["--kube"].iter().chain(flags).map(ToString::to_string).collect();
        Self::launch(Path::new(THIS_BUILD), args, Some(kubeconfig.to_owned()), Arc::new(TempDir::new().unwrap()))
    }

    /// Starts a server with exactly `args`, which must keep the default ports. Such a server cannot be restarted.
    pub fn with_default_addresses(kubeconfig: &Path, args: &[&str]) -> Self {
        let process = Process::start(fleetgate(args).env("KUBECONFIG", kubeconfig));
        let (xds, admin) = ("127.0.0.1:18000".to_owned(), "127.0.0.1:18001".to_owned());
        let home = Arc::new(TempDir::new().unwrap());
        Self { process, xds, admin, program: THIS_BUILD.into(), args: Vec::new(), kubeconfig: None, home }
    }

    fn launch(program: &Path, mut args: Vec<String>, kubeconfig: Option<PathBuf>, home: Arc<TempDir>) -> Self {
        let (xds, admin) = (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", free_port()));
        args.retain(|arg| !arg.starts_with("--xds-addr=") && !arg.starts_with("--admin-addr="));
        args.extend([format!("--xds-addr={xds}"), format!("--admin-addr={admin}")]);
        let process = Self::spawn(program, &args, kubeconfig.as_deref());
        Self { process, xds, admin, program: program.to_owned(), args, kubeconfig, home }
    }

    fn spawn(program: &Path, args: &[String], kubeconfig: Option<&Path>) -> Process {
        Process::start(command_of(program, &["serve"]).args(args).envs(kubeconfig.map(|path| ("KUBECONFIG", path))))
    }

    fn command(&self, args: &[&str]) -> Command {
        command_of(&self.program, args)
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually("fleetgate to be ready", || self.get("/readyz").status, |status| *status == 200);
    }

    /// Starts another server on the same directory or cluster.
    pub fn replica(&self) -> Self {
        let replica = Self::launch(&self.program, self.args.clone(), self.kubeconfig.clone(), self.home.clone());
        replica.await_ready();
        replica
    }

    /// Kills the process if it runs, and starts a new one at the same addresses.
    pub fn restart(&mut self) {
        self.process.kill();
        self.start_again();
        self.await_ready();
    }

    /// Restarts the server with `flag`, written as `--flag=value`, in place of that flag's earlier value.
    pub fn restart_with(&mut self, flag: &str) {
        self.args.retain(|arg| arg.split('=').next() != flag.split('=').next());
        self.args.push(flag.to_owned());
        self.restart();
    }

    /// Starts a new process at the same addresses, and does not wait until it is ready.
    pub fn start_again(&mut self) {
        self.process = Self::spawn(&self.program, &self.args, self.kubeconfig.as_deref());
    }

    pub fn xds_port(&self) -> u16 {
        self.xds.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Starts an Envoy for `fleet`, whose listener is on `port`, and waits until the Envoy is ready.
    pub fn envoy(&self, fleet: &str, port: u16, variant: impl Into<Variant>) -> Envoy {
        let envoy = Envoy::bootstrapped_by(self.command(&[]), &self.xds, fleet, port, variant.into(), 1);
        envoy.await_ready();
        envoy
    }

    /// Starts an Envoy of `edge.default` with a node id of its own, and does not wait until it is ready. Envoys may share
    /// a `port`, and the kernel then spreads the connections over them.
    pub fn named_envoy(&self, node: &str, port: u16) -> Envoy {
        self.named_envoy_of("edge.default", node, port, &[])
    }

    pub fn named_envoy_of(&self, fleet: &str, node: &str, port: u16, flags: &[&str]) -> Envoy {
        let admin = free_port();
        let bootstrap = run(&mut self.command(&[
            "bootstrap",
            "--fleet",
            fleet,
            "--xds",
            &self.xds,
            "--admin-port",
            &admin.to_string(),
        ]));
        let mut envoy = super::envoy_binary();
        envoy.args([
            "--disable-hot-restart",
            "--log-level",
            "warn",
            "--concurrency",
            "1",
            "--service-node",
            node,
            "--config-yaml",
            &bootstrap.expect(0).stdout,
        ]);
        Envoy::from_command(envoy.args(flags), port, admin)
    }

    /// Runs `bootstrap --out` with this server's state directory and feature gates. Returns the output directory and
    /// Envoy's admin port.
    pub fn bootstrap(&self, fleet: &str, xds: &str) -> (PathBuf, u16) {
        let admin = free_port();
        let out = self.home.path().join(admin.to_string());
        let shared =
            self.args.iter().filter(|arg| arg.starts_with("--state-dir=") || arg.starts_with("--feature-gates="));
        let mut command =
            self.command(&["bootstrap", "--fleet", fleet, "--xds", xds, "--admin-port", &admin.to_string()]);
        run(command.args(shared).arg(self.path("")).arg("--out").arg(&out)).expect(0);
        (out, admin)
    }

    /// Starts an Envoy from the files of [`Self::bootstrap`], and does not wait until it is ready.
    pub fn identified_envoy(&self, fleet: &str, xds: &str, port: u16, workers: u8) -> Envoy {
        let (files, admin) = self.bootstrap(fleet, xds);
        Envoy::from_file(&files.join("envoy.yaml"), port, admin, workers)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("manifests").join(name)
    }

    /// Writes a file atomically, by renaming it into place.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let scratch = self.home.path().join("scratch");
        fs::write(&scratch, content).unwrap();
        fs::rename(scratch, self.path(name)).unwrap();
    }

    /// Writes a file, and waits until the server has read and applied it.
    #[track_caller]
    pub fn apply(&self, name: &str, content: impl AsRef<[u8]>) {
        let before = self.metric("fleetgate_file_reads_total");
        self.write(name, content);
        eventually("the file to be read", || self.metric("fleetgate_file_reads_total"), |reads| *reads > before);
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn get(&self, path: &str) -> super::Reply {
        request("GET", &format!("http://{}{path}", self.admin), &[])
    }

    /// Calls a method of the admin API as the console does.
    pub fn call(&self, method: &str, request: Value) -> super::Reply {
        let url = format!("http://{}/fleetgate.admin.v1.Admin/{method}", self.admin);
        super::http::post(&url, &[("content-type", "application/json")], request.to_string())
    }

    /// Runs a subcommand against this server's admin address.
    pub fn ask(&self, args: &[&str]) -> super::Finished {
        run(self.command(args).args(["--admin-addr", &self.admin]))
    }

    /// Returns the sum of the metric samples whose lines start with `prefix`.
    pub fn metric(&self, prefix: &str) -> u64 {
        let text = self.get("/metrics").body;
        let samples = text.lines().filter(|line| line.starts_with(prefix));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
    }

    pub fn status(&self) -> Value {
        self.ask(&["status", "-o", "json"]).json()
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, is_done: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || self.status(), is_done)
    }

    /// Waits until the resource `name` is refused for `reason`, and returns the refusal.
    #[track_caller]
    pub fn await_refusal(&self, name: &str, reason: &str) -> Value {
        let find = |status: &Value| {
            status["refusals"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name && it["reason"] == reason)
                .cloned()
        };
        find(&self.await_status(&format!("{name} to be refused as {reason}"), |status| find(status).is_some())).unwrap()
    }

    /// An Envoy is also in sync while its stream has yet to take up the newest version. This waits for that version.
    #[track_caller]
    pub fn await_current(&self, envoys: usize) {
        self.await_status("every Envoy to have the newest version", |status| {
            let connected = status["envoys"].as_array().unwrap();
            connected.len() == envoys && connected.iter().all(|it| it["state"] == "Synced" && it["isCurrent"] == true)
        });
    }

    #[track_caller]
    pub fn await_synced(&self, envoys: usize) -> Value {
        self.await_status("every Envoy to be in sync", |status| {
            let connected = status["envoys"].as_array().unwrap();
            connected.len() == envoys && connected.iter().all(|envoy| envoy["state"] == "Synced")
        })
    }
}
