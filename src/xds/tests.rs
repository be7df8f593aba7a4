//! Runs sessions against a model of Envoy, over a connection that delivers in order but at any pace.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use proptest::prelude::*;

use super::{
    Protocol,
    session::{Session, SyncState},
    wire::{Interest, Request, Response},
};
use crate::{
    render::Reviver,
    snapshot::{
        Resource,
        ResourceType::{self, *},
        Snapshot, WILDCARD_TABLE,
    },
};

/// The client rejects the last of these clusters.
const CLUSTERS: [&str; 6] = ["eds-1", "eds-2", "10.0.0.1-1", "10.0.0.1-2", TLS_CLUSTER, "10.0.0.1-666"];
const TLS_CLUSTER: &str = "10.0.0.1-3+tls=a";
/// The TLS cluster is warm only once the client has this secret.
const ROOTS: &str = "roots/system";
/// This host is in every configuration, either with a scope of its own or in the wildcard table.
const MOVING_HOST: &str = "host.moving";
const BAD: &str = "666";

/// Each table has the index of its one cluster, and whether the client rejects it.
#[derive(Clone, Debug)]
struct Config {
    tables: BTreeMap<u8, (usize, bool)>,
    endpoints: u8,
    cluster_settings: u8,
    roots: u8,
    has_moving_host_a_scope: bool,
}

impl Config {
    fn snapshot(&self) -> Arc<Snapshot> {
        let mut snapshot = Snapshot::default();
        let mut put = |kind, name: &str, content: String| snapshot.set_mut(kind).put(name, content.into_bytes().into());
        put(Listener, "listener", String::new());
        let own =
            self.tables.iter().map(|(table, (cluster, is_bad))| (format!("host.table-{table}"), *cluster, *is_bad));
        let moving = self.has_moving_host_a_scope.then(|| (MOVING_HOST.to_owned(), 0, false));
        for (table, cluster, is_bad) in own.chain(moving).chain([(WILDCARD_TABLE.to_owned(), 2, false)]) {
            let cluster = CLUSTERS[cluster];
            put(Scopes, &table, table.clone());
            let hosts = if table == WILDCARD_TABLE && !self.has_moving_host_a_scope { MOVING_HOST } else { &table };
            put(Routes, &table, format!("{cluster} {hosts} {}", if is_bad { "rejected" } else { "" }));
            put(Cluster, cluster, format!("{cluster} {}", self.cluster_settings));
            if cluster.starts_with("eds") {
                put(Endpoints, cluster, format!("{cluster} at {}", self.endpoints));
            }
        }
        if snapshot[Cluster].contains(TLS_CLUSTER) {
            let content = format!("{TLS_CLUSTER} {}", self.cluster_settings).into_bytes();
            snapshot.set_mut(Cluster).set(TLS_CLUSTER, None);
            snapshot.set_mut(Cluster).put(TLS_CLUSTER, Resource::of_cluster(content, vec![ROOTS.into()]));
            snapshot.set_mut(Secret).put(ROOTS, vec![self.roots].into());
        }
        snapshot.reviver = Some(Arc::new(Reviver::default()));
        Arc::new(snapshot)
    }
}

#[derive(Clone, Debug)]
enum Step {
    Edit(Config),
    ToClient,
    ToServer,
    Reconnect,
    /// Time passes only while nothing is on its way, since every wait of the server is bounded.
    Settle(u64),
    /// This many seconds pass at once, with nothing on its way.
    Wait(u64),
}

struct World {
    protocol: Protocol,
    now: Instant,
    snapshot: Arc<Snapshot>,
    session: Session,
    requests: VecDeque<Request>,
    responses: VecDeque<Response>,
    held: BTreeMap<ResourceType, BTreeMap<String, Resource>>,
    versions: BTreeMap<ResourceType, String>,
    subscribed: BTreeMap<ResourceType, BTreeSet<String>>,
    nonces: BTreeMap<ResourceType, u64>,
    /// Envoy acknowledges clusters only when they are warm.
    warming: Option<u64>,
    /// Nothing is served before the first routes have arrived.
    has_routes: bool,
}

fn text(resource: &Resource) -> String {
    String::from_utf8_lossy(&resource.bytes).into_owned()
}

impl World {
    fn new(protocol: Protocol, config: &Config) -> Self {
        let mut world = Self {
            protocol,
            now: Instant::now(),
            snapshot: config.snapshot(),
            session: Session::new(protocol),
            requests: VecDeque::new(),
            responses: VecDeque::new(),
            held: ResourceType::ALL.map(|kind| (kind, BTreeMap::new())).into(),
            versions: BTreeMap::new(),
            subscribed: BTreeMap::new(),
            nonces: BTreeMap::new(),
            warming: None,
            has_routes: false,
        };
        world.take(Step::Reconnect);
        world.take(Step::Settle(10));
        world.has_routes = true;
        world
    }

    fn wanted(&self, kind: ResourceType) -> BTreeSet<String> {
        match kind {
            Endpoints => self.held[&Cluster].keys().filter(|name| name.starts_with("eds")).cloned().collect(),
            Secret => self.held[&Cluster].contains_key(TLS_CLUSTER).then(|| ROOTS.to_owned()).into_iter().collect(),
            Routes => self.held[&Scopes].keys().cloned().collect(),
            _ => BTreeSet::new(),
        }
    }

    fn request(&mut self, kind: ResourceType, answered: Option<u64>, error: Option<String>) {
        let wanted = self.wanted(kind);
        self.held.get_mut(&kind).unwrap().retain(|name, _| kind.is_listed_whole() || wanted.contains(name));
        let before = self.subscribed.insert(kind, wanted.clone());
        let (nonce, interest) = if self.protocol == Protocol::Delta {
            let held = self.held[&kind]
                .iter()
                .filter(|_| before.is_none())
                .map(|(name, it)| (name.clone(), it.version.to_string()));
            let (held, before) = (held.collect(), before.unwrap_or_default());
            let [subscribe, unsubscribe] = [&wanted - &before, &before - &wanted].map(Vec::from_iter);
            (answered, Interest::Delta { subscribe, unsubscribe, held })
        } else {
            let held = self.versions.get(&kind).cloned().unwrap_or_default();
            (self.nonces.get(&kind).copied(), Interest::StateOfTheWorld { names: Vec::from_iter(wanted), held })
        };
        self.requests.push_back(Request { kind, nonce, error, interest });
    }

    /// Like Envoy, it applies the good resources of a response that it rejects.
    fn receive(&mut self, Response { kind, nonce, version, version_suffix, mut resources, removed }: Response) {
        self.nonces.insert(kind, nonce);
        let is_bad =
            |(name, resource): &mut (Arc<str>, Resource)| name.ends_with(BAD) || text(resource).contains("rejected");
        let error = (resources.extract_if(.., is_bad).count() > 0).then(|| "bad".to_owned());
        let held = self.held.get_mut(&kind).unwrap();
        if self.protocol == Protocol::StateOfTheWorld && kind.is_listed_whole() {
            held.clear();
        }
        // Envoy ignores the removal of a table.
        removed.iter().filter(|_| kind != Routes).for_each(|name| _ = held.remove(&**name));
        held.extend(resources.into_iter().map(|(name, resource)| (name.to_string(), resource)));
        if error.is_none() {
            self.versions.insert(kind, format!("{version}{version_suffix}"));
        }
        if kind == Cluster && error.is_none() {
            self.warming = Some(nonce)
        } else {
            self.request(kind, Some(nonce), error)
        }
        for named in [Endpoints, Secret, Routes] {
            if self.subscribed.get(&named).cloned().unwrap_or_default() != self.wanted(named) {
                self.request(named, None, None);
            }
        }
        if [Endpoints, Secret]
            .iter()
            .all(|kind| self.wanted(*kind).iter().all(|name| self.held[kind].contains_key(name)))
            && let Some(nonce) = self.warming.take()
        {
            self.request(Cluster, Some(nonce), None);
            [Listener, Scopes]
                .into_iter()
                .filter(|kind| !self.subscribed.contains_key(kind))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|kind| self.request(kind, None, None));
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Edit(config) => {
                self.snapshot = config.snapshot();
                self.session.set_snapshot(Some(self.snapshot.clone()), &Arc::default());
            }
            Step::ToClient => self.responses.pop_front().into_iter().for_each(|response| self.receive(response)),
            Step::ToServer => self.requests.pop_front().into_iter().for_each(|request| self.session.receive(request)),
            Step::Reconnect => {
                self.session = Session::new(self.protocol);
                self.session.set_snapshot(Some(self.snapshot.clone()), &Arc::default());
                (self.requests, self.responses, self.nonces, self.warming) = Default::default();
                let types: BTreeSet<_> = std::mem::take(&mut self.subscribed).into_keys().chain([Cluster]).collect();
                types.into_iter().for_each(|kind| self.request(kind, None, None));
                self.take(Step::ToServer);
            }
            Step::Wait(seconds) => self.now += Duration::from_secs(seconds),
            Step::Settle(seconds) => {
                for _ in 0..=seconds {
                    let mut exchanges = 0..200;
                    while !self.requests.is_empty() || !self.responses.is_empty() {
                        assert!(exchanges.next().is_some(), "the exchange does not end");
                        [Step::ToServer, Step::ToClient].into_iter().for_each(|step| self.take(step));
                    }
                    self.now += Duration::from_secs(1);
                    self.take(Step::ToServer);
                }
            }
        }
        self.responses.extend(std::iter::from_fn(|| self.session.next_response(self.now)));
        assert!(self.session.deadline(self.now).is_none_or(|deadline| deadline > self.now), "the stream would spin");
        for table in self.held[&Routes].values().map(text) {
            let cluster = table.split(' ').next().unwrap();
            assert!(self.held[&Cluster].contains_key(cluster), "{table} lacks its cluster");
            assert!(
                !cluster.starts_with("eds")
                    || self.held[&Endpoints].get(cluster).is_some_and(|it| text(it).contains(" at ")),
                "{table} lacks its endpoints"
            );
            assert!(cluster != TLS_CLUSTER || self.held[&Secret].contains_key(ROOTS), "{table} lacks its secret");
        }
        let is_served = self.held[&Routes].values().any(|table| text(table).contains(MOVING_HOST));
        assert!(is_served || !self.has_routes, "no table serves the host that moves");
    }
}

fn config(may_be_bad: bool) -> impl Strategy<Value = Config> {
    let table =
        (0..CLUSTERS.len() - usize::from(!may_be_bad), prop::bool::weighted(if may_be_bad { 0.2 } else { 0.0 }));
    (prop::collection::btree_map(0..3u8, table, 1..3), 0..2u8, 0..2u8, 0..2u8, any::<bool>()).prop_map(
        |(tables, endpoints, cluster_settings, roots, has_moving_host_a_scope)| Config {
            tables,
            endpoints,
            cluster_settings,
            roots,
            has_moving_host_a_scope,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => config(false).prop_map(Step::Edit),
        1 => config(true).prop_map(Step::Edit),
        8 => Just(Step::ToClient),
        8 => Just(Step::ToServer),
        1 => Just(Step::Reconnect),
        2 => (0..4u64).prop_map(Step::Settle),
    ]
}

proptest! {
    #![proptest_config(crate::testing::seeded(1000))]
    #[test]
    fn the_client_converges_and_never_lacks_what_a_route_needs(
        is_delta: bool,
        first in config(false),
        steps in prop::collection::vec(step(), 0..60),
        last in config(false),
    ) {
        let mut world = World::new(if is_delta { Protocol::Delta } else { Protocol::StateOfTheWorld }, &first);
        steps.into_iter().chain([Step::Edit(last), Step::Settle(30), Step::Wait(600), Step::Settle(1)]).for_each(|step| world.take(step));
        for kind in ResourceType::ALL {
            let wanted: BTreeMap<_, _> = world.snapshot[kind].iter().map(|(name, it)| (name.to_string(), it.clone())).collect();
            prop_assert_eq!(&world.held[&kind], &wanted);
        }
        prop_assert_eq!(world.session.report().state, SyncState::Synced);
    }
}
