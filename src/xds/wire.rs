//! One request type and one response type that cover both delta and state-of-the-world xDS.

use std::collections::{BTreeSet, HashMap};

use envoy_types::pb::envoy::{
    config::core::v3::Node,
    service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest},
};

use crate::snapshot::{Resource, ResourceName, ResourceType, SHARED_TABLE, Version, WILDCARD_TABLE};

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
    /// The nonce of the response that this request answers, or `None` if it answers no response of this stream.
    pub nonce: Option<u64>,
    /// The error of a NACK. Only an error marks a NACK; an old version does not.
    pub error: Option<String>,
    pub interest: Interest,
}

impl Request {
    /// Tells whether a delta client has scoped routes. After a reconnect it may ask for their tables before it asks for scopes.
    pub fn shows_scoped_routes(&self) -> bool {
        let Interest::Delta { subscribe, .. } = &self.interest else { return false };
        self.kind == ResourceType::Scopes
            || (self.kind == ResourceType::Routes && subscribe.iter().any(|it| it.starts_with(WILDCARD_TABLE)))
    }

    /// Updates the names of the shared route tables that a delta client subscribes to, and tells whether it has added one.
    pub fn update_shared_tables(&self, tables: &mut BTreeSet<String>) -> bool {
        let (ResourceType::Routes, Interest::Delta { subscribe, unsubscribe, .. }) = (self.kind, &self.interest) else {
            return false;
        };
        unsubscribe.iter().for_each(|it| _ = tables.remove(it));
        let before = tables.len();
        tables.extend(subscribe.iter().filter(|it| it.starts_with(SHARED_TABLE)).cloned());
        tables.len() > before
    }
}

#[derive(Clone, Debug)]
pub enum Interest {
    /// `held` is the version that the client last accepted, from this server or another.
    StateOfTheWorld { names: Vec<String>, held: String },
    /// `held` has the version of each resource that the client holds. Only the first request of a stream sets it.
    Delta { subscribe: Vec<String>, unsubscribe: Vec<String>, held: HashMap<String, String> },
}

impl Interest {
    pub fn longest_name(&self) -> usize {
        let (Self::StateOfTheWorld { names, .. } | Self::Delta { subscribe: names, .. }) = self;
        let held = if let Self::Delta { held, .. } = self { Some(held.keys()) } else { None };
        names.iter().chain(held.into_iter().flatten()).map(String::len).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub kind: ResourceType,
    pub nonce: u64,
    pub version: Version,
    /// A suffix for the version, which only state-of-the-world responses use. See [`super::revival`].
    pub version_suffix: String,
    pub resources: Vec<(ResourceName, Resource)>,
    /// The names of the removed resources, which only delta responses list.
    pub removed: Vec<ResourceName>,
}

impl Response {
    pub fn new(kind: ResourceType, nonce: u64, version: Version) -> Self {
        Self { kind, nonce, version, version_suffix: String::new(), resources: Vec::new(), removed: Vec::new() }
    }
}

/// A discovery request in its protobuf form.
pub trait WireRequest: prost::Message + Default + 'static {
    const PROTOCOL: Protocol;

    fn node(&self) -> Option<&Node>;

    /// Converts the request. Returns `None` for a resource type that fleetgate does not serve.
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
            // A nonce that fleetgate did not issue counts as stale, which differs from having no nonce.
            nonce: (!self.response_nonce.is_empty()).then(|| self.response_nonce.parse().unwrap_or(0)),
            error: self.error_detail.map(|status| status.message),
            interest: Interest::StateOfTheWorld { names: self.resource_names, held: self.version_info },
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
