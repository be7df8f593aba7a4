//! Runs Envoy's rate limit service on a real Valkey.

use std::process::Command;

use super::{Process, free_port};

pub struct RateLimitService {
    pub service: Process,
    pub store: Process,
    /// The service expects fleetgate's `--rate-limit-xds-addr` here.
    pub xds: String,
    port: u16,
    store_port: u16,
}

impl RateLimitService {
    pub fn start() -> Self {
        let (port, store_port, xds) = (free_port(), free_port(), format!("127.0.0.1:{}", free_port()));
        let (store, mut command) = (valkey(store_port), Command::new("ratelimit"));
        command.envs([("CONFIG_TYPE", "GRPC_XDS_SOTW"), ("CONFIG_GRPC_XDS_SERVER_URL", &xds), ("USE_STATSD", "false")]);
        command.envs([("XDS_CLIENT_BACKOFF_INITIAL_INTERVAL", "100ms"), ("XDS_CLIENT_BACKOFF_MAX_INTERVAL", "1s")]);
        command.env("REDIS_SOCKET_TYPE", "tcp").env("REDIS_URL", format!("127.0.0.1:{store_port}"));
        command.envs(["HOST", "GRPC_HOST", "DEBUG_HOST"].map(|it| (it, "127.0.0.1")));
        let ports = [("GRPC_PORT", port), ("PORT", free_port()), ("DEBUG_PORT", free_port())];
        let service = Process::start(command.envs(ports.map(|(name, port)| (name, port.to_string()))));
        Self { service, store, xds, port, store_port }
    }

    /// Returns the field with which an EnvoyFleet uses this service.
    pub fn fleet_field(&self) -> String {
        format!("rateLimitService: {{host: {{hostname: 127.0.0.1, port: {}}}, timeout: 2s}}", self.port)
    }

    pub fn start_store_again(&mut self) {
        self.store = valkey(self.store_port);
    }
}

fn valkey(port: u16) -> Process {
    let process = Process::start(Command::new("valkey-server").args([
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--port",
        &port.to_string(),
    ]));
    process.await_line("Ready to accept connections");
    process
}
