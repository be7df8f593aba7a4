//! Feeds the engine from the watches.

use std::{collections::HashMap, sync::Arc};

use anyhow::bail;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Context,
    api::Collection,
    decode::{self, Head},
    reflect::{Reflector, Sighting},
    store::Live,
};
use crate::resources::{Event, Key, Kind};

const KINDS: [Kind; 6] =
    [Kind::EnvoyFleet, Kind::Api, Kind::StaticRoute, Kind::Namespace, Kind::Service, Kind::EndpointSlice];

/// When it is full the watches wait, so a burst takes no memory of ours.
const QUEUE_LEN: usize = 256;

type Arrival = (Event, Option<Live>);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let (sender, mut receiver) = mpsc::channel(QUEUE_LEN);
    let mut reflectors = JoinSet::new();
    for kind in KINDS {
        for collection in collections(&context, kind) {
            let convert = move |name, raw: Option<&RawValue>| arrival(Key { kind, name }, raw);
            let (timeout, contact) = (context.settings.watch_timeout, Some(context.health.track_watch(kind.as_str())));
            reflectors.spawn(Reflector { collection, timeout, contact, convert, sender: sender.clone() }.run());
        }
    }
    let mut unlisted = reflectors.len();
    let mut sightings = Vec::<Sighting<Arrival>>::new();
    loop {
        let seen_before = sightings.len();
        tokio::select! {
            _ = receiver.recv_many(&mut sightings, QUEUE_LEN) => {}
            Some(ended) = reflectors.join_next() => bail!("a watch stopped: {ended:?}"),
        }
        unlisted -= sightings[seen_before..].iter().filter(|sighting| sighting.is_first_list).count();
        let arrivals = sightings.drain(..).flat_map(|sighting| sighting.changes);
        if unlisted == 0 {
            tokio::task::block_in_place(|| apply(&context, arrivals));
        } else {
            // Until every list is in, a missing Service or slice would look deleted.
            sightings = vec![Sighting { changes: latest_of_each(arrivals), is_first_list: false }];
        }
    }
}

fn collections(context: &Context, kind: Kind) -> Vec<Collection> {
    let namespaces = &context.settings.watched_namespaces;
    match kind {
        Kind::Namespace if namespaces.is_empty() => vec![context.of_kind(kind)],
        Kind::Namespace => namespaces.iter().map(|name| context.of_kind(kind).named(name)).collect(),
        Kind::EndpointSlice => {
            let all = context.watched(kind.api_version(), kind.plural());
            all.into_iter().map(|slices| slices.labelled("kubernetes.io/service-name")).collect()
        }
        _ => context.watched(kind.api_version(), kind.plural()),
    }
}

fn arrival(key: Key, raw: Option<&RawValue>) -> Option<Arrival> {
    let Some(raw) = raw else { return Some((Event::Delete(key), None)) };
    let live = (key.kind.is_ours() || key.kind == Kind::Namespace).then(|| Head::of(raw).into());
    Some((Event::Put(Arc::new(decode::raw_object(key.kind, raw)?)), live))
}

/// Keeps the wait for a list that keeps failing from taking ever more memory.
fn latest_of_each(arrivals: impl Iterator<Item = Arrival>) -> Vec<Arrival> {
    let latest: HashMap<_, _> = arrivals.map(|arrival| (arrival.0.key().clone(), arrival)).collect();
    latest.into_values().filter(|(event, _)| matches!(event, Event::Put(_))).collect()
}

fn apply(context: &Context, arrivals: impl Iterator<Item = Arrival>) {
    let mut store = context.store.lock();
    let record = |(event, live): Arrival| {
        match (&event, live) {
            (Event::Put(object), Some(live)) => store.put(object.key(), live),
            (Event::Put(_), None) => {}
            (Event::Delete(key), _) => store.remove(key),
        }
        event
    };
    let changes = context.control.apply(arrivals.map(record).collect());
    if store.note(&changes, &context.control.engine()) {
        context.status_is_due.notify_one();
    }
    if !store.stale_workloads.is_empty() {
        context.workloads_are_due.notify_one();
    }
}
