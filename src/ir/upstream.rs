//! An upstream is a backend together with the settings for connecting to it. Envoy calls this a cluster.

use std::sync::Arc;

use super::{Backend, BackendSettings, SecretRef};
use crate::common::FleetId;

/// Upstreams sort by backend. Among those of one backend, the one with default settings comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream {
    pub backend: Backend,
    /// If this is `None`, the Service's `appProtocol` decides.
    pub is_http2: Option<bool>,
    pub tls: Option<Arc<UpstreamTls>>,
    pub transport: Transport,
    /// These settings come from BackendPolicies that target a route. Those of a Service are in its
    /// [`super::Cluster`], whose name they do not change.
    pub route_settings: Option<Arc<RouteBackendSettings>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteBackendSettings {
    /// This hash of the policies' names keeps the cluster apart from that of other routes to the same backend.
    pub id: u64,
    pub settings: BackendSettings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Direct,
    /// A UDP listener sends datagrams to the backend.
    Udp,
    /// A hub reaches the backend through the tunnel of this site.
    Via(Arc<FleetId>),
    /// A site connects to the backend on behalf of its hub.
    Exposed,
    /// The external authorization filter or the rate limit filter connects to the backend.
    ToAuthorizer,
    /// The backend is a [`super::ForwardAuth`] service.
    ToForwardAuth,
    /// The JWT filter fetches keys from the backend.
    ToKeyServer,
    /// The backend gets the copies of a [`super::MirrorRequest`].
    ToMirror,
}

impl Transport {
    /// Envoy fails a filter's open calls when their cluster changes, so these transports have separate clusters that
    /// never change.
    pub const OF_FILTERS: [Self; 4] = [Self::ToAuthorizer, Self::ToForwardAuth, Self::ToKeyServer, Self::ToMirror];

    /// Returns the end of the names of this transport's clusters.
    pub fn suffix(&self) -> &'static str {
        match self {
            Self::Direct | Self::Via(_) => "",
            Self::Exposed => Upstream::EXPOSED_SUFFIX,
            Self::Udp => "+udp",
            Self::ToAuthorizer => "+authorizer",
            Self::ToForwardAuth => "+forward-auth",
            Self::ToKeyServer => "+keys",
            Self::ToMirror => "+mirror",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UpstreamTls {
    /// The backend's certificate must have this DNS name or IP address.
    pub server_name: String,
    /// Without roots, the backend's certificate is not verified. Only an Ingress can ask for that.
    pub roots: Option<SecretRef>,
    /// If this list is not empty, the certificate must have one of its names instead of `server_name`. No name contains
    /// a `+`, a `,` or a space.
    pub other_names: Vec<String>,
    /// Envoy presents this [`SecretRef::ClientCertificate`] to the backend.
    pub client: Option<SecretRef>,
    pub omits_sni: bool,
    pub settings: super::TlsSettings,
    /// A chain may have this many certificates below its root.
    pub max_depth: Option<u32>,
}

impl UpstreamTls {
    pub fn new(server_name: String, roots: SecretRef) -> Self {
        Self { server_name, roots: Some(roots), ..Self::default() }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.roots.iter().chain(&self.client)
    }
}

impl From<Backend> for Upstream {
    fn from(backend: Backend) -> Self {
        Self { backend, is_http2: None, tls: None, transport: Transport::Direct, route_settings: None }
    }
}

impl Upstream {
    /// An xDS stream refuses resource names that are longer than this.
    pub const MAX_CLUSTER_NAME_LEN: usize = 512;

    /// A site lets its hub reach the clusters whose names end in this, and no others.
    pub const EXPOSED_SUFFIX: &str = "+exposed";

    pub fn site(&self) -> Option<&FleetId> {
        if let Transport::Via(site) = &self.transport { Some(site) } else { None }
    }

    /// Returns this upstream as its site sees it. The site looks a Service up by DNS, because the Service that
    /// fleetgate knows by that name may belong to another Kubernetes cluster.
    pub fn at_site(&self) -> Self {
        let backend = match &self.backend {
            Backend::Service(_, port) => self.backend.host_name().parse().ok().map(|name| Backend::Dns(name, *port)),
            _ => None,
        };
        Self { backend: backend.unwrap_or_else(|| self.backend.clone()), transport: Transport::Exposed, ..self.clone() }
    }

    /// Returns the name of the cluster that dials the backend. For a tunnel, this is the remote site's cluster.
    pub fn last_cluster_name(&self) -> String {
        if self.site().is_some() { self.at_site().cluster_name() } else { self.cluster_name() }
    }

    /// Returns the name of the hub's cluster for a site. A hub has only one cluster for each site, because every
    /// cluster takes tunnel connections for its own use.
    pub fn cluster_of_site(site: &FleetId) -> String {
        format!("tunnel/{site}")
    }

    /// Returns the cluster's name, which access logs show: Kusk's `<dns name>-<port>`, followed by each setting. So
    /// reordering rules renames nothing, and a change of settings makes a new cluster, which is warm before it is used.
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
            name.extend(tls.roots.as_ref().and_then(SecretRef::stored_in).map(|secret| format!("+ca={secret}")));
            if let Some(SecretRef::Bundle { owner, .. }) = &tls.roots {
                name += &format!("+roots={owner}");
            }
            name.extend((!tls.other_names.is_empty()).then(|| format!("+names={}", tls.other_names.join(","))));
            name.extend(tls.client.as_ref().and_then(SecretRef::stored_in).map(|secret| format!("+as={secret}")));
            name.extend(
                [tls.roots.is_none().then_some("+unverified"), tls.omits_sni.then_some("+no-sni")]
                    .into_iter()
                    .flatten(),
            );
            if tls.max_depth.is_some() || tls.settings != Default::default() {
                let options = format!("{:?} {:?}", tls.max_depth, tls.settings);
                name += &format!("+options={:08x}", xxhash_rust::xxh3::xxh3_64(options.as_bytes()) >> 32);
            }
        }
        name.extend(self.route_settings.as_ref().map(|it| format!("+policy={:016x}", it.id)));
        name + self.transport.suffix()
    }

    /// Returns the upstream's own name, in the form that a `Host` header needs.
    pub fn host_header(&self) -> String {
        let name = self.tls.as_ref().map_or_else(|| self.backend.host_name(), |tls| tls.server_name.clone());
        if name.contains(':') { format!("[{name}]") } else { name }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.tls.iter().flat_map(|tls| tls.secrets())
    }

    pub fn roots(&self) -> Option<&SecretRef> {
        self.tls.as_ref()?.roots.as_ref()
    }
}
