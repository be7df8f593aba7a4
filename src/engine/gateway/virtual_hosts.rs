//! Holds the routes of one Gateway by listener and host, and builds the IR's route tables and listeners from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use litemap::LiteMap;

use super::{
    inheritance::Inheritance,
    precedence::{AttachedRules, Entry, tiers},
    protocol::{ListenerProtocol, ListenerProtocols},
};
use crate::{
    api::Key,
    compile::gateway::ListenerKey,
    engine::differences::differing_keys,
    engine::{
        placement::{Attachment, Placement},
        pre_routes::{HostRequirements, reject_other_listeners},
    },
    ir::{
        self, Action, CLOSING_CHAIN, FilterChain, FleetSettings, Host, Layer4Listener, Layer4Route, ListenAddress,
        Listener, NetworkFilter, Port, PublicAddress, RouteTable, Rule, RuleGroup, Scheme, TableLayout, VirtualHost,
    },
};

struct Setup {
    listeners: ListenerProtocols,
    addresses: Vec<ListenAddress>,
    public: PublicAddress,
    layout: TableLayout,
    requirements: HostRequirements,
}

#[derive(Default)]
pub struct GatewayHosts {
    /// The setup is `None` if the fleet is not a Gateway.
    setup: Option<Setup>,
    hosts: BTreeMap<ListenerKey, BTreeMap<Host, AttachedRules>>,
    /// The key is a Gateway or a ListenerSet, and the name of one of its listeners.
    attached_routes: BTreeMap<(Key, Arc<str>), usize>,
    stale_hosts: BTreeSet<(ListenerKey, Host)>,
    /// The IR was last built from this setup, if it has been replaced since.
    replaced_setup: Option<Option<Setup>>,
    inheritance: Inheritance,
}

impl GatewayHosts {
    pub fn is_in_use(&self) -> bool {
        self.setup.is_some()
    }

    pub fn configure(
        &mut self,
        listeners: Option<&ListenerProtocols>,
        addresses: Vec<ListenAddress>,
        settings: &FleetSettings,
        requirements: &HostRequirements,
    ) {
        let setup = listeners.map(|listeners| Setup {
            listeners: listeners.clone(),
            addresses,
            public: settings.public.clone(),
            layout: settings.layout,
            requirements: requirements.clone(),
        });
        let older = mem::replace(&mut self.setup, setup);
        self.replaced_setup.get_or_insert(older);
    }

    pub fn attached(&self, parent: &Key, listener: &Arc<str>) -> usize {
        self.attached_routes.get(&(parent.clone(), listener.clone())).copied().unwrap_or(0)
    }

    pub fn edit(&mut self, placement: &Placement, is_added: bool) {
        self.count_attached(placement, is_added);
        self.inheritance.edit(placement, is_added);
        for attachment @ Attachment { listener_key: key, written, host, .. } in &placement.attachments {
            let hosts = self.hosts.entry(key.clone()).or_default();
            let (attached, route) = (hosts.entry(host.clone()).or_default(), (placement.rank.clone(), written.clone()));
            if is_added {
                attached.insert(route, placement.rules_on(attachment).of_host(written))
            } else {
                attached.remove(&route)
            };
            if attached.is_empty() {
                hosts.remove(host);
            }
            if self.setup.is_some() {
                let has_copies = self.inheritance.is_copied_on(key.port);
                let inherits = |narrower: &&Host| (has_copies || narrower.is_wildcard()) && host.covers(narrower);
                let covered = host.is_wildcard().then(|| hosts.keys().filter(inherits));
                self.stale_hosts
                    .extend(covered.into_iter().flatten().chain([host]).map(|it| (key.clone(), it.clone())));
            }
            if hosts.is_empty() {
                self.hosts.remove(key);
            }
        }
    }

    fn count_attached(&mut self, Placement { rank, by_host, attachments, .. }: &Placement, is_added: bool) {
        // A Gateway API route without any valid rule is not `Accepted`, and so must not count as attached.
        if rank.key.kind.is_gateway_api()
            && !by_host.is_empty()
            && by_host.rules().all(|it| it.action == Action::Closed)
        {
            return;
        }
        for listener in attachments.iter().map(|it| (it.parent.clone(), it.listener.clone())).collect::<BTreeSet<_>>() {
            let count = self.attached_routes.remove(&listener).unwrap_or(0).saturating_add_signed(if is_added {
                1
            } else {
                -1
            });
            self.attached_routes.extend((count > 0).then_some((listener, count)));
        }
    }

    /// Rebuilds the virtual hosts and the listeners that are stale.
    pub fn finish(&mut self, draft: &mut ir::Fleet) {
        let Some(setup) = &self.setup else { return };
        let replaced = self.replaced_setup.take();
        let mut are_listeners_stale = replaced.is_some();
        let mut changed = replaced.map(|older| setup.changed_since(older.as_ref(), draft)).unwrap_or_default();
        let ports = draft.route_tables.keys().flatten().copied();
        let switched = self.inheritance.decide(ports, setup.layout, &setup.public);
        changed.extend(switched.into_iter().map(|port| (port, Host::any())));
        if !changed.is_empty() {
            let is_affected =
                |port, host: &Host| host.with_covering_wildcards().into_iter().any(|it| changed.contains(&(port, it)));
            for (port, table) in draft.route_tables.iter_mut().filter_map(|(port, table)| Some(((*port)?, table))) {
                let affected: Vec<_> = table.keys().filter(|host| is_affected(port, host)).cloned().collect();
                affected.iter().for_each(|host| _ = table.remove(host));
            }
            let of_routes = self.hosts.iter().flat_map(|(key, hosts)| hosts.keys().map(move |host| (key, host)));
            let all = setup.listeners.keys().map(|key| (key, &key.hostname)).chain(of_routes);
            let affected = all.filter(|(key, host)| is_affected(key.port, host));
            self.stale_hosts.extend(affected.map(|(key, host)| (key.clone(), host.clone())));
        }
        for (key, host) in mem::take(&mut self.stale_hosts) {
            let Some(protocol) = setup.listeners.get(&key).filter(|_| setup.is_most_specific(&key, &host)) else {
                continue;
            };
            are_listeners_stale |= protocol.takes_tls_routes() || *protocol == ListenerProtocol::Layer4;
            let Some(table) = draft.route_tables.get_mut(&Some(key.port)).filter(|_| !key.is_udp) else { continue };
            match setup.virtual_host(
                self.hosts.get(&key),
                &key,
                protocol,
                &host,
                self.inheritance.is_copied_on(key.port),
            ) {
                Some(virtual_host) => table.insert(host, Arc::new(virtual_host)),
                None => table.remove(&host),
            };
        }
        if are_listeners_stale {
            draft.listeners = setup.addresses.iter().filter_map(|bind| self.listener(setup, *bind)).collect();
            draft.layer_4_listeners = self.layer_4_listeners(setup).collect();
        }
    }

    fn layer_4_listeners(&self, setup: &Setup) -> impl Iterator<Item = Layer4Listener> {
        let keys = setup.listeners.iter().filter(|(_, protocol)| **protocol == ListenerProtocol::Layer4);
        keys.filter_map(|(key, _)| {
            Some(Layer4Listener {
                bind: *setup.addresses.iter().find(|it| it.port == key.port.unprivileged())?,
                gateway_port: key.port,
                is_udp: key.is_udp,
                route: self.hosts.get(key).and_then(|hosts| layer_4_route(hosts.get(&key.hostname)?)),
            })
        })
    }

    /// Merges the Gateway's listeners on one port into one Envoy listener. They are all plaintext or all TLS.
    fn listener(&self, setup: &Setup, bind: ListenAddress) -> Option<Listener> {
        let mut on_port = setup
            .listeners
            .iter()
            .filter(|(key, protocol)| **protocol != ListenerProtocol::Layer4 && key.port.unprivileged() == bind.port)
            .peekable();
        let (first, protocol) = on_port.peek()?;
        let gateway_port = Some(first.port);
        if **protocol == ListenerProtocol::Http {
            let chain = FilterChain { name: String::new(), tls: None, filter: NetworkFilter::Http { mark: None } };
            return Some(Listener { bind, gateway_port, filter_chains: vec![chain], server_names: None });
        }

        let mut filter_chains =
            vec![FilterChain { name: CLOSING_CHAIN.to_owned(), tls: None, filter: NetworkFilter::None }];
        let mut chain_names = BTreeMap::new();
        for (key, protocol) in on_port {
            chain_names.insert(&key.hostname, CLOSING_CHAIN.to_owned());
            let https = protocol
                .speaks_http()
                .then(|| ("https", &key.hostname, NetworkFilter::Http { mark: Some(key.hostname.to_string()) }));
            let hosts = self.hosts.get(key).filter(|_| protocol.takes_tls_routes()).into_iter().flatten();
            let tls_routes = hosts.filter(|(host, _)| setup.is_most_specific(key, host));
            let tls_routes = tls_routes
                .filter_map(|(host, attached)| Some(("tls", host, NetworkFilter::TcpProxy(layer_4_route(attached)?))));
            for (prefix, host, filter) in https.into_iter().chain(tls_routes) {
                // A chain that is named after its mark can share its connection manager with the other listeners' chains.
                let is_named_after_mark = prefix == "https" && host.as_str() != CLOSING_CHAIN;
                let name = if is_named_after_mark { host.to_string() } else { format!("{prefix} {host}") };
                chain_names.insert(host, name.clone());
                filter_chains.push(FilterChain { name, tls: protocol.tls().cloned(), filter });
            }
        }
        filter_chains.sort_by(|a, b| a.name.cmp(&b.name));
        let index_of = |name: &String| filter_chains.partition_point(|chain| chain.name < *name);
        let server_names = Some(chain_names.iter().map(|(host, name)| ((*host).clone(), index_of(name))).collect());
        Some(Listener { bind, gateway_port, filter_chains, server_names })
    }
}

/// Returns the route for a server name or a port. The first rule of the route that has precedence takes all connections.
fn layer_4_route(attached: &AttachedRules) -> Option<Layer4Route> {
    let first = tiers(attached).into_iter().flatten().next()?;
    let rule = &first.group.rules[0];
    Some(Layer4Route {
        source: rule.source.clone(),
        clusters: rule.route_action().map(|it| it.clusters.clone()).unwrap_or_default(),
        guards: rule.guards().into(),
    })
}

impl Setup {
    /// Gives the draft a table for each port, and returns the ports and hostnames under which hosts must be built again.
    fn changed_since(&self, older: Option<&Self>, draft: &mut ir::Fleet) -> BTreeSet<(Port, Host)> {
        let ports: BTreeSet<_> =
            self.listeners.iter().filter(|(_, it)| it.speaks_http()).map(|(key, _)| key.port).collect();
        let has_same_ports = draft.route_tables.keys().copied().eq(ports.iter().copied().map(Some));
        let is_alike =
            |it: &&Self| has_same_ports && (&it.public, &it.requirements) == (&self.public, &self.requirements);
        let Some(older) = older.filter(is_alike) else {
            draft.route_tables = ports.iter().map(|port| (Some(*port), RouteTable::new())).collect();
            return ports.into_iter().map(|port| (port, Host::any())).collect();
        };
        differing_keys(&self.listeners, &older.listeners).map(|key| (key.port, key.hostname.clone())).collect()
    }

    /// With `has_copies`, an exact host gets a copy of the rules of the wildcards that cover it.
    fn virtual_host(
        &self,
        hosts: Option<&BTreeMap<Host, AttachedRules>>,
        key: &ListenerKey,
        protocol: &ListenerProtocol,
        host: &Host,
        has_copies: bool,
    ) -> Option<VirtualHost> {
        let hosts = hosts.filter(|_| protocol.speaks_http());
        // A listener's own hostname always has a virtual host, or its requests would go to a broader listener.
        if *host != key.hostname && !hosts.is_some_and(|hosts| hosts.contains_key(host)) {
            return None;
        }
        let scheme = if *protocol == ListenerProtocol::Http { Scheme::Http } else { Scheme::Https };
        let on_listener = |group| self.with_listener_port(group, key.port, scheme);
        let tiers_of = |host: &Host| hosts.and_then(|hosts| hosts.get(host)).map(tiers).unwrap_or_default();

        let mut own_tiers = tiers_of(host).into_iter();
        let narrowest = own_tiers.next().unwrap_or_default();
        let by_path = narrowest.chunk_by(|a, b| a.order == b.order);
        let paths = by_path.map(|entries| {
            (entries[0].order.clone(), entries.iter().map(|it| on_listener(it.group.clone())).collect())
        });
        let falls_through = !has_copies && !host.is_wildcard() && key.hostname.is_wildcard() && protocol.speaks_http();
        let wildcards = host.with_covering_wildcards().into_iter().skip(1).take_while(|_| !falls_through);
        let of_wildcards = wildcards.flat_map(|wildcard| tiers_of(&wildcard)).flatten();
        let fallbacks = own_tiers.flatten().map(|it| it.group).chain(of_wildcards.map(Entry::inherited));
        let misdirected = (scheme == Scheme::Https).then(|| reject_other_listeners(&key.hostname));
        Some(VirtualHost {
            pre_routes: misdirected.into_iter().chain(self.requirements.pre_routes(host)).collect(),
            paths: LiteMap::from_sorted_store_unchecked(paths.collect::<Box<_>>().into()),
            fallbacks: fallbacks.map(on_listener).collect(),
            falls_through,
        })
    }

    fn with_listener_port(&self, mut group: RuleGroup, port: Port, scheme: Scheme) -> RuleGroup {
        if let [rule @ Rule { action: Action::Redirect(redirect), .. }] = &*group.rules
            && redirect.inherits_listener_port
        {
            let action = Action::Redirect(Arc::new(redirect.on_listener(port, scheme, &self.public)));
            group.rules = [Rule { action, ..rule.clone() }].into();
        }
        group
    }

    /// Tells whether no narrower listener of the same port covers the host.
    fn is_most_specific(&self, key: &ListenerKey, host: &Host) -> bool {
        let mut candidates =
            host.with_covering_wildcards().into_iter().map(|hostname| ListenerKey { hostname, ..*key });
        candidates.find(|it| self.listeners.contains_key(it)).as_ref() == Some(key)
    }
}
