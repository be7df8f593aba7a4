//! This module defines the resources that users write, and decodes them from JSON values.

pub mod auth;
pub mod connections;
pub mod crd;
pub mod custom_domain;
mod decode;
mod document;
mod finding;
pub mod fleet;
pub mod gateway;
pub mod ingress;
mod kind;
mod object_ref;
pub mod options;
mod origin;
pub mod policy;
pub mod rollout;
pub mod route;
pub mod secret;
pub mod status;
pub mod workload;
pub mod yaml;

use std::{collections::BTreeMap, fmt, sync::Arc};

pub use decode::{FieldValidation, Lenient, Opaque, decode};
pub use document::read_document;
pub use finding::{FieldPath, Findings, Reason, Refusal};
use jiff::Timestamp;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
pub use kind::{GATEWAY_GROUP, GROUP, Kind, POLICY_GROUP, RouteProtocol};
pub use object_ref::ObjectRef;
pub use origin::{LineKey, Lines, Location, Origin};
pub use rollout::ROLLOUT_ANNOTATION;

use crate::common::{Labels, Name};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// The namespace is empty for a kind that has none.
    pub name: Name,
}

impl Key {
    /// Returns `None` for a kind that fleetgate does not know.
    pub fn parse(kind: &str, namespace: &str, name: &str) -> Option<Self> {
        Some(Self { kind: kind.parse().ok()?, name: Name::new(namespace, name) })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            kind if !kind.has_namespace() => write!(f, "{} {}", kind.as_str(), self.name.name),
            kind => write!(f, "{} {}", kind.as_str(), self.name),
        }
    }
}

/// The smaller rank wins a conflict. Ranks are ordered by creation time, and then by kind, namespace and name.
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

    pub fn known_creation(&self) -> Option<Timestamp> {
        Some(self.created).filter(|it| *it != Timestamp::MAX)
    }

    /// Says why this resource wins a tie against `loser`, in a clause that names this one.
    pub fn why_ahead_of(&self, loser: &Self) -> String {
        let (winner, by) = (&self.key, if self.key.kind == loser.key.kind { "namespace and name" } else { "kind" });
        match (self.known_creation(), loser.known_creation()) {
            (None, _) => format!("neither has a `creationTimestamp`, and {winner} comes first by {by}"),
            (Some(_), None) => format!("only {winner} has a `creationTimestamp`, and so counts as older"),
            (Some(one), Some(other)) if one == other => {
                format!("both were created in the same second, and {winner} comes first by {by}")
            }
            (Some(created), Some(_)) => format!("{winner} is older, having been created at {created}"),
        }
    }
}

/// An object is a resource whose kind and name are known. [`Object::decode`] reads its spec.
#[derive(Clone, Debug)]
pub struct Object {
    pub rank: Rank,
    pub labels: Labels,
    /// This is the value of the annotation [`policy::REQUIRES_POLICY`].
    pub required_policies: Option<Box<str>>,
    /// The resource has the annotation [`ROLLOUT_ANNOTATION`].
    pub is_immediate: bool,
    /// These are the annotations that [shape an Ingress or an IngressClass](ingress::is_read).
    pub annotations: BTreeMap<String, String>,
    /// The content is the manifest as JSON text, without `apiVersion`, `kind`, `metadata` and `status`. Sources keep
    /// their objects in memory, and text is far smaller than a [`Spec`].
    pub content: Box<str>,
    /// These findings concern the parts of the manifest outside `content`.
    pub findings: Findings,
    /// The fingerprint hashes everything that affects the result, so moving or reformatting a manifest is not a change.
    pub fingerprint: u128,
    pub origin: Origin,
    /// The duplicates are other definitions of the same resource that differ from this one.
    pub duplicates: Vec<Arc<Object>>,
}

impl Object {
    pub fn key(&self) -> &Key {
        &self.rank.key
    }
}

/// A source sends the engine an event when a resource is added, changed or deleted.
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

/// A spec is the decoded content of a resource. A field that could not be decoded is absent.
#[derive(Clone, Debug)]
pub enum Spec {
    EnvoyFleet(Box<fleet::EnvoyFleetSpec>),
    CustomDomain(Box<custom_domain::CustomDomainSpec>),
    Api(Box<route::ApiSpec>),
    StaticRoute(Box<route::StaticRouteSpec>),
    Namespace,
    Service(Box<Service>),
    EndpointSlice(Box<EndpointSlice>),
    Secret(secret::Secret),
    ConfigMap(secret::Secret),
    ReferenceGrant(secret::ReferenceGrantSpec),
    /// The spec of a GatewayClass, a Gateway, a ListenerSet or a BackendTLSPolicy is `None` unless all of it can be
    /// decoded.
    GatewayClass(Option<gateway::GatewayClassSpec>),
    Gateway(Option<Box<gateway::GatewaySpec>>),
    ListenerSet(Option<gateway::ListenerSetSpec>),
    BackendTlsPolicy(Option<gateway::BackendTlsPolicySpec>),
    HttpRoute(gateway::RouteSpec<gateway::HttpRouteRulesMatches>),
    GrpcRoute(gateway::RouteSpec<gateway::GrpcRouteRulesMatches>),
    /// This is the spec of a TLSRoute, a TCPRoute or a UDPRoute.
    Layer4Route(gateway::RouteSpec<Opaque>),
    Ingress(Box<ingress::IngressSpec>),
    IngressClass(Option<ingress::IngressClassSpec>),
    RoutePolicy(Box<policy::RoutePolicySpec>),
    BackendPolicy(Box<policy::backend::BackendPolicySpec>),
}
