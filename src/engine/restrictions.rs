//! Restricts the backends that a route in a cluster may name. Permission to write a route must not give access to the
//! proxy's own ports, or to the node's cloud credentials.

use std::net::{IpAddr, Ipv6Addr};

use super::Options;
use crate::{
    common::Name,
    compile::{Fleet, Platform},
    ir::{Backend, DnsName},
};

const LOOPBACK_DOMAINS: [&str; 4] = ["localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback"];
const METADATA_NAMES: [&str; 4] =
    ["metadata", "metadata.google.internal", "instance-data", "instance-data.ec2.internal"];
const AWS_METADATA_IPV6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

#[derive(PartialEq)]
enum Restriction {
    Loopback,
    LinkLocal,
    /// Resolvers read `127.1` and `0x7f000001` as addresses.
    Numeric,
    OwnService,
}

pub struct BackendRestrictions<'a> {
    pub options: &'a Options,
    /// The fleet is `None` if the route has none yet. Loopback is then forbidden, as it is on a managed fleet.
    pub fleet: Option<&'a Fleet>,
    pub route_namespace: &'a str,
}

impl BackendRestrictions<'_> {
    /// Returns a message with the cause and the remedy if the backend is forbidden.
    pub fn violation(&self, backend: &Backend, external_name: Option<&DnsName>) -> Option<String> {
        if self.options.platform == Platform::Files {
            return None;
        }
        let restriction = match (backend, external_name) {
            (Backend::Service(service, _), Some(name))
                if !self.options.external_names.iter().any(|it| name.is_within(it)) =>
            {
                return Some(format!(
                    "Service {service} is an ExternalName for `{name}`, which is not allowed; use `upstream.host`, or have \
                     an operator list its domain in --allow-external-names"
                ));
            }
            (Backend::Service(..), Some(name)) | (Backend::Dns(name, _), _) => self.restriction_of_name(name),
            (Backend::Service(service, _), None) => {
                (self.own_service() == Some(service)).then_some(Restriction::OwnService)
            }
            (Backend::Ip(address, _), _) => restriction_of_address(*address),
        };
        let cause = match restriction? {
            // Whoever runs the Envoys of an unmanaged fleet may run a backend on the same machine.
            Restriction::Loopback
                if self.fleet.is_some_and(|it| !it.is_managed) && self.options.trust.includes(self.route_namespace) =>
            {
                return None;
            }
            Restriction::Loopback => "is a loopback address, which would reach Envoy itself",
            Restriction::LinkLocal => "is a link-local address or a cloud's metadata service",
            Restriction::Numeric => "is neither a DNS name nor a plainly written IP address",
            Restriction::OwnService => "is the fleet's own Service, so requests would loop",
        };
        Some(format!("this upstream {cause}; name the Service or the address of a backend"))
    }

    fn own_service(&self) -> Option<&Name> {
        self.fleet.filter(|fleet| fleet.is_managed).map(|fleet| &fleet.rank.key.name)
    }

    fn restriction_of_name(&self, name: &DnsName) -> Option<Restriction> {
        let text = name.as_str().trim_end_matches('.');
        let last_label = text.rsplit('.').next().unwrap_or_default();
        // A pod's DNS search path expands a short name, such as `name` or `name.namespace`, to the Service's full name.
        let is_own_service = |own: &Name| {
            let full = Backend::service_dns_name(own);
            full.strip_prefix(text).is_some_and(|rest| rest.starts_with('.') && text.len() >= own.name.len())
        };
        if let Ok(address) = text.parse() {
            restriction_of_address(address)
        } else if LOOPBACK_DOMAINS.contains(&text) || last_label == "localhost" {
            Some(Restriction::Loopback)
        } else if METADATA_NAMES.contains(&text) {
            Some(Restriction::LinkLocal)
        } else if last_label.starts_with("0x") || last_label.bytes().all(|byte| byte.is_ascii_digit()) {
            Some(Restriction::Numeric)
        } else {
            self.own_service().is_some_and(is_own_service).then_some(Restriction::OwnService)
        }
    }
}

fn restriction_of_address(address: IpAddr) -> Option<Restriction> {
    match address.to_canonical() {
        // Connecting to the unspecified address reaches loopback.
        address if address.is_loopback() || address.is_unspecified() => Some(Restriction::Loopback),
        IpAddr::V4(address) if address.is_link_local() => Some(Restriction::LinkLocal),
        IpAddr::V6(address) if address.is_unicast_link_local() || address == AWS_METADATA_IPV6 => {
            Some(Restriction::LinkLocal)
        }
        _ => None,
    }
}
