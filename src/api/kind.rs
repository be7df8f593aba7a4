//! This module lists the kinds that fleetgate reads, with their properties.

use strum::{EnumString, IntoStaticStr, VariantArray};

pub const GROUP: &str = "gateway.kusk.io";
pub const POLICY_GROUP: &str = "fleetgate.dev";
pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

const KUSK: &str = "gateway.kusk.io/v1alpha1";
const POLICY: &str = "fleetgate.dev/v1alpha1";
const GATEWAY: &str = "gateway.networking.k8s.io/v1";
const GATEWAY_BETA: &str = "gateway.networking.k8s.io/v1beta1";
const NETWORKING: &str = "networking.k8s.io/v1";
const CORE: &str = "v1";
const DISCOVERY: &str = "discovery.k8s.io/v1";

/// Reports list the kinds in this order. The order also breaks a tie between routes of the same age, so `Api` must stay
/// before `StaticRoute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumString, IntoStaticStr, VariantArray)]
pub enum Kind {
    EnvoyFleet,
    CustomDomain,
    #[strum(serialize = "API")]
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
    #[strum(serialize = "HTTPRoute")]
    HttpRoute,
    #[strum(serialize = "GRPCRoute")]
    GrpcRoute,
    #[strum(serialize = "TLSRoute")]
    TlsRoute,
    #[strum(serialize = "BackendTLSPolicy")]
    BackendTlsPolicy,
    RoutePolicy,
    BackendPolicy,
    #[strum(serialize = "TCPRoute")]
    TcpRoute,
    #[strum(serialize = "UDPRoute")]
    UdpRoute,
    IngressClass,
    Ingress,
}

/// The traffic that a kind of route carries.
#[derive(Clone, Copy, PartialEq)]
pub enum RouteProtocol {
    Http,
    Grpc,
    /// The route forwards whole connections, or datagrams.
    Layer4,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Fleet,
    /// The kind adds domains or listeners to a fleet.
    Listeners,
    Route(RouteProtocol),
    Policy,
    Supporting,
    /// An object of this kind matters only to the resources that need it.
    OnDemand,
}

struct Row {
    plural: &'static str,
    api_version: &'static str,
    role: Role,
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    fn row(self) -> Row {
        let (plural, api_version, role) = match self {
            Self::EnvoyFleet => ("envoyfleet", KUSK, Role::Fleet),
            Self::CustomDomain => ("customdomains", KUSK, Role::Listeners),
            Self::Api => ("apis", KUSK, Role::Route(RouteProtocol::Http)),
            Self::StaticRoute => ("staticroutes", KUSK, Role::Route(RouteProtocol::Http)),
            Self::Namespace => ("namespaces", CORE, Role::Supporting),
            Self::Service => ("services", CORE, Role::Supporting),
            Self::EndpointSlice => ("endpointslices", DISCOVERY, Role::Supporting),
            Self::Secret => ("secrets", CORE, Role::OnDemand),
            Self::ConfigMap => ("configmaps", CORE, Role::OnDemand),
            Self::ReferenceGrant => ("referencegrants", GATEWAY_BETA, Role::OnDemand),
            Self::GatewayClass => ("gatewayclasses", GATEWAY, Role::Supporting),
            Self::Gateway => ("gateways", GATEWAY, Role::Fleet),
            Self::ListenerSet => ("listenersets", GATEWAY, Role::Listeners),
            Self::HttpRoute => ("httproutes", GATEWAY, Role::Route(RouteProtocol::Http)),
            Self::GrpcRoute => ("grpcroutes", GATEWAY, Role::Route(RouteProtocol::Grpc)),
            Self::TlsRoute => ("tlsroutes", GATEWAY, Role::Route(RouteProtocol::Layer4)),
            Self::TcpRoute => ("tcproutes", GATEWAY, Role::Route(RouteProtocol::Layer4)),
            Self::UdpRoute => ("udproutes", GATEWAY, Role::Route(RouteProtocol::Layer4)),
            Self::Ingress => ("ingresses", NETWORKING, Role::Route(RouteProtocol::Http)),
            Self::IngressClass => ("ingressclasses", NETWORKING, Role::Supporting),
            Self::BackendTlsPolicy => ("backendtlspolicies", GATEWAY, Role::Supporting),
            Self::RoutePolicy => ("routepolicies", POLICY, Role::Policy),
            Self::BackendPolicy => ("backendpolicies", POLICY, Role::Policy),
        };
        Row { plural, api_version, role }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the kind's resource name in the API server's URLs.
    pub fn plural(self) -> &'static str {
        self.row().plural
    }

    pub fn api_version(self) -> &'static str {
        self.row().api_version
    }

    /// The group of Kubernetes' core kinds is empty.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Tells whether fleetgate installs the kind's CRD.
    pub fn is_ours(self) -> bool {
        [KUSK, POLICY].contains(&self.api_version())
    }

    /// Tells whether the kind is one of fleetgate's own policies.
    pub fn is_policy(self) -> bool {
        self.row().role == Role::Policy
    }

    /// Tells whether the kind belongs to Gateway API, so that its objects may be another controller's and its CRD may
    /// be missing. ReferenceGrant is excluded, because it belongs to no controller and also serves fleetgate's own
    /// kinds.
    pub fn is_gateway_api(self) -> bool {
        self.group() == GATEWAY_GROUP && self != Self::ReferenceGrant
    }

    /// Tells whether other controllers use the kind too. fleetgate then runs even if it may not read the kind.
    pub fn is_shared(self) -> bool {
        self.is_gateway_api() || self.api_version() == NETWORKING
    }

    pub fn has_status(self) -> bool {
        self.is_ours() || self.is_gateway_api() || self == Self::Ingress
    }

    pub fn has_namespace(self) -> bool {
        !matches!(self, Self::Namespace | Self::GatewayClass | Self::IngressClass)
    }

    pub fn is_fleet(self) -> bool {
        self.row().role == Role::Fleet
    }

    pub fn is_route(self) -> bool {
        self.route_protocol().is_some()
    }

    pub fn route_protocol(self) -> Option<RouteProtocol> {
        if let Role::Route(protocol) = self.row().role { Some(protocol) } else { None }
    }

    /// Tells whether objects of the kind affect which fleet a route is assigned to.
    pub fn affects_assignment(self) -> bool {
        matches!(self.row().role, Role::Fleet | Role::Listeners)
    }

    /// Tells whether a fault in an object of this kind is reported only on the resources that refer to it. A directory
    /// may hold any number of such objects for other programs, including encrypted ones.
    pub fn is_checked_only_in_use(self) -> bool {
        self.row().role == Role::OnDemand
    }
}
