//! Configures Envoy's rate limit service, which subscribes over state-of-the-world ADS. The configuration lists only
//! rates, so this server asks for no identity, and has a port of its own on which nothing else is served.

use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
    aggregated_discovery_service_server::{AggregatedDiscoveryService, AggregatedDiscoveryServiceServer},
};
use futures_util::{StreamExt, stream::BoxStream};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_stream::wrappers::{ReceiverStream, TcpListenerStream};
use tonic::{Request, Response, Status, Streaming, transport::Server};
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::{common::text::printable, control::Control, render::rate_limit_config};

/// A request quotes at most one error.
const MAX_REQUEST_BYTES: usize = 64 << 10;

pub async fn serve(listener: TcpListener, control: Arc<Control>) -> anyhow::Result<()> {
    // Before the first load, an empty configuration would lift every limit.
    control.loaded().await;
    let service =
        AggregatedDiscoveryServiceServer::new(Configurer(control)).max_decoding_message_size(MAX_REQUEST_BYTES);
    Ok(Server::builder()
        .max_concurrent_streams(4)
        .serve_with_incoming(service, TcpListenerStream::new(listener))
        .await?)
}

struct Configurer(Arc<Control>);

#[tonic::async_trait]
impl AggregatedDiscoveryService for Configurer {
    type StreamAggregatedResourcesStream = BoxStream<'static, Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = BoxStream<'static, Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        requests: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        let (sender, responses) = mpsc::channel(1);
        tokio::spawn(push(self.0.clone(), requests.into_inner(), sender));
        Ok(Response::new(ReceiverStream::new(responses).map(Ok).boxed()))
    }

    async fn delta_aggregated_resources(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented("this port serves only the rate limit service; point an Envoy at --xds-addr"))
    }
}

/// Sends the configuration at once, and again whenever it changes, until the client leaves.
async fn push(
    control: Arc<Control>,
    mut requests: Streaming<DiscoveryRequest>,
    sender: mpsc::Sender<DiscoveryResponse>,
) -> Option<()> {
    let (mut batches, mut sent) = (control.batches(), String::new());
    loop {
        let config = rate_limit_config(&tokio::task::block_in_place(|| control.fleet_rates()));
        let version = format!("{:016x}", xxh3_64(&config.value));
        if std::mem::replace(&mut sent, version.clone()) != version {
            let (type_url, nonce) = (config.type_url.clone(), version.clone());
            let response = DiscoveryResponse {
                version_info: version,
                resources: vec![config],
                type_url,
                nonce,
                ..Default::default()
            };
            sender.send(response).await.ok()?;
        }
        tokio::select! {
            changed = batches.changed() => changed.ok()?,
            request = requests.message() => {
                if let Some(error) = request.ok()??.error_detail {
                    warn!("a rate limit service rejected its configuration: {}", printable(&error.message, 500));
                }
            }
        }
    }
}
