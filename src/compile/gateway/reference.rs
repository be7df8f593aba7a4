//! References from Gateway API resources to other objects.

use crate::{
    api::{FieldPath, Findings, Key, Kind, Reason},
    common::{
        Name, is_dns_label,
        text::{listed, quoted},
    },
    ir::{Backend, Port, Upstream},
};

pub fn upstream(backend: &WrittenRef, port: Option<i32>, at: FieldPath, findings: &mut Findings) -> Option<Upstream> {
    let service = backend
        .to_one_of(&[Kind::Service], at.clone())
        .target
        .map_err(|message| findings.refuse(Reason::InvalidKind, at.clone(), message))
        .ok()?;
    let Some(port) = port.and_then(|port| Port::new(port).ok()) else {
        findings.refuse(
            Reason::BackendNotFound,
            at.key("port"),
            "a reference to a Service needs a valid port; set `port` to one of the Service's ports",
        );
        return None;
    };
    Some(Backend::Service(service.name, port).into())
}

#[derive(Clone, Debug)]
pub struct Reference {
    /// The error explains why the reference cannot name an object that is usable here.
    pub target: Result<Key, String>,
    pub at: FieldPath,
}

/// A reference as it is written.
pub struct WrittenRef<'a> {
    pub group: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl WrittenRef<'_> {
    /// Checks that the reference names an object of one of `kinds`. The first of them supplies the default group and
    /// kind.
    pub fn to_one_of(&self, kinds: &[Kind], at: FieldPath) -> Reference {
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
                "{} of {} cannot be referenced here; use {} of {}",
                quoted(kind),
                shown_group(group),
                listed(kinds.iter().map(|it| it.as_str()), "or"),
                shown_group(kinds[0].group())
            )),
        };
        Reference { target, at }
    }
}

pub fn shown_group(group: &str) -> String {
    if group.is_empty() { "the core group".to_owned() } else { format!("the group {}", quoted(group)) }
}
