//! A read-only view of a served fleet, from which its status is built.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    api::{fleet::ServiceType, status::Address},
    common::{FleetId, Name},
    compile::Fleet,
    ir::{self, Scheme, TableLayout},
};

pub struct FleetView<'a> {
    pub id: &'a FleetId,
    pub fleet: &'a Fleet,
    pub ir: &'a Arc<ir::Fleet>,
    pub routes: usize,
    /// Each Secret whose certificate the fleet uses maps to the time when that certificate expires.
    pub expiries: &'a BTreeMap<Name, Timestamp>,
    /// The Secrets of Ingresses are kept apart, since there may be more than a fleet's status can list.
    pub ingress_expiries: &'a BTreeMap<Name, Timestamp>,
}

impl<'a> FleetView<'a> {
    /// Returns the hostname or IP address that clients use, given the addresses of the fleet's Service.
    pub fn public_host(&self, of_service: &[Address]) -> Option<String> {
        let declared = self.fleet.settings.public.hostname.as_ref().map(|host| host.unbracketed());
        // A NodePort Service is reached at the address of a node, and any node may go away.
        let is_on_nodes = self.fleet.spec.service.get().is_some_and(|it| it.r#type.0 == Some(ServiceType::NodePort));
        declared.or(of_service.first().filter(|_| !is_on_nodes).map(|it| it.value.as_str())).map(String::from)
    }

    pub fn all_expiries(&self) -> impl Iterator<Item = (&'a Name, &'a Timestamp)> + use<'a> {
        let own = self.expiries;
        own.iter().chain(self.ingress_expiries.iter().filter(|(secret, _)| !own.contains_key(secret)))
    }

    pub fn urls(&self, of_service: &[Address]) -> Vec<String> {
        let (Some(host), public) = (self.public_host(of_service), &self.fleet.settings.public) else {
            return Vec::new();
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let has_tls = public.is_declared || self.all_expiries().next().is_some();
        let schemes = public.schemes.iter().filter(|scheme| **scheme == Scheme::Http || has_tls);
        schemes
            .map(|scheme| format!("{}://{host}{}", scheme.as_str(), scheme.port_suffix(public.port(*scheme))))
            .collect()
    }

    pub fn hint(&self) -> Option<&'static str> {
        const MANY_HOSTS: usize = 500;
        let hosts = self.ir.route_tables.get(&None).map_or(0, |table| table.len());
        (hosts >= MANY_HOSTS && self.ir.settings.layout == TableLayout::Shared && !self.ir.settings.is_layout_automatic)
            .then_some(
                "with this many hosts, Envoy applies a change much faster if the fleet has `routeTables: PerHost`",
            )
    }
}
