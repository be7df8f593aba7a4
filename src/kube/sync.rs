//! Feeds the engine from the watches.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use anyhow::bail;
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
    time::{self, Instant},
};

use super::{
    api::Collection,
    context::Context,
    decode::{self, Head},
    gateway_settings,
    reflect::{Reflector, WatchBatch},
    secrets::{self, Needs},
    store::Live,
};
use crate::{
    api::{Event, Key, Kind},
    common::FleetId,
};

/// When it is full the watches wait, so a burst takes no memory of ours.
const QUEUE_LEN: usize = 256;

/// How long every change waits for a Secret that one resource has newly named.
const SECRET_TIMEOUT: Duration = Duration::from_secs(2);

type Arrival = (Event, Option<Live>);

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let (sender, mut receiver) = mpsc::channel(QUEUE_LEN);
    let mut watches =
        Watches { context: context.clone(), sender, tasks: JoinSet::new(), unlisted: 0, of_secrets: HashMap::new() };
    for kind in Kind::all().filter(|kind| !is_read_by_name(*kind)) {
        collections(&context, kind).into_iter().for_each(|collection| _ = watches.start(kind, collection, false));
    }
    gateway_settings::restore(&context).await;
    let (mut needs, mut have_needs_changed) = (Needs::default(), false);
    let mut gives_up_at = Instant::now();
    let (mut sightings, mut arrivals) = (Vec::<WatchBatch<Arrival>>::new(), Vec::new());
    loop {
        tokio::select! {
            _ = receiver.recv_many(&mut sightings, QUEUE_LEN) => {}
            () = time::sleep_until(gives_up_at), if !arrivals.is_empty() && context.control.is_loaded() => {}
            Some(ended) = watches.tasks.join_next() => if ended.is_err_and(|error| error.is_panic()) { bail!("a watch stopped") } else { continue },
        }
        watches.unlisted -= sightings.iter().filter(|sighting| sighting.is_first_list).count();
        tokio::task::block_in_place(|| {
            for arrival in sightings.drain(..).flat_map(|sighting| sighting.changes) {
                have_needs_changed |= needs.note(&context, &arrival.0);
                arrivals.extend(watches.is_current(&arrival.0).then_some(arrival));
            }
            if have_needs_changed && watches.add_secrets(&needs) && gives_up_at <= Instant::now() {
                gives_up_at = Instant::now() + SECRET_TIMEOUT;
            }
            // Until every list is in, a missing Service or Secret would look deleted.
            if watches.unlisted > 0 && (!context.control.is_loaded() || Instant::now() < gives_up_at) {
                arrivals = latest_of_each(mem::take(&mut arrivals), context.control.is_loaded());
                return;
            }
            // A watch that is dropped before its first list would be waited for again and again.
            if watches.unlisted == 0 && mem::take(&mut have_needs_changed) {
                arrivals.extend(watches.drop_secrets(&needs));
            }
            gives_up_at = Instant::now();
            apply(&context, mem::take(&mut arrivals).into_iter());
        });
    }
}

struct Watches {
    context: Arc<Context>,
    sender: mpsc::Sender<WatchBatch<Arrival>>,
    tasks: JoinSet<()>,
    /// How many have yet to bring their first list.
    unlisted: usize,
    of_secrets: HashMap<Key, AbortHandle>,
}

impl Watches {
    fn start(&mut self, kind: Kind, collection: Collection, is_root_key: bool) -> AbortHandle {
        let convert = move |name, raw: Option<&RawValue>| arrival(Key { kind, name }, raw);
        let (context, is_optional) = (self.context.clone(), kind.is_checked_only_in_use() || kind.is_gateway_api());
        let (timeout, contact) =
            (context.settings.watch_timeout, (!is_optional).then(|| context.health.track_watch(kind.as_str())));
        let reflector = Reflector { collection, timeout, contact, is_optional, convert, sender: self.sender.clone() };
        self.unlisted += 1;
        self.tasks.spawn(async move {
            if is_root_key {
                secrets::make_root_key(&context).await;
            }
            reflector.run().await;
        })
    }

    /// True if any is new.
    fn add_secrets(&mut self, needs: &Needs) -> bool {
        let before = self.of_secrets.len();
        for key in needs.all() {
            if let Some(collection) = secrets::beside(&self.context, key).filter(|_| !self.of_secrets.contains_key(key))
            {
                let watch = self.start(key.kind, collection.named(&key.name.name), self.is_root_key(key));
                self.of_secrets.insert(key.clone(), watch);
            }
        }
        self.of_secrets.len() > before
    }

    fn is_root_key(&self, key: &Key) -> bool {
        key.kind == Kind::Secret && key.name == secrets::root_key_name(&self.context.namespace)
    }

    fn drop_secrets(&mut self, needs: &Needs) -> Vec<Arrival> {
        let needed = needs.all();
        let unneeded = self.of_secrets.extract_if(|name, _| !needed.contains(name)).inspect(|(_, watch)| watch.abort());
        unneeded.map(|(key, _)| (Event::Delete(key), None)).collect()
    }

    /// False for the last word of a watch that has been dropped. A root key that was deleted is made anew.
    fn is_current(&mut self, event: &Event) -> bool {
        let key = event.key();
        if matches!(event, Event::Delete(_)) && self.is_root_key(key) {
            let context = self.context.clone();
            self.tasks.spawn(async move { secrets::make_root_key(&context).await });
        }
        !is_read_by_name(key.kind) || self.of_secrets.contains_key(key)
    }
}

fn is_read_by_name(kind: Kind) -> bool {
    matches!(kind, Kind::Secret | Kind::ConfigMap)
}

pub fn collections(context: &Context, kind: Kind) -> Vec<Collection> {
    let namespaces = &context.settings.watched_namespaces;
    match kind {
        Kind::Namespace if namespaces.is_empty() => vec![context.of_kind(kind)],
        Kind::Namespace => namespaces.iter().map(|name| context.of_kind(kind).named(name)).collect(),
        Kind::GatewayClass => vec![context.of_kind(kind)],
        Kind::EndpointSlice => {
            let all = context.watched(kind.api_version(), kind.plural());
            all.into_iter().map(|slices| slices.labelled("kubernetes.io/service-name")).collect()
        }
        _ => context.watched(kind.api_version(), kind.plural()),
    }
}

fn arrival(key: Key, raw: Option<&RawValue>) -> Option<Arrival> {
    let Some(raw) = raw else { return Some((Event::Delete(key), None)) };
    let live = (key.kind.has_status() || key.kind == Kind::Namespace).then(|| Head::of(raw).into());
    Some((Event::Put(Arc::new(decode::raw_object(key.kind, raw)?)), live))
}

/// Keeps the wait for a list that keeps failing from taking ever more memory.
fn latest_of_each(arrivals: Vec<Arrival>, keeps_deletions: bool) -> Vec<Arrival> {
    let latest: HashMap<_, _> = arrivals.into_iter().map(|arrival| (arrival.0.key().clone(), arrival)).collect();
    latest.into_values().filter(|(event, _)| keeps_deletions || matches!(event, Event::Put(_))).collect()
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
    let events = arrivals.map(record).collect();
    let changes = context.control.apply(events, |engine| {
        let uid = |id: &FleetId| Some(store.objects.get(&store.fleet_key(id))?.uid.as_str().into());
        engine.fleet_definitions().into_values().filter_map(|id| Some((id.clone(), uid(&id)?))).collect()
    });
    if store.note(&changes, &context.control.engine()) {
        context.status_is_due.notify_one();
    }
    if !store.stale_workloads.is_empty() {
        context.workloads_are_due.notify_one();
    }
}
