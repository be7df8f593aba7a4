//! Decides which edits are held back from some Envoys. Every replica decides alike, and then follows the history.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::{Key, Kind, Object},
    common::{FleetId, Name},
    control::revisions::Objects,
    engine::Engine,
    revision::{Entry, History, Outcome, Progress, manifest_of, object_of, revision_of},
};

/// An edit that is being rolled out, or that was rolled back.
pub struct Hold {
    /// This fleet's Envoys judge the edit.
    pub fleet: FleetId,
    pub revision: String,
    pub stable: Arc<Object>,
    pub progress: Progress,
    /// This holds the cause, if the edit was rolled back.
    pub rolled_back: Option<String>,
    /// These policies have guarded the stable form.
    guards: Objects,
}

impl Hold {
    pub fn reason(&self) -> &'static str {
        if self.rolled_back.is_some() { Outcome::RolledBack } else { Outcome::RollingOut }.into()
    }

    pub fn message(&self) -> String {
        let Self { fleet, revision, progress: Progress { stable, step, canaries, .. }, .. } = self;
        match (&self.rolled_back, canaries.get(*step)) {
            (Some(cause), _) => format!(
                "revision {revision} is rolled back, since {cause}. Revision {stable} serves until you edit the resource again, or run `fleetgate rollout promote --fleet {fleet}`"
            ),
            (None, None) => format!("revision {revision} is waiting for its canaries"),
            (None, Some(_)) if self.progress.is_withdrawn => {
                format!(
                    "revision {revision} is waiting to be tried alone, since a canary rejected it together with other edits"
                )
            }
            (None, Some(nodes)) => {
                format!("revision {revision} is at step {} of {}, on {}", step + 1, canaries.len(), nodes.join(", "))
            }
        }
    }

    /// The Envoys of a level become canaries at the step with that number.
    fn applies_at(&self, level: usize) -> bool {
        self.rolled_back.is_some() || self.progress.is_withdrawn || self.progress.step < level
    }

    fn follow(&mut self, entry: &Entry, history: &[Entry]) {
        let Some(progress) = entry.progress.as_deref() else { return };
        if progress.stable != self.progress.stable {
            let stored = history.iter().rfind(|it| it.revision == progress.stable).and_then(Entry::object);
            self.stable = stored.unwrap_or(self.stable.clone());
        }
        for (key, policy) in stored_guards(progress) {
            self.guards.entry(key).or_insert(policy);
        }
        self.progress = progress.clone();
        self.rolled_back = (entry.outcome == Outcome::RolledBack).then(|| entry.message.clone());
    }

    pub(in crate::control) fn stored_progress(&self) -> Box<Progress> {
        Progress { guards: manifests(&self.guards), ..self.progress.clone() }.into()
    }
}

/// The form of a resource that served before an edit, and the fleets that it served on.
pub struct Before {
    form: Arc<Object>,
    fleets: BTreeSet<FleetId>,
    guards: Objects,
}

#[derive(Default)]
pub struct Holds {
    held: BTreeMap<Key, Hold>,
    /// The edit of each of these routes is refused, on this fleet. These policies have guarded the form that goes on serving.
    fallbacks: BTreeMap<Key, (FleetId, Objects)>,
}

fn manifests(guards: &Objects) -> Vec<String> {
    guards.values().map(|it| manifest_of(it)).collect()
}

fn stored_guards(progress: &Progress) -> impl Iterator<Item = (Key, Arc<Object>)> {
    progress.guards.iter().filter_map(|it| object_of(it)).map(|it| (it.key().clone(), Arc::new(it)))
}

fn is_staged(kind: Kind) -> bool {
    kind.is_route() || kind.is_policy() || kind.is_fleet() || matches!(kind, Kind::ListenerSet | Kind::BackendTlsPolicy)
}

impl Holds {
    pub fn get(&self, key: &Key) -> Option<&Hold> {
        self.held.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Hold)> {
        self.held.iter()
    }

    /// Tells whether an older form of a policy may still guard some revision.
    pub fn keeps_guard(&self, policy: &Key) -> bool {
        let of_fallbacks = self.fallbacks.values().map(|(_, guards)| guards);
        self.held.values().map(|it| &it.guards).chain(of_fallbacks).any(|it| it.contains_key(policy))
    }

    /// Returns the canaries of each step of the fleet's rollouts.
    pub fn canaries(&self, fleet: &FleetId) -> &[Vec<String>] {
        let rolling = self.held.values().filter(|it| it.fleet == *fleet && it.rolled_back.is_none());
        rolling.map(|it| &it.progress.canaries[..]).max().unwrap_or_default()
    }

    /// Call this before the engine gets an edit or a deletion of the resource. It ends any hold on an earlier edit.
    pub(in crate::control) fn take_before(
        &mut self,
        key: &Key,
        objects: &Objects,
        engine: &Engine,
        history: &History,
    ) -> Option<Before> {
        let fleets = is_staged(key.kind).then(|| engine.fleets_shaped_by(key))?;
        if let Some(Hold { stable, guards, .. }) = self.held.remove(key) {
            return Some(Before { form: stable, fleets, guards });
        }
        let (_, lingering) = self.fallbacks.remove(key).unzip();
        let form = match engine.verdict(key)? {
            verdict if verdict.is_accepted() => objects.get(key)?.clone(),
            verdict => history.since_last_good(key).filter(|_| verdict.serves_older_form)?.0.object()?,
        };
        let guards =
            engine.policies_guarding(key).into_iter().filter_map(|it| Some((it.clone(), objects.get(&it)?.clone())));
        Some(Before { form, fleets, guards: guards.chain(lingering.into_iter().flatten()).collect() })
    }

    /// Returns the form that served when the history was last written, if the resource has been edited since.
    pub(in crate::control) fn stored_before(latest: &Object, history: &History) -> Option<Before> {
        let (good, later) = history.since_last_good(latest.key()).filter(|_| is_staged(latest.key().kind))?;
        let form = (good.revision != revision_of(latest)).then(|| good.object())??;
        Some(Before {
            form,
            fleets: good.fleets.iter().filter_map(|it| it.parse().ok()).collect(),
            guards: later.iter().filter_map(|it| it.progress.as_deref()).flat_map(stored_guards).collect(),
        })
    }

    /// Holds an edit back, if it may be. The engine must have the edit. Returns the earlier form if the edit is refused.
    pub(in crate::control) fn consider(
        &mut self,
        edit: &Object,
        Before { form, fleets, guards }: Before,
        engine: &Engine,
    ) -> Option<Arc<Object>> {
        let key = edit.key();
        let fleet = engine.rollouts().map(|(id, _)| id).find(|id| fleets.contains(id)).cloned();
        if !engine.verdict(key)?.is_accepted() {
            self.fallbacks.extend(fleet.filter(|_| !guards.is_empty()).map(|fleet| (key.clone(), (fleet, guards))));
            return Some(form);
        }
        let fleet = fleet?;
        let (revision, stable) = (revision_of(edit), revision_of(&form));
        if revision != stable && fleets == engine.fleets_shaped_by(key) && engine.may_stage(&form, edit) {
            let progress = Progress { stable, ..Progress::default() };
            self.held.insert(key.clone(), Hold { fleet, revision, stable: form, progress, rolled_back: None, guards });
        }
        None
    }

    /// Returns what the history must keep of a refused edit, so that the older form is still guarded after a restart.
    pub(in crate::control) fn progress_of_refused(&self, key: &Key) -> Option<Box<Progress>> {
        Some(Progress { guards: manifests(&self.fallbacks.get(key)?.1), ..Progress::default() }.into())
    }

    /// Lets go of the guards of older forms that no longer serve, or whose fleet no longer has a `rollout`.
    pub(in crate::control) fn forget_fallbacks(&mut self, engine: &Engine) {
        self.fallbacks.retain(|key, (fleet, _)| {
            engine.verdict(key).is_some_and(|it| it.serves_older_form) && engine.rollouts().any(|(id, _)| id == fleet)
        });
    }

    /// Takes over what the leader has decided. Returns the resources whose hold has changed or ended.
    pub(in crate::control) fn follow(&mut self, history: &History) -> BTreeSet<Key> {
        let mut changed = BTreeSet::new();
        self.held.retain(|key, hold| {
            let entries = history.of(key);
            let Some(entry) = entries.last().filter(|it| it.revision == hold.revision) else { return true };
            let before = hold.message();
            hold.follow(entry, entries);
            changed.extend((entry.outcome == Outcome::Accepted || hold.message() != before).then(|| key.clone()));
            entry.outcome != Outcome::Accepted
        });
        changed
    }

    /// Ends the holds that pass the test, and returns their resources.
    pub(in crate::control) fn release(&mut self, is_released: impl Fn(&Key, &Hold) -> bool) -> BTreeSet<Key> {
        self.held.extract_if(.., |key, hold| is_released(key, hold)).map(|(key, _)| key).collect()
    }

    /// Returns the forms that the Envoys of a level get in place of the latest ones.
    pub(in crate::control) fn overrides(&self, level: usize, objects: &Objects, engine: &Engine) -> Objects {
        let held = || self.held.iter().filter(|(_, hold)| hold.applies_at(level));
        let mut overrides: Objects = held().map(|(key, hold)| (key.clone(), hold.stable.clone())).collect();
        for (key, older) in
            held().flat_map(|(_, hold)| &hold.guards).chain(self.fallbacks.values().flat_map(|(_, guards)| guards))
        {
            let kept = match objects.get(key) {
                None => older.clone(),
                Some(latest) if latest.fingerprint == older.fingerprint || engine.still_guards(older, latest) => {
                    continue;
                }
                // The latest form may have other guards, which apply at once, so the older one needs a name of its own.
                Some(_) => {
                    let mut copy = Object::clone(older);
                    copy.rank.key.name = Name::new(&key.name.namespace, &format!("{}.stable", key.name.name));
                    Arc::new(copy)
                }
            };
            overrides.insert(kept.key().clone(), kept);
        }
        overrides
    }
}
