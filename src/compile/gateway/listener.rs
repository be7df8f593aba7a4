//! Compiles the listeners of a Gateway or of a ListenerSet.

use std::sync::Arc;

use gateway_api::experimental::gateways::GatewayListenersTlsMode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use super::{Reference, hostname, reference::WrittenRef};
use crate::{
    api::{
        FieldPath, Findings, GATEWAY_GROUP, Kind, Lenient, Reason, Refusal,
        gateway::{GatewayListeners, recast},
    },
    common::{
        Labels, Selector,
        text::{listed, quoted},
    },
    compile::{
        fields::{all, optional},
        fleet::selector,
    },
    ir::{Host, Port},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    Passthrough,
    Terminate,
    Tcp,
    Udp,
    Other(String),
}

/// Only listeners of one family can share a port.
#[derive(Clone, Copy, PartialEq)]
pub enum ProtocolFamily {
    Http,
    Tls,
    Layer4,
}

impl Protocol {
    /// Returns `None` for a protocol that fleetgate does not serve.
    pub fn family(&self) -> Option<ProtocolFamily> {
        match self {
            Self::Http => Some(ProtocolFamily::Http),
            Self::Https | Self::Passthrough | Self::Terminate => Some(ProtocolFamily::Tls),
            Self::Tcp | Self::Udp => Some(ProtocolFamily::Layer4),
            Self::Other(_) => None,
        }
    }

    fn kinds(&self) -> &'static [Kind] {
        match self {
            Self::Http | Self::Https => &[Kind::HttpRoute, Kind::GrpcRoute, Kind::Api, Kind::StaticRoute],
            Self::Passthrough | Self::Terminate => &[Kind::TlsRoute],
            Self::Tcp => &[Kind::TcpRoute],
            Self::Udp => &[Kind::UdpRoute],
            Self::Other(_) => &[],
        }
    }
}

/// The namespaces from which routes or ListenerSets may attach.
#[derive(Clone, Debug, PartialEq)]
pub enum Namespaces {
    None,
    Same,
    Matching(Selector),
}

impl Namespaces {
    pub(super) fn read(
        written: Option<&impl Serialize>,
        default: Self,
        at: FieldPath,
        findings: &mut Findings,
    ) -> Self {
        #[derive(Default, Deserialize)]
        struct Written {
            from: Option<String>,
            selector: Option<LabelSelector>,
        }
        let Written { from, selector: labels } = written.and_then(recast).unwrap_or_default();
        match from.as_deref() {
            None => default,
            Some("Same") => Self::Same,
            Some("All") => Self::Matching(Selector::default()),
            Some("Selector") => {
                selector(&Lenient(labels), at.key("selector"), findings).map_or(Self::None, Self::Matching)
            }
            Some(_) => Self::None,
        }
    }

    pub fn admit(&self, is_same: bool, labels: &Labels) -> bool {
        match self {
            Self::None => false,
            Self::Same => is_same,
            Self::Matching(selector) => selector.matches(labels),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub name: Arc<str>,
    pub at: FieldPath,
    pub listener_key: ListenerKey,
    pub protocol: Protocol,
    pub certificates: Vec<Reference>,
    pub kinds: Vec<Kind>,
    /// This refusal is set if `allowedRoutes.kinds` lists a kind that the listener's protocol does not support.
    pub unsupported_kind: Option<Refusal>,
    pub namespaces: Namespaces,
}

pub(super) fn listeners(
    written: &[GatewayListeners],
    namespace: &str,
    findings: &mut Findings,
) -> Option<Vec<Listener>> {
    all(written.iter().enumerate().map(|(index, listener)| {
        let at = FieldPath::from("spec.listeners").index(index);
        if written[..index].iter().any(|earlier| earlier.name == listener.name) {
            return findings.invalid(at.key("name"), "another listener has this name; give each its own");
        }
        compile(listener, namespace, at, findings)
    }))
}

fn compile(written: &GatewayListeners, namespace: &str, at: FieldPath, findings: &mut Findings) -> Option<Listener> {
    let port = findings.check(at.key("port"), Port::new(written.port));
    let name = optional(written.hostname.as_deref(), |text| findings.check(at.key("hostname"), hostname(text)));
    let tls = written.tls.as_ref();
    let protocol = match (written.protocol.as_str(), tls.and_then(|tls| tls.mode.as_ref())) {
        ("HTTP", _) if tls.is_some() => {
            return findings.invalid(at.key("tls"), "an HTTP listener cannot have `tls`; use the protocol `HTTPS`");
        }
        ("HTTP", _) => Protocol::Http,
        ("HTTPS", Some(GatewayListenersTlsMode::Passthrough)) => {
            return findings.invalid(
                at.key("tls").key("mode"),
                "an HTTPS listener always terminates TLS; use the protocol `TLS` for passthrough",
            );
        }
        ("HTTPS", _) => Protocol::Https,
        ("TLS", Some(GatewayListenersTlsMode::Passthrough)) => Protocol::Passthrough,
        ("TLS", _) => Protocol::Terminate,
        ("TCP" | "UDP", _) if tls.is_some() || written.hostname.is_some() => {
            return findings.invalid(
                at,
                "a TCP or UDP listener has no `tls` and no `hostname`; remove them, or use the protocol `TLS`",
            );
        }
        ("TCP", _) => Protocol::Tcp,
        ("UDP", _) => Protocol::Udp,
        (other, _) => Protocol::Other(other.to_owned()),
    };
    if tls.is_some_and(|tls| tls.options.as_ref().is_some_and(|it| !it.is_empty())) {
        findings.warn(
            at.key("tls").key("options"),
            "fleetgate ignores TLS options; set versions and ciphers through `parametersRef`",
        );
    }
    let certificates =
        tls.iter().flat_map(|tls| tls.certificate_refs.iter().flatten()).enumerate().map(|(index, it)| {
            let namespace = it.namespace.as_deref().unwrap_or(namespace);
            WrittenRef { group: it.group.as_deref(), kind: it.kind.as_deref(), namespace, name: &it.name }
                .to_one_of(&[Kind::Secret], at.key("tls").key("certificateRefs").index(index))
        });

    let (allowed, allowed_at) = (written.allowed_routes.as_ref(), at.key("allowedRoutes"));
    let asked: Vec<_> = allowed
        .iter()
        .flat_map(|it| it.kinds.iter().flatten())
        .map(|it| (it.group.as_deref().unwrap_or(GATEWAY_GROUP), it.kind.as_str()))
        .collect();
    let id_of = |kind: &Kind| (kind.group(), kind.as_str());
    let unsupported_kind =
        asked.iter().find(|asked| !protocol.kinds().iter().any(|kind| id_of(kind) == **asked)).map(|(_, kind)| {
            let known = listed(protocol.kinds().iter().map(|it| it.as_str()), "or");
            Refusal::for_gateway_api(
                "InvalidRouteKinds",
                Reason::InvalidKind,
                allowed_at.key("kinds"),
                format!("this listener does not support {}; list {known}", quoted(kind)),
            )
        });
    Some(Listener {
        name: written.name.as_str().into(),
        listener_key: ListenerKey {
            port: port?,
            is_udp: protocol == Protocol::Udp,
            hostname: name?.unwrap_or_else(Host::any),
        },
        certificates: certificates.collect(),
        kinds: protocol
            .kinds()
            .iter()
            .copied()
            .filter(|kind| asked.is_empty() || asked.contains(&id_of(kind)))
            .collect(),
        unsupported_kind,
        namespaces: Namespaces::read(
            allowed.and_then(|it| it.namespaces.as_ref()),
            Namespaces::Same,
            allowed_at.key("namespaces"),
            findings,
        ),
        protocol,
        at,
    })
}

/// A request goes to the most specific listener on its port that matches its hostname.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListenerKey {
    /// This is the Gateway's port, not the one that Envoy binds.
    pub port: Port,
    /// A UDP port is apart from the TCP port of the same number.
    pub is_udp: bool,
    pub hostname: Host,
}
