//! Every route, what it depends on, and which of its forms serves.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use litemap::LiteMap;

use super::{
    Work,
    plan::{Dependency, Placement, Plan, Planner},
    table::Tables,
    verdict::Ledger,
};
use crate::{
    compile::Route,
    resources::{Key, Rank},
};

struct Entry {
    written: Arc<Route>,
    last_accepted: Option<Arc<Route>>,
    placement: Option<Placement>,
    dependencies: Box<[Dependency]>,
}

#[derive(Default)]
pub struct Routes {
    entries: BTreeMap<Key, Box<Entry>>,
    dependents: BTreeMap<Dependency, LiteMap<Key, ()>>,
    /// Taken in rank order, so that a route meets only rivals that are already settled.
    unsettled: BTreeSet<Rank>,
    /// Refused edits. They are in no table, so nothing tells them when their conflict ends.
    held: BTreeSet<Key>,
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
                let entry = Entry { written, last_accepted: None, placement: None, dependencies: Box::default() };
                self.entries.insert(key, Box::new(entry));
            }
        }
    }

    pub fn remove(&mut self, key: &Key, tables: &mut Tables) {
        self.place(key, None, tables);
        self.depend(key, BTreeSet::new());
        self.held.remove(key);
        self.entries.remove(key);
    }

    pub fn placement(&self, key: &Key) -> Option<&Placement> {
        self.entries.get(key)?.placement.as_ref()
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
                self.unsettled.extend(ranks(&self.entries, &self.held));
            }
            let Some(Rank { key, .. }) = self.unsettled.pop_first() else { return };
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            work.placed += 1;
            let (plan, serves_older_form) = entry.choose_form(planner, tables);
            ledger.decide(&key, plan.placement.as_ref().map(|it| it.fleet.clone()), plan.findings, serves_older_form);
            if serves_older_form {
                self.held.insert(key.clone())
            } else {
                self.held.remove(&key)
            };
            self.place(&key, plan.placement, tables);
            self.depend(&key, plan.dependencies);
        }
    }

    fn place(&mut self, key: &Key, placement: Option<Placement>, tables: &mut Tables) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.placement != placement) else { return };
        if let Some(old) = &entry.placement {
            tables.withdraw(old);
        }
        if let Some(new) = &placement {
            tables.place(new);
        }
        entry.placement = placement;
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
    fn choose_form(&mut self, planner: &Planner, tables: &Tables) -> (Plan, bool) {
        let mut plan = planner.plan(&self.written, tables);
        if !plan.findings.is_refused() {
            self.last_accepted = planner.options.keeps_last_accepted().then(|| self.written.clone());
            return (plan, false);
        }
        let Some(older) = self.last_accepted.as_mut().filter(|older| !Arc::ptr_eq(older, &self.written)) else {
            return (plan, false);
        };
        if plan.lacks_auth || self.written.asks_for_other_auth_than(older) {
            // Once its author has asked for auth, the open form must never come back.
            *older = Arc::new(older.closed());
            if plan.placement.as_ref().is_some_and(|placement| !placement.claims.is_empty()) {
                return (plan, false);
            }
        }
        let older_plan = planner.plan(older, tables);
        plan.dependencies.extend(older_plan.dependencies);
        let serves_older_form = older_plan.placement.is_some();
        plan.placement = older_plan.placement.or(plan.placement);
        (plan, serves_older_form)
    }
}
