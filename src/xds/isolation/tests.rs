//! A model of Envoy's SDS, against sessions. `tests/e2e/certificates/isolation.rs` does the same with real Envoys.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use memchr::memmem;
use proptest::prelude::*;

use crate::{
    common::Name,
    ir::{self, SecretRef},
    render,
    snapshot::{
        ResourceType::{self, Listener, Secret},
        Snapshot,
    },
    xds::{
        session::{Session, SyncState},
        wire::{Interest, Protocol, Request, Response},
    },
};

const SECRETS: usize = 6;
const BUNDLES: usize = 2;

/// The first few secrets are CA bundles, and the others are certificates.
fn secret_ref(index: usize) -> SecretRef {
    let name = Name::new("default", &index.to_string());
    if index < BUNDLES { SecretRef::Roots(name) } else { SecretRef::Certificate(name) }
}

#[derive(Clone, Debug)]
struct Config {
    /// The revision of each secret, and whether Envoy rejects it.
    secrets: [(u8, bool); SECRETS],
    listener: u8,
}

impl Config {
    fn content(&self, index: usize) -> String {
        let (revision, is_bad) = self.secrets[index];
        format!("<{} {revision}>", if is_bad { "bad" } else { "good" })
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        let mut snapshot = Snapshot::default();
        snapshot.set_mut(Listener).put("listener", vec![self.listener].into());
        for index in 0..SECRETS {
            let value = format!("{}\n-----BEGIN", self.content(index));
            let secret = render::secret(&Arc::new(ir::Secret {
                reference: secret_ref(index),
                value: value.as_bytes().into(),
                sealed: None,
            }));
            snapshot.set_mut(Secret).put(&secret_ref(index).sds_name(), secret);
        }
        Arc::new(snapshot)
    }
}

#[derive(Clone, Debug)]
enum Step {
    Edit(Config),
    /// Delivers one request and one response.
    Exchange,
    Reconnect,
    Settle,
}

struct World {
    protocol: Protocol,
    now: Instant,
    snapshot: Arc<Snapshot>,
    session: Session,
    requests: VecDeque<Request>,
    responses: VecDeque<Response>,
    /// The secrets of each TLS context of the one listener.
    contexts: Vec<BTreeSet<usize>>,
    /// The last content that came for each secret, even if it was rejected.
    stored: BTreeMap<usize, Bytes>,
    acknowledged: HashMap<String, String>,
    listener: Option<Bytes>,
}

impl World {
    fn new(protocol: Protocol, contexts: Vec<BTreeSet<usize>>, config: &Config) -> Self {
        let mut world = Self {
            protocol,
            now: Instant::now(),
            snapshot: config.snapshot(),
            session: Session::new(protocol),
            requests: VecDeque::new(),
            responses: VecDeque::new(),
            contexts,
            stored: BTreeMap::new(),
            acknowledged: HashMap::new(),
            listener: None,
        };
        world.take(Step::Reconnect);
        world
    }

    fn request(&mut self, kind: ResourceType, nonce: Option<u64>, is_rejected: bool) {
        let names: Vec<_> = (0..SECRETS).filter(|_| kind == Secret).map(|index| secret_ref(index).sds_name()).collect();
        let is_opening = kind == Secret && nonce.is_none();
        let interest = match self.protocol {
            Protocol::StateOfTheWorld => Interest::StateOfTheWorld { names, held: String::new() },
            Protocol::Delta => {
                let (subscribe, held) = if is_opening { (names, self.acknowledged.clone()) } else { <_>::default() };
                Interest::Delta { subscribe, unsubscribe: Vec::new(), held }
            }
        };
        self.requests.push_back(Request { kind, nonce, error: is_rejected.then(|| "bad".to_owned()), interest });
    }

    fn stores(&self, index: usize, text: &str) -> bool {
        self.stored.get(&index).is_some_and(|bytes| memmem::find(bytes, text.as_bytes()).is_some())
    }

    /// Envoy builds a context only once it has all of its secrets.
    fn fails_to_build(&self, context: &BTreeSet<usize>) -> bool {
        context.iter().all(|index| self.stored.contains_key(index)) && context.iter().any(|it| self.stores(*it, "<bad"))
    }

    /// Envoy skips content that it has already, and stores any other before it builds the contexts with it.
    fn loads_secret(&mut self, name: &str, bytes: &Bytes) -> bool {
        let index = (0..SECRETS).find(|index| secret_ref(*index).sds_name() == name).unwrap();
        self.stored.insert(index, bytes.clone()).as_ref() == Some(bytes)
            || !self.contexts.iter().any(|context| context.contains(&index) && self.fails_to_build(context))
    }

    fn loads_listener(&mut self, bytes: &Bytes) -> bool {
        let loads = self.listener.as_ref() == Some(bytes) || !self.contexts.iter().any(|it| self.fails_to_build(it));
        if loads {
            self.listener = Some(bytes.clone());
        }
        loads
    }

    /// Envoy stops at the first resource that it cannot load.
    fn receive(&mut self, Response { kind, nonce, resources, .. }: Response) {
        let is_accepted = resources.iter().all(|(name, resource)| match kind {
            Secret => self.loads_secret(name, &resource.bytes),
            _ => self.loads_listener(&resource.bytes),
        });
        if is_accepted && kind == Secret {
            self.acknowledged.extend(resources.iter().map(|(name, it)| (name.to_string(), it.version.to_string())));
        }
        self.request(kind, Some(nonce), !is_accepted);
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Edit(config) => {
                self.snapshot = config.snapshot();
                self.session.set_snapshot(Some(self.snapshot.clone()), &Arc::default());
            }
            Step::Exchange => {
                self.responses.pop_front().into_iter().for_each(|response| self.receive(response));
                self.requests.pop_front().into_iter().for_each(|request| self.session.receive(request));
            }
            Step::Reconnect => {
                self.session = Session::new(self.protocol);
                self.session.set_snapshot(Some(self.snapshot.clone()), &Arc::default());
                (self.requests, self.responses) = Default::default();
                [Listener, Secret].into_iter().for_each(|kind| self.request(kind, None, false));
            }
            Step::Settle => {
                let mut exchanges = 0..500;
                for _ in 0..10 {
                    while !self.requests.is_empty() || !self.responses.is_empty() {
                        assert!(exchanges.next().is_some(), "the exchange does not end");
                        self.take(Step::Exchange);
                    }
                    self.now += Duration::from_secs(1);
                    self.take(Step::Exchange);
                }
            }
        }
        self.responses.extend(std::iter::from_fn(|| self.session.next_response(self.now)));
    }
}

fn config() -> impl Strategy<Value = Config> {
    (prop::array::uniform((0..2u8, prop::bool::weighted(0.25))), 0..2u8)
        .prop_map(|(secrets, listener)| Config { secrets, listener })
}

/// Each certificate has a context, which it may share with a CA bundle and with another certificate.
fn contexts() -> impl Strategy<Value = Vec<BTreeSet<usize>>> {
    let companions = (prop::option::of(0..BUNDLES), prop::option::weighted(0.3, BUNDLES..SECRETS));
    prop::collection::vec(companions, SECRETS).prop_map(|all| {
        let context = |(index, (bundle, other))| [Some(index), bundle, other].into_iter().flatten().collect();
        all.into_iter().enumerate().map(context).collect()
    })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => config().prop_map(Step::Edit),
        12 => Just(Step::Exchange),
        1 => Just(Step::Reconnect),
        1 => Just(Step::Settle),
    ]
}

proptest! {
    #![proptest_config(crate::testing::seeded(1000))]
    #[test]
    fn every_good_secret_and_the_listener_arrive_whatever_other_secrets_are_rejected(
        is_delta: bool,
        contexts in contexts(),
        first in config(),
        steps in prop::collection::vec(step(), 0..40),
        last in config(),
    ) {
        let mut world = World::new(if is_delta { Protocol::Delta } else { Protocol::StateOfTheWorld }, contexts, &first);
        // The last listener differs from every earlier one, so Envoy must build each context again.
        let last = Config { listener: u8::MAX, ..last };
        steps.into_iter().chain([Step::Edit(last.clone()), Step::Settle]).for_each(|step| world.take(step));

        for (index, (_, is_bad)) in last.secrets.iter().enumerate() {
            prop_assert!(world.stored.contains_key(&index) && !world.stores(index, "<bad"), "secret {} is unusable", index);
            prop_assert!(*is_bad || world.stores(index, &last.content(index)), "secret {} is lost", index);
            prop_assert!(!is_bad || index >= BUNDLES || !world.stores(index, "<good"), "bundle {} lives on", index);
        }
        prop_assert_eq!(world.listener.as_deref(), Some(&[u8::MAX][..]));
        let has_bad = last.secrets.iter().any(|(_, is_bad)| *is_bad);
        prop_assert_eq!(world.session.report().state, if has_bad { SyncState::Rejected } else { SyncState::Synced });
    }
}
