//! This module defines Ingress and IngressClass. An Ingress is decoded path by path, so a mistake in one path leaves the
//! others readable.

pub use k8s_openapi::api::networking::v1::{IngressBackend, IngressClassSpec, IngressTLS};
use serde::Deserialize;

use super::{Kind, Lenient};
use crate::common::text::closest;

pub const CONTROLLER: &str = "fleetgate.dev/ingress-controller";
pub const NGINX_PREFIX: &str = "nginx.ingress.kubernetes.io/";
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
pub const DEFAULT_CLASS_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";
pub const IGNORE_ANNOTATION: &str = "fleetgate.dev/ignore-annotations";

fn prefix(annotation: &str) -> &str {
    annotation.split('/').next().unwrap_or_default()
}

/// Tells whether the prefix is ingress-nginx's, or may be a mistake for it.
pub fn resembles_nginx(annotation: &str) -> bool {
    closest(prefix(annotation), ["nginx.ingress.kubernetes.io", "ingress.kubernetes.io"]).is_some()
}

/// Tells whether the annotation is meant for another controller of Ingresses, where it may be a guard.
pub fn is_of_another_controller(annotation: &str) -> bool {
    let (prefix, others) =
        (prefix(annotation), ["nginx.org", "nginx.com", "konghq.com", "haproxy.org", "projectcontour.io"]);
    annotation.contains('/') && (prefix.contains("ingress") || others.contains(&prefix)) && !resembles_nginx(annotation)
}

/// Tells whether an annotation belongs to the form of a resource of this kind. Those of other controllers do, so that
/// they can get a warning. Those for certificates and DNS do, so that `undo` gives them back.
pub fn is_read(kind: Kind, annotation: &str) -> bool {
    match kind {
        Kind::Ingress => {
            [CLASS_ANNOTATION, IGNORE_ANNOTATION, "kubernetes.io/tls-acme"].contains(&annotation)
                || ["cert-manager.io", "acme.cert-manager.io", "external-dns.alpha.kubernetes.io"]
                    .contains(&prefix(annotation))
                || resembles_nginx(annotation)
                || is_of_another_controller(annotation)
        }
        Kind::IngressClass => annotation == DEFAULT_CLASS_ANNOTATION,
        _ => false,
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub ingress_class_name: Lenient<String>,
    pub default_backend: Lenient<IngressBackend>,
    pub tls: Lenient<Vec<Lenient<IngressTLS>>>,
    pub rules: Lenient<Vec<Lenient<IngressRule>>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IngressRule {
    pub host: Lenient<String>,
    pub http: Lenient<HttpRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct HttpRule {
    pub paths: Lenient<Vec<Lenient<IngressPath>>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressPath {
    pub path: Lenient<String>,
    pub path_type: Lenient<PathType>,
    pub backend: Lenient<IngressBackend>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PathType {
    Exact,
    Prefix,
    #[default]
    ImplementationSpecific,
}
