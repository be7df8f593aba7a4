//! Runs a real Envoy. Dropping an [`Envoy`] asserts that it rejected no update.

use std::{fs, net::TcpStream, path::Path, process::Command, thread};

use serde_json::Value;
use tempfile::TempDir;
use tungstenite::{WebSocket, client::IntoClientRequest};

use super::{
    DEADLINE, EnvoyVersion, Process, Protocol, Reply, Variant, eventually, fleetgate, free_port, in_repository,
    request, run,
};

pub fn envoy_binary() -> Command {
    EnvoyVersion::Current.command()
}

enum Admin {
    Port(u16),
    AbstractSocket(String),
}

pub struct Envoy {
    pub process: Process,
    pub port: u16,
    admin: Admin,
    pub may_reject: bool,
    pub home: Option<TempDir>,
}

impl Envoy {
    /// Starts an Envoy that connects to `xds`. `port` is the port of the fleet's listener.
    pub fn connect(xds: &str, fleet: &str, port: u16, variant: impl Into<Variant>, workers: u8) -> Self {
        Self::bootstrapped_by(fleetgate(&[]), xds, fleet, port, variant.into(), workers)
    }

    /// `fleetgate` is the build that prints the bootstrap for delta xDS.
    pub(super) fn bootstrapped_by(
        mut fleetgate: Command,
        xds: &str,
        fleet: &str,
        port: u16,
        variant: Variant,
        workers: u8,
    ) -> Self {
        let admin_port = free_port();
        let bootstrap = match variant.protocol {
            Protocol::Delta => {
                let args = ["bootstrap", "--fleet", fleet, "--xds", xds, "--admin-port", &admin_port.to_string()];
                run(fleetgate.args(args)).expect(0).stdout
            }
            Protocol::StateOfTheWorld => fs::read_to_string(in_repository("examples/bootstraps/internal-minimal.yaml"))
                .unwrap()
                .replace("internal.default", fleet)
                .replace("19001", &admin_port.to_string())
                .replace("18000", xds.rsplit(':').next().unwrap()),
        };
        Self::of_version(variant.envoy, &bootstrap, port, admin_port, workers)
    }

    pub fn from_text(config: &str, port: u16, admin_port: u16, workers: u8) -> Self {
        Self::of_version(EnvoyVersion::Current, config, port, admin_port, workers)
    }

    pub fn of_version(version: EnvoyVersion, config: &str, port: u16, admin_port: u16, workers: u8) -> Self {
        let home = TempDir::new().unwrap();
        let file = home.path().join("envoy.yaml");
        fs::write(&file, config).unwrap();
        let mut envoy = Self::launch(version, &file, port, admin_port, workers);
        envoy.home = Some(home);
        envoy
    }

    pub fn from_file(config: &Path, port: u16, admin_port: u16, workers: u8) -> Self {
        Self::launch(EnvoyVersion::Current, config, port, admin_port, workers)
    }

    fn launch(version: EnvoyVersion, config: &Path, port: u16, admin_port: u16, workers: u8) -> Self {
        let mut command = version.command();
        command.args(["--disable-hot-restart", "--log-level", "warn", "--file-flush-interval-msec", "20"]);
        Self::from_command(command.args(["--concurrency", &workers.to_string(), "-c"]).arg(config), port, admin_port)
    }

    pub fn from_command(command: &mut Command, port: u16, admin_port: u16) -> Self {
        Self { process: Process::start(command), port, admin: Admin::Port(admin_port), may_reject: false, home: None }
    }

    /// Starts an Envoy whose admin interface is on an abstract socket. `home` holds its files, and is removed with it.
    pub fn with_admin_socket(command: &mut Command, port: u16, socket: &str, home: TempDir) -> Self {
        let admin = Admin::AbstractSocket(socket.trim_start_matches('@').to_owned());
        Self { process: Process::start(command), port, admin, may_reject: false, home: Some(home) }
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually("Envoy to be ready", || self.admin("/ready"), |reply| reply.status == 200);
    }

    pub fn admin(&self, path: &str) -> Reply {
        match &self.admin {
            Admin::Port(port) => request("GET", &format!("http://127.0.0.1:{port}{path}"), &[]),
            Admin::AbstractSocket(name) => {
                let args = [
                    "-s",
                    "-w",
                    "%{stderr}%{http_code}",
                    "--abstract-unix-socket",
                    name,
                    &format!("http://envoy{path}"),
                ];
                let answer = run(Command::new("curl").args(args));
                Reply { status: answer.stderr.parse().unwrap(), body: answer.stdout, ..Reply::default() }
            }
        }
    }

    /// Returns the sum of the counters and gauges whose names match the regex.
    pub fn stat(&self, pattern: &str) -> u64 {
        let reply = self.admin(&format!("/stats?format=json&filter={pattern}")).json();
        reply["stats"].as_array().into_iter().flatten().filter_map(|stat| stat["value"].as_u64()).sum()
    }

    pub fn config_dump(&self) -> Value {
        self.admin("/config_dump").json()
    }

    /// `target` is a host and a path, as in `a.test/x`.
    pub fn send(&self, method: &str, target: &str, headers: &[(&str, &str)]) -> Reply {
        let (host, path) = split(target);
        request(method, &format!("http://127.0.0.1:{}{path}", self.port), &[&[("host", host)], headers].concat())
    }

    pub fn post(&self, target: &str, content_type: &str, body: impl ureq::AsSendBody) -> Reply {
        let (host, path) = split(target);
        super::http::post(
            &format!("http://127.0.0.1:{}{path}", self.port),
            &[("host", host), ("content-type", content_type)],
            body,
        )
    }

    pub fn get(&self, target: &str) -> Reply {
        self.send("GET", target, &[])
    }

    /// Waits until a request has `outcome`, which is a backend's name or a status code.
    #[track_caller]
    pub fn expect(&self, target: &str, outcome: &str) -> Reply {
        eventually(&format!("{outcome} for {target}"), || self.get(target), |reply| reply.outcome() == outcome)
    }

    /// Asserts each outcome without waiting. A request is `METHOD target`, or a target alone for GET.
    #[track_caller]
    pub fn assert(&self, expectations: &[(&str, &str)]) {
        for (request, outcome) in expectations {
            let (method, target) = request.split_once(' ').unwrap_or(("GET", request));
            let reply = self.send(method, target, &[]);
            assert_eq!(reply.outcome(), *outcome, "{request}: {reply:?}");
        }
    }

    /// Opens a WebSocket, or returns the status with which the upgrade was refused.
    pub fn websocket(&self, target: &str) -> Result<WebSocket<TcpStream>, u16> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        match tungstenite::client(format!("ws://{target}").into_client_request().unwrap(), stream) {
            Ok((socket, _)) => Ok(socket),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }
}

pub(super) fn split(target: &str) -> (&str, &str) {
    target.split_at(target.find('/').expect("a target has a path"))
}

impl Drop for Envoy {
    fn drop(&mut self) {
        if self.may_reject || thread::panicking() {
            return;
        }
        let rejections = self.admin("/stats?filter=update_rejected");
        assert!(
            rejections.body.contains("cds.update_rejected") || !self.config_dump().to_string().contains("ads_config")
        );
        assert_eq!(rejections.status, 200, "Envoy is gone");
        assert!(
            rejections.body.lines().all(|line| line.ends_with(": 0")),
            "Envoy rejected an update:\n{}",
            rejections.body
        );
        assert!(!self.process.output().contains("rejected:"), "Envoy rejected an update");
    }
}
