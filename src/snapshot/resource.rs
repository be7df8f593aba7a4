//! One encoded Envoy resource, its type and its version.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use ring::digest::{SHA256, digest};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

pub type ResourceName = Arc<str>;

/// The xDS resource types, in the order in which a change is sent: a resource goes before those that refer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceType {
    Cluster,
    Endpoints,
    Secret,
    Listener,
    Routes,
    Scopes,
    /// The configuration of a TCP proxy, which can change without draining its listener, or a connection manager that
    /// many filter chains use.
    Extension,
}

impl ResourceType {
    pub const ALL: [Self; 7] =
        [Self::Cluster, Self::Endpoints, Self::Secret, Self::Listener, Self::Routes, Self::Scopes, Self::Extension];

    pub fn url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
            Self::Scopes => "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration",
            Self::Extension => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
        }
    }

    /// Tells whether clients subscribe to all resources of this type, rather than to names that they found in other
    /// resources.
    pub fn is_listed_whole(self) -> bool {
        !matches!(self, Self::Endpoints | Self::Secret | Self::Routes | Self::Extension)
    }

    pub fn from_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }

    pub fn service(self) -> &'static str {
        match self {
            Self::Cluster => "CDS",
            Self::Endpoints => "EDS",
            Self::Secret => "SDS",
            Self::Listener => "LDS",
            Self::Routes => "RDS",
            Self::Scopes => "SRDS",
            Self::Extension => "ECDS",
        }
    }
}

/// A version is a hash of the content, so it is the same on every replica and after every restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u128);

impl Version {
    /// A version is shown as this many hexadecimal digits.
    pub const TEXT_LEN: usize = 32;

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self)
    }

    /// Adds a member to the version of a set. That version is a sum, so it ignores order, and removing a member is as
    /// cheap as adding one.
    pub fn with(self, member: Self) -> Self {
        Self(self.0.wrapping_add(member.0))
    }

    pub fn without(self, member: Self) -> Self {
        Self(self.0.wrapping_sub(member.0))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, Self::TEXT_LEN)
    }
}

/// One encoded Envoy resource. Its encoding is `head` followed by `bytes`.
#[derive(Clone)]
pub struct Resource {
    pub version: Version,
    /// Thousands of resources may start with the same bytes, which are stored only once.
    pub head: &'static [u8],
    pub bytes: Bytes,
    pub details: Option<Arc<Details>>,
}

/// The facts that the xDS server needs about a resource's content, so that it never has to decode one.
pub enum Details {
    /// Envoy needs these secrets before it can use the cluster.
    Cluster {
        secrets: Vec<ResourceName>,
    },
    Secret(Box<dyn SecretForms>),
}

/// The other forms in which a secret is sent once Envoy has rejected a response that held it.
pub trait SecretForms: Send + Sync {
    fn is_ca_bundle(&self) -> bool;
    /// Encodes the secret with a numbered comment, so that Envoy treats it as new and loads it again.
    fn as_new_version(&self, number: u64) -> Option<Vec<u8>>;
    /// Returns a secret of the same name and type that Envoy is sure to load, and that grants nothing. Envoy cannot be
    /// told to forget a secret, so a bad one is overwritten.
    fn placeholder(&self) -> Option<Resource>;
}

impl Resource {
    pub fn with_head(head: &'static [u8], bytes: Vec<u8>) -> Self {
        let version = Version(xxh3_128_with_seed(&bytes, xxh3_64(head)));
        Self { version, head, bytes: bytes.into_boxed_slice().into(), details: None }
    }

    /// The version of a secret uses SHA-256, because versions are visible and a fast hash could be reversed.
    pub fn of_secret(bytes: Vec<u8>, forms: impl SecretForms + 'static) -> Self {
        let hash = digest(&SHA256, &bytes);
        let version = Version(hash.as_ref().first_chunk().copied().map_or(0, u128::from_be_bytes));
        Self { version, details: Some(Details::Secret(Box::new(forms)).into()), ..bytes.into() }
    }

    pub fn of_cluster(bytes: Vec<u8>, secrets: Vec<ResourceName>) -> Self {
        Self { details: (!secrets.is_empty()).then(|| Details::Cluster { secrets }.into()), ..bytes.into() }
    }

    pub fn secrets_of_cluster(&self) -> &[ResourceName] {
        if let Some(Details::Cluster { secrets }) = self.details.as_deref() { secrets } else { &[] }
    }

    pub fn secret_forms(&self) -> Option<&dyn SecretForms> {
        if let Details::Secret(forms) = self.details.as_deref()? { Some(&**forms) } else { None }
    }

    pub fn is_ca_bundle(&self) -> bool {
        self.secret_forms().is_some_and(SecretForms::is_ca_bundle)
    }

    /// Returns a resource with other content and the same version.
    pub fn with_content(&self, bytes: Vec<u8>) -> Self {
        Self { head: &[], bytes: bytes.into(), ..self.clone() }
    }

    pub fn whole(&self) -> Vec<u8> {
        [self.head, &self.bytes].concat()
    }
}

impl From<Vec<u8>> for Resource {
    fn from(bytes: Vec<u8>) -> Self {
        Self { version: Version(xxh3_128(&bytes)), head: &[], bytes: bytes.into_boxed_slice().into(), details: None }
    }
}

/// The content is not printed, because it may be a secret.
impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version)
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}
