//! One fleet's Envoy resources, kept so that a change renders only the parts that it touches.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    mem,
    time::Duration,
};

use super::{hosts::Hosts, services::Services};
use crate::{
    compile::PathRules,
    model::{Backend, Discovery, FleetId, FleetSettings, Host, Listening, PathMatch, Rule},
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

#[derive(Default)]
pub struct Output {
    served: BTreeMap<(Host, PathMatch), PathRules>,
    hosts: Hosts,
    backends: Uses<Backend>,
    retry_windows: Uses<Duration>,
    stale_backends: BTreeSet<Backend>,
    draft: Snapshot,
}

impl Output {
    pub fn configure(&mut self, settings: &FleetSettings, listening: impl Iterator<Item = Listening>) {
        let mut listeners = ResourceSet::default();
        listening.for_each(|at| listeners.put(&render::listener_name(at.port), render::listener(settings, at).into()));
        *self.draft.set_mut(ResourceType::Listener) = listeners;
        self.hosts.set_layout(settings.layout);
        if mem::replace(&mut self.draft.ip_family, settings.ip_family) != settings.ip_family {
            self.stale_backends.extend(self.backends.0.keys().cloned());
        }
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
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

        self.hosts.set_path(key.0, key.1, render::path_routes(&rules));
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
            self.set_backend(
                &backend.cluster_name(),
                in_use.then(|| services.discovery(&backend, self.draft.ip_family)),
            );
            work.rendered_backends += 1;
        }
        self.hosts.finish(&mut self.draft, work);
        self.draft.retry_window = self.retry_windows.0.keys().next_back().copied().unwrap_or_default();
        &self.draft
    }

    fn set_backend(&mut self, name: &str, discovery: Option<Discovery>) {
        let cluster = discovery.as_ref().map(|discovery| render::cluster(name, discovery, self.draft.ip_family).into());
        let assignment = match discovery {
            Some(Discovery::Endpoints(addresses)) => Some(render::endpoints(name, &addresses).into()),
            _ => None,
        };
        self.draft.set_mut(ResourceType::Cluster).set(name, cluster);
        self.draft.set_mut(ResourceType::Endpoints).set(name, assignment);
    }
}
