//! These tests run reverse tunnels between real Envoys in separate networks.

mod defaults;
mod moves;
mod traffic;

use std::{fs, net::SocketAddr, path::Path};

use tempfile::TempDir;

use crate::harness::{manifest::*, *};

const GATE: &str = "--feature-gates=ReverseTunnel=true";
const HUB_PORT: u16 = 8080;
const ACCEPT_PORT: u16 = 9443;

fn hub() -> String {
    hub_under(Variant::default())
}

fn hub_under(variant: Variant) -> String {
    variant.fleet("hub", HUB_PORT, &format!("default: true, tunnel: {{acceptPort: {ACCEPT_PORT}}}"))
}

fn site_fleet(name: &str, host: &str, port: u16, more: &str) -> String {
    site_fleet_under(Variant::default(), name, host, port, more)
}

fn site_fleet_under(variant: Variant, name: &str, host: &str, port: u16, more: &str) -> String {
    variant.fleet(
        name,
        8081,
        &format!("tunnel: {{hub: {{name: hub, namespace: default}}, host: '{host}', port: {port}}}, {more}"),
    )
}

fn via(site: &str, port: u16) -> String {
    format!("{{host: {{hostname: 127.0.0.1, port: {port}}}, via: {{name: {site}, namespace: default}}}}")
}

/// Returns a route on the hub that sends `<name>.test` through the tunnel of `site`.
fn through(name: &str, site: &str, backend: &Backend) -> String {
    let operation = format!("{{route: {{upstream: {}, websocket: true}}}}", via(site, backend.port()));
    route(name, &format!("hosts: [{name}.test], paths: {{/: {{any: {operation}}}}}"))
}

/// This fixture runs fleetgate in the hub's network.
struct Centre {
    gate: Gate,
    _state: TempDir,
}

impl Centre {
    fn start(files: &[(&str, &str)]) -> Self {
        let state = TempDir::new().unwrap();
        let gate =
            Gate::start_with(files, &[GATE, NO_GRACE_PERIOD, &format!("--state-dir={}", state.path().display())]);
        Self { gate, _state: state }
    }

    fn hub_envoy(&self, workers: u8) -> Envoy {
        let envoy = self.gate.identified_envoy("hub.default", &self.gate.xds, HUB_PORT, workers);
        envoy.await_ready();
        envoy
    }

    fn site_envoy<'a>(&self, name: &str, remote: &'a Remote, workers: u8) -> SiteEnvoy<'a> {
        self.site_envoy_after(name, remote, workers, |_| {})
    }

    /// Starts a site's Envoy after `edit` has changed the directory of its bootstrap files.
    fn site_envoy_after<'a>(
        &self,
        name: &str,
        remote: &'a Remote,
        workers: u8,
        edit: impl FnOnce(&Path),
    ) -> SiteEnvoy<'a> {
        let xds = Link::between(&format!("{}:0", remote.near), self.gate.xds.parse::<SocketAddr>().unwrap());
        let (files, admin) = self.gate.bootstrap(&format!("{name}.default"), &xds.address.to_string());
        edit(&files);
        let envoy = remote.inside(|| Envoy::from_file(&files.join("envoy.yaml"), 8081, admin, workers));
        remote.inside(|| envoy.await_ready());
        SiteEnvoy { envoy: Some(envoy), remote, xds }
    }
}

/// A site's Envoy has its admin port in the remote network, so it must be queried and dropped in that network.
struct SiteEnvoy<'a> {
    envoy: Option<Envoy>,
    remote: &'a Remote,
    xds: Link,
}

impl SiteEnvoy<'_> {
    fn ask<T>(&self, ask: impl FnOnce(&Envoy) -> T) -> T {
        self.remote.inside(|| ask(self.envoy.as_ref().unwrap()))
    }
}

impl Drop for SiteEnvoy<'_> {
    fn drop(&mut self) {
        self.remote.inside(|| drop(self.envoy.take()));
    }
}

/// Waits until 40 requests in a row have `outcome`. Each opens a new connection, so together they reach all of the
/// hub's workers.
#[track_caller]
fn await_steady(hub: &Envoy, target: &str, outcome: &str) {
    eventually(target, || (0..40).map(|_| hub.get(target).outcome()).find(|it| it != outcome), Option::is_none);
}
