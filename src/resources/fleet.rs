//! `EnvoyFleet` and `CustomDomain`.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Affinity, ResourceRequirements, ServicePort, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde::{Deserialize, de::IgnoredAny};

use super::{Lenient, route::ObjectRef};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvoyFleetSpec {
    pub default: Lenient<bool>,
    pub route_selector: Lenient<LabelSelector>,
    pub namespace_selector: Lenient<LabelSelector>,
    pub domains: Lenient<Vec<String>>,
    pub host_ownership: Lenient<HostOwnership>,

    pub service: Lenient<FleetService>,
    pub ip_family: Lenient<IpFamily>,
    pub accesslog: Lenient<AccessLog>,
    pub paths: Lenient<PathHandling>,
    pub route_tables: Lenient<RouteTables>,
    pub tls: Lenient<Tls>,
    pub control_plane: Lenient<ControlPlane>,
    pub external: Option<IgnoredAny>,
    pub tunnel: Option<IgnoredAny>,

    pub managed: Lenient<bool>,
    pub image: Lenient<String>,
    pub size: Lenient<i32>,
    pub annotations: Lenient<BTreeMap<String, String>>,
    pub resources: Lenient<ResourceRequirements>,
    pub node_selector: Lenient<BTreeMap<String, String>>,
    pub affinity: Lenient<Affinity>,
    pub tolerations: Lenient<Vec<Toleration>>,
    pub termination_grace_period_seconds: Lenient<i64>,
    /// Kusk 1.0's mocking sidecar.
    pub agent: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum HostOwnership {
    #[default]
    Shared,
    Namespace,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetService {
    pub r#type: Lenient<ServiceType>,
    pub ports: Lenient<Vec<ServicePort>>,
    pub annotations: Lenient<BTreeMap<String, String>>,
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Lenient<String>,
    pub external_traffic_policy: Lenient<ExternalTrafficPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ServiceType {
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum ExternalTrafficPolicy {
    Cluster,
    Local,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum IpFamily {
    IPv4,
    IPv6,
    DualStack,
}

#[derive(Clone, Debug, Deserialize)]
pub struct AccessLog {
    pub format: LogSyntax,
    #[serde(default)]
    pub text_template: String,
    #[serde(default)]
    pub json_template: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogSyntax {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathHandling {
    pub merge_slashes: Option<bool>,
    pub escaped_slashes: Option<EscapedSlashes>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum EscapedSlashes {
    Keep,
    Reject,
    Unescape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RouteTables {
    Shared,
    PerHost,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub tls_secrets: Vec<IgnoredAny>,
    pub cipher_suites: Vec<String>,
    pub tls_minimum_protocol_version: String,
    pub tls_maximum_protocol_version: String,
    #[serde(rename = "https_redirect_hosts")]
    pub https_redirect_hosts: Vec<String>,
    pub client_validation: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub host: Option<String>,
    pub port: Option<i64>,
    pub ca_bundle: Option<String>,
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
