//! Relays xDS between Envoy and fleetgate and corrupts chosen secrets, as if fleetgate had accepted invalid ones.

use std::{pin::Pin, sync::Arc};

use envoy_types::pb::{
    envoy::service::discovery::v3::{
        DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
        aggregated_discovery_service_server::{AggregatedDiscoveryService, AggregatedDiscoveryServiceServer},
    },
    google::protobuf::Any,
};
use memchr::memmem;
use tokio::task::JoinHandle;
use tokio_stream::{Stream, StreamExt};
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Channel, Server, server::TcpIncoming},
};

use crate::harness::RUNTIME;

pub struct Relay {
    pub address: String,
    task: JoinHandle<()>,
}

impl Relay {
    /// `doomed` lists the PEM certificates that the relay corrupts on their way to Envoy.
    pub fn start(xds: &str, doomed: &[&str]) -> Self {
        let _runtime = RUNTIME.enter();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let address = incoming.local_addr().unwrap().to_string();
        let forwarder =
            Forwarder { xds: format!("http://{xds}"), doomed: doomed.iter().map(ToString::to_string).collect() };
        let serving = Server::builder().serve_with_incoming(AggregatedDiscoveryServiceServer::new(forwarder), incoming);
        Self { address, task: RUNTIME.spawn(async { serving.await.unwrap() }) }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
struct Forwarder {
    xds: String,
    doomed: Arc<[String]>,
}

impl Forwarder {
    async fn client(&self) -> Result<AggregatedDiscoveryServiceClient<Channel>, Status> {
        AggregatedDiscoveryServiceClient::connect(self.xds.clone())
            .await
            .map_err(|_| Status::unavailable("no fleetgate"))
    }

    fn damage(&self, resource: &mut Any) {
        for certificate in self.doomed.iter() {
            if let Some(start) = memmem::find(&resource.value, certificate.as_bytes()) {
                resource.value[start + "-----BEGIN CERTIFICATE-----\n".len()] = b'A';
            }
        }
    }
}

type Responses<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[tonic::async_trait]
impl AggregatedDiscoveryService for Forwarder {
    type StreamAggregatedResourcesStream = Responses<DiscoveryResponse>;
    type DeltaAggregatedResourcesStream = Responses<DeltaDiscoveryResponse>;

    async fn stream_aggregated_resources(
        &self,
        requests: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Responses<DiscoveryResponse>>, Status> {
        let (forwarder, requests) = (self.clone(), requests.into_inner().map_while(Result::ok));
        let responses = self.client().await?.stream_aggregated_resources(requests).await?.into_inner();
        Ok(Response::new(Box::pin(responses.map(move |mut response| {
            response.iter_mut().flat_map(|it| &mut it.resources).for_each(|resource| forwarder.damage(resource));
            response
        }))))
    }

    async fn delta_aggregated_resources(
        &self,
        requests: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Responses<DeltaDiscoveryResponse>>, Status> {
        let (forwarder, requests) = (self.clone(), requests.into_inner().map_while(Result::ok));
        let responses = self.client().await?.delta_aggregated_resources(requests).await?.into_inner();
        Ok(Response::new(Box::pin(responses.map(move |mut response| {
            let resources = response.iter_mut().flat_map(|it| &mut it.resources);
            resources.flat_map(|it| &mut it.resource).for_each(|resource| forwarder.damage(resource));
            response
        }))))
    }
}
