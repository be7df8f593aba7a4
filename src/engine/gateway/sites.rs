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
    },
    model::{
        Action, Door, DoorUse, Doors, FleetSettings, Guards, Host, Listening, Method, PathMatch, Port, Rule, Scheme,
    },
    render::{self, HostRoutes, doors},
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
        for listener in berths.iter().map(|it| (it.parent.clone(), it.listener.clone())).collect::<BTreeSet<_>>() {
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
            let hosts = self.sites.get(&door).filter(|_| usage.speaks_http());
            // A door's own name always has a host, or its requests would go to a broader door.
            if host != door.hostname && !hosts.is_some_and(|hosts| hosts.contains_key(&host)) {
                layout.set(&host, None, draft, work);
                continue;
            }
            let (own, last) = routes(hosts, &host, |rules| {
                let scheme = if *usage == DoorUse::Http { Scheme::Http } else { Scheme::Https };
                doors::routes(rules, &host, (door.port, scheme), &setup.settings.public)
            });
            let first =
                &[doors::guard(&door, usage), render::guards(&host, &setup.guards, &setup.settings.public)].concat();
            layout.set(&host, Some(Content { first, own: &own, last: &last }), draft, work);
        }
        self.layouts.values_mut().for_each(|layout| layout.finish(draft, work));
        if mem::take(&mut self.are_listeners_stale) {
            *draft.set_mut(ResourceType::Listener) = self.listeners(setup);
        }
    }

    fn listeners(&self, setup: &Setup) -> ResourceSet {
        let mut listeners = ResourceSet::default();
        for listening in &setup.listening {
            let on_port = setup.doors.iter().filter(|(door, _)| door.port.unprivileged() == listening.port);
            let with_tunnels = on_port.map(|(door, usage)| {
                let hosts =
                    self.sites.get(door).filter(|_| matches!(usage, DoorUse::Passthrough | DoorUse::Terminate(_)));
                let own = hosts.into_iter().flatten().filter(|(host, _)| setup.gives(door, host));
                (
                    door,
                    usage,
                    own.map(|(host, site)| (host, tiers(site).first().and_then(|tier| tier.first()?.1[0].relay())))
                        .collect(),
                )
            });
            let on_port: Vec<_> = with_tunnels.collect();
            let listener = (!on_port.is_empty()).then(|| doors::listener(&setup.settings, *listening, &on_port).into());
            listeners.set(&render::listener_name(listening.port), listener);
        }
        listeners
    }
}

impl Setup {
    /// Whether no narrower door of that port covers the host.
    fn gives(&self, door: &Door, host: &Host) -> bool {
        let mut candidates = host.widenings().into_iter().map(|hostname| Door { port: door.port, hostname });
        candidates.find(|it| self.doors.contains_key(it)).as_ref() == Some(door)
    }
}

/// A host's own routes, and then those of the wildcards that cover it.
fn routes(
    hosts: Option<&BTreeMap<Host, Site>>,
    host: &Host,
    encode: impl Fn(&[Rule]) -> Vec<u8>,
) -> (HostRoutes, Vec<u8>) {
    let tiers_of = |host: &Host| hosts.and_then(|hosts| hosts.get(host)).map(tiers).unwrap_or_default();
    let (mut own, mut tiers) = (HostRoutes::default(), tiers_of(host).into_iter());
    for group in tiers.next().unwrap_or_default().chunk_by(|a, b| a.0 == b.0) {
        own.set(group[0].0.clone(), group.iter().map(|(_, rules)| encode(rules)).collect::<Vec<_>>().concat());
    }
    // An API or a StaticRoute does not fall through. Its paths may be guarded, so they must not reach a broader route either.
    let inherit = |(_, rules): (_, &PathRules)| match rules[0].refinement {
        Some(_) => encode(rules),
        None => encode(&rules.iter().map(|rule| Rule { action: Action::Hidden, ..rule.closed() }).collect::<Vec<_>>()),
    };
    let wider = host.widenings().into_iter().skip(1).flat_map(|wildcard| tiers_of(&wildcard)).flatten();
    (own, tiers.flatten().map(|(_, rules)| encode(rules)).chain(wider.map(inherit)).collect::<Vec<_>>().concat())
}

/// A listener's own name joins routes for different hosts, and the narrowest of those comes first.
fn tiers(site: &Site) -> Vec<Vec<(PathMatch, &PathRules)>> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for ((_, written), paths) in site {
        by_host.entry((written.is_wildcard(), Reverse(written.as_str().len()))).or_default().extend(paths.iter());
    }
    by_host.into_values().map(in_precedence).collect()
}

/// Each with the path that it is ordered by. The sort is stable, so a tie goes to the older route and then the earlier rule.
fn in_precedence(paths: Vec<&PathRules>) -> Vec<(PathMatch, &PathRules)> {
    let keyed = paths.into_iter().map(|rules| {
        let Rule { path, method, refinement, .. } = &rules[0];
        let is_last_resort = refinement.as_ref().is_some_and(|it| it.is_last_resort);
        let conditions = refinement.as_ref().map_or((0, 0), |it| (it.headers.len(), it.queries.len()));
        let path = if is_last_resort { PathMatch::everything() } else { path.clone() };
        ((path, !is_last_resort, *method == Method::Any, Reverse(conditions)), rules)
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    keyed.into_iter().map(|((path, ..), rules)| (path, rules)).collect()
}
