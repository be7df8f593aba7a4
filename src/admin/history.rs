//! Lists revisions for the admin API, and works out what each one changed.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use tonic::Status;

use super::redact::redacted;
use crate::{
    api::{Event, Key, Kind, Object},
    common::text::{closest, quoted},
    control::Control,
    engine::Engine,
    inspect::{config_dump, diff::Diff, proto},
    revision::{Entry, Outcome, is_listed},
};

const USUAL_LIMIT: usize = 20;
const MAX_LIMIT: usize = 1000;
/// Up to this many routes, a change is compared with all of them in place. Above it, only the changed resource and the
/// routes that it names are.
const MAX_SURROUNDING_ROUTES: usize = 200;
const MAX_EFFECT_LINES: usize = 60;

pub fn list(control: &Control, asked: &proto::ListRevisionsRequest) -> Result<proto::ListRevisionsResponse, Status> {
    let since = match asked.since.as_str() {
        "" => i64::MIN,
        text => text
            .parse::<Timestamp>()
            .map_err(|_| Status::invalid_argument("`since` is not a time in RFC 3339 form"))?
            .as_microsecond(),
    };
    control.recorder.record();
    let store = control.recorder.store();
    let is_named = |key: &Key| {
        let parts =
            [(&asked.kind, key.kind.as_str()), (&asked.namespace, &key.name.namespace), (&asked.name, &key.name.name)];
        is_listed(key.kind) && parts.iter().all(|(wanted, it)| wanted.is_empty() || wanted.eq_ignore_ascii_case(it))
    };
    let all = store
        .history
        .all()
        .filter(|(key, _)| is_named(key))
        .flat_map(|(key, entries)| (0..entries.len()).map(move |at| (key, entries, at)));
    let mut found: Vec<_> = all
        .filter(|(_, entries, at)| {
            entries[*at].updated >= since && (asked.fleet.is_empty() || entries[*at].fleets.contains(&asked.fleet))
        })
        .collect();
    found.sort_by_key(|(_, entries, at)| -entries[*at].time);
    let total = proto::count(found.len());
    found.truncate(if asked.limit == 0 { USUAL_LIMIT } else { MAX_LIMIT.min(asked.limit as usize) });
    let served_before = |entries: &[Entry]| {
        entries.iter().rfind(|it| matches!(it.outcome, Outcome::Accepted | Outcome::Deleted)).cloned()
    };
    let found: Vec<_> = found
        .into_iter()
        .map(|(key, entries, at)| (key.clone(), served_before(&entries[..at]), entries[at].clone()))
        .collect();
    drop(store);
    if found.is_empty() && !asked.fleet.is_empty() {
        check_fleet(control, &asked.fleet)?;
    }

    let mut scratch = (asked.with_effects && !found.is_empty()).then(|| Scratch::new(control));
    let described = |(key, before, entry): (Key, Option<Entry>, Entry)| proto::Revision {
        effect: scratch
            .as_mut()
            .filter(|_| entry.outcome != Outcome::Refused)
            .map(|it| it.effect(control, &key, before.and_then(|it| it.object()), entry.object()))
            .unwrap_or_default(),
        manifest: if asked.with_manifests { redacted(&entry.manifest) } else { String::new() },
        time: rfc3339(entry.time),
        outcome_time: entry.decided.filter(|it| it - entry.time >= 1_000_000).map(rfc3339).unwrap_or_default(),
        outcome: <&str>::from(entry.outcome).to_owned(),
        fleet: entry.fleets.join(","),
        revision: entry.revision,
        kind: entry.kind,
        namespace: entry.namespace,
        name: entry.name,
        author: entry.author,
        file: entry.file,
        message: entry.message,
    };
    Ok(proto::ListRevisionsResponse { revisions: found.into_iter().map(described).collect(), total })
}

fn rfc3339(microseconds: i64) -> String {
    Timestamp::from_microsecond(microseconds).map(|it| format!("{it:.3}")).unwrap_or_default()
}

/// Refuses the id of a fleet that neither exists nor appears in the history.
fn check_fleet(control: &Control, asked: &str) -> Result<(), Status> {
    let mut known: BTreeSet<_> = control.engine().fleets().map(|it| it.id.to_string()).collect();
    known.extend(
        control.recorder.store().history.all().flat_map(|(_, entries)| entries).flat_map(|it| it.fleets.clone()),
    );
    if known.contains(asked) {
        return Ok(());
    }
    let remedy = closest(asked, known.iter().map(String::as_str))
        .map_or("`fleetgate status` lists the fleets".to_owned(), |it| format!("did you mean `{it}`?"));
    Err(Status::not_found(format!("there is no fleet {}; {remedy}", quoted(asked))))
}

/// Returns the routing that there would be if one resource had this revision.
pub fn routing_with(control: &Control, revision: &str) -> Result<proto::Routing, Status> {
    control.recorder.record();
    let find = |(key, entries): (&Key, &[Entry])| {
        entries.iter().find(|it| it.revision == revision && is_listed(key.kind))?.object()
    };
    let form = control.recorder.store().history.all().find_map(find);
    let form = form.ok_or_else(|| {
        Status::not_found(format!("there is no revision {}; see `fleetgate history`", quoted(revision)))
    })?;
    let mut engine = engine_with(control, |key| key != form.key());
    engine.apply([Event::Put(form)]);
    Ok(config_dump(&engine))
}

fn engine_with(control: &Control, is_wanted: impl Fn(&Key) -> bool) -> Engine {
    let (options, discoveries) = {
        let engine = control.engine();
        (engine.options().clone(), engine.discoveries())
    };
    let objects: Vec<_> =
        control.staging().served().filter(|it| is_wanted(it.key())).cloned().map(Event::Put).collect();
    let mut engine = Engine::new(options);
    engine.set_discoveries(discoveries);
    engine.apply(objects);
    engine
}

/// An engine in which older forms are tried among today's other resources.
struct Scratch {
    engine: Engine,
    has_all_routes: bool,
}

impl Scratch {
    fn new(control: &Control) -> Self {
        let has_all_routes =
            control.staging().objects.keys().filter(|it| it.kind.is_route()).count() <= MAX_SURROUNDING_ROUTES;
        Self {
            engine: engine_with(control, |key| {
                key.kind != Kind::EndpointSlice && (has_all_routes || !key.kind.is_route())
            }),
            has_all_routes,
        }
    }

    fn effect(
        &mut self,
        control: &Control,
        key: &Key,
        before: Option<Arc<Object>>,
        after: Option<Arc<Object>>,
    ) -> Vec<String> {
        let event = |key: &Key, form: Option<Arc<Object>>| form.map_or_else(|| Event::Delete(key.clone()), Event::Put);
        let current = |key: &Key| event(key, control.staging().objects.get(key).cloned());
        let named = control.engine().routes_shaped_by(key).filter(|_| !self.has_all_routes).unwrap_or_default();
        let named: Vec<_> = named.into_iter().take(MAX_SURROUNDING_ROUTES).collect();
        self.engine.apply(named.iter().map(current));
        let [old, new] = [before, after].map(|form| {
            self.engine.apply([event(key, form)]);
            config_dump(&self.engine)
        });
        let is_left_out = key.kind.is_route() && !self.has_all_routes;
        self.engine.apply(
            [current(key)]
                .into_iter()
                .chain(named.into_iter().chain(is_left_out.then(|| key.clone())).map(Event::Delete)),
        );
        let diff = Diff::new(&old, &new);
        diff.lines().into_iter().filter(|it| !it.is_empty()).take(MAX_EFFECT_LINES).chain([diff.summary()]).collect()
    }
}
