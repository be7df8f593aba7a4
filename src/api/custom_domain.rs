//! This module defines `CustomDomain`. Its doc comments become the descriptions in the CRD, in docs/reference and in
//! the JSON Schema.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Lenient, fleet::ClientValidation, object_ref::ObjectRef};

/// A CustomDomain serves a domain with its certificate, on a dedicated fleet or on an existing one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["domain", "certificate"]))]
pub struct CustomDomainSpec {
    /// `domain` is a DNS name. The CustomDomain covers that name and all its subdomains.
    pub domain: Lenient<String>,
    /// `certificate` names a Secret with the entries `tls.crt` and `tls.key`.
    pub certificate: Lenient<ObjectRef>,
    /// `fleet` names the EnvoyFleet that serves the domain. By default, fleetgate creates a dedicated fleet for this
    /// domain alone.
    pub fleet: Lenient<ObjectRef>,
    /// `clientValidation` makes Envoy verify client certificates on the names that the domain covers. The default is
    /// the setting of an enclosing CustomDomain, or else that of the fleet.
    pub client_validation: Lenient<ClientValidation>,
    /// When `httpsRedirect` is true, plain HTTP requests for the names that the domain covers are redirected to HTTPS.
    /// The default is false.
    pub https_redirect: Lenient<bool>,
    /// `scope` decides whether the dedicated fleet's load balancer is `External` (the default) or `Internal`.
    /// `Internal` adds the annotations that cloud providers read for an internal load balancer.
    pub scope: Lenient<DomainScope>,
    /// `loadBalancerIP` requests a static address for the dedicated fleet's load balancer.
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Lenient<String>,
    /// `routeSelector` is a Kubernetes label selector. The dedicated fleet admits only routes whose labels match it. By
    /// default, a route may have any labels.
    pub route_selector: Lenient<LabelSelector>,
    /// `namespaceSelector` is a Kubernetes label selector. The dedicated fleet admits only routes from namespaces whose
    /// labels match it. By default, a namespace may have any labels.
    pub namespace_selector: Lenient<LabelSelector>,
}

/// The scope decides whether a dedicated fleet's load balancer is public or internal.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum DomainScope {
    External,
    Internal,
}
