//! This module defines the flags for the addresses that a server listens on, and for how xDS is protected.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::bail;
use clap::{ValueEnum, builder::BoolishValueParser};

use super::outcome::UsageError;
use crate::{
    admin,
    control::Control,
    identity::{Identities, Plaintext, Security, Tls},
    server::{self, Server, XdsLimits},
};

pub const DEFAULT_XDS_ADDRESS: &str = "127.0.0.1:18000";
pub const DEFAULT_ADMIN_ADDRESS: &str = "127.0.0.1:18001";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum XdsSecurity {
    /// Every Envoy must connect by TLS and authenticate
    Tls,
    /// Plaintext is served beside TLS, but without keys unless --insecure-xds is given
    Both,
    /// Only plaintext is served, and no Envoy authenticates
    Plaintext,
}

#[derive(clap::Args)]
pub struct LifetimeArgs {
    /// Seconds for which the certificates that fleetgate issues are valid; each is renewed after two thirds of that
    #[arg(long, env = "FLEETGATE_CERTIFICATE_SECONDS", value_name = "N", default_value_t = 365 * 86_400, value_parser = 10..=3_650 * 86_400)]
    certificate_seconds: i64,
}

impl LifetimeArgs {
    pub fn get(&self) -> Duration {
        Duration::from_secs(self.certificate_seconds.unsigned_abs())
    }
}

#[derive(clap::Args)]
pub struct SocketArgs {
    /// The address on which xDS is served to Envoys
    #[arg(long, env = "FLEETGATE_XDS_ADDR", value_name = "IP:PORT", default_value = DEFAULT_XDS_ADDRESS)]
    xds_addr: SocketAddr,
    /// Where the admin API, /healthz, /readyz and /metrics are served
    #[arg(long, env = "FLEETGATE_ADMIN_ADDR", value_name = "IP:PORT", default_value = DEFAULT_ADMIN_ADDRESS)]
    admin_addr: SocketAddr,
    /// Also serve /healthz, /readyz and /metrics here, without the admin API
    #[arg(long, env = "FLEETGATE_METRICS_ADDR", value_name = "IP:PORT")]
    metrics_addr: Option<SocketAddr>,
    /// The most Envoys that may be connected at once
    #[arg(long, env = "FLEETGATE_MAX_STREAMS", value_name = "N", default_value_t = 10_000)]
    max_streams: u32,
    /// Seconds of silence after which an Envoy is pinged; it is dropped if it does not answer in as long again
    #[arg(long, env = "FLEETGATE_KEEPALIVE_SECONDS", value_name = "N", default_value_t = 30, value_parser = 1..=3600)]
    keepalive_seconds: i64,
    /// How xDS connections are secured [default: tls; on loopback or with --insecure-xds, plaintext is served]
    #[arg(long, env = "FLEETGATE_XDS_SECURITY", value_name = "MODE", value_enum)]
    xds_security: Option<XdsSecurity>,
    /// Send keys in plaintext too, on any address; whoever reaches it can read any fleet's routes and keys
    #[arg(long, env = "FLEETGATE_INSECURE_XDS", value_parser = BoolishValueParser::new())]
    insecure_xds: bool,
    #[command(flatten)]
    lifetime: LifetimeArgs,
}

impl SocketArgs {
    /// Decides how xDS is secured. `beside_plaintext` says whether TLS is also served when plaintext is the default.
    pub fn identities(&self, beside_plaintext: Tls) -> anyhow::Result<Identities> {
        let is_trusted = self.insecure_xds || self.xds_addr.ip().to_canonical().is_loopback();
        let (tls, plaintext) = match self.xds_security {
            None if is_trusted => (beside_plaintext, Plaintext::WithKeys),
            Some(XdsSecurity::Tls) if self.insecure_xds => {
                bail!(UsageError(
                    "--insecure-xds allows plaintext, which `--xds-security tls` forbids; drop one of the two flags"
                        .to_owned()
                ))
            }
            None | Some(XdsSecurity::Tls) => (Tls::On, Plaintext::Off),
            Some(XdsSecurity::Both) if self.insecure_xds => (Tls::On, Plaintext::WithKeys),
            Some(XdsSecurity::Both) => (Tls::On, Plaintext::WithoutKeys),
            Some(XdsSecurity::Plaintext) if is_trusted => (Tls::Off, Plaintext::WithKeys),
            Some(XdsSecurity::Plaintext) => bail!(UsageError(format!(
                "in plaintext, whoever reaches {} could read any fleet's routes and keys; keep --xds-addr on loopback, or \
                 pass --insecure-xds if that network is trusted",
                self.xds_addr
            ))),
        };
        Ok(Identities::new(Security { tls, plaintext }, self.lifetime.get()))
    }

    pub async fn start(&self, control: &Arc<Control>) -> anyhow::Result<Server> {
        let limits = XdsLimits {
            max_streams: self.max_streams as usize,
            keepalive: Duration::from_secs(self.keepalive_seconds.unsigned_abs()),
        };
        let mut server = Server::start(control, self.xds_addr, self.admin_addr, limits).await?;
        if let Some(address) = self.metrics_addr {
            server.serve_http(server::bind(address, "--metrics-addr").await?, admin::probes(control.clone()));
        }
        Ok(server)
    }
}
