//! Compiles Gateway API resources.

mod external_auth;
mod filters;
mod listener;
mod matches;
mod parent;
mod policy;
mod reference;
mod route;
mod session;

pub(super) use filters::cors;
pub use listener::{Listener, ListenerKey, Namespaces, Protocol, ProtocolFamily};
pub use parent::{Gateway, GatewayClass, ListenerSet, owner_of};
pub use policy::BackendTlsPolicy;
pub use reference::Reference;
pub use route::route;
use serde_json::Value;

use crate::{
    api::Object,
    common::{Invalid, invalid, text::quoted},
    ir::Host,
};

/// Returns the raw `spec`, for the fields that are needed even if the resource cannot be decoded.
pub(super) fn spec_of(object: &Object) -> Value {
    serde_json::from_str::<Value>(&object.content)
        .ok()
        .and_then(|mut it| Some(it.get_mut("spec")?.take()))
        .filter(Value::is_object)
        .unwrap_or_default()
}

/// Parses a Gateway API hostname, which is a DNS name that may start with `*.`.
pub(super) fn hostname(text: &str) -> Result<Host, Invalid> {
    if text.strip_prefix("*.").unwrap_or(text).contains(['*', ':']) {
        return invalid!(
            "{} is not a host name; write one without a port, and with `*.` only at its start",
            quoted(text)
        );
    }
    text.parse()
}

pub(super) fn exact_hostname(text: &str) -> Result<Host, Invalid> {
    if text.contains('*') { invalid!("{} holds a wildcard; name one host", quoted(text)) } else { text.parse() }
}
