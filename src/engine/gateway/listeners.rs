//! Decides which of a Gateway's listeners are accepted, and resolves their certificates and client validation.

use std::{collections::BTreeMap, sync::Arc};

use super::protocol::{ListenerProtocol, ListenerProtocols};
use crate::{
    api::{Key, Kind, Reason, Refusal},
    common::{Name, text::quoted},
    compile::{
        fleet::workload::PROBE_PORT,
        gateway::{Gateway, Listener, ListenerKey, Namespaces, Protocol, ProtocolFamily},
    },
    engine::secrets::Secrets,
    ir::{ClientValidation, ClientValidationMode, DownstreamTls, Host, Port, SecretRef},
};

#[derive(Clone, PartialEq)]
pub struct ListenerState {
    pub name: Arc<str>,
    pub listener_key: ListenerKey,
    pub kinds: Vec<Kind>,
    pub(super) namespaces: Namespaces,
    pub rejection: Option<Refusal>,
    pub unresolved: Option<Refusal>,
    /// This is the protocol that the listener serves. It is `None` if the listener does not get its port and hostname,
    /// because it conflicts with another or its protocol or port cannot be used.
    pub protocol: Option<ListenerProtocol>,
    /// This is the hostname of another TLS listener on the same port that overlaps this listener's hostname.
    pub overlap: Option<Host>,
}

impl ListenerState {
    pub fn serves(&self) -> bool {
        self.protocol.as_ref().is_some_and(|protocol| *protocol != ListenerProtocol::Closed)
    }
}

pub struct Builder<'a> {
    gateway: &'a Gateway,
    secrets: &'a Secrets,
    pub protocols: ListenerProtocols,
    /// The listeners of a port have one family of protocols, so one of them stands for all when conflicts are looked for.
    first_on_ports: BTreeMap<(Port, bool), ListenerKey>,
}

impl<'a> Builder<'a> {
    pub fn new(gateway: &'a Gateway, secrets: &'a Secrets) -> Self {
        Self { gateway, secrets, protocols: ListenerProtocols::new(), first_on_ports: BTreeMap::new() }
    }

    /// Adds the listeners of a Gateway or of a ListenerSet. A listener from an earlier call wins a conflict. If two
    /// listeners of the same call conflict, both are rejected.
    pub fn add(&mut self, owner: &Key, listeners: &[Listener]) -> Vec<ListenerState> {
        let taken = |it: &Listener| {
            let same = self.protocols.get_key_value(&it.listener_key);
            let mut others =
                self.first_on_ports.values().filter_map(|key| self.protocols.get_key_value(key)).chain(same);
            others.find_map(|(listener_key, protocol)| conflict(it, listener_key, Some(protocol.family())))
        };
        let earlier: Vec<_> = listeners.iter().map(|it| taken(it).or_else(|| check_protocol_and_port(it))).collect();
        let candidates: Vec<_> =
            listeners.iter().zip(&earlier).filter(|(_, refusal)| refusal.is_none()).map(|(it, _)| it).collect();
        let states = listeners.iter().zip(earlier.iter().cloned()).map(|(listener, refusal)| {
            let mut others = candidates.iter().filter(|other| other.name != listener.name);
            self.state(
                owner,
                listener,
                refusal.or_else(|| {
                    others.find_map(|other| conflict(listener, &other.listener_key, other.protocol.family()))
                }),
            )
        });
        let states: Vec<_> = states.collect();
        self.protocols
            .extend(states.iter().filter_map(|state| Some((state.listener_key.clone(), state.protocol.clone()?))));
        for key in states.iter().filter(|it| it.protocol.is_some()).map(|it| &it.listener_key) {
            self.first_on_ports.entry((key.port, key.is_udp)).or_insert_with(|| key.clone());
        }
        states
    }

    /// Maps each TLS listener whose hostname overlaps that of another listener on its port to the other's hostname.
    pub fn overlaps(&self) -> BTreeMap<ListenerKey, Host> {
        let mut overlaps = BTreeMap::new();
        for (listener_key, _) in self.protocols.iter().filter(|(_, protocol)| protocol.family() == ProtocolFamily::Tls)
        {
            let wider = listener_key
                .hostname
                .with_covering_wildcards()
                .into_iter()
                .skip(1)
                .map(|hostname| ListenerKey { hostname, ..*listener_key });
            for other in wider.filter(|other| self.protocols.contains_key(other)) {
                overlaps.entry(listener_key.clone()).or_insert_with(|| other.hostname.clone());
                overlaps.entry(other).or_insert_with(|| listener_key.hostname.clone());
            }
        }
        overlaps
    }

    fn state(&self, owner: &Key, listener: &Listener, mut rejection: Option<Refusal>) -> ListenerState {
        let owns_key = rejection.is_none();
        let protocol = match listener.protocol {
            Protocol::Https => self.certificates(owner, listener).and_then(|certificates| {
                let check = self.client_validation(&listener.listener_key).inspect_err(|refusal| {
                    rejection.get_or_insert(refusal.clone().with_gateway_reason("NoValidCACertificate"));
                });
                Ok(ListenerProtocol::Https(DownstreamTls { certificates, client_validation: check? }))
            }),
            Protocol::Terminate => self.certificates(owner, listener).map(|certificates| {
                ListenerProtocol::Terminate(DownstreamTls { certificates, client_validation: None })
            }),
            Protocol::Passthrough => Ok(ListenerProtocol::Passthrough),
            Protocol::Tcp | Protocol::Udp => Ok(ListenerProtocol::Layer4),
            Protocol::Http | Protocol::Other(_) => Ok(ListenerProtocol::Http),
        };
        ListenerState {
            name: listener.name.clone(),
            listener_key: listener.listener_key.clone(),
            kinds: listener.kinds.clone(),
            namespaces: listener.namespaces.clone(),
            rejection,
            unresolved: protocol
                .clone()
                .err()
                .or(listener.unsupported_kind.clone())
                .or_else(|| self.certificate_refusal(owner, listener)),
            protocol: owns_key.then(|| protocol.unwrap_or(ListenerProtocol::Closed)),
            overlap: None,
        }
    }

    fn certificates(&self, owner: &Key, listener: &Listener) -> Result<Vec<Name>, Refusal> {
        if listener.certificates.is_empty() {
            let at = listener.at.key("tls").key("certificateRefs");
            return Err(Refusal::for_gateway_api(
                "InvalidCertificateRef",
                Reason::Invalid,
                at,
                "this listener terminates TLS, so it needs a certificate; name a Secret",
            ));
        }
        // A reference that cannot be resolved is skipped, so that the listener still serves its other certificates.
        let mut names = Vec::new();
        for (name, _) in listener.certificates.iter().flat_map(|it| self.secrets.resolve_certificate(owner, it)) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        if names.is_empty() { self.certificate_refusal(owner, listener).map_or(Ok(names), Err) } else { Ok(names) }
    }

    fn certificate_refusal(&self, owner: &Key, listener: &Listener) -> Option<Refusal> {
        let ends_tls = matches!(listener.protocol, Protocol::Https | Protocol::Terminate);
        let mut references = listener.certificates.iter().filter(|_| ends_tls);
        references.find_map(|it| self.secrets.resolve_certificate(owner, it).map_or_else(Some, |(_, refusal)| refusal))
    }

    fn client_validation(&self, listener_key: &ListenerKey) -> Result<Option<Arc<ClientValidation>>, Refusal> {
        if self.gateway.lacks_its_check {
            let message = "the Gateway's latest edit changes `spec.tls` but is refused, so the HTTPS listeners are \
                closed rather than validate clients with outdated settings; correct that edit";
            return Err(Refusal::for_gateway_api("InvalidCACertificateRef", Reason::Invalid, "spec.tls", message));
        }
        let Some(validation) = self.gateway.validation_on(listener_key.port) else { return Ok(None) };
        if validation.authorities.is_empty() {
            return Err(Refusal::for_gateway_api(
                "InvalidCACertificateRef",
                Reason::Invalid,
                validation.at.clone(),
                "no CA certificate is named; add `caCertificateRefs`",
            ));
        }
        let key = &self.gateway.rank().key;
        let value = self.secrets.bundle(key, &validation.authorities, "InvalidCACertificateKind")?;
        let roots = SecretRef::Bundle { owner: format!("gateway:{}:{}", key.name, listener_key.port).into(), value };
        let mode =
            if validation.is_enforced { ClientValidationMode::Required } else { ClientValidationMode::AllowUntrusted };
        Ok(Some(Arc::new(ClientValidation { roots, mode, allowed_names: Vec::new(), max_depth: None })))
    }
}

fn check_protocol_and_port(listener: &Listener) -> Option<Refusal> {
    if let Protocol::Other(name) = &listener.protocol {
        let message =
            format!("{} is not a supported protocol; use `HTTP`, `HTTPS`, `TLS`, `TCP` or `UDP`", quoted(name));
        return Some(Refusal::for_gateway_api(
            "UnsupportedProtocol",
            Reason::Unsupported,
            listener.at.key("protocol"),
            message,
        ));
    }
    let message = format!("{PROBE_PORT} is the pods' probe port; use another");
    (listener.listener_key.port.get() == PROBE_PORT)
        .then(|| Refusal::for_gateway_api("PortUnavailable", Reason::Invalid, listener.at.key("port"), message))
}

fn conflict(listener: &Listener, other: &ListenerKey, family: Option<ProtocolFamily>) -> Option<Refusal> {
    let (listener_key, protocol) = (&listener.listener_key, &listener.protocol);
    let (code, field, message) = match protocol {
        _ if (listener_key.port.unprivileged(), listener_key.is_udp) != (other.port.unprivileged(), other.is_udp) => {
            return None;
        }
        _ if listener_key.port != other.port => (
            "PortUnavailable",
            "port",
            format!(
                "this port and port {} would both map to Envoy's port {}; use another port",
                other.port,
                listener_key.port.unprivileged()
            ),
        ),
        _ if protocol.family() != family => (
            "ProtocolConflict",
            "protocol",
            format!("another listener has port {} with another protocol; use another port", listener_key.port),
        ),
        _ if family == Some(ProtocolFamily::Layer4) => (
            "ProtocolConflict",
            "port",
            format!("another listener has port {} with this protocol; use another port", listener_key.port),
        ),
        _ if listener_key == other => (
            "HostnameConflict",
            "hostname",
            format!("another listener has `{}` on port {}; keep one", listener_key.hostname, listener_key.port),
        ),
        _ => return None,
    };
    Some(Refusal::for_gateway_api(code, Reason::DomainConflict, listener.at.key(field), message))
}
