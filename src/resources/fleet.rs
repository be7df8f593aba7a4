//! `EnvoyFleet` and `CustomDomain`. The doc comments here become the descriptions in the CRDs.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Affinity, ResourceRequirements, ServicePort, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Lenient, Opaque, route::ObjectRef};

/// A set of Envoys with one configuration.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.service) || (has(self.managed) && !self.managed)",
    "message": "a managed fleet needs `service`; add it, or set `managed: false`",
}]))]
pub struct EnvoyFleetSpec {
    /// Takes the routes that name no fleet and have several candidates.
    pub default: Lenient<bool>,
    /// Admits only routes with these labels.
    pub route_selector: Lenient<LabelSelector>,
    /// Admits only routes from namespaces with these labels.
    pub namespace_selector: Lenient<LabelSelector>,
    /// Admits only routes whose every host is one of these or under one.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub domains: Lenient<Vec<String>>,
    /// With `Namespace`, a host belongs to the namespace of its oldest route. The default is `Shared`.
    pub host_ownership: Lenient<HostOwnership>,

    /// The fleet's Service, and the ports on which its Envoys listen.
    pub service: Lenient<FleetService>,
    /// For listeners, probes, the Service, DNS and the choice of endpoints. The default is `IPv4`.
    pub ip_family: Lenient<IpFamily>,
    /// An access log, on Envoy's stdout.
    pub accesslog: Lenient<AccessLog>,
    /// How paths are normalised before they are matched.
    pub paths: Lenient<PathHandling>,
    /// `Shared`, the default, serves one route table. `PerHost` serves one for each host.
    pub route_tables: Lenient<RouteTables>,
    /// Not built in this release.
    pub tls: Lenient<Tls>,
    /// How this fleet's Envoys reach fleetgate.
    pub control_plane: Lenient<ControlPlane>,
    /// Not built in this release.
    pub external: Option<Opaque>,
    /// Not built in this release.
    pub tunnel: Option<Opaque>,

    /// False if you run the Envoys yourself. The default is true.
    pub managed: Lenient<bool>,
    /// The Envoy image, of version 1.36 or later. The default is a current official one.
    pub image: Lenient<String>,
    /// The number of Envoys. Leave it out to let an autoscaler decide.
    #[schemars(range(min = 1))]
    pub size: Lenient<i32>,
    /// Put on the pods.
    pub annotations: Lenient<BTreeMap<String, String>>,
    /// Of the Envoy container.
    pub resources: Lenient<ResourceRequirements>,
    /// Copied to the pods.
    pub node_selector: Lenient<BTreeMap<String, String>>,
    /// Copied to the pods.
    pub affinity: Lenient<Affinity>,
    /// Copied to the pods.
    pub tolerations: Lenient<Vec<Toleration>>,
    /// How long a stopping pod has. It drains for all but the last 5 s of that. The default is 30.
    #[schemars(range(min = 0))]
    pub termination_grace_period_seconds: Lenient<i64>,
    /// Kusk 1.0's mocking sidecar. It has no effect.
    pub agent: Option<Opaque>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum HostOwnership {
    #[default]
    Shared,
    Namespace,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetService {
    /// The default is `ClusterIP`.
    pub r#type: Lenient<ServiceType>,
    /// Envoy listens on each numeric `targetPort`. A named or absent one means 8080.
    pub ports: Lenient<Vec<ServicePort>>,
    /// Put on the Service.
    pub annotations: Lenient<BTreeMap<String, String>>,
    /// Used only with the type `LoadBalancer`.
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Lenient<String>,
    /// Used only with the types `NodePort` and `LoadBalancer`.
    pub external_traffic_policy: Lenient<ExternalTrafficPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum ExternalTrafficPolicy {
    Cluster,
    Local,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum IpFamily {
    IPv4,
    IPv6,
    DualStack,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct AccessLog {
    /// Which of the two templates is used.
    pub format: LogSyntax,
    /// An Envoy format string, used as is: end it with a newline.
    #[serde(default)]
    pub text_template: String,
    /// Key to Envoy format string. It replaces the whole default.
    #[serde(default)]
    pub json_template: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogSyntax {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PathHandling {
    /// Turns `//` into `/`. The default is true.
    pub merge_slashes: Option<bool>,
    /// What happens to `%2F`. The default is `Keep`.
    pub escaped_slashes: Option<EscapedSlashes>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum EscapedSlashes {
    Keep,
    Reject,
    Unescape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum RouteTables {
    Shared,
    PerHost,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    /// The certificates.
    pub tls_secrets: Vec<Opaque>,
    /// In Envoy's names.
    pub cipher_suites: Vec<String>,
    /// In Envoy's names.
    pub tls_minimum_protocol_version: String,
    /// In Envoy's names.
    pub tls_maximum_protocol_version: String,
    /// The hosts that are not served over plain HTTP.
    #[serde(rename = "https_redirect_hosts")]
    pub https_redirect_hosts: Vec<String>,
    /// Client certificates.
    pub client_validation: Option<Opaque>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    /// Replaces the host in this fleet's bootstrap.
    pub host: Option<String>,
    /// Replaces the port in this fleet's bootstrap.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
    /// Not built in this release.
    pub ca_bundle: Option<String>,
    /// Not built in this release.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub authentications: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomDomainSpec {
    pub domain: Lenient<String>,
    pub fleet: Lenient<ObjectRef>,
    certificate: IgnoredAny,
    scope: IgnoredAny,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: IgnoredAny,
    route_selector: IgnoredAny,
    namespace_selector: IgnoredAny,
    client_validation: IgnoredAny,
}
