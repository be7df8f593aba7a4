//! The routing model. Parsing is the only way to build its values, so rendering checks nothing.
//! It knows neither Envoy's API nor Kubernetes'.

mod backend;
mod fleet;
mod host;
mod log_format;
mod matching;
mod name;
mod regex;
mod rule;
mod scope;
mod selector;
mod server_address;

pub use backend::{Backend, Discovery, Port};
pub use fleet::{AccessLog, EscapedSlashes, FleetSettings, IpFamily, Listening, TableLayout};
pub use host::{DnsName, Host};
pub use log_format::LogFormat;
pub use matching::{Method, PathMatch, Token};
pub use name::{FleetId, Name, is_dns_label};
pub use regex::{Regex, Rewrite};
pub use rule::{Action, Cors, Forward, Redirect, RedirectPath, RedirectStatus, Rule, Scheme};
pub use scope::{Exclusion, Scope};
pub use selector::{Labels, Requirement, Selector};
pub use server_address::ServerAddress;

/// Why a text is not a value of the model: the cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Builds an [`Invalid`] result from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { Err($crate::model::Invalid(format!($($message)*))) };
}
pub(crate) use invalid;
