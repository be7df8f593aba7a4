//! Every route, what it depends on, and which of its forms serves.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use litemap::LiteMap;

use super::{
    Options, Work,
    gateway::Hostnames,
    plan::{Dependency, Placement, Plan, Planner},
    table::Tables,
    verdict::Ledger,
};
use crate::{
    assign::Ground,
    compile::Route,
    model::{FleetId, Name},
    resources::{Key, Rank, Reason},
};

struct Entry {
    written: Arc<Route>,
    last_accepted: Option<Arc<Route>>,
    placements: Box<[Placement]>,
    ground: Ground,
    dependencies: Box<[Dependency]>,
}

pub struct RouteView<'a> {
    /// The one that serves, or else the one that is written.
    pub form: &'a Route,
    pub fleets: Vec<&'a FleetId>,
    pub ground: &'a Ground,
}

#[derive(Default)]
pub struct Routes {
    entries: BTreeMap<Key, Box<Entry>>,
    dependents: BTreeMap<Dependency, LiteMap<Key, ()>>,
    /// Taken in rank order, so that a route meets only rivals that are already settled.
    unsettled: BTreeSet<Rank>,
    /// Refused edits. They are in no table, so nothing tells them when their conflict ends.
    held: BTreeSet<Key>,
    hostnames: Hostnames,
    /// The routes of Gateway API that have lost a hostname. Nothing tells them either when their conflict ends.
    displaced: BTreeSet<Key>,
    tables_changed: bool,
}

impl Routes {
    pub fn put(&mut self, route: Route) {
        let written = Arc::new(route);
        self.unsettled.insert(written.rank.clone());
        match self.entries.get_mut(&written.rank.key) {
            Some(entry) => entry.written = written,
            None => {
                let key = written.rank.key.clone();
                let entry = Entry {
                    written,
                    last_accepted: None,
                    placements: Box::default(),
                    ground: Ground::default(),
                    dependencies: Box::default(),
                };
                self.entries.insert(key, Box::new(entry));
            }
        }
    }

    pub fn remove(&mut self, key: &Key, tables: &mut Tables) {
        self.place(key, Vec::new(), tables);
        self.depend(key, BTreeSet::new());
        self.held.remove(key);
        self.displaced.remove(key);
        self.entries.remove(key);
    }

    pub fn placement(&self, key: &Key) -> Option<&Placement> {
        self.entries.get(key)?.placements.first()
    }

    pub fn view(&self, key: &Key) -> Option<RouteView<'_>> {
        let entry = self.entries.get(key)?;
        let older = entry.last_accepted.as_ref().filter(|_| self.held.contains(key));
        let fleets = entry.placements.iter().map(|it| &it.fleet).collect();
        Some(RouteView { form: older.unwrap_or(&entry.written), fleets, ground: &entry.ground })
    }

    /// The Gateways with a route that names this Service.
    pub fn gateways_using(&self, service: &Name) -> impl Iterator<Item = &FleetId> {
        let users = self.dependents.get(&Dependency::Service(service.clone())).into_iter().flat_map(LiteMap::keys);
        let placements = users.filter_map(|key| self.entries.get(key)).flat_map(|entry| &entry.placements);
        placements.filter(|it| !it.berths.is_empty()).map(|it| &it.fleet)
    }

    /// Whether any route names this Service.
    pub fn uses(&self, service: &Name) -> bool {
        self.dependents.contains_key(&Dependency::Service(service.clone()))
    }

    /// Whether the route, as it is served, needs a feature that older Envoys lack.
    pub fn needs_recent_envoy(&self, key: &Key) -> bool {
        let mut rules = self.placement(key).into_iter().flat_map(|placement| placement.claims.rules());
        rules.any(|rule| rule.needs_recent_envoy() || rule.destinations().any(|upstream| upstream.site().is_some()))
    }

    pub fn wake(&mut self, dependency: &Dependency) {
        let dependents = self.dependents.get(dependency).into_iter().flat_map(LiteMap::keys);
        self.unsettled.extend(ranks(&self.entries, dependents));
    }

    pub fn wake_all(&mut self) {
        self.unsettled.extend(ranks(&self.entries, self.entries.keys()));
    }

    pub fn settle(&mut self, planner: &Planner, tables: &mut Tables, ledger: &mut Ledger, work: &mut Work) {
        loop {
            self.unsettled.extend(ranks(&self.entries, &tables.take_disturbed()));
            if self.unsettled.is_empty() && mem::take(&mut self.tables_changed) {
                self.unsettled.extend(ranks(&self.entries, self.held.iter().chain(&self.displaced)));
            }
            let Some(Rank { key, .. }) = self.unsettled.pop_first() else { return };
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            work.placed += 1;
            let (plan, serves_older_form) = entry.choose_form(planner.options, |route| {
                let mut plan = planner.plan(route, tables);
                self.hostnames.reject_conflicts(&mut plan);
                plan
            });
            let mut rejections = plan.parents.iter().filter_map(|it| it.rejection.as_ref());
            if rejections.any(|it| it.refusal.reason == Reason::RouteConflict) {
                self.displaced.insert(key.clone())
            } else {
                self.displaced.remove(&key)
            };
            entry.ground = plan.ground;
            ledger.set_parents(&key, plan.parents);
            ledger.decide(&key, plan.placements.first().map(|it| it.fleet.clone()), plan.findings, serves_older_form);
            if serves_older_form {
                self.held.insert(key.clone())
            } else {
                self.held.remove(&key)
            };
            self.place(&key, plan.placements, tables);
            self.depend(&key, plan.dependencies);
        }
    }

    fn place(&mut self, key: &Key, placements: Vec<Placement>, tables: &mut Tables) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| *entry.placements != placements) else { return };
        for old in &entry.placements {
            tables.set_placed(old, false);
            self.hostnames.edit(old, false);
        }
        for new in &placements {
            tables.set_placed(new, true);
            self.hostnames.edit(new, true);
            self.unsettled.extend(self.hostnames.displaced_by(new).cloned());
        }
        entry.placements = placements.into();
        self.tables_changed = true;
    }

    fn depend(&mut self, key: &Key, dependencies: BTreeSet<Dependency>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        for dropped in entry.dependencies.iter().filter(|old| !dependencies.contains(old)) {
            if self.dependents.get_mut(dropped).is_some_and(|keys| keys.remove(key).is_some() && keys.is_empty()) {
                self.dependents.remove(dropped);
            }
        }
        for dependency in &dependencies {
            self.dependents
                .entry(dependency.clone())
                .or_insert_with(|| LiteMap::with_capacity(1))
                .insert(key.clone(), ());
        }
        entry.dependencies = dependencies.into_iter().collect();
    }
}

fn ranks<'a>(
    entries: &BTreeMap<Key, Box<Entry>>,
    keys: impl IntoIterator<Item = &'a Key>,
) -> impl Iterator<Item = Rank> {
    keys.into_iter().filter_map(|key| Some(entries.get(key)?.written.rank.clone()))
}

impl Entry {
    /// The plan to carry out, and whether it places the last accepted form instead of the written one.
    fn choose_form(&mut self, options: &Options, plan_for: impl Fn(&Route) -> Plan) -> (Plan, bool) {
        let mut plan = plan_for(&self.written);
        if !plan.findings.is_refused() {
            self.last_accepted = options.keeps_last_accepted().then(|| self.written.clone());
            return (plan, false);
        }
        let Some(older) = self.last_accepted.as_mut().filter(|older| !Arc::ptr_eq(older, &self.written)) else {
            return (plan, false);
        };
        if plan.lacks_auth || self.written.asks_for_other_auth_than(older) {
            // Once its author has asked for auth, the open form must never come back.
            *older = Arc::new(older.closed());
            if plan.placements.iter().any(|placement| !placement.claims.is_empty()) {
                return (plan, false);
            }
        }
        let older_plan = plan_for(older);
        let serves_older_form = !older_plan.placements.is_empty();
        // A form that does not serve uses no Service, and no Service can make it serve.
        let matters = |dependency: &Dependency| serves_older_form || !matches!(dependency, Dependency::Service(_));
        plan.dependencies.extend(older_plan.dependencies.into_iter().filter(matters));
        if serves_older_form {
            (plan.placements, plan.ground) = (older_plan.placements, older_plan.ground);
        }
        (plan, serves_older_form)
    }
}
