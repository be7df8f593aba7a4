//! The routing model. Parsing is the only way to build its values, so rendering checks nothing.
//! It knows neither Envoy's API nor Kubernetes'.

pub mod arm;
mod auth;
mod backend;
mod connections;
mod door;
pub mod escapes;
mod fleet;
mod forwarding;
mod host;
mod log_format;
mod matching;
mod mock;
mod name;
mod policy;
mod redirect;
mod regex;
mod relay;
pub mod request_rules;
mod rule;
mod scope;
mod secret;
mod selector;
mod server_address;
mod subject;
mod template;
mod tls;
mod tunnel;
mod upstream;

pub use arm::{Guard, GuardAnswer, HeaderTest};
pub use auth::{Auth, Authorizer, CookieNames, Endpoint, JwtProvider, Login, TokenCookies};
pub use backend::{Backend, Discovery, Port};
pub use connections::{Connections, Overload, TcpKeepalive, UpstreamConnections};
pub use door::{Door, DoorUse, Doors, PeerCheck, Secure};
pub use fleet::{
    AccessLog, Authentications, EscapedSlashes, FleetSettings, Front, IpFamily, Listening, PublicAddress,
    RouteSettings, TableLayout, Telemetry, Tracing, ValidatorPlace,
};
pub use forwarding::TrustedHeaders;
pub use host::{DnsName, Host};
pub use log_format::LogFormat;
pub use matching::{Method, PathMatch, Token};
pub use mock::{Mock, MockAnswer};
pub use name::{FleetId, Name, is_dns_label};
pub use policy::{Cors, Policy, RateLimit, Validation};
pub use redirect::{Redirect, RedirectPath, RedirectStatus, Scheme};
pub use regex::{Regex, Rewrite};
pub use relay::{Condition, Edits, HeaderEdits, Mirror, Refinement, Relay, Retry, Share, ValueMatch};
pub use rule::{Action, ApiPath, Forward, Rule, Target};
pub use scope::{Exclusion, Scope};
pub use secret::{SecretBytes, SecretUse};
pub use selector::{Labels, Requirement, Selector};
pub use server_address::ServerAddress;
pub use subject::{Incarnations, Subject};
pub use template::{Accepts, Template};
pub use tls::{
    Certificate, ClientCheck, ClientValidation, Guards, Handshake, KeyAlgorithm, Termination, TlsSettings, TlsVersion,
    Zone,
};
pub use tunnel::{Tunnel, TunnelEnd, TunnelRole};
pub use upstream::{Upstream, UpstreamTls, Way};

/// Why a text is not a value of the model: the cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Builds an [`Invalid`] result from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { Err($crate::model::Invalid(format!($($message)*))) };
}
pub(crate) use invalid;
