//! Adds the certificates, the client checks and the passthroughs of Ingresses to a fleet's own TLS settings.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    api::{Key, Rank},
    common::Name,
    compile::{ClientAuth, ingress::ServerName},
    engine::{placement::Placement, termination::TlsTermination},
    ir::{DownstreamTls, Host, Layer4Route},
};

struct Request {
    name: ServerName,
    passthrough: Option<Layer4Route>,
    is_of_tenant: bool,
}

#[derive(Default)]
pub struct ServerNames {
    /// The oldest Ingress of a name comes first.
    requests: BTreeMap<(Host, Rank), Request>,
    asking_to_pass_through: BTreeMap<Host, BTreeSet<Key>>,
    pub is_stale: bool,
    /// Each Secret whose certificate is served for an Ingress maps to the time when that certificate expires.
    pub expiries: BTreeMap<Name, Timestamp>,
}

impl ServerNames {
    pub fn edit(&mut self, placement: &Placement, is_added: bool) {
        let Some(ingress) = &placement.ingress else { return };
        for (host, name) in &ingress.server_names {
            let key = (host.clone(), placement.rank.clone());
            let request = || Request {
                name: name.clone(),
                passthrough: ingress.passthroughs.get(host).cloned(),
                is_of_tenant: ingress.is_of_tenant,
            };
            if is_added {
                self.requests.insert(key, request())
            } else {
                self.requests.remove(&key)
            };
            if name.passes_through {
                let asking = self.asking_to_pass_through.entry(host.clone()).or_default();
                if is_added {
                    asking.insert(placement.rank.key.clone())
                } else {
                    asking.remove(&placement.rank.key)
                };
                if asking.is_empty() {
                    self.asking_to_pass_through.remove(host);
                }
            }
            self.is_stale = true;
        }
    }

    /// Returns the other Ingresses that ask to pass a host of this placement through, since they yield to its guards.
    pub fn passthroughs_beside(&self, placement: &Placement) -> Vec<Key> {
        let of_hosts = placement.by_host.hosts().filter_map(|host| self.asking_to_pass_through.get(host));
        of_hosts.flatten().filter(|key| **key != placement.rank.key).cloned().collect()
    }

    pub fn added_to(&mut self, of_fleet: &TlsTermination) -> TlsTermination {
        let (mut all, mut expiries) = (of_fleet.clone(), BTreeMap::new());
        for ((host, _), Request { name, passthrough, is_of_tenant }) in &self.requests {
            let has_wildcard = || host.wildcard_above().is_some_and(|it| of_fleet.by_server_name.contains_key(&it));
            let is_taken = all.by_server_name.contains_key(host) || (*is_of_tenant && has_wildcard());
            if let Some((secret, expires)) = name.certificate.as_ref().filter(|_| !is_taken) {
                let client_validation =
                    of_fleet.requirements.client_auth_of(host).and_then(|it| it.check.validation()).cloned();
                all.by_server_name
                    .insert(host.clone(), DownstreamTls { certificates: vec![secret.clone()], client_validation });
                expiries.insert(secret.clone(), *expires);
            }
            if let Some(check) = &name.client_auth {
                // Two checks can meet on an alias, and neither may stand in for the other.
                let of_host = all.requirements.of_ingresses.entry(host.clone()).or_insert_with(|| check.clone());
                if of_host != check {
                    *of_host = ClientAuth::Closed;
                }
            }
            if let Some(route) = passthrough {
                all.passthroughs.entry(host.clone()).or_insert_with(|| route.clone());
            }
        }
        for (host, check) in &all.requirements.of_ingresses {
            let served = [Some(host.clone()), host.wildcard_above(), Some(Host::any())]
                .into_iter()
                .flatten()
                .find_map(|it| all.by_server_name.get(&it));
            let tls = served.map(|it| DownstreamTls { client_validation: check.validation().cloned(), ..it.clone() });
            all.by_server_name.extend(tls.map(|it| (host.clone(), it)));
        }
        (self.expiries, self.is_stale) = (expiries, false);
        all
    }
}
