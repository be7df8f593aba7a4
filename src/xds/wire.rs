//! The two variants of the protocol, as one request and one response.

use std::collections::HashMap;

use envoy_types::pb::envoy::{
    config::core::v3::Node,
    service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest},
};

use crate::snapshot::{Resource, ResourceName, ResourceType, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Delta,
    StateOfTheWorld,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delta => "delta",
            Self::StateOfTheWorld => "sotw",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: ResourceType,
    /// The response that this answers. `None` if it answers none of this stream's.
    pub nonce: Option<u64>,
    /// Only this marks a NACK. An old version does not.
    pub error: Option<String>,
    pub interest: Interest,
}

#[derive(Clone, Debug)]
pub enum Interest {
    /// `held` is the version that the client last accepted, from whichever server.
    World { names: Vec<String>, held: String },
    /// `held` has the version of each resource, in the first request of a stream only.
    Delta { subscribe: Vec<String>, unsubscribe: Vec<String>, held: HashMap<String, String> },
}

impl Interest {
    pub fn longest_name(&self) -> usize {
        let (Self::World { names, .. } | Self::Delta { subscribe: names, .. }) = self;
        let held = if let Self::Delta { held, .. } = self { Some(held.keys()) } else { None };
        names.iter().chain(held.into_iter().flatten()).map(String::len).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub kind: ResourceType,
    pub nonce: u64,
    pub version: Version,
    /// Follows the version, in the state of the world only.
    pub note: String,
    pub resources: Vec<(ResourceName, Resource)>,
    /// Delta only.
    pub removed: Vec<ResourceName>,
}

impl Response {
    pub fn new(kind: ResourceType, nonce: u64, version: Version) -> Self {
        Self { kind, nonce, version, note: String::new(), resources: Vec::new(), removed: Vec::new() }
    }
}

/// A request as it arrives.
pub trait WireRequest: prost::Message + Default + 'static {
    const PROTOCOL: Protocol;

    fn node(&self) -> Option<&Node>;

    /// `None` for a type that we do not serve.
    fn into_request(self) -> Option<Request>;
}

impl WireRequest for DiscoveryRequest {
    const PROTOCOL: Protocol = Protocol::StateOfTheWorld;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn into_request(self) -> Option<Request> {
        Some(Request {
            kind: ResourceType::from_url(&self.type_url)?,
            // A nonce that is not ours is stale, which differs from having none.
            nonce: (!self.response_nonce.is_empty()).then(|| self.response_nonce.parse().unwrap_or(0)),
            error: self.error_detail.map(|status| status.message),
            interest: Interest::World { names: self.resource_names, held: self.version_info },
        })
    }
}

impl WireRequest for DeltaDiscoveryRequest {
    const PROTOCOL: Protocol = Protocol::Delta;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn into_request(self) -> Option<Request> {
        Some(Request {
            kind: ResourceType::from_url(&self.type_url)?,
            nonce: self.response_nonce.parse().ok(),
            error: self.error_detail.map(|status| status.message),
            interest: Interest::Delta {
                subscribe: self.resource_names_subscribe,
                unsubscribe: self.resource_names_unsubscribe,
                held: self.initial_resource_versions,
            },
        })
    }
}
