//! This module defines `EnvoyFleet`. Its doc comments become the descriptions in the CRD, in docs/reference and in the
//! JSON Schema.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Affinity, PodTemplateSpec, ResourceRequirements, ServicePort, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Lenient, Opaque,
    connections::Connections,
    object_ref::ObjectRef,
    route::{HostUpstream, ServiceUpstream},
    workload::{Autoscaling, DaemonSet, ServicePatch, Sidecar},
};

/// An EnvoyFleet is a set of Envoys that share one configuration.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.service) || (has(self.managed) && !self.managed) || (has(self.template) && self.template)",
    "message": "a managed fleet needs `service`; add it, or set `managed: false`",
}]))]
pub struct EnvoyFleetSpec {
    /// When `default` is true, this fleet takes a route that names no fleet and has several candidate fleets, including
    /// this one. The default is false.
    pub default: Lenient<bool>,
    /// `routeSelector` is a Kubernetes label selector. The fleet admits only routes whose labels match it. By default,
    /// a route may have any labels.
    pub route_selector: Lenient<LabelSelector>,
    /// `namespaceSelector` is a Kubernetes label selector. The fleet admits only routes from namespaces whose labels
    /// match it. By default, a namespace may have any labels.
    pub namespace_selector: Lenient<LabelSelector>,
    /// `domains` restricts the fleet to routes whose every host is one of these DNS names or a subdomain of one. By
    /// default, a route may have any host.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub domains: Lenient<Vec<String>>,
    /// `hostOwnership` decides whether routes of different namespaces may share a host. With `Shared`, the default,
    /// they may. With `Namespace`, a host belongs to the namespace of its oldest route.
    pub host_ownership: Lenient<HostOwnership>,
    /// `ingressClasses` lists the IngressClasses that the fleet adopts, whatever their controller and whether or not they
    /// exist. Their Ingresses are served as ingress-nginx would serve them. By default, the fleet adopts none.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub ingress_classes: Lenient<Vec<String>>,
    /// When `publishIngressStatus` is true, fleetgate writes the fleet's address into the status of the Ingresses of its
    /// adopted classes, and admission refuses a faulty one. Set it once the old controller has stopped. The default is false.
    pub publish_ingress_status: Lenient<bool>,
    /// `ingressNginxConfigMap` names the ConfigMap of ingress-nginx, whose guards and defaults then apply to the fleet's
    /// Ingresses. Write `{}` if there is none.
    pub ingress_nginx_config_map: Lenient<OptionalRef>,

    /// `service` describes the fleet's Kubernetes Service and the ports on which its Envoys listen. A managed fleet
    /// needs it.
    pub service: Lenient<FleetService>,
    /// `ipFamily` sets the IP version of the fleet's listeners, probes, Service, DNS lookups and endpoints. It is
    /// `IPv4` (the default), `IPv6` or `DualStack`, which prefers IPv4 backends.
    pub ip_family: Lenient<IpFamily>,
    /// `accesslog` turns on an access log on Envoy's stdout. By default, no access log is written.
    pub accesslog: Lenient<AccessLog>,
    /// `paths` controls how Envoy normalises a request's path before matching it.
    pub paths: Lenient<PathHandling>,
    /// `routeTables` chooses the layout of Envoy's route configuration. `Shared` serves one route table for all hosts.
    /// `PerHost` serves one for each host, which makes a route change cheaper for Envoy but takes more memory. Without
    /// this field, a fleet switches to `PerHost` at 200 hosts, on each Envoy that supports the switch.
    pub route_tables: Lenient<RouteTables>,
    /// `tls` sets the fleet's certificates, TLS parameters, HTTPS redirects and client certificate validation. Every
    /// port carries both HTTP and HTTPS.
    pub tls: Lenient<Tls>,
    /// `controlPlane` sets how the fleet's Envoys reach fleetgate and authenticate to it.
    pub control_plane: Lenient<ControlPlane>,
    /// `external` declares the address that clients use when an Ingress, a CDN or a load balancer that remaps ports is
    /// in front of the fleet. Redirects and the URLs in the status use that address.
    pub external: Lenient<External>,
    /// `front` describes the proxies or the load balancer in front of the fleet, so that Envoy learns the client's
    /// address and scheme from them. By default, Envoy trusts no proxy.
    pub front: Lenient<Front>,
    /// `rateLimitService` locates Envoy's rate limit service, which counts the requests of rate limits with
    /// `scope: Fleet`. It speaks plaintext gRPC, usually on port 8081. The field has exactly one of `service` and `host`.
    /// By default, the fleet has no such service.
    pub rate_limit_service: Lenient<RateLimitService>,
    /// `rollout` gives each edit of a route, a policy or the fleet's settings to a few Envoys first, and rolls it back if it
    /// harms requests. By default, every Envoy gets an edit at once.
    pub rollout: Lenient<super::rollout::Rollout>,
    /// `upgradeOrder` places a managed fleet in the order in which an upgrade of fleetgate replaces pods. A fleet waits until
    /// all fleets with a lower number are ready. The default is 0.
    pub upgrade_order: Lenient<i64>,
    /// `connections` sets the timeouts, limits and retries of connections from clients and to backends. A duration is
    /// written like `500ms`, `30s` or `1h30m`.
    pub connections: Lenient<Connections>,
    /// `telemetry` configures the metrics and traces of the fleet's Envoys.
    pub telemetry: Lenient<Telemetry>,
    /// `tunnel` makes the fleet a hub or a site of reverse tunnels. A hub sets only `acceptPort`, and a site sets
    /// `hub`, `host` and `port`. Tunnels need the feature gate `ReverseTunnel` and Envoy 1.40 or later.
    pub tunnel: Lenient<Tunnel>,

    /// When `managed` is true, the default, fleetgate creates the fleet's Service and its Deployment or DaemonSet. Set
    /// it to false to run the Envoys yourself. A fleet that is served from files is never managed.
    pub managed: Lenient<bool>,
    /// When `template` is true, this resource is not a fleet. It only holds settings for the Gateways whose
    /// `parametersRef` names it. The default is false.
    pub template: Lenient<bool>,
    /// `image` is the Envoy image of a managed fleet, of version 1.36 or later. The default is the value of fleetgate's
    /// `--envoy-image` flag.
    pub image: Lenient<String>,
    /// `size` is the number of Envoy pods of a managed fleet, at least 1. It excludes `autoscaling` and `daemonSet`.
    /// Without any of the three, a new fleet has one pod, and an autoscaler of your own may change that number.
    #[schemars(range(min = 1))]
    pub size: Lenient<i32>,
    /// `autoscaling` gives a managed fleet a HorizontalPodAutoscaler, in place of `size`. It needs a CPU request in
    /// `resources`.
    pub autoscaling: Lenient<Autoscaling>,
    /// `daemonSet` runs one pod of a managed fleet on each node, in place of a Deployment. Only a fleet in a namespace
    /// that `--operator-namespaces` lists may set it, so without that flag none may.
    pub daemon_set: Lenient<DaemonSet>,
    /// `sidecar` configures fleetgate's own container in the pods of a managed fleet. The pods have that container only
    /// if fleetgate runs with `--validator-image`, which the chart sets.
    pub sidecar: Lenient<Sidecar>,
    /// `podPatch` has the `metadata` and the `spec` of a pod, and is merged into the pods of a managed fleet as by
    /// `kubectl patch`. Unless `--operator-namespaces` lists the fleet's namespace, the patch may only have fields that
    /// grant no rights.
    #[schemars(with = "Opaque")]
    pub pod_patch: Lenient<PodTemplateSpec>,
    /// `servicePatch` has the `metadata` and the `spec` of a Service, and is merged into the Service of a managed fleet.
    /// Unless `--operator-namespaces` lists the fleet's namespace, the patch may only have fields that grant no rights.
    #[schemars(with = "Opaque")]
    pub service_patch: Lenient<ServicePatch>,
    /// `annotations` are added to the pods of a managed fleet.
    pub annotations: Lenient<BTreeMap<String, String>>,
    /// `resources` holds the Kubernetes resource requests and limits of a managed fleet's Envoy container. With a CPU
    /// limit, Envoy runs one worker for each CPU of it, rounded up.
    pub resources: Lenient<ResourceRequirements>,
    /// `nodeSelector` is copied to the pods of a managed fleet.
    pub node_selector: Lenient<BTreeMap<String, String>>,
    /// `affinity` holds Kubernetes affinity rules, which are copied to the pods of a managed fleet.
    pub affinity: Lenient<Affinity>,
    /// `tolerations` lists Kubernetes tolerations, which are copied to the pods of a managed fleet.
    pub tolerations: Lenient<Vec<Toleration>>,
    /// `terminationGracePeriodSeconds` is how long a pod of a managed fleet may take to stop. Envoy drains for all but
    /// the last 5 seconds of that time. The default is 30.
    #[schemars(range(min = 0))]
    pub termination_grace_period_seconds: Lenient<i64>,
    /// `agent` configured the mocking sidecar of Kusk 1.0. It has no effect, and causes a warning.
    pub agent: Option<Opaque>,
}

/// This reference names a ConfigMap or, if it is empty, says that there is none.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OptionalRef {
    /// `name` is the name of the ConfigMap.
    pub name: Option<String>,
    /// `namespace` is the namespace of the ConfigMap. The default is the fleet's own.
    pub namespace: Option<String>,
}

/// Host ownership decides whether routes of different namespaces may share a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum HostOwnership {
    #[default]
    Shared,
    Namespace,
}

/// These fields describe a fleet's Kubernetes Service.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetService {
    /// `type` is the type of a managed fleet's Service: `ClusterIP` (the default), `NodePort` or `LoadBalancer`.
    pub r#type: Lenient<ServiceType>,
    /// `ports` lists the Service's ports, as in a Kubernetes Service. Envoy listens on each distinct numeric
    /// `targetPort`, and on 8080 for a named or absent one. A managed fleet needs at least one port. Any other fleet
    /// listens on 8080 by default.
    pub ports: Lenient<Vec<ServicePort>>,
    /// `annotations` are added to the Service of a managed fleet.
    pub annotations: Lenient<BTreeMap<String, String>>,
    /// `loadBalancerIP` requests a static address for the Service. It applies only to the type `LoadBalancer`.
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Lenient<String>,
    /// `externalTrafficPolicy` is copied to a Service of the type `NodePort` or `LoadBalancer`. It is `Cluster`
    /// (Kubernetes' default) or `Local`.
    pub external_traffic_policy: Lenient<ExternalTrafficPolicy>,
}

/// A fleet's Service has one of these Kubernetes Service types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

/// The external traffic policy decides whether a node may forward traffic to pods on other nodes.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
pub enum ExternalTrafficPolicy {
    Cluster,
    Local,
}

/// The IP family selects the IP versions that a fleet uses.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum IpFamily {
    IPv4,
    IPv6,
    DualStack,
}

/// These fields configure a fleet's access log.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct AccessLog {
    /// `format` is `text` or `json`, and selects `text_template` or `json_template` accordingly.
    pub format: LogSyntax,
    /// `text_template` is the Envoy format string of a text log. It is used as is, so end it with a newline. The
    /// default is one line of 24 values.
    #[serde(default)]
    pub text_template: String,
    /// `json_template` maps each key of a JSON log entry to an Envoy format string. It replaces the whole default,
    /// which has the same 24 values as the text log.
    #[serde(default)]
    pub json_template: BTreeMap<String, String>,
}

/// An access log is written either as text or as JSON.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogSyntax {
    Text,
    Json,
}

/// These fields control how a request's path is normalised.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PathHandling {
    /// When `mergeSlashes` is true, the default, Envoy turns `//` in a path into `/`.
    pub merge_slashes: Option<bool>,
    /// `escapedSlashes` decides what happens to `%2F` in a path. `Keep`, the default, leaves it as it is, `Reject`
    /// answers 400, and `Unescape` turns it into `/`.
    pub escaped_slashes: Option<EscapedSlashes>,
}

/// Envoy takes one of these actions on a path that contains `%2F`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum EscapedSlashes {
    Keep,
    Reject,
    Unescape,
}

/// A fleet's routes are served either in one route table or in one for each host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum RouteTables {
    Shared,
    PerHost,
}

/// These fields configure how a fleet terminates TLS.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    /// `tlsSecrets` lists Secrets with the entries `tls.crt` and `tls.key`. Each Secret serves the DNS names of its
    /// certificate, and SNI chooses among them.
    pub tls_secrets: Lenient<Vec<Lenient<TlsSecret>>>,
    /// `defaultCertificate` names the Secret whose certificate serves clients that send no SNI, or a name that no other
    /// certificate has. By default, Envoy closes their connections.
    pub default_certificate: Lenient<ObjectRef>,
    /// `cipherSuites` lists the cipher suites for TLS 1.2 and older by Envoy's names, such as
    /// `ECDHE-RSA-AES128-GCM-SHA256`. The default is Envoy's own list.
    pub cipher_suites: Lenient<Vec<String>>,
    /// `tlsMinimumProtocolVersion` is the oldest TLS version that clients may use: `TLSv1_0`, `TLSv1_1`, `TLSv1_2` or
    /// `TLSv1_3`. The default, also written `TLS_AUTO`, is `TLSv1_2`.
    pub tls_minimum_protocol_version: Lenient<String>,
    /// `tlsMaximumProtocolVersion` is the newest TLS version that clients may use: `TLSv1_0`, `TLSv1_1`, `TLSv1_2` or
    /// `TLSv1_3`. The default, also written `TLS_AUTO`, is `TLSv1_3`.
    pub tls_maximum_protocol_version: Lenient<String>,
    /// When `httpsRedirect` is true, plain HTTP requests get a 301 to HTTPS on every host that has a route. The default
    /// is false.
    pub https_redirect: Lenient<bool>,
    /// `https_redirect_hosts` lists the hosts whose plain HTTP requests are redirected to HTTPS. Each is an entry of a
    /// route's `hosts` as it is written there, or an exact name that a route's wildcard serves.
    #[serde(rename = "https_redirect_hosts")]
    pub https_redirect_hosts: Lenient<Vec<String>>,
    /// `clientValidation` makes Envoy verify client certificates on every host of the fleet. By default, Envoy asks for
    /// none.
    pub client_validation: Lenient<ClientValidation>,
}

/// Each entry names a Secret that holds a certificate and its key.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsSecret {
    /// `secretRef` is the name of the Secret.
    pub secret_ref: String,
    /// `namespace` is the namespace of the Secret.
    pub namespace: String,
}

/// These fields configure the verification of client certificates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientValidation {
    /// `caSecret` names a Secret whose entry `ca.crt` holds the authorities that may issue client certificates.
    pub ca_secret: ObjectRef,
    /// When `required` is true, the default, every client must present a certificate. When it is false, a client may
    /// connect without one.
    pub required: Option<bool>,
    /// `allowedSubjectAltNames` lists DNS names, URIs, e-mail addresses or IP addresses, one of which a client's
    /// certificate must have. By default, any name is accepted.
    #[serde(default)]
    pub allowed_subject_alt_names: Vec<String>,
}

/// These fields declare the address at which clients reach a fleet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// `hostname` is the DNS name or IP address in the status's URLs, and in the redirects of routes for the host `*`.
    /// The default is the Service's address.
    pub hostname: Option<String>,
    /// `httpPort` is the port that clients use for HTTP, from 1 to 65535. The default is 80 for a `ClusterIP` Service,
    /// and otherwise the Service's own HTTP port.
    #[schemars(range(min = 1, max = 65535))]
    pub http_port: Option<i64>,
    /// `httpsPort` is the port that clients use for HTTPS, from 1 to 65535. The default is 443 for a `ClusterIP`
    /// Service, and otherwise the Service's own HTTPS port.
    #[schemars(range(min = 1, max = 65535))]
    pub https_port: Option<i64>,
}

/// These fields describe the proxies or the load balancer in front of a fleet.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Front {
    /// `trustedHops` is the number of HTTP proxies in front of the fleet, from 0 to 255. Above 0, Envoy trusts their
    /// `X-Forwarded-*`, `Forwarded` and `X-Real-IP` headers. With 0, the default, it removes those headers.
    pub trusted_hops: u8,
    /// `trustedCIDRs` lists the addresses of the proxies in front of the fleet, in place of `trustedHops`. Envoy reads
    /// `X-Forwarded-For` only on a connection from one of them, and takes its last address that is not one of theirs as
    /// the client's.
    #[serde(rename = "trustedCIDRs")]
    pub trusted_cidrs: Vec<String>,
    /// When `proxyProtocol` is true, every connection must start with a PROXY protocol header of version 1 or 2. The
    /// default is false.
    pub proxy_protocol: bool,
    /// `endsTlsOn` lists the `targetPort`s to which a load balancer forwards in plaintext after terminating TLS.
    /// Requests on these ports count as HTTPS.
    pub ends_tls_on: Vec<i64>,
    /// Set `trustsCurrentUser` to true if the proxy in front authenticates users, so that its `x-current-user` header
    /// reaches the backends. By default, Envoy removes that header.
    pub trusts_current_user: bool,
}

/// These fields make a fleet a hub or a site of reverse tunnels.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.acceptPort) ? !(has(self.hub) || has(self.host) || has(self.port)) : has(self.hub) && has(self.host) && has(self.port)",
    "message": "a hub has only `acceptPort`, and a site has `hub`, `host` and `port`",
}]))]
pub struct Tunnel {
    /// `acceptPort` makes the fleet a hub, whose Envoys accept the sites' tunnels on this port, from 1 to 65535. The
    /// port is added to a managed fleet's Service.
    #[schemars(range(min = 1, max = 65535))]
    pub accept_port: Option<i64>,
    /// `hub` makes the fleet a site, and names the EnvoyFleet to which it opens tunnels.
    pub hub: Option<ObjectRef>,
    /// `host` is the DNS name or IP address at which a site reaches its hub.
    #[schemars(length(min = 1, max = 253))]
    pub host: Option<String>,
    /// `port` is the port that a site dials, from 1 to 65535. It must lead to the hub's `acceptPort`.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
}

/// These fields configure the metrics and traces of a fleet's Envoys.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Telemetry {
    /// `metricsPort` is a port, from 1 to 65535, on which each Envoy serves only its Prometheus metrics. The port is
    /// set in the bootstrap, so a change needs a restart. By default, no metrics are served.
    #[schemars(range(min = 1, max = 65535))]
    pub metrics_port: Lenient<i64>,
    /// When `routeStats` is true, Envoy counts and times the requests of each route. Each route then costs every Envoy
    /// memory, and a change of this field drains connections. The default is false.
    pub route_stats: Lenient<bool>,
    /// When `reports` is true, each Envoy tells fleetgate about its requests and the health of its endpoints, which
    /// `status`, `explain`, `tail` and the console show. A fleet with a `rollout` reports its requests in any case. A
    /// change drains the fleet's connections, and changes the bootstrap. The default is true.
    pub reports: Lenient<bool>,
    /// `tracing` sends traces to an OpenTelemetry collector. A change drains the fleet's connections. By default,
    /// tracing is off.
    pub tracing: Lenient<Tracing>,
}

/// These fields configure OpenTelemetry tracing.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tracing {
    /// `collector` is the collector's OTLP endpoint for plaintext gRPC, usually on port 4317. It has exactly one of
    /// `service` and `host`.
    pub collector: Collector,
    /// `samplingPercent` is the percentage of requests to trace, from 0 to 100, among those whose `traceparent` header
    /// carries no sampling decision. The default is 100.
    #[schemars(range(min = 0, max = 100))]
    pub sampling_percent: Option<f64>,
    /// `serviceName` is the service name in the traces. The default is the fleet's id, `<name>.<namespace>`.
    pub service_name: Option<String>,
}

/// These fields locate an OpenTelemetry collector.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.service) != has(self.host)", "message": "give exactly one of `service` and `host`"},
]))]
pub struct Collector {
    /// `service` names the collector's Kubernetes Service.
    pub service: Option<ServiceUpstream>,
    /// `host` gives the collector's DNS name or IP address, and its port.
    pub host: Option<HostUpstream>,
}

/// These fields locate a rate limit service. They need exactly one of `service` and `host`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct RateLimitService {
    /// `service` names the rate limit service's Kubernetes Service.
    pub service: Option<ServiceUpstream>,
    /// `host` gives the rate limit service's DNS name or IP address, and its port.
    pub host: Option<HostUpstream>,
    /// `timeout` is how long a request waits for the service before its limit's `onFailure` applies, up to `10s`. The
    /// default is `250ms`.
    pub timeout: Option<String>,
}

/// These fields set how a fleet's Envoys reach fleetgate.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    /// `host` is the DNS name or IP address of fleetgate in this fleet's bootstrap. The default is the xDS host that
    /// other fleets use.
    #[schemars(
        length(min = 1, max = 253),
        regex(pattern = r"^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$")
    )]
    pub host: Option<String>,
    /// `port` is fleetgate's xDS port in this fleet's bootstrap, from 1 to 65535. The default is the xDS port that
    /// other fleets use.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i64>,
    /// `caBundle` holds the certificate authorities that the fleet's Envoys trust for xDS, as PEM or as base64-encoded
    /// PEM. The default is fleetgate's own authority.
    pub ca_bundle: Option<String>,
    /// `authentications` lists the methods by which an Envoy may prove that it belongs to the fleet: `mtls`, `token` or
    /// both. The default is `mtls`. Tokens work only in a cluster.
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub authentications: Option<Vec<Authentication>>,
}

/// An Envoy authenticates with a client certificate (`mtls`) or with a token (`token`).
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Authentication {
    Mtls,
    Token,
}
