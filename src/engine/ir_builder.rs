//! Keeps one fleet's IR up to date. A change rebuilds only the parts that it touches.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use litemap::LiteMap;

use super::{
    gateway::{GatewayHosts, ListenerProtocol, ListenerProtocols},
    ingress::ServerNames,
    listeners::listeners,
    placement::Placement,
    policies::{Policies, cluster_settings},
    pre_routes::{HostRequirements, is_exact_challenge},
    secrets::Secrets,
    services::Services,
    termination::TlsTermination,
    use_counts::UseCounts,
};
use crate::{
    api::fleet::HostOwnership,
    common::{FleetId, Name},
    ir::{
        self, Backend, BackendSetting, DownstreamTls, FleetSettings, Guard, Host, ListenAddress, PathMatch, Rate,
        RateLimitScope, RouteTable, Rule, RuleGroup, SecretRef, TableLayout, TunnelEnd, Upstream, VirtualHost,
    },
};

/// The inputs of a fleet's IR, other than its routes and the Services and Secrets that they name.
#[derive(PartialEq)]
pub struct Configuration {
    pub settings: Arc<FleetSettings>,
    pub ownership: HostOwnership,
    pub termination: TlsTermination,
    /// Only a Gateway declares listeners. The listeners of any other fleet follow from its ports and certificates.
    pub gateway_listeners: Option<ListenerProtocols>,
}

#[derive(Default)]
pub struct IrBuilder {
    draft: ir::Fleet,
    /// A fleet that is not a Gateway has this single route table.
    hosts: RouteTable,
    requirements: HostRequirements,
    pub gateway: GatewayHosts,
    pub server_names: ServerNames,
    /// These are the TLS settings and the addresses of a fleet that is not a Gateway, before its Ingresses add to them.
    own_listeners: Option<(TlsTermination, Vec<ListenAddress>)>,
    upstreams: UseCounts<Upstream>,
    secrets: UseCounts<SecretRef>,
    secrets_of_listeners: BTreeSet<SecretRef>,
    retry_windows: UseCounts<Duration>,
    rules_for_recent_envoy: UseCounts<()>,
    rules_that_depend_on_envoy: UseCounts<()>,
    local_rates: UseCounts<Rate>,
    fleet_rates: UseCounts<(u32, Duration)>,
    stale_upstreams: BTreeSet<Upstream>,
    stale_secrets: BTreeSet<SecretRef>,
}

impl IrBuilder {
    pub fn configure(&mut self, configuration: &Configuration, addresses: Vec<ListenAddress>) {
        let Configuration { settings, termination, gateway_listeners, .. } = configuration;
        self.own_listeners = gateway_listeners.is_none().then(|| (termination.clone(), addresses.clone()));
        self.server_names.is_stale = true;
        self.gateway.configure(gateway_listeners.as_ref(), addresses, settings, &termination.requirements);
        if let Some(protocols) = gateway_listeners {
            self.use_for_listeners(
                termination.by_server_name.values().chain(protocols.values().filter_map(ListenerProtocol::tls)),
            );
        }

        let older = mem::replace(&mut self.draft.settings, settings.clone());
        for (settings, is_added) in [(settings, true), (&older, false)] {
            let collector = settings.telemetry.tracing.as_ref().map(|it| &it.collector);
            self.stale_upstreams.extend(collector.filter(|it| self.upstreams.count(it, is_added)).cloned());
        }
        if older.ip_family != settings.ip_family {
            self.stale_upstreams.extend(self.upstreams.values().cloned());
        }
    }

    fn use_for_listeners<'a>(&mut self, all: impl Iterator<Item = &'a DownstreamTls>) {
        let older = mem::replace(&mut self.secrets_of_listeners, all.flat_map(DownstreamTls::secrets).collect());
        let (added, removed) =
            (self.secrets_of_listeners.difference(&older), older.difference(&self.secrets_of_listeners));
        for (secret, is_added) in added.map(|it| (it, true)).chain(removed.map(|it| (it, false))) {
            self.stale_secrets.extend(self.secrets.count(secret, is_added).then(|| secret.clone()));
        }
    }

    /// Rebuilds the listeners and the pre-routes of a fleet that is not a Gateway.
    fn rebuild_listeners(&mut self) {
        let Some((own, addresses)) = self.own_listeners.as_ref().filter(|_| self.server_names.is_stale) else { return };
        let termination = self.server_names.added_to(own);
        let rebuilt = listeners(&termination, addresses);
        if *self.draft.listeners != rebuilt {
            self.draft.listeners = rebuilt.into();
        }
        self.use_for_listeners(termination.by_server_name.values());
        if self.requirements != termination.requirements {
            let older = mem::replace(&mut self.requirements, termination.requirements);
            let is_affected = self.requirements.affected_since(&older);
            let affected: Vec<_> = self.hosts.keys().filter(move |it| is_affected(it)).cloned().collect();
            affected.iter().for_each(|host| self.rebuild_pre_routes(host));
        }
    }

    fn rebuild_pre_routes(&mut self, name: &Host) {
        let Some(host) = self.hosts.get(name) else { return };
        let pre_routes = self.requirements.pre_routes_beside(name, host);
        if let Some(changed) = (host.pre_routes != pre_routes).then(|| self.hosts.get_mut(name)).flatten() {
            Arc::make_mut(changed).pre_routes = pre_routes;
        }
    }

    pub fn tunnel(&self) -> Option<&TunnelEnd> {
        self.draft.tunnel.as_deref()
    }

    pub fn set_tunnel(&mut self, end: Option<TunnelEnd>) {
        self.draft.tunnel = end.map(Arc::new);
    }

    /// Adds or removes an upstream that this site exposes to its hub. The hub's requests may still need the upstream
    /// for `window` after their route has changed.
    pub fn expose(&mut self, upstream: Upstream, window: Duration, is_added: bool) {
        // The hub may receive the change later than the site does.
        const HUB_LAG: Duration = Duration::from_secs(3);
        self.retry_windows.count(&(window + HUB_LAG), is_added);
        self.stale_secrets.extend(upstream.secrets().filter(|it| self.secrets.count(it, is_added)).cloned());
        self.stale_upstreams.extend(self.upstreams.count(&upstream, is_added).then_some(upstream));
    }

    /// Notes that a backend's addresses may have changed.
    pub fn refresh(&mut self, backend: &Backend) {
        self.stale_upstreams.extend(upstreams_of(&self.upstreams, backend).cloned());
    }

    /// Notes that a Secret has changed, and tells whether the fleet uses it.
    pub fn refresh_secret(&mut self, name: &Name, secrets: &Secrets) -> bool {
        let stored = SecretRef::all_stored_in(name).into_iter().filter(|it| self.secrets.contains(it));
        let derived = self
            .secrets
            .values()
            .take_while(|_| secrets.has_root_key(name))
            .filter(|it| secrets.source_of(it) == Some(name));
        self.stale_secrets.extend(stored.chain(derived.cloned()));
        !self.stale_secrets.is_empty()
    }

    /// Sets the rules of one path of a fleet that is not a Gateway. The path is removed if `groups` is empty.
    pub fn set_path(&mut self, host: Host, path: PathMatch, groups: Arc<[RuleGroup]>) {
        let older = self.hosts.get(&host).and_then(|it| it.paths.get(&path)).cloned().unwrap_or_default();
        if older == groups {
            return;
        }
        // The new rules are counted first, so that the use count of a backend in both never drops to zero.
        for (groups, is_added) in [(&groups, true), (&older, false)] {
            groups.iter().filter(|it| it.is_served()).for_each(|it| self.count_uses(it.rules.iter(), is_added));
        }
        let new_host = || {
            VirtualHost {
                pre_routes: self.requirements.pre_routes(&host),
                paths: LiteMap::with_capacity(1),
                ..VirtualHost::default()
            }
            .into()
        };
        let is_challenge = is_exact_challenge(&path);
        let paths = &mut Arc::make_mut(self.hosts.entry(host.clone()).or_insert_with(new_host)).paths;
        if groups.is_empty() {
            paths.remove(&path)
        } else {
            paths.insert(path, groups)
        };
        if paths.is_empty() {
            self.hosts.remove(&host);
        } else if is_challenge {
            self.rebuild_pre_routes(&host);
        }
    }

    /// Adds a route to the listeners of a Gateway or an Ingress to those of its fleet, or removes it.
    pub fn set_attached(&mut self, placement: &Placement, is_added: bool) {
        self.server_names.edit(placement, is_added);
        let passthroughs = placement.ingress.iter().flat_map(|it| it.passthroughs.values());
        let upstreams = passthroughs.flat_map(|it| it.clusters.iter()).flat_map(|it| &it.upstream);
        self.stale_upstreams.extend(upstreams.filter(|it| self.upstreams.count(it, is_added)).cloned());
        if !placement.attachments.is_empty() {
            self.gateway.edit(placement, is_added);
            self.count_uses(placement.all_rules(), is_added);
        }
    }

    fn count_uses<'a>(&mut self, rules: impl Iterator<Item = &'a Rule>, is_added: bool) {
        for rule in rules {
            self.retry_windows.count(&rule.needs_clusters_for(), is_added);
            if rule.needs_recent_envoy() {
                self.rules_for_recent_envoy.count(&(), is_added);
            }
            if rule.depends_on_envoy() {
                self.rules_that_depend_on_envoy.count(&(), is_added);
            }
            rule.guards().iter().for_each(|guard| self.count_rate(guard, is_added));
            let own = rule.upstreams().filter(|it| it.site().is_none());
            self.stale_upstreams.extend(own.filter(|it| self.upstreams.count(it, is_added)).cloned());
            self.stale_secrets.extend(rule.secrets().filter(|it| self.secrets.count(it, is_added)).cloned());
        }
    }

    fn count_rate(&mut self, guard: &Guard, is_added: bool) {
        let Some(limit @ ir::RateLimit { rate, scope, .. }) = guard.rate_limit() else { return };
        if *scope != RateLimitScope::Envoy && self.fleet_rates.count(&(rate.requests, rate.period), is_added) {
            self.draft.fleet_rates = self.fleet_rates.values().copied().collect();
        } else if limit.has_own_buckets() && self.local_rates.count(rate, is_added) {
            if is_added {
                self.draft.local_rates.insert(rate.clone())
            } else {
                self.draft.local_rates.remove(rate)
            };
        }
    }

    /// Rebuilds the parts that are stale, and returns the whole IR.
    pub fn finish(
        &mut self,
        fleet: &FleetId,
        services: &mut Services,
        secrets: &Secrets,
        policies: &Policies,
    ) -> &ir::Fleet {
        self.rebuild_listeners();
        self.resolve_clusters(fleet, services, policies);
        self.resolve_secrets(fleet, secrets);
        if self.gateway.is_in_use() {
            self.gateway.finish(&mut self.draft);
        } else {
            self.draft.route_tables = [(None, self.hosts.clone())].into();
            self.choose_layout();
        }
        self.draft.needs_recent_envoy = self.rules_for_recent_envoy.contains(&());
        self.draft.depends_on_envoy = self.rules_that_depend_on_envoy.contains(&());
        self.draft.retry_window = self.retry_windows.values().next_back().copied().unwrap_or_default();
        &self.draft
    }

    fn choose_layout(&mut self) {
        let settings = &self.draft.settings;
        if settings.is_layout_automatic {
            let has_many = self.hosts.keys().filter(|it| !it.is_wildcard()).nth(ir::HOSTS_FOR_PER_HOST - 1).is_some();
            let layout = if has_many { TableLayout::PerHost } else { TableLayout::Shared };
            if layout != settings.layout {
                Arc::make_mut(&mut self.draft.settings).layout = layout;
            }
        }
    }

    /// Rebuilds the stale clusters. It removes before it adds, because an upstream whose CA certificates have changed
    /// keeps its cluster name.
    fn resolve_clusters(&mut self, fleet: &FleetId, services: &mut Services, policies: &Policies) {
        let (used, unused): (Vec<_>, _) =
            mem::take(&mut self.stale_upstreams).into_iter().partition(|it| self.upstreams.contains(it));
        for Upstream { backend, .. } in used.iter().chain(&unused) {
            services.set_in_use(backend, fleet, upstreams_of(&self.upstreams, backend).next().is_some());
        }
        for upstream in unused {
            let name = upstream.cluster_name();
            self.draft.clusters.remove(name.as_str());
            self.draft.zonal_clusters.remove(name.as_str());
        }
        for upstream in used {
            let discovery = services.discovery(&upstream, self.draft.settings.ip_family);
            let (name, settings): (Arc<str>, _) =
                (upstream.cluster_name().into(), cluster_settings(&upstream, policies, services));
            let is_zonal = settings.iter().any(|it| *it.setting == BackendSetting::PrefersLocalZone(true));
            let zones = if is_zonal { services.zones(&upstream.backend) } else { BTreeMap::new() };
            if zones.is_empty() {
                self.draft.zonal_clusters.remove(&name)
            } else {
                self.draft.zonal_clusters.insert(name.clone())
            };
            self.draft.clusters.insert(name, Arc::new(ir::Cluster { upstream, discovery, settings, zones }));
        }
    }

    /// Rebuilds the stale secrets. It removes before it adds, because an edited secret keeps its SDS name.
    fn resolve_secrets(&mut self, fleet: &FleetId, secrets: &Secrets) {
        let stale = mem::take(&mut self.stale_secrets);
        for reference in &stale {
            self.draft.secrets.remove(reference.sds_name().as_str());
        }
        for reference in stale.into_iter().filter(|it| self.secrets.contains(it)) {
            if let Some(value) = secrets.value(&reference, fleet) {
                let sealed = secrets.sealed(&reference, &value);
                self.draft
                    .secrets
                    .insert(reference.sds_name().into(), Arc::new(ir::Secret { reference, value, sealed }));
            }
        }
    }
}

fn upstreams_of<'a>(upstreams: &'a UseCounts<Upstream>, backend: &'a Backend) -> impl Iterator<Item = &'a Upstream> {
    upstreams.values_from(backend.clone().into()).take_while(move |upstream| upstream.backend == *backend)
}
