//! `EnvoyFleet` and `CustomDomain`. The doc comments here become the descriptions in the CRDs.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Affinity, ResourceRequirements, ServicePort, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Lenient, Opaque,
    connections::Connections,
    object_ref::ObjectRef,
    route::{HostUpstream, ServiceUpstream},
};

/// A set of Envoys with one configuration.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.service) || (has(self.managed) && !self.managed) || (has(self.template) && self.template)",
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
    /// Certificates, and what is asked of clients. Every port carries both HTTP and HTTPS.
    pub tls: Lenient<Tls>,
    /// How this fleet's Envoys reach fleetgate.
    pub control_plane: Lenient<ControlPlane>,
    /// The address that clients use, if an Ingress, a CDN or a load balancer that remaps ports stands in front.
    pub external: Lenient<External>,
    /// How what stands in front tells of the client's address and scheme.
    pub front: Lenient<Front>,
    /// Timeouts, limits and retries, for the connections of clients and to backends.
    pub connections: Lenient<Connections>,
    /// Metrics and traces of the fleet's Envoys.
    pub telemetry: Lenient<Telemetry>,
    /// Makes it the hub or a site of reverse tunnels. It needs the feature gate `ReverseTunnel`.
    pub tunnel: Lenient<Tunnel>,

    /// False if you run the Envoys yourself. The default is true.
    pub managed: Lenient<bool>,
    /// True if it only lends its settings to the Gateways whose `parametersRef` names it, and is no fleet itself.
    pub template: Lenient<bool>,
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
    /// Secrets with the entries `tls.crt` and `tls.key`. Each serves the DNS names of its certificate.
    pub tls_secrets: Lenient<Vec<Lenient<TlsSecret>>>,
    /// A Secret whose certificate serves the clients that send no server name, or one that no other certificate has.
    pub default_certificate: Lenient<ObjectRef>,
    /// For TLS 1.2 and older, in Envoy's names.
    pub cipher_suites: Lenient<Vec<String>>,
    /// `TLSv1_0` to `TLSv1_3`. The default is `TLSv1_2`.
    pub tls_minimum_protocol_version: Lenient<String>,
    /// `TLSv1_0` to `TLSv1_3`. The default is `TLSv1_3`.
    pub tls_maximum_protocol_version: Lenient<String>,
    /// Sends the plain HTTP requests of every host to HTTPS.
    pub https_redirect: Lenient<bool>,
    /// Entries of the routes' `hosts` whose plain HTTP requests are sent to HTTPS.
    #[serde(rename = "https_redirect_hosts")]
    pub https_redirect_hosts: Lenient<Vec<String>>,
    /// Client certificates, for every host of the fleet.
    pub client_validation: Lenient<ClientValidation>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsSecret {
    /// The name of the Secret.
    pub secret_ref: String,
    /// Its namespace.
    pub namespace: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientValidation {
    /// A Secret with the entry `ca.crt`.
    pub ca_secret: ObjectRef,
    /// With false, a client may come without a certificate. The default is true.
    pub required: Option<bool>,
    /// DNS names, URIs, e-mail or IP addresses. A certificate must have one of them. Unchecked if absent.
    #[serde(default)]
    pub allowed_subject_alt_names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// A DNS name or an IP address.
    pub hostname: Option<String>,
    /// The default is 80, or the Service's own unless its type is `ClusterIP`.
    #[schemars(range(min = 1, max = 65535))]
    pub http_port: Option<i64>,
    /// The default is 443, or the Service's own unless its type is `ClusterIP`.
    #[schemars(range(min = 1, max = 65535))]
    pub https_port: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Front {
    /// How many HTTP proxies stand in front. Their `X-Forwarded-*`, `Forwarded` and `X-Real-IP` are believed.
    pub trusted_hops: u8,
    /// Every connection starts with a PROXY protocol header, of version 1 or 2.
    pub proxy_protocol: bool,
    /// The `targetPort`s to which a load balancer sends what it received by TLS.
    pub ends_tls_on: Vec<i64>,
    /// What stands in front authenticates users, so its `x-current-user` reaches the backends.
    pub trusts_current_user: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.acceptPort) ? !(has(self.hub) || has(self.host) || has(self.port)) : has(self.hub) && has(self.host) && has(self.port)",
    "message": "a hub has only `acceptPort`, and a site has `hub`, `host` and `port`",
}]))]
pub struct Tunnel {
    /// Of a hub: where its Envoys accept the sites' tunnels. It joins the fleet's Service.
    #[schemars(range(min = 1, max = 65535))]
    pub accept_port: Option<i64>,
    /// Of a site: the EnvoyFleet that is its hub.
    pub hub: Option<ObjectRef>,
    /// Of a site: the hub's DNS name or IP address, as the site sees it.
    #[schemars(length(min = 1, max = 253))]
    pub host: Option<String>,
    /// Of a site: the port that leads to the hub's `acceptPort`.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Telemetry {
    /// Each Envoy serves `/metrics` there, and nothing else. It is set in the bootstrap, so a change needs a restart.
    #[schemars(range(min = 1, max = 65535))]
    pub metrics_port: Lenient<i64>,
    /// Counts and times the requests of each route. Each costs every Envoy memory.
    pub route_stats: Lenient<bool>,
    /// Sends traces to an OpenTelemetry collector. A change drains the fleet's connections.
    pub tracing: Lenient<Tracing>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tracing {
    /// Its OTLP port for gRPC, usually 4317.
    pub collector: Collector,
    /// Of the requests that bring no decision in `traceparent`. The default is 100.
    #[schemars(range(min = 0, max = 100))]
    pub sampling_percent: Option<f64>,
    /// The default is the fleet's id.
    pub service_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.service) != has(self.host)", "message": "give exactly one of `service` and `host`"},
]))]
pub struct Collector {
    /// A Kubernetes Service.
    pub service: Option<ServiceUpstream>,
    /// A DNS name or an IP address.
    pub host: Option<HostUpstream>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    /// Replaces the host in this fleet's bootstrap: a DNS name or an IP address.
    #[schemars(
        length(min = 1, max = 253),
        regex(pattern = r"^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$")
    )]
    pub host: Option<String>,
    /// Replaces the port in this fleet's bootstrap.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
    /// The authorities that its Envoys trust for xDS, in place of fleetgate's own: PEM, or that in base64.
    pub ca_bundle: Option<String>,
    /// How its Envoys may prove their fleet. The default is `mtls`.
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub authentications: Option<Vec<Authentication>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Authentication {
    Mtls,
    Token,
}

/// A domain with its certificate, on a fleet of its own or on one that exists.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["domain", "certificate"]))]
pub struct CustomDomainSpec {
    /// It stands for this name and all under it.
    pub domain: Lenient<String>,
    /// A Secret with the entries `tls.crt` and `tls.key`.
    pub certificate: Lenient<ObjectRef>,
    /// The EnvoyFleet that serves it. If it is left out, a fleet is made for this domain alone.
    pub fleet: Lenient<ObjectRef>,
    /// Client certificates, for the names under the domain.
    pub client_validation: Lenient<ClientValidation>,
    /// Sends plain HTTP requests for the names under the domain to HTTPS.
    pub https_redirect: Lenient<bool>,
    /// Of the dedicated fleet's load balancer. The default is `External`.
    pub scope: Lenient<DomainScope>,
    /// A static address for that load balancer.
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Lenient<String>,
    /// The dedicated fleet admits only routes with these labels.
    pub route_selector: Lenient<LabelSelector>,
    /// The dedicated fleet admits only routes from namespaces with these labels.
    pub namespace_selector: Lenient<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum DomainScope {
    External,
    Internal,
}
