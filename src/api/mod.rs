//! What users write: the kinds that we read, and their decoding from a JSON value.

pub mod auth;
pub mod connections;
pub mod crd;
mod decode;
mod document;
mod finding;
pub mod fleet;
pub mod gateway;
mod kind;
mod object_ref;
pub mod options;
mod origin;
pub mod route;
pub mod secret;
pub mod status;
pub mod yaml;

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};

use crate::common::{Labels, Name};

pub use decode::{FieldValidation, Lenient, Opaque, decode};
pub use document::read_document;
pub use finding::{FieldPath, Findings, Reason, Refusal};
pub use kind::{GATEWAY_GROUP, GROUP, Kind};
pub use object_ref::ObjectRef;
pub use origin::{LineKey, Lines, Origin, Place};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// The namespace is empty for a kind that has none.
    pub name: Name,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            kind if !kind.has_namespace() => write!(f, "{} {}", kind.as_str(), self.name.name),
            kind => write!(f, "{} {}", kind.as_str(), self.name),
        }
    }
}

/// Who wins a conflict: the smaller. That is the older, then by kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub created: Timestamp,
    pub key: Key,
}

impl Rank {
    /// A resource without a creation time counts as the newest.
    pub fn new(key: Key, created: Option<Timestamp>) -> Self {
        Self { created: created.unwrap_or(Timestamp::MAX), key }
    }
}

/// A resource that has been identified.
#[derive(Clone, Debug)]
pub struct Object {
    pub rank: Rank,
    pub labels: Labels,
    /// All but its identity, as JSON. Sources keep their objects, and text is far smaller than a [`Spec`].
    pub content: Box<str>,
    /// What is wrong outside `content`.
    pub findings: Findings,
    /// A hash of all that affects the result, so that a move or a reformat is no change.
    pub fingerprint: u128,
    pub origin: Origin,
    /// Other, differing definitions of the same resource.
    pub duplicates: Vec<Arc<Object>>,
}

impl Object {
    pub fn key(&self) -> &Key {
        &self.rank.key
    }
}

/// What a source tells the engine.
#[derive(Clone, Debug)]
pub enum Event {
    Put(Arc<Object>),
    Delete(Key),
}

impl Event {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(object) => object.key(),
            Self::Delete(key) => key,
        }
    }
}

/// A field that could not be decoded is absent.
#[derive(Clone, Debug)]
pub enum Spec {
    EnvoyFleet(Box<fleet::EnvoyFleetSpec>),
    CustomDomain(Box<fleet::CustomDomainSpec>),
    Api(Box<route::ApiSpec>),
    StaticRoute(Box<route::StaticRouteSpec>),
    Namespace,
    Service(Box<Service>),
    EndpointSlice(Box<EndpointSlice>),
    Secret(secret::Secret),
    ConfigMap(secret::Secret),
    ReferenceGrant(secret::ReferenceGrantSpec),
    /// These are `None` unless they can be read whole.
    GatewayClass(Option<gateway::GatewayClassSpec>),
    Gateway(Option<Box<gateway::GatewaySpec>>),
    ListenerSet(Option<gateway::ListenerSetSpec>),
    BackendTlsPolicy(Option<gateway::BackendTlsPolicySpec>),
    HttpRoute(gateway::RouteSpec<gateway::HttpRouteRulesMatches>),
    GrpcRoute(gateway::RouteSpec<gateway::GrpcRouteRulesMatches>),
    TlsRoute(gateway::RouteSpec<Opaque>),
}
