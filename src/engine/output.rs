//! One fleet's Envoy resources, kept so that a change renders only the parts that it touches.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    mem,
    sync::Arc,
    time::Duration,
};

use super::{gateway::Sites, hosts::Hosts, plan::Placement, secrets::Secrets, services::Services};
use crate::{
    compile::PathRules,
    model::{
        Backend, Discovery, DoorUse, Doors, FleetId, FleetSettings, Host, Listening, PathMatch, RouteSettings, Rule,
        SecretBytes, SecretUse, Secure, Termination, TunnelEnd, Upstream, Way,
    },
    render,
    snapshot::{ResourceSet, ResourceType, Snapshot},
};

/// How much the engine has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub compiled: u64,
    pub placed: u64,
    pub rendered_paths: u64,
    pub rendered_tables: u64,
    pub rendered_backends: u64,
}

/// How many rules use each value.
struct Uses<T>(BTreeMap<T, usize>);

impl<T> Default for Uses<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Uses<T> {
    /// True if this was the first use of the value, or the last.
    fn count(&mut self, value: &T, is_added: bool) -> bool {
        match (self.0.entry(value.clone()), is_added) {
            (Entry::Vacant(entry), true) => *entry.insert(1) == 1,
            (Entry::Vacant(_), false) => false,
            (Entry::Occupied(entry), false) if *entry.get() == 1 => entry.remove() == 1,
            (Entry::Occupied(mut entry), _) => {
                *entry.get_mut() = if is_added { entry.get() + 1 } else { entry.get() - 1 };
                false
            }
        }
    }
}

impl Uses<Upstream> {
    fn of_backend<'a>(&'a self, backend: &'a Backend) -> impl Iterator<Item = &'a Upstream> {
        let later = self.0.range(Upstream::from(backend.clone())..).map(|(upstream, _)| upstream);
        later.take_while(move |upstream| upstream.backend == *backend)
    }
}

#[derive(Default)]
pub struct Output {
    served: BTreeMap<(Host, PathMatch), PathRules>,
    hosts: Hosts,
    pub sites: Sites,
    upstreams: Uses<Upstream>,
    secrets: Uses<SecretUse>,
    secrets_of_listeners: BTreeSet<SecretUse>,
    for_routes: RouteSettings,
    collector: Option<Upstream>,
    retry_windows: Uses<Duration>,
    recent_filters: Uses<()>,
    stale_upstreams: BTreeSet<Upstream>,
    stale_secrets: BTreeSet<SecretUse>,
    draft: Snapshot,
}

impl Output {
    pub fn configure(
        &mut self,
        settings: &FleetSettings,
        termination: &Termination,
        doors: Option<&Doors>,
        listening: Vec<Listening>,
    ) {
        let tunnel = self.tunnel().cloned();
        self.set_tunnel(None);
        if doors.is_none() {
            let mut listeners = ResourceSet::default();
            listening.iter().for_each(|at| {
                listeners.put(&render::listener_name(at.port), render::listener(settings, termination, *at).into())
            });
            *self.draft.set_mut(ResourceType::Listener) = listeners;
        }
        if self.sites.is_in_use() {
            self.hosts.start_over();
        }
        self.sites.configure(settings, listening, doors, &termination.guards);
        self.hosts.configure(settings.layout, &termination.guards, &settings.public);
        let of_doors = doors.into_iter().flat_map(Doors::values).filter_map(DoorUse::secure).flat_map(Secure::secrets);
        let older =
            mem::replace(&mut self.secrets_of_listeners, termination.secrets().into_iter().chain(of_doors).collect());
        for (secrets, is_added) in [(&self.secrets_of_listeners, true), (&older, false)] {
            self.stale_secrets.extend(secrets.iter().filter(|it| self.secrets.count(it, is_added)).cloned());
        }
        let older =
            mem::replace(&mut self.collector, settings.telemetry.tracing.as_ref().map(|it| it.collector.clone()));
        for (collector, is_added) in [(&self.collector, true), (&older, false)] {
            self.stale_upstreams.extend(collector.iter().filter(|it| self.upstreams.count(it, is_added)).cloned());
        }
        if mem::replace(&mut self.for_routes, settings.for_routes()) != self.for_routes {
            for ((host, path), rules) in &self.served {
                self.hosts.set_path(host.clone(), path.clone(), render::path_routes(rules, host, &self.for_routes));
            }
        }
        if (self.draft.ip_family, self.draft.connections) != (settings.ip_family, settings.connections) {
            (self.draft.ip_family, self.draft.connections) = (settings.ip_family, settings.connections);
            self.stale_upstreams.extend(self.upstreams.0.keys().cloned());
        }
        self.set_tunnel(tunnel);
    }

    pub fn tunnel(&self) -> Option<&TunnelEnd> {
        self.draft.tunnel.as_deref()
    }

    pub fn set_tunnel(&mut self, end: Option<TunnelEnd>) {
        let older = mem::replace(&mut self.draft.tunnel, end.map(Arc::new));
        for (end, is_added) in [(older, false), (self.draft.tunnel.clone(), true)] {
            let resources = end.map(|end| render::tunnel::resources(&end, &self.draft, None));
            for (kind, name, bytes) in resources.unwrap_or_default() {
                self.draft.set_mut(kind).set(&name, is_added.then(|| bytes.into()));
            }
        }
    }

    /// For a route of its hub, whose requests may still need the upstream for `window` after the route has changed.
    pub fn expose(&mut self, upstream: Upstream, window: Duration, is_added: bool) {
        // The hub may hear of the change later than the site does.
        const HUB_LAG: Duration = Duration::from_secs(3);
        self.retry_windows.count(&(window + HUB_LAG), is_added);
        self.stale_secrets.extend(upstream.secrets().filter(|it| self.secrets.count(it, is_added)).cloned());
        self.stale_upstreams.extend(self.upstreams.count(&upstream, is_added).then_some(upstream));
    }

    pub fn exposed(&self) -> impl Iterator<Item = &Upstream> {
        self.upstreams.0.keys().filter(|it| it.way == Way::Exposed)
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    /// Notes that a backend's addresses may have changed.
    pub fn refresh(&mut self, backend: Backend) {
        self.stale_upstreams.extend(self.upstreams.of_backend(&backend).cloned());
    }

    /// True if any secret in use has changed.
    pub fn refresh_secrets(&mut self, has_changed: impl Fn(&SecretUse) -> bool) -> bool {
        self.stale_secrets.extend(self.secrets.0.keys().filter(|usage| has_changed(usage)).cloned());
        !self.stale_secrets.is_empty()
    }

    pub fn set_path(&mut self, host: Host, path: PathMatch, rules: Option<PathRules>, work: &mut Work) {
        let key = (host, path);
        if self.served.get(&key) == rules.as_ref() {
            return;
        }
        let old = match &rules {
            Some(rules) => self.served.insert(key.clone(), rules.clone()),
            None => self.served.remove(&key),
        };
        let rules = rules.unwrap_or_default();
        // Added first, so that a backend in both is never at zero uses.
        self.count_uses(&rules, true);
        self.count_uses(&old.unwrap_or_default(), false);

        let routes = render::path_routes(&rules, &key.0, &self.for_routes);
        self.hosts.set_path(key.0, key.1, routes);
        work.rendered_paths += 1;
    }

    pub fn set_attached(&mut self, placement: &Placement, is_added: bool) {
        if !placement.berths.is_empty() {
            self.sites.edit(placement, is_added);
            placement.claims.paths().for_each(|(_, rules)| self.count_uses(rules, is_added));
        }
    }

    fn count_uses(&mut self, rules: &[Rule], is_added: bool) {
        for rule in rules {
            self.retry_windows.count(&rule.needs_clusters_for(), is_added);
            if rule.needs_recent_envoy() {
                self.recent_filters.count(&(), is_added);
            }
            let own = rule.upstreams().filter(|it| it.site().is_none());
            self.stale_upstreams.extend(own.filter(|it| self.upstreams.count(it, is_added)).cloned());
            self.stale_secrets.extend(rule.secrets().filter(|it| self.secrets.count(it, is_added)).cloned());
        }
    }

    pub fn finish(
        &mut self,
        fleet: &FleetId,
        services: &mut Services,
        secrets: &Secrets,
        work: &mut Work,
    ) -> &Snapshot {
        // Removals come first, since an upstream whose authorities have changed keeps its name.
        let (used, unused): (Vec<_>, _) =
            mem::take(&mut self.stale_upstreams).into_iter().partition(|it| self.upstreams.0.contains_key(it));
        for upstream in unused.into_iter().chain(used) {
            let backend = &upstream.backend;
            services.set_in_use(backend, fleet, self.upstreams.of_backend(backend).next().is_some());
            let in_use = self.upstreams.0.contains_key(&upstream);
            self.set_backend(
                &upstream.cluster_name(),
                in_use.then(|| services.discovery(backend, self.draft.ip_family)),
            );
            work.rendered_backends += 1;
        }
        // So does an edited secret.
        let (used, unused): (Vec<_>, _) =
            mem::take(&mut self.stale_secrets).into_iter().partition(|it| self.secrets.0.contains_key(it));
        unused.iter().for_each(|usage| self.set_secret(usage, None));
        used.iter().for_each(|usage| self.set_secret(usage, secrets.value(usage, fleet)));
        self.draft.needs_recent_envoy = !self.recent_filters.0.is_empty();
        self.sites.finish(&mut self.draft, work);
        if !self.sites.is_in_use() {
            self.hosts.finish(&mut self.draft, work);
        }
        self.draft.retry_window = self.retry_windows.0.keys().next_back().copied().unwrap_or_default();
        &self.draft
    }

    fn set_secret(&mut self, usage: &SecretUse, value: Option<SecretBytes>) {
        let name = usage.sds_name();
        let holder = (usage.is_for_login() && value.is_some()).then(|| render::holder(usage).into());
        self.draft.set_mut(ResourceType::Cluster).set(&format!("{}{name}", render::HOLDER_PREFIX), holder);
        self.draft.set_mut(ResourceType::Secret).set(&name, value.map(|value| render::secret(usage, &value)));
    }

    fn set_backend(&mut self, name: &str, discovery: Option<Discovery>) {
        let Snapshot { ip_family, connections, .. } = &self.draft;
        let cluster = discovery.as_ref().map(|it| render::cluster(name, it, *ip_family, connections).into());
        let assignment = match discovery {
            Some(Discovery::Endpoints(addresses)) => Some(render::endpoints(name, &addresses).into()),
            _ => None,
        };
        self.draft.set_mut(ResourceType::Cluster).set(name, cluster);
        self.draft.set_mut(ResourceType::Endpoints).set(name, assignment);
    }
}
