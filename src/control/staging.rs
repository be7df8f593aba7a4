//! Takes a batch of events through the main engine and the levels of the rollouts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Recorder,
    revisions::{Objects, Observation, observation},
    rollouts::{Holds, Level, StagedSnapshots},
};
use crate::{
    api::{Event, Key, Kind},
    common::FleetId,
    engine::{Changes, Engine},
    ir::Incarnations,
    render::{RenderedFleet, Renderer},
    revision::Outcome,
    snapshot::Version,
};

#[derive(Default)]
pub struct Staging {
    pub objects: Objects,
    pub holds: Holds,
    /// The main engine has these forms in place of the latest ones.
    overrides: Objects,
    levels: Vec<Level>,
    pub(super) incarnations: Incarnations,
    published: BTreeMap<FleetId, StagedSnapshots>,
}

impl Staging {
    /// Returns the form of each resource that the main engine has.
    pub fn served(&self) -> impl Iterator<Item = &Arc<crate::api::Object>> {
        self.objects
            .iter()
            .filter(|(key, _)| !self.overrides.contains_key(key))
            .chain(&self.overrides)
            .map(|(_, it)| it)
    }

    /// Returns the routing version that an Envoy is to have, if its fleet has a `rollout`.
    pub fn version_for(&self, fleet: &FleetId, node: &str) -> Option<Version> {
        Some(self.published.get(fleet)?.of_node(node).snapshot().routing_version())
    }

    /// Returns the routing version of each level.
    pub fn versions(&self, fleet: &FleetId) -> impl Iterator<Item = Version> {
        self.published.get(fleet).into_iter().flat_map(|it| &it.levels).map(|it| it.snapshot().routing_version())
    }

    /// With `reviews_all`, the history is consulted about every resource, and not only about those that it has news of.
    pub(super) fn apply(
        &mut self,
        events: Vec<Event>,
        engine: &mut Engine,
        recorder: &Recorder,
        reviews_all: bool,
    ) -> Changes {
        let (mut befores, mut touched) = (Vec::new(), BTreeSet::new());
        let is_staging = !self.levels.is_empty();
        for event in events.iter().filter(|it| is_staging && it.key().kind != Kind::EndpointSlice) {
            let is_same = matches!((event, self.objects.get(event.key())), (Event::Put(new), Some(old)) if new.fingerprint == old.fingerprint);
            let before = (!is_same)
                .then(|| self.holds.take_before(event.key(), &self.objects, engine, &recorder.store().history));
            befores.extend(before.flatten().map(|it| (event.key().clone(), it)));
        }
        for event in &events {
            let older = match event {
                Event::Put(object) => self.objects.insert(object.key().clone(), object.clone()),
                Event::Delete(key) => self.objects.remove(key),
            };
            // The history has no lines, so it has nothing to record of a resource that only moved within its file.
            let is_same = matches!((event, older), (Event::Put(new), Some(old))
                if (new.fingerprint, &new.origin.file) == (old.fingerprint, &old.origin.file));
            touched.extend((!is_same && !reviews_all).then(|| event.key().clone()));
        }
        let mut changes = self.update_main(&events, engine);

        let mut news = recorder.take_news();
        if reviews_all {
            news = recorder.store().history.all().map(|(key, _)| key.clone()).collect();
        }
        if !news.is_empty() {
            recorder.replay(
                news.iter().filter(|it| !self.overrides.contains_key(it)),
                &self.objects,
                engine,
                &mut changes,
            );
        }
        if is_staging || (changes.touches_fleets && engine.rollouts().next().is_some()) {
            let store = recorder.store();
            // An edit that waited for its Service or Secret is staged when that arrives.
            let is_no_longer_refused = |key: &Key| {
                changes.formerly_refused.contains(key) && engine.verdict(key).is_some_and(|it| it.is_accepted())
            };
            // News of a rollout that this replica has not seen begin makes it hold the edit too.
            let is_unheld = |key: &&Key| {
                self.holds.get(key).is_none()
                    && !befores.iter().any(|(it, _)| it == *key)
                    && ((reviews_all && !is_staging)
                        || is_no_longer_refused(key)
                        || store.history.of(key).last().is_some_and(|it| it.is_held()))
            };
            let stored = news
                .union(&changes.formerly_refused)
                .filter(is_unheld)
                .filter_map(|key| Some((key.clone(), Holds::stored_before(self.objects.get(key)?, &store.history)?)));
            let befores: Vec<_> = stored.collect::<Vec<_>>().into_iter().chain(befores).collect();
            drop(store);
            for (key, before) in befores {
                let Some(edit) = self.objects.get(&key) else { continue };
                // A refused edit falls back to the stable form, and not to one that only the canaries have had.
                if let Some(stable) = self.holds.consider(edit, before, engine) {
                    for engine in [&mut *engine].into_iter().chain(self.levels.iter_mut().map(|it| &mut it.engine)) {
                        engine
                            .apply([Event::Put(stable.clone())])
                            .fleets
                            .into_keys()
                            .for_each(|id| _ = changes.fleets.entry(id).or_default());
                    }
                    changes.extend(engine.apply([Event::Put(edit.clone())]));
                }
            }
            self.holds.forget_fallbacks(engine);
            let mut changed = self.holds.follow(&recorder.store().history);
            changed.append(&mut self.update_levels(&events, engine, recorder, &mut changes));
            changes.extend(self.update_main(&[], engine));
            changes.fleets.iter_mut().for_each(|(id, ir)| *ir = engine.fleet(id).map(|it| it.ir.clone()));
            changes.verdicts.append(&mut changed);
        }

        if recorder.is_recording() {
            touched.extend(changes.verdicts.iter().filter(|_| !reviews_all).cloned());
            let deleted =
                events.iter().map(Event::key).chain(&news).filter(|it| reviews_all && !self.objects.contains_key(it));
            let all = self.objects.keys().take_while(|_| reviews_all);
            recorder.observe(touched.iter().chain(all).chain(deleted).filter_map(|key| self.observation(key, engine)));
        }
        changes
    }

    fn observation(&self, key: &Key, engine: &Engine) -> Option<Observation> {
        let seen = observation(key, self.objects.get(key), engine)?;
        Some(match self.holds.get(key) {
            Some(hold) => Observation { outcome: Outcome::RollingOut, progress: Some(hold.stored_progress()), ..seen },
            None => Observation { progress: self.holds.progress_of_refused(key), ..seen },
        })
    }

    fn update_main(&mut self, events: &[Event], engine: &mut Engine) -> Changes {
        let wanted = self.holds.overrides(0, &self.objects, engine);
        engine.apply(Level::substitute(events, &mut self.overrides, wanted, &self.objects))
    }

    /// Returns the resources whose hold has ended because its stable form can no longer serve.
    fn update_levels(
        &mut self,
        events: &[Event],
        main: &Engine,
        recorder: &Recorder,
        changes: &mut Changes,
    ) -> BTreeSet<Key> {
        let steps: BTreeMap<_, _> = main.rollouts().map(|(id, it)| (id, it.steps.len())).collect();
        let stable = self.levels.last().map(|it| &it.engine);
        let deleted =
            || events.iter().filter(|it| matches!(it, Event::Delete(key) if key.kind == Kind::Service)).map(Event::key);
        let mut released = self.holds.release(|key, hold| {
            !steps.contains_key(&hold.fleet)
                || stable.is_some_and(|engine| {
                    deleted()
                        .any(|it| engine.leads_to(key, it) && !(hold.rolled_back.is_none() && main.leads_to(key, it)))
                })
        });
        let count = steps.into_values().max().unwrap_or(0);
        self.levels.truncate(count);
        // The last level has no canaries, even if the list of steps was shortened during a rollout.
        let first_step = |number| if number == count { usize::MAX } else { number };
        for number in 1..=count {
            let wanted = self.holds.overrides(first_step(number), &self.objects, main);
            if let Some(level) = self.levels.get_mut(number - 1) {
                changes.touches_fleets |= level.apply(events, wanted, &self.objects, main).touches_fleets;
                continue;
            }
            let (mut level, all): (_, Vec<_>) =
                (Level::new(main), self.objects.values().cloned().map(Event::Put).collect());
            let mut first = level.apply(&all, wanted, &self.objects, main);
            let stored: Vec<_> = recorder
                .store()
                .history
                .all()
                .map(|(key, _)| key.clone())
                .filter(|it| !level.overrides.contains_key(it))
                .collect();
            recorder.replay(stored.iter(), &self.objects, &mut level.engine, &mut first);
            self.levels.push(level);
            changes.touches_fleets = true;
        }
        let stable = self.levels.last().map(|it| &it.engine);
        let refused = self.holds.release(|key, _| {
            stable
                .and_then(|it| it.verdict(key))
                .is_some_and(|it| it.findings.refusals.iter().any(|it| it.reason.is_about_a_reference()))
        });
        if !refused.is_empty() {
            released.extend(refused);
            for (index, level) in self.levels.iter_mut().enumerate() {
                level.apply(&[], self.holds.overrides(first_step(index + 1), &self.objects, main), &self.objects, main);
            }
        }
        released
    }

    /// Returns what to publish for each fleet in which something has changed for some Envoy.
    pub(super) fn render(
        &mut self,
        main: &Engine,
        renderer: &Renderer,
        of_main: &BTreeMap<FleetId, Option<Arc<RenderedFleet>>>,
        touches_fleets: bool,
    ) -> BTreeMap<FleetId, Option<StagedSnapshots>> {
        let mut changed: BTreeSet<_> = of_main.keys().cloned().collect();
        self.levels.iter_mut().for_each(|it| changed.extend(it.render(main, &self.incarnations, touches_fleets)));
        let is_outdated = |(id, it): &(&FleetId, &StagedSnapshots)| {
            it.canaries != self.holds.canaries(id) || it.levels.len() != self.levels.len() + 1
        };
        changed.extend(self.published.iter().filter(is_outdated).map(|(id, _)| id.clone()));
        let mut snapshots_of = |id: &FleetId| {
            self.published.remove(id);
            let further = self.levels.iter().filter_map(|it| it.renderer.fleet(id));
            let levels = [renderer.fleet(id)?].into_iter().chain(further).cloned().collect();
            let snapshots = StagedSnapshots { levels, canaries: self.holds.canaries(id).to_vec() };
            self.published.extend((snapshots.levels.len() > 1).then(|| (id.clone(), snapshots.clone())));
            Some(snapshots)
        };
        changed.into_iter().map(|id| (id.clone(), snapshots_of(&id))).collect()
    }
}
