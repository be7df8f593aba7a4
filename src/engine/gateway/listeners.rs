//! Which of a Gateway's listeners serve, and with what.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    compile::{
        gateway::{Fault, Gateway, Listener, Namespaces, Protocol},
        workload::PROBE_PORT,
    },
    engine::secrets::Secrets,
    model::{Door, DoorUse, Doors, Host, Name, PeerCheck, SecretUse, Secure},
    resources::{Key, Kind, Reason},
    text::quoted,
};

#[derive(Clone, PartialEq)]
pub struct ListenerState {
    pub name: Arc<str>,
    pub door: Door,
    pub kinds: Vec<Kind>,
    pub(super) namespaces: Namespaces,
    pub rejection: Option<Fault>,
    pub unresolved: Option<Fault>,
    /// `None` if the port and the name are not its own.
    pub usage: Option<DoorUse>,
    /// The hostname of another TLS listener on its port that shares some names with it.
    pub overlap: Option<Host>,
}

impl ListenerState {
    pub fn serves(&self) -> bool {
        self.usage.as_ref().is_some_and(|usage| *usage != DoorUse::Shut)
    }
}

pub struct Builder<'a> {
    gateway: &'a Gateway,
    secrets: &'a Secrets,
    pub doors: Doors,
}

impl<'a> Builder<'a> {
    pub fn new(gateway: &'a Gateway, secrets: &'a Secrets) -> Self {
        Self { gateway, secrets, doors: Doors::new() }
    }

    /// Those of earlier calls win a conflict. Within one call, neither does.
    pub fn add(&mut self, owner: &Key, listeners: &[Listener]) -> Vec<ListenerState> {
        let taken =
            |it: &Listener| self.doors.iter().find_map(|(door, usage)| conflict(it, door, *usage != DoorUse::Http));
        let earlier: Vec<_> = listeners.iter().map(|it| taken(it).or_else(|| objection(it))).collect();
        let standing: Vec<_> =
            listeners.iter().zip(&earlier).filter(|(_, fault)| fault.is_none()).map(|(it, _)| it).collect();
        let states = listeners.iter().zip(earlier.iter().cloned()).map(|(listener, fault)| {
            let mut others = standing.iter().filter(|other| other.name != listener.name);
            self.state(
                owner,
                listener,
                fault.or_else(|| others.find_map(|other| conflict(listener, &other.door, other.protocol.is_tls()))),
            )
        });
        let states: Vec<_> = states.collect();
        self.doors.extend(states.iter().filter_map(|state| Some((state.door.clone(), state.usage.clone()?))));
        states
    }

    /// For each TLS listener whose hostname overlaps that of another on its port, the other's hostname.
    pub fn overlaps(&self) -> BTreeMap<Door, Host> {
        let mut overlaps = BTreeMap::new();
        for (door, _) in self.doors.iter().filter(|(_, usage)| **usage != DoorUse::Http) {
            let wider =
                door.hostname.widenings().into_iter().skip(1).map(|hostname| Door { port: door.port, hostname });
            for other in wider.filter(|other| self.doors.contains_key(other)) {
                overlaps.entry(door.clone()).or_insert_with(|| other.hostname.clone());
                overlaps.entry(other).or_insert_with(|| door.hostname.clone());
            }
        }
        overlaps
    }

    fn state(&self, owner: &Key, listener: &Listener, mut rejection: Option<Fault>) -> ListenerState {
        let has_door = rejection.is_none();
        let usage = match listener.protocol {
            Protocol::Https => self.certificates(owner, listener).and_then(|certificates| {
                let check = self.check(&listener.door).inspect_err(|fault| {
                    rejection.get_or_insert(Fault { code: "NoValidCACertificate", ..fault.clone() });
                });
                Ok(DoorUse::Https(Secure { certificates, check: check? }))
            }),
            Protocol::Terminate => self
                .certificates(owner, listener)
                .map(|certificates| DoorUse::Terminate(Secure { certificates, check: None })),
            Protocol::Passthrough => Ok(DoorUse::Passthrough),
            Protocol::Http | Protocol::Other(_) => Ok(DoorUse::Http),
        };
        ListenerState {
            name: listener.name.clone(),
            door: listener.door.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            rejection,
            unresolved: usage
                .clone()
                .err()
                .or(listener.stray_kind.clone())
                .or_else(|| self.certificate_fault(owner, listener)),
            usage: has_door.then(|| usage.unwrap_or(DoorUse::Shut)),
            overlap: None,
        }
    }

    fn certificates(&self, owner: &Key, listener: &Listener) -> Result<Vec<Name>, Fault> {
        if listener.certificates.is_empty() {
            let at = listener.at.key("tls").key("certificateRefs");
            return Err(Fault::new(
                "InvalidCertificateRef",
                Reason::Invalid,
                at,
                "this listener ends TLS; name a Secret",
            ));
        }
        // A reference that fails is left out, so that it does not cost the listener its other certificates.
        let mut names = Vec::new();
        for (name, _) in listener.certificates.iter().flat_map(|it| self.secrets.resolve_certificate(owner, it)) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        if names.is_empty() { self.certificate_fault(owner, listener).map_or(Ok(names), Err) } else { Ok(names) }
    }

    fn certificate_fault(&self, owner: &Key, listener: &Listener) -> Option<Fault> {
        let ends_tls = matches!(listener.protocol, Protocol::Https | Protocol::Terminate);
        let mut references = listener.certificates.iter().filter(|_| ends_tls);
        references.find_map(|it| self.secrets.resolve_certificate(owner, it).map_or_else(Some, |(_, fault)| fault))
    }

    fn check(&self, door: &Door) -> Result<Option<PeerCheck>, Fault> {
        if self.gateway.lacks_its_check {
            let message =
                "this has changed in a form that is refused, so the HTTPS listeners are closed; correct that form";
            return Err(Fault::new("InvalidCACertificateRef", Reason::Invalid, "spec.tls", message));
        }
        let Some(validation) = self.gateway.validation_on(door.port) else { return Ok(None) };
        if validation.authorities.is_empty() {
            return Err(Fault::new(
                "InvalidCACertificateRef",
                Reason::Invalid,
                validation.at.clone(),
                "no authority is named; add `caCertificateRefs`",
            ));
        }
        let key = &self.gateway.rank().key;
        let value = self.secrets.bundle(key, &validation.authorities, "InvalidCACertificateKind")?;
        let roots = SecretUse::Bundle { owner: format!("gateway:{}:{}", key.name, door.port).into(), value };
        Ok(Some(PeerCheck { roots, is_enforced: validation.is_enforced }))
    }
}

fn objection(listener: &Listener) -> Option<Fault> {
    if let Protocol::Other(name) = &listener.protocol {
        let message = format!("{} is not served; use `HTTP`, `HTTPS` or `TLS`", quoted(name));
        return Some(Fault::new("UnsupportedProtocol", Reason::Unsupported, listener.at.key("protocol"), message));
    }
    let message = format!("{PROBE_PORT} is the pods' probe port; use another");
    (listener.door.port.get() == PROBE_PORT)
        .then(|| Fault::new("PortUnavailable", Reason::Invalid, listener.at.key("port"), message))
}

fn conflict(listener: &Listener, other: &Door, is_other_tls: bool) -> Option<Fault> {
    let (door, protocol) = (&listener.door, &listener.protocol);
    let (code, field, message) = match protocol {
        Protocol::Other(name) if name == "UDP" => return None,
        _ if door.port.unprivileged() != other.port.unprivileged() => return None,
        _ if door.port != other.port => (
            "PortUnavailable",
            "port",
            format!("Envoy would listen on {} for port {} too; use another", door.port.unprivileged(), other.port),
        ),
        _ if matches!(protocol, Protocol::Other(_)) || protocol.is_tls() != is_other_tls => (
            "ProtocolConflict",
            "protocol",
            format!("another listener has port {} with another protocol; use another port", door.port),
        ),
        _ if door == other => (
            "HostnameConflict",
            "hostname",
            format!("another listener has `{}` on port {}; keep one", door.hostname, door.port),
        ),
        _ => return None,
    };
    Some(Fault::new(code, Reason::DomainConflict, listener.at.key(field), message))
}
