//! Provides an xDS client, for delta or state-of-the-world, that sends only the requests that a test scripts.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::{
    envoy::{
        config::core::v3::Node,
        service::discovery::v3::{
            DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
            aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
        },
    },
    google::{protobuf::Any, rpc},
};
use prost::Message;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use super::{Caller, DEADLINE, Protocol, RUNTIME};

pub const CDS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const EDS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
pub const LDS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
pub const SDS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
pub const RDS: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";

/// Every resource that fleetgate serves has its name in field 1.
#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, Debug, Default)]
pub struct Push {
    pub type_url: String,
    pub nonce: String,
    pub version: String,
    pub resources: BTreeMap<String, Vec<u8>>,
    /// Only delta xDS fills `versions` and `removed`.
    pub versions: BTreeMap<String, String>,
    pub removed: Vec<String>,
}

impl Push {
    pub fn names(&self) -> Vec<&str> {
        self.resources.keys().map(String::as_str).collect()
    }
}

enum Stream {
    Delta(UnboundedSender<DeltaDiscoveryRequest>, Streaming<DeltaDiscoveryResponse>),
    World(UnboundedSender<DiscoveryRequest>, Streaming<DiscoveryResponse>),
}

pub struct Client {
    stream: Stream,
    node: Option<Node>,
    wanted: BTreeMap<String, BTreeSet<String>>,
    last: BTreeMap<String, Push>,
    probes: usize,
}

impl Client {
    pub fn connect(xds: &str, fleet: &str, protocol: Protocol) -> Self {
        Self::open(&Caller::plain(xds), fleet, protocol).unwrap()
    }

    pub fn open(caller: &Caller, fleet: &str, protocol: Protocol) -> Result<Self, Status> {
        let stream = RUNTIME.block_on(async {
            let mut client =
                AggregatedDiscoveryServiceClient::new(caller.channel().await?).max_decoding_message_size(usize::MAX);
            Ok::<_, Status>(if protocol == Protocol::Delta {
                let (sender, receiver) = unbounded_channel();
                let opened =
                    client.delta_aggregated_resources(caller.request(UnboundedReceiverStream::new(receiver))).await;
                Stream::Delta(sender, opened?.into_inner())
            } else {
                let (sender, receiver) = unbounded_channel();
                let opened =
                    client.stream_aggregated_resources(caller.request(UnboundedReceiverStream::new(receiver))).await;
                Stream::World(sender, opened?.into_inner())
            })
        })?;
        let node = Node { id: "scripted".to_owned(), cluster: fleet.to_owned(), ..Default::default() };
        Ok(Self { stream, node: Some(node), wanted: BTreeMap::new(), last: BTreeMap::new(), probes: 0 })
    }

    fn send(
        &mut self,
        type_url: &str,
        change: (&[&str], &[&str]),
        answered: Option<&Push>,
        error: Option<&str>,
        held: Option<&Push>,
    ) {
        let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
        let wanted = self.wanted.entry(type_url.to_owned()).or_default();
        wanted.extend(owned(change.0));
        wanted.retain(|name| !change.1.contains(&name.as_str()));
        let error_detail =
            error.map(|message| rpc::Status { code: 3, message: message.to_owned(), details: Vec::new() });
        let (node, type_url) = (self.node.take(), type_url.to_owned());
        let nonce = |push: Option<&Push>| push.map(|push| push.nonce.clone()).unwrap_or_default();
        match &self.stream {
            Stream::Delta(sender, _) => drop(sender.send(DeltaDiscoveryRequest {
                node,
                type_url,
                error_detail,
                response_nonce: nonce(answered),
                resource_names_subscribe: owned(change.0),
                resource_names_unsubscribe: owned(change.1),
                initial_resource_versions:
                    held.map(|push| push.versions.clone().into_iter().collect()).unwrap_or_default(),
                ..Default::default()
            })),
            Stream::World(sender, _) => drop(sender.send(DiscoveryRequest {
                node,
                error_detail,
                response_nonce: nonce(answered.or(self.last.get(&type_url))),
                version_info:
                    held.or(answered.filter(|_| error.is_none())).map(|it| it.version.clone()).unwrap_or_default(),
                resource_names: wanted.iter().cloned().collect(),
                type_url,
                ..Default::default()
            })),
        }
    }

    pub fn subscribe(&mut self, type_url: &str, names: &[&str]) {
        self.send(type_url, (names, &[]), None, None, None);
    }

    pub fn unsubscribe(&mut self, type_url: &str, names: &[&str]) {
        self.send(type_url, (&[], names), None, None, None);
    }

    /// Sends a stream's first request for a type, which reports the resources that an earlier stream delivered.
    pub fn resume(&mut self, names: &[&str], held: &Push) {
        self.send(&held.type_url, (names, &[]), None, None, Some(held));
    }

    pub fn ack(&mut self, push: &Push) {
        self.ack_and_subscribe(push, &[]);
    }

    pub fn ack_and_subscribe(&mut self, push: &Push, names: &[&str]) {
        self.send(&push.type_url, (names, &[]), Some(push), None, None);
    }

    pub fn nack(&mut self, push: &Push, error: &str) {
        self.send(&push.type_url, (&[], &[]), Some(push), Some(error), None);
    }

    pub fn try_next(&mut self) -> Result<Push, Status> {
        let named = |any: Any| (Named::decode(&*any.value).unwrap().name, any.value);
        let closed = || Status::cancelled("the stream ended");
        let receiving = async {
            Ok(match &mut self.stream {
                Stream::Delta(_, responses) => {
                    let response = responses.message().await?.ok_or_else(closed)?;
                    Push {
                        type_url: response.type_url,
                        nonce: response.nonce,
                        version: response.system_version_info,
                        versions: response.resources.iter().map(|it| (it.name.clone(), it.version.clone())).collect(),
                        resources: response.resources.into_iter().map(|it| named(it.resource.unwrap())).collect(),
                        removed: response.removed_resources,
                    }
                }
                Stream::World(_, responses) => {
                    let DiscoveryResponse { type_url, nonce, version_info: version, resources, .. } =
                        responses.message().await?.ok_or_else(closed)?;
                    Push {
                        type_url,
                        nonce,
                        version,
                        resources: resources.into_iter().map(named).collect(),
                        ..Push::default()
                    }
                }
            })
        };
        let push: Result<Push, Status> =
            RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, receiving).await }).expect("no response came");
        push.inspect(|push| _ = self.last.insert(push.type_url.clone(), push.clone()))
    }

    /// Returns the next response, and asserts that it has the type `type_url`.
    #[track_caller]
    pub fn next(&mut self, type_url: &str) -> Push {
        let push = self.try_next().unwrap();
        assert_eq!(push.type_url, type_url, "with {:?}", push.names());
        push
    }

    /// Subscribes to `names`, and ACKs the response.
    #[track_caller]
    pub fn fetch(&mut self, type_url: &str, names: &[&str]) -> Push {
        self.subscribe(type_url, names);
        self.accept(type_url)
    }

    #[track_caller]
    pub fn accept(&mut self, type_url: &str) -> Push {
        let push = self.next(type_url);
        self.ack(&push);
        push
    }

    /// Asserts that the server has nothing queued, by sending a probe whose response must be the next to arrive.
    #[track_caller]
    pub fn assert_nothing_pending(&mut self) {
        self.probes += 1;
        let probe = format!("probe-{}", self.probes);
        assert_eq!(self.fetch(EDS, &[&probe]).names(), [&probe]);
    }
}
