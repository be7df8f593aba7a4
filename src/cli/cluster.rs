//! This module defines the flags of `fleetgate serve --kube`.

use std::{net::SocketAddr, time::Duration};

use super::offline::namespace;
use crate::{
    ir::{DnsName, ServerAddress},
    kube::{Settings, WebhookUrl},
};

#[derive(clap::Args)]
#[group(id = "cluster", conflicts_with = "dir", multiple = true)]
#[command(next_help_heading = "With --kube")]
pub struct Args {
    /// The namespace of fleetgate's Leases and keys [default: the pod's or the kubeconfig's]
    #[arg(long, env = "FLEETGATE_NAMESPACE", value_parser = namespace)]
    namespace: Option<String>,
    /// Watch only these namespaces [default: all]
    #[arg(long, env = "FLEETGATE_WATCH_NAMESPACES", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    watch_namespaces: Vec<String>,
    /// Serve the admission webhooks here, over TLS
    #[arg(long, env = "FLEETGATE_WEBHOOK_ADDR", value_name = "IP:PORT")]
    pub webhook_addr: Option<SocketAddr>,
    /// Register the webhooks at this URL, for running outside the cluster
    #[arg(long, env = "FLEETGATE_WEBHOOK_URL", value_name = "URL", requires = "webhook_addr")]
    webhook_url: Option<WebhookUrl>,
    /// The xDS address that managed pods connect to [default: fleetgate.<namespace>.svc:18000]
    #[arg(long, env = "FLEETGATE_XDS_ADVERTISE", value_name = "HOST:PORT")]
    xds_advertise: Option<ServerAddress>,
    /// The Envoy image of a managed fleet that names none
    #[arg(long, env = "FLEETGATE_ENVOY_IMAGE", value_name = "IMAGE", default_value = "envoyproxy/envoy:v1.40.2")]
    envoy_image: String,
    /// fleetgate's own image, for the sidecar of managed pods [default: no sidecar]
    #[arg(long, env = "FLEETGATE_VALIDATOR_IMAGE", value_name = "IMAGE")]
    validator_image: Option<String>,
    /// The domains that ExternalName Services may point into [default: none]
    #[arg(long, env = "FLEETGATE_ALLOW_EXTERNAL_NAMES", value_name = "A,B", value_delimiter = ',')]
    pub allow_external_names: Vec<DnsName>,
    /// After an upgrade of fleetgate, how many managed fleets may replace their pods at the same time
    #[arg(long, env = "FLEETGATE_UPGRADE_FLEETS_AT_ONCE", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    upgrade_fleets_at_once: u16,
    /// Seconds after which a replica that has not renewed its Lease counts as dead
    #[arg(long, env = "FLEETGATE_LEASE_SECONDS", value_name = "N", default_value_t = 15, value_parser = 2..=3600)]
    lease_seconds: i64,
    /// Seconds after which a watch is renewed; keep it below the idle timeout of any load balancer on the way
    #[arg(long, env = "FLEETGATE_WATCH_SECONDS", value_name = "N", default_value_t = 60, value_parser = 1..=290)]
    watch_seconds: i64,
}

impl From<Args> for Settings {
    fn from(mut args: Args) -> Self {
        let seconds = |count: i64| Duration::from_secs(count.unsigned_abs());
        args.watch_namespaces.sort();
        args.watch_namespaces.dedup();
        Self {
            namespace: args.namespace,
            watched_namespaces: args.watch_namespaces,
            webhook_address: args.webhook_addr,
            webhook_url: args.webhook_url,

            xds_advertised: args.xds_advertise,
            envoy_image: args.envoy_image,
            sidecar_image: args.validator_image,
            upgrades_at_once: args.upgrade_fleets_at_once.into(),
            lease_duration: seconds(args.lease_seconds),
            watch_timeout: seconds(args.watch_seconds),
        }
    }
}
