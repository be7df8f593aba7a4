//! Stores every route, tracks what each depends on, and decides which form of it is served.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use litemap::LiteMap;

use super::{
    Options, Work,
    assign::AssignmentReason,
    fleet_state::FleetStates,
    gateway::Hostnames,
    ingress::Peers,
    placement::{Dependency, Placement, Plan},
    plan::Planner,
    verdict::Verdicts,
};
use crate::{
    api::{Key, Kind, Rank, Reason},
    common::{FleetId, Name},
    compile::Route,
    ir::{DnsName, Host},
    revision::Revisions,
};

struct Entry {
    revisions: Revisions<Box<Route>>,
    placements: Box<[Placement]>,
    assignment_reason: AssignmentReason,
    dependencies: Box<[Dependency]>,
}

pub struct RouteView<'a> {
    /// This is the last accepted form if that is being served, and otherwise the latest form.
    pub form: &'a Route,
    pub fleets: Vec<&'a FleetId>,
    pub assignment_reason: &'a AssignmentReason,
}

#[derive(Default)]
pub struct Routes {
    entries: BTreeMap<Key, Box<Entry>>,
    dependents: BTreeMap<Dependency, LiteMap<Key, ()>>,
    /// These routes wait to be planned. They are taken in rank order, so every route that can win a conflict against
    /// one has been placed before it.
    pending: BTreeSet<Rank>,
    /// These routes serve an older form because their latest edit is refused. A refused edit is in no conflict table,
    /// so nothing signals the end of its conflict, and it is planned again whenever a table changes.
    refused_edits: BTreeSet<Key>,
    hostnames: Hostnames,
    pub peers: Peers,
    /// These Gateway API routes have lost a hostname conflict. They too are planned again whenever a table changes.
    displaced: BTreeSet<Key>,
    tables_changed: bool,
    /// These routes have been planned or removed, and these policies have been named or ceased to be named by one.
    touched: BTreeSet<Key>,
}

impl Routes {
    pub fn put(&mut self, route: Route) {
        let written = Box::new(route);
        self.pending.insert(written.rank.clone());
        match self.entries.get_mut(&written.rank.key) {
            Some(entry) => entry.revisions.edit(written),
            None => {
                let key = written.rank.key.clone();
                let entry = Entry {
                    revisions: Revisions::new(written),
                    placements: Box::default(),
                    assignment_reason: AssignmentReason::default(),
                    dependencies: Box::default(),
                };
                self.entries.insert(key, Box::new(entry));
            }
        }
    }

    pub fn remove(&mut self, key: &Key, states: &mut FleetStates) {
        self.place(key, Vec::new(), states);
        self.depend(key, BTreeSet::new());
        self.refused_edits.remove(key);
        self.displaced.remove(key);
        self.entries.remove(key);
    }

    pub fn placement(&self, key: &Key) -> Option<&Placement> {
        self.entries.get(key)?.placements.first()
    }

    pub fn view(&self, key: &Key) -> Option<RouteView<'_>> {
        let entry = self.entries.get(key)?;
        let older = entry.revisions.fallback().filter(|_| self.refused_edits.contains(key));
        let fleets = entry.placements.iter().map(|it| &it.fleet).collect();
        Some(RouteView {
            form: older.unwrap_or(entry.revisions.latest()),
            fleets,
            assignment_reason: &entry.assignment_reason,
        })
    }

    /// Returns the Gateways that have a route that names this Service.
    pub fn gateways_using(&self, service: &Name) -> impl Iterator<Item = &FleetId> {
        let users = self.dependents_of(&Dependency::Service(service.clone()));
        let placements = users.filter_map(|key| self.entries.get(key)).flat_map(|entry| &entry.placements);
        placements.filter(|it| !it.attachments.is_empty()).map(|it| &it.fleet)
    }

    pub fn dependents_of(&self, dependency: &Dependency) -> impl Iterator<Item = &Key> + use<'_> {
        self.dependents.get(dependency).into_iter().flat_map(LiteMap::keys)
    }

    /// Returns each route with each input of its plan.
    pub fn dependencies(&self) -> impl Iterator<Item = (&Key, &Dependency)> {
        self.entries.iter().flat_map(|(key, entry)| entry.dependencies.iter().map(move |it| (key, it)))
    }

    pub fn placements_of(&self, kind: Kind) -> impl Iterator<Item = &Placement> {
        let entries = self.entries.range(Key { kind, name: Name::new("", "") }..);
        entries.take_while(move |(key, _)| key.kind == kind).flat_map(|(_, entry)| &entry.placements)
    }

    /// Tells whether any route names this Service.
    pub fn uses(&self, service: &Name) -> bool {
        self.dependents.contains_key(&Dependency::Service(service.clone()))
    }

    /// Tells whether the route, as it is served, needs a feature that older Envoys lack.
    pub fn needs_recent_envoy(&self, key: &Key) -> bool {
        self.placed_rules(key)
            .any(|rule| rule.needs_recent_envoy() || rule.destinations().any(|upstream| upstream.site().is_some()))
    }

    pub fn placed_rules(&self, key: &Key) -> impl Iterator<Item = &crate::ir::Rule> + use<'_> {
        self.entries.get(key).into_iter().flat_map(|it| &it.placements).flat_map(Placement::all_rules)
    }

    pub fn take_touched(&mut self) -> BTreeSet<Key> {
        mem::take(&mut self.touched)
    }

    pub fn requeue(&mut self, dependency: &Dependency) {
        let dependents = self.dependents.get(dependency).into_iter().flat_map(LiteMap::keys);
        self.pending.extend(ranks(&self.entries, dependents));
    }

    pub fn requeue_route(&mut self, key: &Key) {
        self.pending.extend(ranks(&self.entries, [key]));
    }

    /// Queues the routes that a CustomDomain for this domain may affect.
    pub fn requeue_within(&mut self, domain: &DnsName) {
        let (apex, start) = (Host::from(domain), Host::from(domain).reversed());
        let later = self.dependents.range(Dependency::on_domains_of(&apex)..);
        let within = later.take_while(|(it, _)| matches!(it, Dependency::Domains(host) if host.starts_with(&start)));
        self.pending.extend(ranks(&self.entries, within.flat_map(|(_, keys)| keys.keys())));
        apex.with_covering_wildcards().iter().for_each(|host| self.requeue(&Dependency::on_domains_of(host)));
    }

    pub fn reconcile(&mut self, planner: &Planner, states: &mut FleetStates, verdicts: &mut Verdicts, work: &mut Work) {
        loop {
            self.pending.extend(ranks(&self.entries, &states.take_affected()));
            if self.pending.is_empty() && mem::take(&mut self.tables_changed) {
                self.pending.extend(ranks(&self.entries, self.refused_edits.iter().chain(&self.displaced)));
            }
            let Some(Rank { key, .. }) = self.pending.pop_first() else { return };
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            work.placed += 1;
            let (plan, serves_older_form) = entry.choose_form(planner.inputs.options, |route| {
                let mut plan = planner.plan(route, states, &self.peers);
                self.hostnames.reject_conflicts(&mut plan);
                plan
            });
            let mut rejections = plan.parents.iter().filter_map(|it| it.rejection.as_ref());
            if rejections.any(|it| it.reason == Reason::RouteConflict) {
                self.displaced.insert(key.clone())
            } else {
                self.displaced.remove(&key)
            };
            entry.assignment_reason = plan.assignment_reason;
            verdicts.set_parents(&key, plan.parents);
            verdicts.decide(&key, plan.placements.first().map(|it| it.fleet.clone()), plan.findings, serves_older_form);
            if serves_older_form {
                self.refused_edits.insert(key.clone())
            } else {
                self.refused_edits.remove(&key)
            };
            self.place(&key, plan.placements, states);
            self.depend(&key, plan.dependencies);
        }
    }

    fn place(&mut self, key: &Key, placements: Vec<Placement>, states: &mut FleetStates) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| *entry.placements != placements) else { return };
        self.pending.extend(self.peers.replace(entry.placements.first(), placements.first()));
        for old in &entry.placements {
            states.set_placed(old, false);
            self.hostnames.edit(old, false);
        }
        for new in &placements {
            states.set_placed(new, true);
            self.hostnames.edit(new, true);
            self.pending.extend(self.hostnames.displaced_by(new).cloned());
        }
        entry.placements = placements.into();
        self.tables_changed = true;
    }

    fn depend(&mut self, key: &Key, dependencies: BTreeSet<Dependency>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let named = entry.dependencies.iter().chain(&dependencies).filter_map(|it| match it {
            Dependency::Policy(policy) => Some(policy),
            _ => None,
        });
        self.touched.extend(named.chain([key]).cloned());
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
    keys.into_iter().filter_map(|key| Some(entries.get(key)?.revisions.latest().rank.clone()))
}

impl Entry {
    /// Returns the plan to carry out, and whether it places the last accepted form instead of the latest one.
    fn choose_form(&mut self, options: &Options, plan_for: impl Fn(&Route) -> Plan) -> (Plan, bool) {
        let mut plan = plan_for(self.revisions.latest());
        if !plan.findings.is_refused() {
            self.revisions.accept();
            return (plan, false);
        }
        // Gateway API requires a 500 for a reference that cannot be followed, and that a rejected route is detached.
        let is_only_invalid = plan.findings.refusals.iter().all(|it| it.reason == Reason::Invalid);
        let may_fall_back =
            options.sees_everything() || is_only_invalid || !self.revisions.latest().rank.key.kind.is_gateway_api();
        let mut is_closed = false;
        self.revisions.restrict_fallback(|older, latest| {
            is_closed = plan.lacks_auth || latest.asks_for_other_auth_than(older);
            if is_closed {
                **older = older.closed();
            }
        });
        let has_own_matches = plan.placements.iter().any(|placement| !placement.by_host.is_empty());
        let Some(older) = self.revisions.fallback().filter(|_| may_fall_back && !(is_closed && has_own_matches)) else {
            return (plan, false);
        };
        let mut older_plan = plan_for(older);
        // The edit may have renamed a section together with the policy that guards it.
        if !plan.guarded_by.is_subset(&older_plan.guarded_by) || older_plan.lacks_guarded_section {
            older_plan.placements.iter_mut().for_each(Placement::close);
        }
        let serves_older_form = !older_plan.placements.is_empty();
        // An older form that is not served does not depend on its Services, since no change to them can get it served.
        let matters = |dependency: &Dependency| serves_older_form || !matches!(dependency, Dependency::Service(_));
        plan.dependencies.extend(older_plan.dependencies.into_iter().filter(matters));
        if serves_older_form {
            (plan.placements, plan.assignment_reason) = (older_plan.placements, older_plan.assignment_reason);
        }
        (plan, serves_older_form)
    }
}
