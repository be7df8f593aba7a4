//! The routes of one Gateway by listener and host, and the tables and listeners that are made of them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::Berth;
use crate::{
    compile::PathRules,
    engine::{
        Work,
        layout::{Content, Layout},
        plan::Placement,
        survey::{DoorSurvey, Group, HostSurvey, Standing},
    },
    model::{
        Action, Door, DoorUse, Doors, FleetSettings, Guard, Guards, Host, Listening, Method, PathMatch, Port, Rule,
        Scheme,
    },
    render::{self, HostRoutes, doors, guard},
    resources::{Key, Rank},
    snapshot::{ResourceSet, ResourceType, Snapshot},
};

/// By the route, and by its host as written.
type Site = BTreeMap<(Rank, Host), Arc<[PathRules]>>;

struct Setup {
    settings: FleetSettings,
    listening: Vec<Listening>,
    doors: Doors,
    guards: Guards,
}

#[derive(Default)]
pub struct Sites {
    /// `None` for a fleet that is no Gateway.
    setup: Option<Setup>,
    sites: BTreeMap<Door, BTreeMap<Host, Site>>,
    /// How many routes each listener has, by its parent and its name.
    attached: BTreeMap<(Key, Arc<str>), usize>,
    layouts: BTreeMap<Port, Layout>,
    stale: BTreeSet<(Door, Host)>,
    are_listeners_stale: bool,
    is_laid_out: bool,
}

impl Sites {
    pub fn is_in_use(&self) -> bool {
        self.setup.is_some()
    }

    pub fn configure(
        &mut self,
        settings: &FleetSettings,
        listening: Vec<Listening>,
        doors: Option<&Doors>,
        guards: &Guards,
    ) {
        self.setup = doors.map(|doors| Setup {
            settings: settings.clone(),
            listening,
            doors: doors.clone(),
            guards: guards.clone(),
        });
        (self.is_laid_out, self.are_listeners_stale) = (false, true);
    }

    pub fn attached(&self, parent: &Key, listener: &Arc<str>) -> usize {
        self.attached.get(&(parent.clone(), listener.clone())).copied().unwrap_or(0)
    }

    pub fn edit(&mut self, Placement { rank, claims, berths, .. }: &Placement, is_added: bool) {
        // A route of Gateway API that has no sound rule is not `Accepted`, and so must not count as attached.
        let is_accepted = !rank.key.kind.is_gateway_api()
            || claims.is_empty()
            || claims.rules().any(|it| it.action != Action::Closed);
        for listener in berths
            .iter()
            .filter(|_| is_accepted)
            .map(|it| (it.parent.clone(), it.listener.clone()))
            .collect::<BTreeSet<_>>()
        {
            let count =
                self.attached.remove(&listener).unwrap_or(0).saturating_add_signed(if is_added { 1 } else { -1 });
            self.attached.extend((count > 0).then_some((listener, count)));
        }
        for Berth { door, written, host, .. } in berths {
            let hosts = self.sites.entry(door.clone()).or_default();
            let (site, entry) = (hosts.entry(host.clone()).or_default(), (rank.clone(), written.clone()));
            if is_added {
                site.insert(entry, claims.of_host(written))
            } else {
                site.remove(&entry)
            };
            if site.is_empty() {
                hosts.remove(host);
            }
            self.stale.insert((door.clone(), host.clone()));
            if host.is_wildcard() {
                self.stale
                    .extend(hosts.keys().filter(|heir| host.covers(heir)).map(|heir| (door.clone(), heir.clone())));
            }
            if hosts.is_empty() {
                self.sites.remove(door);
            }
        }
    }

    pub fn finish(&mut self, draft: &mut Snapshot, work: &mut Work) {
        let Some(setup) = &self.setup else { return self.stale.clear() };
        if !mem::replace(&mut self.is_laid_out, true) {
            Layout::clear(draft);
            let ports = setup.doors.iter().filter(|(_, usage)| usage.speaks_http()).map(|(door, _)| door.port);
            self.layouts = ports.map(|port| (port, Layout::new(Some(port), setup.settings.layout))).collect();
            self.stale.extend(setup.doors.keys().map(|door| (door.clone(), door.hostname.clone())));
            self.stale.extend(
                self.sites.iter().flat_map(|(door, hosts)| hosts.keys().map(|host| (door.clone(), host.clone()))),
            );
        }
        for (door, host) in mem::take(&mut self.stale) {
            let Some(usage) = setup.doors.get(&door).filter(|_| setup.gives(&door, &host)) else { continue };
            self.are_listeners_stale |= matches!(usage, DoorUse::Passthrough | DoorUse::Terminate(_));
            let Some(layout) = self.layouts.get_mut(&door.port) else { continue };
            let Some((guards, own, later)) = setup.contents(self.sites.get(&door), &door, usage, &host) else {
                layout.set(&host, None, draft, work);
                continue;
            };
            let for_routes = setup.settings.for_routes();
            let encode = |entries: &[Entry]| {
                entries.iter().map(|it| render::path_routes(&it.rules, &host, &for_routes)).collect::<Vec<_>>().concat()
            };
            let mut routes = HostRoutes::default();
            own.chunk_by(|a, b| a.order == b.order).for_each(|it| routes.set(it[0].order.clone(), encode(it)));
            let (first, own, last) = (&guard::routes(&guards, &for_routes.public), routes, encode(&later));
            layout.set(&host, Some(Content { first, own: &own, last: &last }), draft, work);
        }
        self.layouts.values_mut().for_each(|layout| layout.finish(draft, work));
        if mem::take(&mut self.are_listeners_stale) {
            *draft.set_mut(ResourceType::Listener) = self.listeners(setup, &setup.settings, &setup.listening);
        }
    }

    /// The names of a door for TLSRoutes, each with the route that has it.
    fn tls_routes<'a>(
        &'a self,
        setup: &'a Setup,
        door: &'a Door,
        usage: &DoorUse,
    ) -> impl Iterator<Item = (&'a Host, Option<&'a Rank>, Option<&'a Rule>)> + use<'a> {
        let hosts = self.sites.get(door).filter(|_| matches!(usage, DoorUse::Passthrough | DoorUse::Terminate(_)));
        hosts.into_iter().flatten().filter(|(host, _)| setup.gives(door, host)).map(|(host, site)| {
            let first = tiers(site).into_iter().flatten().next();
            (host, first.as_ref().map(|it| it.owner), first.map(|it| &it.written[0]))
        })
    }

    fn listeners(&self, setup: &Setup, settings: &FleetSettings, listening: &[Listening]) -> ResourceSet {
        let mut listeners = ResourceSet::default();
        for listening in listening {
            let on_port = setup.doors.iter().filter(|(door, _)| door.port.unprivileged() == listening.port);
            let with_relays = on_port.map(|(door, usage)| {
                let routes = self.tls_routes(setup, door, usage);
                (door, usage, routes.map(|(host, _, rule)| (host, rule.and_then(Rule::relay))).collect())
            });
            let on_port: Vec<_> = with_relays.collect();
            let listener = (!on_port.is_empty()).then(|| doors::listener(settings, *listening, &on_port).into());
            listeners.set(&render::listener_name(listening.port), listener);
        }
        listeners
    }

    /// Its listeners as they would be with other settings. `None` for a fleet that is no Gateway.
    pub fn listeners_with(&self, settings: &FleetSettings, listening: &[Listening]) -> Option<ResourceSet> {
        self.setup.as_ref().map(|setup| self.listeners(setup, settings, listening))
    }

    pub fn survey(&self) -> impl Iterator<Item = DoorSurvey<'_>> {
        let doors = self.setup.iter().flat_map(|setup| setup.doors.iter().map(move |door| (setup, door)));
        doors.map(|(setup, (door, usage))| {
            let named = self.sites.get(door).into_iter().flat_map(BTreeMap::keys);
            let names: BTreeSet<_> = named.chain([&door.hostname]).filter(|host| setup.gives(door, host)).collect();
            let hosts = names.into_iter().filter_map(|host| {
                let (guards, own, later) = setup.contents(self.sites.get(door), door, usage, host)?;
                let groups = own.into_iter().chain(later).map(|it| Group::of(&it.owner.key, it.rules, it.standing));
                Some(HostSurvey { host, guards, groups: groups.collect() })
            });
            let tls_routes =
                self.tls_routes(setup, door, usage).filter_map(|(host, owner, rule)| Some((host, &owner?.key, rule?)));
            DoorSurvey { door, usage, hosts: hosts.collect(), tls_routes: tls_routes.collect() }
        })
    }
}

impl Setup {
    /// A host's guards, the routes that name it most narrowly, and then the others and those of the wildcards that cover it.
    fn contents<'a>(
        &self,
        hosts: Option<&'a BTreeMap<Host, Site>>,
        door: &Door,
        usage: &DoorUse,
        host: &Host,
    ) -> Option<(Vec<Guard>, Vec<Entry<'a>>, Vec<Entry<'a>>)> {
        let hosts = hosts.filter(|_| usage.speaks_http());
        // A door's own name always has a host, or its requests would go to a broader door.
        if *host != door.hostname && !hosts.is_some_and(|hosts| hosts.contains_key(host)) {
            return None;
        }
        let tiers_of = |host: &Host| hosts.and_then(|hosts| hosts.get(host)).map(tiers).unwrap_or_default();
        let mut tiers = tiers_of(host).into_iter();
        let mut own = tiers.next().unwrap_or_default();
        let wider = host.widenings().into_iter().skip(1).flat_map(|wildcard| tiers_of(&wildcard)).flatten();
        let mut later: Vec<_> = tiers.flatten().chain(wider.map(Entry::inherited)).collect();

        let scheme = if *usage == DoorUse::Http { Scheme::Http } else { Scheme::Https };
        for entry in own.iter_mut().chain(&mut later) {
            if let [rule @ Rule { action: Action::Redirect(redirect), refinement: Some(_), .. }] = &*entry.rules {
                let redirect = redirect.on_listener(door.port, scheme, &self.settings.public);
                entry.rules = [Rule { action: Action::Redirect(Arc::new(redirect)), ..rule.clone() }].into();
            }
        }
        Some((guard::of_door(door, usage).into_iter().chain(guard::of_host(host, &self.guards)).collect(), own, later))
    }

    /// Whether no narrower door of that port covers the host.
    fn gives(&self, door: &Door, host: &Host) -> bool {
        let mut candidates = host.widenings().into_iter().map(|hostname| Door { port: door.port, hostname });
        candidates.find(|it| self.doors.contains_key(it)).as_ref() == Some(door)
    }
}

/// The rules of one path of one route.
struct Entry<'a> {
    /// The path that it is ordered by.
    order: PathMatch,
    owner: &'a Rank,
    written: &'a PathRules,
    /// As they serve here.
    rules: PathRules,
    standing: Standing,
}

impl Entry<'_> {
    /// An API or a StaticRoute does not fall through. Its paths may be guarded, so they must not reach a broader route either.
    fn inherited(mut self) -> Self {
        if self.rules[0].refinement.is_none() {
            self.rules = self.rules.iter().map(|rule| Rule { action: Action::Hidden, ..rule.closed() }).collect();
        }
        Self { standing: Standing::Inherited, ..self }
    }
}

/// A listener's own name joins routes for different hosts, and the narrowest of those comes first.
fn tiers(site: &Site) -> Vec<Vec<Entry<'_>>> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for ((owner, written), paths) in site {
        let tier = by_host.entry((written.is_wildcard(), Reverse(written.as_str().len()))).or_default();
        tier.extend(paths.iter().map(|rules| (owner, rules)));
    }
    by_host.into_values().map(in_precedence).collect()
}

/// The sort is stable, so a tie goes to the older route and then the earlier rule.
fn in_precedence<'a>(paths: Vec<(&'a Rank, &'a PathRules)>) -> Vec<Entry<'a>> {
    let keyed = paths.into_iter().map(|(owner, written)| {
        let Rule { path, method, refinement, .. } = &written[0];
        let is_last_resort = refinement.as_ref().is_some_and(|it| it.is_last_resort);
        let conditions = refinement.as_ref().map_or((0, 0), |it| (it.headers.len(), it.queries.len()));
        let order = if is_last_resort { PathMatch::everything() } else { path.clone() };
        let entry = Entry { order, owner, written, rules: written.clone(), standing: Standing::Own };
        (entry, (!is_last_resort, *method == Method::Any, Reverse(conditions)))
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by(|a, b| (&a.0.order, a.1).cmp(&(&b.0.order, b.1)));
    let mut entries: Vec<_> = keyed.into_iter().map(|(entry, _)| entry).collect();
    entries.chunk_by_mut(|a, b| a.order == b.order).for_each(leave_head_to_its_rule);
    entries
}

/// `entries` share a path. If one of them takes every HEAD request, HEAD must not follow the GET of another.
fn leave_head_to_its_rule(entries: &mut [Entry]) {
    let is_unconditional =
        |rule: &Rule| rule.refinement.iter().all(|it| it.headers.is_empty() && it.queries.is_empty());
    if entries.len() > 1
        && entries.iter().flat_map(|it| it.rules.iter()).any(|it| it.method.takes_head() && is_unconditional(it))
    {
        for entry in entries.iter_mut().filter(|it| it.rules[0].refinement.is_none()) {
            entry.rules = entry.rules.iter().map(|rule| Rule { leaves_head: true, ..rule.clone() }).collect();
        }
    }
}
