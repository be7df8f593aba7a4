//! Names of resources and fleets.

use std::{cell::RefCell, fmt, str::FromStr, sync::Arc};

use super::{
    invalid::{Invalid, invalid},
    text::quoted,
};

/// A namespaced name. Names sort by namespace and then by name, which is the order that breaks ties in conflicts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        thread_local! {
            /// Consecutive names usually have the same namespace, so they share one allocation of it.
            static LAST: RefCell<Arc<str>> = RefCell::default();
        }
        let namespace = LAST.with_borrow_mut(|last| {
            if **last != *namespace {
                *last = namespace.into();
            }
            last.clone()
        });
        Self { namespace, name: name.into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The id of a fleet, written `<name>.<namespace>`. An Envoy states it in `node.cluster`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FleetId(pub Name);

impl FleetId {
    /// Formats the fleet as a route names it in `spec.fleet`.
    pub fn as_reference(&self) -> String {
        format!("{{name: {}, namespace: {}}}", self.0.name, self.0.namespace)
    }
}

impl fmt::Display for FleetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.name, self.0.namespace)
    }
}

impl FromStr for FleetId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A name may hold dots; a namespace may not.
        match text.rsplit_once('.') {
            Some((name, namespace)) if text.split('.').all(is_dns_label) => Ok(Self(Name::new(namespace, name))),
            _ => invalid!("{} is not a fleet id; write `<name>.<namespace>`, such as `edge.default`", quoted(text)),
        }
    }
}

/// Applies Kubernetes' rule for a namespace and for each dot-separated part of a name, without the limit on length.
pub fn is_dns_label(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
