//! One fleet's Envoy resources, kept so that a change renders only the parts that it touches.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    mem,
    time::Duration,
};

use super::services::Services;
use crate::{
    compile::PathRules,
    model::{Backend, Discovery, FleetId, FleetSettings, Host, IpFamily, Listening, PathMatch, Rule},
    render::{self, SHARED_TABLE, VirtualHost},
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

#[derive(Default)]
pub struct Output {
    ip_family: IpFamily,
    served: BTreeMap<(Host, PathMatch), PathRules>,
    hosts: BTreeMap<Host, VirtualHost>,
    backends: Uses<Backend>,
    retry_windows: Uses<Duration>,
    stale_backends: BTreeSet<Backend>,
    table_is_current: bool,
    draft: Snapshot,
}

impl Output {
    pub fn configure(&mut self, settings: &FleetSettings, listening: impl Iterator<Item = Listening>) {
        let mut listeners = ResourceSet::default();
        listening.for_each(|at| listeners.put(&render::listener_name(at.port), render::listener(settings, at).into()));
        *self.draft.set_mut(ResourceType::Listener) = listeners;
        if mem::replace(&mut self.ip_family, settings.ip_family) != settings.ip_family {
            self.stale_backends.extend(self.backends.0.keys().cloned());
        }
    }

    /// Notes that a backend's addresses may have changed.
    pub fn refresh(&mut self, backend: Backend) {
        self.stale_backends.insert(backend);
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

        let (host, path) = key;
        let virtual_host = self.hosts.entry(host.clone()).or_insert_with(|| VirtualHost::new(&host));
        virtual_host.set(path, render::path_routes(&rules));
        if virtual_host.is_empty() {
            self.hosts.remove(&host);
        }
        self.table_is_current = false;
        work.rendered_paths += 1;
    }

    fn count_uses(&mut self, rules: &[Rule], is_added: bool) {
        for forward in rules.iter().filter_map(Rule::forward) {
            self.retry_windows.count(&forward.needs_cluster_for(), is_added);
            if self.backends.count(&forward.backend, is_added) {
                self.stale_backends.insert(forward.backend.clone());
            }
        }
    }

    pub fn finish(&mut self, fleet: &FleetId, services: &mut Services, work: &mut Work) -> &Snapshot {
        for backend in mem::take(&mut self.stale_backends) {
            let in_use = self.backends.0.contains_key(&backend);
            services.set_in_use(&backend, fleet, in_use);
            self.set_backend(&backend.cluster_name(), in_use.then(|| services.discovery(&backend, self.ip_family)));
            work.rendered_backends += 1;
        }
        if !mem::replace(&mut self.table_is_current, true) {
            let table = render::route_table(SHARED_TABLE, self.hosts.values());
            self.draft.set_mut(ResourceType::Routes).put(SHARED_TABLE, table.into());
            work.rendered_tables += 1;
        }
        self.draft.retry_window = self.retry_windows.0.keys().next_back().copied().unwrap_or_default();
        &self.draft
    }

    fn set_backend(&mut self, name: &str, discovery: Option<Discovery>) {
        let clusters = self.draft.set_mut(ResourceType::Cluster);
        match &discovery {
            Some(discovery) => clusters.put(name, render::cluster(name, discovery, self.ip_family).into()),
            None => clusters.remove(name),
        }
        let assignments = self.draft.set_mut(ResourceType::Endpoints);
        match discovery {
            Some(Discovery::Endpoints(addresses)) => assignments.put(name, render::endpoints(name, &addresses).into()),
            _ => assignments.remove(name),
        }
    }
}
