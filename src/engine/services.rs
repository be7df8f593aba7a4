//! Stores the Services and EndpointSlices, and tracks which fleets have an Envoy cluster for each Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use crate::{
    common::{FleetId, Name, text::listed},
    compile::{AppProtocol, EndpointSlice, Platform, Service, ServicePort, fleet::workload::PROBE_PORT},
    ir::{Backend, Discovery, DnsName, IpFamily, Port, Transport, Upstream},
};

#[derive(Default, PartialEq)]
enum Definition {
    #[default]
    Absent,
    Refused,
    Known(Service),
}

#[derive(Default)]
struct Entry {
    definition: Definition,
    slices: Vec<(Name, EndpointSlice)>,
    clusters: Vec<(FleetId, Port)>,
}

pub struct Services {
    platform: Platform,
    entries: BTreeMap<Name, Entry>,
    service_of_slice: BTreeMap<Name, Name>,
}

impl Services {
    pub fn new(platform: Platform) -> Self {
        Self { platform, entries: BTreeMap::new(), service_of_slice: BTreeMap::new() }
    }

    /// Edits a Service's entry, and drops it once nothing is left in it.
    fn edit(&mut self, service: &Name, edit: impl FnOnce(&mut Entry)) {
        let entry = self.entries.entry(service.clone()).or_default();
        edit(entry);
        entry.slices.shrink_to_fit();
        entry.clusters.shrink_to_fit();
        if entry.definition == Definition::Absent && entry.slices.is_empty() && entry.clusters.is_empty() {
            self.entries.remove(service);
        }
    }

    /// Stores a Service. `service` is `None` if the Service exists but is refused.
    pub fn put_service(&mut self, name: &Name, service: Option<Service>) {
        self.edit(name, |entry| entry.definition = service.map_or(Definition::Refused, Definition::Known));
    }

    pub fn remove_service(&mut self, name: &Name) {
        self.edit(name, |entry| entry.definition = Definition::Absent);
    }

    /// Stores or removes an EndpointSlice, and returns the Services that it belonged to before and belongs to now.
    pub fn set_slice(&mut self, name: &Name, slice: Option<EndpointSlice>) -> Vec<Name> {
        let mut touched = Vec::from_iter(self.service_of_slice.remove(name));
        if let Some(service) = touched.first() {
            self.edit(service, |entry| entry.slices.retain(|(other, _)| other != name));
        }
        if let Some(slice) = slice {
            let service = slice.service.clone();
            self.edit(&service, |entry| entry.slices.push((name.clone(), slice)));
            self.service_of_slice.insert(name.clone(), service.clone());
            touched.push(service);
        }
        touched
    }

    pub fn set_in_use(&mut self, backend: &Backend, fleet: &FleetId, in_use: bool) {
        let Backend::Service(service, port) = backend else { return };
        let cluster = (fleet.clone(), *port);
        self.edit(service, |entry| {
            entry.clusters.retain(|other| *other != cluster);
            entry.clusters.extend(in_use.then_some(cluster));
        });
    }

    pub fn clusters_of(&self, service: &Name) -> &[(FleetId, Port)] {
        self.entries.get(service).map_or(&[], |entry| &entry.clusters)
    }

    pub fn external_name(&self, service: &Name) -> Option<&DnsName> {
        match &self.entries.get(service)?.definition {
            Definition::Known(Service::ExternalName(name)) => Some(name),
            _ => None,
        }
    }

    /// Returns the listener ports that a fleet's own Service targets.
    pub fn listeners_behind(&self, service: &Name) -> impl Iterator<Item = Port> {
        self.ports(service).iter().filter_map(|port| port.listener).filter(|port| port.get() != PROBE_PORT)
    }

    /// Tells whether the `appProtocol` of a Service's port asks for HTTP/2.
    pub fn wants_http2(&self, backend: &Backend) -> bool {
        self.app_protocol(backend) == AppProtocol::Http2
    }

    pub fn app_protocol(&self, backend: &Backend) -> AppProtocol {
        let Backend::Service(service, port) = backend else { return AppProtocol::Other };
        self.port(service, *port, false).map_or(AppProtocol::Other, |it| it.protocol)
    }

    /// Tells whether a Service of this name is defined, even if it is refused.
    pub fn exists(&self, service: &Name) -> bool {
        self.entries.get(service).is_some_and(|entry| entry.definition != Definition::Absent)
    }

    /// Returns the names of the Services that are defined in a namespace.
    pub fn names_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a str> {
        let later = self.entries.range(Name::new(namespace, "")..);
        let own = later.take_while(move |(name, _)| *name.namespace == *namespace);
        own.filter(|(_, entry)| entry.definition != Definition::Absent).map(|(name, _)| &*name.name)
    }

    pub fn ports(&self, service: &Name) -> &[ServicePort] {
        match self.entries.get(service).map(|entry| &entry.definition) {
            Some(Definition::Known(Service::Ports(ports))) => ports,
            _ => &[],
        }
    }

    pub fn port(&self, service: &Name, number: Port, is_udp: bool) -> Option<&ServicePort> {
        self.ports(service).iter().find(|it| (it.number, it.is_udp) == (number, is_udp))
    }

    /// Returns the reason why requests cannot be sent to this port of the Service, if there is one.
    pub fn problem(&self, service: &Name, port: Port, is_udp: bool) -> Option<String> {
        match self.entries.get(service).map_or(&Definition::Absent, |entry| &entry.definition) {
            Definition::Absent if self.platform == Platform::Files => None,
            Definition::Absent => Some(format!(
                "Service {service} does not exist, or its namespace is not watched; create it, or correct its name"
            )),
            Definition::Refused => Some(format!("Service {service} is itself refused; correct that Service")),
            Definition::Known(Service::Ports(ports)) if self.port(service, port, is_udp).is_none() => {
                let known = listed(ports.iter().filter(|it| it.is_udp == is_udp).map(|it| it.number), "and");
                let protocol = if is_udp { "UDP" } else { "TCP" };
                Some(format!(
                    "Service {service} has no {protocol} port {port}; name one of its ports ({known}), or add it"
                ))
            }
            Definition::Known(_) => None,
        }
    }

    /// Returns the zone of each of the backend's endpoints that has one.
    pub fn zones(&self, backend: &Backend) -> BTreeMap<IpAddr, Arc<str>> {
        let Backend::Service(service, _) = backend else { return BTreeMap::new() };
        let mut slices: Vec<_> = self.entries.get(service).into_iter().flat_map(|entry| &entry.slices).collect();
        // An endpoint may be in two slices, and the result must not depend on the order in which they arrived.
        slices.sort_by_key(|(name, _)| name);
        slices.into_iter().flat_map(|(_, slice)| slice.zones.iter().cloned()).collect()
    }

    pub fn discovery(&self, Upstream { backend, transport, .. }: &Upstream, family: IpFamily) -> Discovery {
        let (service, port) = match backend {
            Backend::Ip(address, port) => return Discovery::Fixed(SocketAddr::new(*address, port.get())),
            Backend::Dns(name, port) => return Discovery::Dns(name.to_string(), *port),
            Backend::Service(service, port) => (service, *port),
        };
        match self.entries.get(service) {
            Some(Entry { definition: Definition::Known(Service::ExternalName(name)), .. }) => {
                Discovery::Dns(name.to_string(), port)
            }
            // Files often define a Service without the EndpointSlices that Kubernetes would create. It then uses DNS.
            Some(Entry { definition: Definition::Known(Service::Ports(_)), slices, .. })
                if self.platform == Platform::Kubernetes || !slices.is_empty() =>
            {
                let port = self.port(service, port, *transport == Transport::Udp);
                Discovery::Endpoints(port.map(|port| endpoints(slices, port, family)).unwrap_or_default())
            }
            _ => Discovery::Dns(Backend::service_dns_name(service), port),
        }
    }
}

fn endpoints(slices: &[(Name, EndpointSlice)], wanted: &ServicePort, family: IpFamily) -> Vec<SocketAddr> {
    let gather = |addresses: fn(&EndpointSlice) -> &[IpAddr], ipv4: bool| -> BTreeSet<SocketAddr> {
        let with_port = slices.iter().filter_map(|(_, slice)| {
            slice
                .ports
                .iter()
                .find(|(name, is_udp, _)| (&**name, *is_udp) == (&wanted.name, wanted.is_udp))
                .map(|(.., port)| (slice, port.get()))
        });
        let all = with_port.flat_map(|(slice, port)| addresses(slice).iter().map(move |ip| SocketAddr::new(*ip, port)));
        all.filter(|address| address.is_ipv4() == ipv4).collect()
    };
    // A dual-stack pod is in two slices, and using both addresses would double its share of the requests.
    let families: &[bool] = match family {
        IpFamily::V4 => &[true],
        IpFamily::V6 => &[false],
        IpFamily::Dual => &[true, false],
    };
    let preferences: [fn(&EndpointSlice) -> &[IpAddr]; 2] = [|slice| &slice.ready, |slice| &slice.draining];
    let mut choices = preferences.into_iter().flat_map(|pick| families.iter().map(move |ipv4| gather(pick, *ipv4)));
    choices.find(|addresses| !addresses.is_empty()).into_iter().flatten().collect()
}
