//! What the engine tells an Ingress about the other resources.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use super::ServiceRef;
use crate::{
    api::Refusal,
    common::Name,
    ir::{Backend, Certificate, Port, SecretRef},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceBackend {
    pub service: Name,
    pub port: Port,
    pub cluster_ip: Option<IpAddr>,
    pub wants_http2: bool,
}

impl ServiceBackend {
    pub fn backend(&self) -> Backend {
        Backend::Service(self.service.clone(), self.port)
    }
}

/// Each lookup makes the Ingress depend on what it looked up. A refusal has no field yet.
pub trait Surroundings {
    fn service(&mut self, service: &ServiceRef) -> Result<ServiceBackend, Refusal>;

    fn has_endpoints(&mut self, backend: &ServiceBackend) -> bool;

    /// Checks that Envoy may call the server of a URL.
    fn permit(&mut self, backend: &Backend) -> Result<(), Refusal>;

    fn check_secret(&mut self, secret: &SecretRef) -> Result<(), Refusal>;

    /// Returns the certificate to serve, which may be the Secret's last good one, and what is wrong with the Secret.
    fn certificate(&mut self, secret: &Name) -> (Option<Arc<Certificate>>, Option<Refusal>);

    /// `is_of_fleet` tells that the fleet's ConfigMap names this one, so that the Ingress needs no grant for it.
    fn config_map(&mut self, name: &Name, is_of_fleet: bool) -> Result<BTreeMap<String, String>, Refusal>;
}
