//! Provides a delta xDS client that subscribes as Envoy would, ACKs every response, and stores no resource.

use std::collections::HashMap;

use bytes::Bytes;
use envoy_types::pb::envoy::{config::core::v3::Node, service::discovery::v3::DeltaDiscoveryRequest};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, client::Grpc, transport::Channel};

use crate::{
    harness::{CDS, EDS, LDS, RDS},
    servers::FLEET,
};

pub const DELTA_ADS: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";
pub const SRDS: &str = "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration";

/// This message decodes only those fields of a `DeltaDiscoveryResponse` that the benchmark needs.
#[derive(Clone, prost::Message)]
pub struct Push {
    #[prost(message, repeated, tag = "2")]
    pub resources: Vec<Entry>,
    #[prost(string, tag = "4")]
    pub type_url: String,
    #[prost(string, tag = "5")]
    pub nonce: String,
    #[prost(string, repeated, tag = "6")]
    pub removed: Vec<String>,
}

#[derive(Clone, prost::Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    pub version: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub resource: Bytes,
    #[prost(string, tag = "3")]
    pub name: String,
}

pub struct Stream {
    requests: UnboundedSender<DeltaDiscoveryRequest>,
    responses: Streaming<Push>,
    is_per_host: bool,
    counts: HashMap<String, usize>,
}

impl Stream {
    /// Opens a stream, and returns it with the responses that it received until it was in sync.
    pub async fn open(xds: &str, is_per_host: bool) -> (Self, Vec<Push>) {
        Self::open_for(FLEET, xds, is_per_host).await
    }

    pub async fn open_for(fleet: &str, xds: &str, is_per_host: bool) -> (Self, Vec<Push>) {
        let channel = Channel::from_shared(format!("http://{xds}")).unwrap().connect().await.unwrap();
        let mut client = Grpc::new(channel).max_decoding_message_size(usize::MAX);
        client.ready().await.unwrap();
        let (requests, receiver) = unbounded_channel();
        let node = Some(Node { id: "bench".to_owned(), cluster: fleet.to_owned(), ..Default::default() });
        requests.send(DeltaDiscoveryRequest { node, type_url: CDS.to_owned(), ..Default::default() }).unwrap();
        let path = DELTA_ADS.parse().unwrap();
        let opening = client.streaming(
            tonic::Request::new(UnboundedReceiverStream::new(receiver)),
            path,
            tonic_prost::ProstCodec::default(),
        );
        let mut stream =
            Self { requests, responses: opening.await.unwrap().into_inner(), is_per_host, counts: HashMap::new() };
        let pushes = stream.until_routes().await;
        (stream, pushes)
    }

    fn subscribe(&self, type_url: &str, names: Vec<String>, dropped: &[String]) {
        _ = self.requests.send(DeltaDiscoveryRequest {
            type_url: type_url.to_owned(),
            resource_names_subscribe: names,
            resource_names_unsubscribe: dropped.to_vec(),
            ..Default::default()
        });
    }

    pub async fn next(&mut self) -> Push {
        let push = self.responses.message().await.unwrap().expect("the stream stays open");
        _ = self.requests.send(DeltaDiscoveryRequest {
            type_url: push.type_url.clone(),
            response_nonce: push.nonce.clone(),
            ..Default::default()
        });
        let count = self.counts.entry(push.type_url.clone()).or_default();
        *count += 1;
        let is_first = *count == 1;
        let names = || push.resources.iter().map(|entry| entry.name.clone()).collect();
        match push.type_url.as_str() {
            CDS => self.subscribe(EDS, names(), &push.removed),
            SRDS => self.subscribe(RDS, names(), &push.removed),
            EDS if is_first => self.subscribe(LDS, Vec::new(), &[]),
            LDS if self.is_per_host => self.subscribe(SRDS, Vec::new(), &[]),
            LDS => self.subscribe(RDS, vec!["local_route".to_owned()], &[]),
            _ => {}
        }
        push
    }

    pub async fn until_routes(&mut self) -> Vec<Push> {
        let mut pushes: Vec<Push> = Vec::new();
        while pushes.last().is_none_or(|push| push.type_url != RDS) {
            pushes.push(self.next().await);
        }
        pushes
    }
}
