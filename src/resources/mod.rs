//! What users write: the kinds that we read, and their decoding from a JSON value.

pub mod auth;
pub mod connections;
pub mod crd;
mod decode;
mod document;
mod finding;
pub mod fleet;
pub mod gateway;
pub mod options;
mod origin;
pub mod route;
pub mod secret;
pub mod status;
pub mod yaml;

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};

pub use decode::{Lenient, Opaque, Strangers, decode};
pub use document::read_document;
pub use finding::{FieldPath, Findings, Reason, Refusal};
pub use origin::{LineKey, Lines, Origin, Place};

use crate::model::{Labels, Name};

pub const GROUP: &str = "gateway.kusk.io";
pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// `Api` orders before `StaticRoute`, as the conflict rule requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    EnvoyFleet,
    CustomDomain,
    Api,
    StaticRoute,
    Namespace,
    Service,
    EndpointSlice,
    Secret,
    ConfigMap,
    ReferenceGrant,
    GatewayClass,
    Gateway,
    ListenerSet,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    BackendTlsPolicy,
}

impl Kind {
    pub const ALL: [Self; 17] = [
        Self::EnvoyFleet,
        Self::CustomDomain,
        Self::Api,
        Self::StaticRoute,
        Self::Namespace,
        Self::Service,
        Self::EndpointSlice,
        Self::Secret,
        Self::ConfigMap,
        Self::ReferenceGrant,
        Self::GatewayClass,
        Self::Gateway,
        Self::ListenerSet,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::BackendTlsPolicy,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::EnvoyFleet => "EnvoyFleet",
            Self::CustomDomain => "CustomDomain",
            Self::Api => "API",
            Self::StaticRoute => "StaticRoute",
            Self::Namespace => "Namespace",
            Self::Service => "Service",
            Self::EndpointSlice => "EndpointSlice",
            Self::Secret => "Secret",
            Self::ReferenceGrant => "ReferenceGrant",
            Self::ConfigMap => "ConfigMap",
            Self::GatewayClass => "GatewayClass",
            Self::Gateway => "Gateway",
            Self::ListenerSet => "ListenerSet",
            Self::HttpRoute => "HTTPRoute",
            Self::GrpcRoute => "GRPCRoute",
            Self::TlsRoute => "TLSRoute",
            Self::BackendTlsPolicy => "BackendTLSPolicy",
        }
    }

    /// As in the API server's URLs.
    pub fn plural(self) -> &'static str {
        match self {
            Self::EnvoyFleet => "envoyfleet",
            Self::CustomDomain => "customdomains",
            Self::Api => "apis",
            Self::StaticRoute => "staticroutes",
            Self::Namespace => "namespaces",
            Self::Service => "services",
            Self::EndpointSlice => "endpointslices",
            Self::Secret => "secrets",
            Self::ReferenceGrant => "referencegrants",
            Self::ConfigMap => "configmaps",
            Self::GatewayClass => "gatewayclasses",
            Self::Gateway => "gateways",
            Self::ListenerSet => "listenersets",
            Self::HttpRoute => "httproutes",
            Self::GrpcRoute => "grpcroutes",
            Self::TlsRoute => "tlsroutes",
            Self::BackendTlsPolicy => "backendtlspolicies",
        }
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Namespace | Self::Service | Self::Secret | Self::ConfigMap => "v1",
            Self::ReferenceGrant => "gateway.networking.k8s.io/v1beta1",
            Self::EndpointSlice => "discovery.k8s.io/v1",
            _ if self.is_gateway_api() => "gateway.networking.k8s.io/v1",
            _ => "gateway.kusk.io/v1alpha1",
        }
    }

    /// Empty for Kubernetes' core kinds.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Its objects may be another controller's, and its CRD need not be installed.
    pub fn is_gateway_api(self) -> bool {
        self >= Self::GatewayClass
    }

    pub fn has_status(self) -> bool {
        self.is_ours() || self.is_gateway_api()
    }

    pub fn is_fleet(self) -> bool {
        matches!(self, Self::EnvoyFleet | Self::Gateway)
    }

    pub fn has_namespace(self) -> bool {
        !matches!(self, Self::Namespace | Self::GatewayClass)
    }

    /// Those whose CRDs we install.
    pub fn is_ours(self) -> bool {
        self < Self::Namespace
    }

    /// The kinds that decide which fleet a route goes to.
    pub fn shapes_fleets(self) -> bool {
        matches!(self, Self::EnvoyFleet | Self::CustomDomain | Self::Gateway | Self::ListenerSet)
    }

    /// A directory may hold any number of these for other programs, encrypted ones too. So what is wrong
    /// with one is told only to a resource that needs it.
    pub fn is_judged_only_in_use(self) -> bool {
        matches!(self, Self::Secret | Self::ConfigMap | Self::ReferenceGrant)
    }
}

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
    pub rivals: Vec<Arc<Object>>,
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
