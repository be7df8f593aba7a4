//! A backend and the way to speak to it: what Envoy calls a cluster.

use std::sync::Arc;

use super::{Backend, SecretRef};
use crate::common::FleetId;

/// Orders by backend first, with the plain way first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream {
    pub backend: Backend,
    /// `None` leaves it to the Service's `appProtocol`.
    pub is_http2: Option<bool>,
    pub tls: Option<Arc<UpstreamTls>>,
    pub transport: Transport,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Direct,
    /// From a hub, through the tunnel of this site.
    Via(Arc<FleetId>),
    /// From a site, for its hub.
    Exposed,
    /// From the filter that asks an authorizer.
    ToAuthorizer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UpstreamTls {
    /// The DNS name or the IP address that the certificate must have.
    pub server_name: String,
    pub roots: SecretRef,
    /// If there are any, the certificate must have one of these instead. None has a `+`, a `,` or a space.
    pub other_names: Vec<String>,
    /// A [`SecretRef::ClientCertificate`].
    pub client: Option<SecretRef>,
}

impl UpstreamTls {
    pub fn new(server_name: String, roots: SecretRef) -> Self {
        Self { server_name, roots, other_names: Vec::new(), client: None }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        [&self.roots].into_iter().chain(&self.client)
    }
}

impl From<Backend> for Upstream {
    fn from(backend: Backend) -> Self {
        Self { backend, is_http2: None, tls: None, transport: Transport::Direct }
    }
}

impl Upstream {
    /// Streams refuse longer names.
    pub const MAX_CLUSTER_NAME_LEN: usize = 512;

    /// A site lets its hub reach the clusters whose names end in this, and no others.
    pub const EXPOSED_SUFFIX: &str = "+exposed";

    /// Envoy fails a filter's open calls when their cluster changes, so these clusters are apart and never change.
    pub const AUTHORIZER_SUFFIX: &str = "+authorizer";

    pub fn site(&self) -> Option<&FleetId> {
        if let Transport::Via(site) = &self.transport { Some(site) } else { None }
    }

    /// As its site has it. That looks a Service up by DNS, since ours may be another cluster's of the same name.
    pub fn at_site(&self) -> Self {
        let backend = match &self.backend {
            Backend::Service(_, port) => self.backend.host_name().parse().ok().map(|name| Backend::Dns(name, *port)),
            _ => None,
        };
        Self { backend: backend.unwrap_or_else(|| self.backend.clone()), transport: Transport::Exposed, ..self.clone() }
    }

    /// That of the cluster which connects to it, be that a site's.
    pub fn last_cluster_name(&self) -> String {
        if self.site().is_some() { self.at_site().cluster_name() } else { self.cluster_name() }
    }

    /// A hub has one for each site, since each cluster takes connections of the tunnel for itself.
    pub fn cluster_of_site(site: &FleetId) -> String {
        format!("tunnel/{site}")
    }

    /// Kusk's `<dns name>-<port>`, which shows in access logs, and then each setting. So reordering rules
    /// renames nothing, and a change of settings is a new cluster, which is warm before it is used.
    pub fn cluster_name(&self) -> String {
        if let Some(site) = self.site() {
            return Self::cluster_of_site(site);
        }
        let mut name = self.backend.cluster_name();
        if self.is_http2 == Some(true) {
            name += "+h2";
        }
        if let Some(tls) = &self.tls {
            name += &format!("+tls={}", tls.server_name);
            name.extend(tls.roots.stored_in().map(|secret| format!("+ca={secret}")));
            if let SecretRef::Bundle { owner, .. } = &tls.roots {
                name += &format!("+roots={owner}");
            }
            name.extend((!tls.other_names.is_empty()).then(|| format!("+names={}", tls.other_names.join(","))));
            name.extend(tls.client.as_ref().and_then(SecretRef::stored_in).map(|secret| format!("+as={secret}")));
        }
        name + match self.transport {
            Transport::Exposed => Self::EXPOSED_SUFFIX,
            Transport::ToAuthorizer => Self::AUTHORIZER_SUFFIX,
            Transport::Direct | Transport::Via(_) => "",
        }
    }

    /// The upstream's own name, as a `Host` header has it.
    pub fn host_header(&self) -> String {
        let name = self.tls.as_ref().map_or_else(|| self.backend.host_name(), |tls| tls.server_name.clone());
        if name.contains(':') { format!("[{name}]") } else { name }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.tls.iter().flat_map(|tls| tls.secrets())
    }

    pub fn roots(&self) -> Option<&SecretRef> {
        self.tls.as_ref().map(|tls| &tls.roots)
    }
}
