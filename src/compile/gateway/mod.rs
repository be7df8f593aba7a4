//! Gateway API.

mod filters;
mod listener;
mod matches;
mod parent;
mod policy;
mod route;

pub use listener::{Listener, Namespaces, Protocol};
pub use parent::{Class, Gateway, ListenerSet, owner_of};
pub use policy::TlsPolicy;
pub use route::{ParentRef, route};

use serde_json::Value;

use crate::{
    model::{Host, Invalid, Name, invalid, is_dns_label},
    resources::{FieldPath, Key, Kind, Object, Reason, Refusal},
    text::{listed, quoted},
};

/// A refusal, with the reason that Gateway API's status has for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub code: &'static str,
    pub refusal: Refusal,
}

impl Fault {
    pub fn new(code: &'static str, reason: Reason, at: impl Into<FieldPath>, message: impl Into<String>) -> Self {
        Self { code, refusal: Refusal::new(reason, at, message) }
    }
}

#[derive(Clone, Debug)]
pub struct Reference {
    /// Or why it can name nothing that is of use here.
    pub target: Result<Key, String>,
    pub at: FieldPath,
}

/// A reference as it is written.
struct Pointer<'a> {
    group: Option<&'a str>,
    kind: Option<&'a str>,
    namespace: &'a str,
    name: &'a str,
}

impl Pointer<'_> {
    /// The first of `kinds` is the default.
    fn among(&self, kinds: &[Kind], at: FieldPath) -> Reference {
        let (group, kind) = (self.group.unwrap_or(kinds[0].group()), self.kind.unwrap_or(kinds[0].as_str()));
        let target = match kinds.iter().find(|it| (it.group(), it.as_str()) == (group, kind)) {
            Some(kind)
                if is_dns_label(self.namespace) && self.name.len() <= 253 && self.name.split('.').all(is_dns_label) =>
            {
                Ok(Key { kind: *kind, name: Name::new(self.namespace, self.name) })
            }
            Some(_) => Err(format!(
                "{} cannot be the name of an object; correct it",
                quoted(&format!("{}/{}", self.namespace, self.name))
            )),
            None => Err(format!(
                "{} of {} cannot be named here; use {} of {}",
                quoted(kind),
                shown_group(group),
                listed(kinds.iter().map(|it| it.as_str()), "or"),
                shown_group(kinds[0].group())
            )),
        };
        Reference { target, at }
    }
}

/// For what must be known of a resource even if it cannot be decoded.
fn spec_of(object: &Object) -> Value {
    serde_json::from_str::<Value>(&object.content)
        .ok()
        .and_then(|mut it| Some(it.get_mut("spec")?.take()))
        .filter(Value::is_object)
        .unwrap_or_default()
}

/// A name, or `*.` and a name.
fn hostname(text: &str) -> Result<Host, Invalid> {
    if text.strip_prefix("*.").unwrap_or(text).contains(['*', ':']) {
        return invalid!(
            "{} is not a host name; write one without a port, and with `*.` only at its start",
            quoted(text)
        );
    }
    text.parse()
}

fn exact_hostname(text: &str) -> Result<Host, Invalid> {
    if text.contains('*') { invalid!("{} holds a wildcard; name one host", quoted(text)) } else { text.parse() }
}

fn shown_group(group: &str) -> String {
    if group.is_empty() { "the core group".to_owned() } else { format!("the group {}", quoted(group)) }
}
