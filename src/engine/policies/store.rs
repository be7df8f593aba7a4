//! Stores the policies, completes them with their ConfigMaps and discovery documents, and decides which forms of each
//! are in force.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::discoveries::Discoveries;
use crate::{
    api::{Key, Rank, Reason},
    compile::policy::{Policy, WrittenGuard, source_of},
    engine::secrets::Secrets,
    ir::{Applied, Check},
    revision::Revisions,
};

/// A level is a target, or one section of it.
pub type Level = (Key, Option<Box<str>>);

struct Entry {
    written: Policy,
    /// The forms are absent until the policy has been reconciled.
    revisions: Option<Revisions<Arc<Policy>>>,
    in_force: Vec<Arc<Policy>>,
}

#[derive(Default)]
pub struct Policies {
    entries: BTreeMap<Key, Entry>,
    /// The forms of each level are ordered by rank.
    by_level: BTreeMap<Level, BTreeMap<(Rank, usize), Arc<Policy>>>,
    /// This is `None` if no discovery is made, as in `check`. A login then counts as complete without it.
    discoveries: Option<Discoveries>,
    stale: BTreeSet<Key>,
    changed: BTreeSet<Key>,
    /// The verdicts on these policies name a missing target, and so depend on which other resources exist.
    pub(super) with_missing_targets: BTreeSet<Key>,
}

impl Policies {
    pub fn new(makes_discoveries: bool) -> Self {
        Self { discoveries: makes_discoveries.then(Discoveries::new), ..Self::default() }
    }

    pub fn put(&mut self, written: Policy) {
        let key = written.rank.key.clone();
        let (revisions, in_force) = self.entries.remove(&key).map(|it| (it.revisions, it.in_force)).unwrap_or_default();
        self.entries.insert(key.clone(), Entry { written, revisions, in_force });
        self.stale.insert(key);
    }

    pub fn remove(&mut self, key: &Key) {
        self.set_in_force(key, Vec::new());
        self.entries.remove(key);
        self.with_missing_targets.remove(key);
    }

    pub fn config_map_changed(&mut self, config_map: &Key) {
        let users =
            self.entries.iter().filter(|(_, it)| it.written.pages.iter().any(|it| it.config_map == *config_map));
        self.stale.extend(users.map(|(key, _)| key.clone()));
    }

    pub fn discoveries(&self) -> Option<&Discoveries> {
        self.discoveries.as_ref()
    }

    pub fn set_discoveries(&mut self, discoveries: Discoveries) {
        let older = self.discoveries.replace(discoveries).unwrap_or_default();
        let has_changed = |id: String| older.get(&id) != self.discoveries.as_ref().and_then(|it| it.get(&id));
        let is_affected =
            |it: &Entry| it.written.guards.iter().flat_map(|it| &it.discovery).any(|it| has_changed(it.id()));
        self.stale.extend(self.entries.iter().filter(|(_, it)| is_affected(it)).map(|(key, _)| key.clone()));
    }

    /// Brings the forms up to date. Returns the policies that have changed, and their former and present targets.
    pub fn reconcile(&mut self, secrets: &Secrets) -> BTreeSet<Key> {
        for key in mem::take(&mut self.stale) {
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let latest = Arc::new(complete(&entry.written, secrets, self.discoveries.as_ref()));
            if let Some(revisions) = &mut entry.revisions {
                revisions.edit(latest.clone());
            }
            let revisions = entry.revisions.get_or_insert_with(|| Revisions::new(latest.clone()));
            if !latest.findings.is_refused() {
                revisions.accept();
            }
            let in_force = forms_in_force(revisions);
            self.set_in_force(&key, in_force);
        }
        mem::take(&mut self.changed)
    }

    fn set_in_force(&mut self, key: &Key, forms: Vec<Arc<Policy>>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let older = mem::replace(&mut entry.in_force, forms);
        for (forms, is_added) in [(&older, false), (&entry.in_force, true)] {
            for (index, form) in forms.iter().enumerate() {
                for target in &form.targets {
                    let (level, place) = ((target.key.clone(), target.section.clone()), (form.rank.clone(), index));
                    let at_level = self.by_level.entry(level.clone()).or_default();
                    if is_added {
                        at_level.insert(place, form.clone())
                    } else {
                        at_level.remove(&place)
                    };
                    if at_level.is_empty() {
                        self.by_level.remove(&level);
                    }
                    self.changed.insert(target.key.clone());
                }
            }
        }
        self.changed.insert(key.clone());
    }

    /// Returns the forms that target one level, the oldest first.
    pub fn at(&self, target: &Key, section: Option<&str>) -> impl Iterator<Item = &Arc<Policy>> + use<'_> {
        self.by_level.get(&(target.clone(), section.map(Box::from))).into_iter().flat_map(BTreeMap::values)
    }

    /// Returns the forms that target a resource or any of its sections.
    pub fn on<'a>(&'a self, target: &'a Key) -> impl Iterator<Item = &'a Arc<Policy>> {
        let levels = self.by_level.range((target.clone(), None)..).take_while(move |((key, _), _)| key == target);
        levels.flat_map(|(_, forms)| forms.values())
    }

    pub fn in_force(&self, policy: &Key) -> Option<&[Arc<Policy>]> {
        self.entries.get(policy).map(|it| &it.in_force[..])
    }

    pub fn revisions(&self, policy: &Key) -> Option<&Revisions<Arc<Policy>>> {
        self.entries.get(policy)?.revisions.as_ref()
    }

    /// Returns each policy as it is written now, before it is completed.
    pub fn written(&self) -> impl Iterator<Item = &Policy> {
        self.entries.values().map(|it| &it.written)
    }
}

/// A refused edit leaves the settings of the last accepted form in force. It never lifts a guard, and never holds one
/// back, so the guards of both forms apply.
fn forms_in_force(revisions: &Revisions<Arc<Policy>>) -> Vec<Arc<Policy>> {
    let (latest, older) = (revisions.latest(), revisions.fallback());
    let lacks_only_pages = latest.findings.refusals.iter().all(|it| it.reason == Reason::ConfigMapNotFound);
    if older.is_none() && lacks_only_pages {
        return vec![latest.clone()];
    }
    let older = older.map(|older| Policy {
        lacks_guard: latest.lacks_guard,
        guards_addresses: older.guards_addresses || latest.guards_addresses,
        ..Policy::clone(older)
    });
    let guards_alone = Policy { settings: Vec::new(), backend_settings: Vec::new(), ..Policy::clone(latest) };
    older.into_iter().chain([guards_alone]).map(Arc::new).collect()
}

/// Returns the policy with the pages from its ConfigMaps and the endpoints of its login.
pub(super) fn complete(written: &Policy, secrets: &Secrets, discoveries: Option<&Discoveries>) -> Policy {
    let mut policy = written.clone();
    for page in &written.pages {
        let body = secrets.page(&page.config_map, page.entry.as_deref());
        let body = body.map_err(|refusal| policy.findings.refusals.push(refusal.at(page.at.clone())));
        let settings = body.ok().and_then(|body| policy.findings.check(page.at.clone(), page.settings(body)));
        let settings = settings.or_else(|| page.without_body());
        let applied = |setting| Applied { source: source_of(&written.rank.key), setting: Arc::new(setting) };
        policy.settings.extend(settings.into_iter().flatten().map(applied));
    }
    for guard in &mut policy.guards {
        if let Some(Err(cause)) = discoveries.map(|it| discover(guard, it)) {
            let message = format!("the provider's endpoints are unknown, since {cause}");
            policy.findings.refuse(Reason::DiscoveryFailed, guard.at.key("issuer"), message);
            policy.lacks_guard = true;
        }
    }
    policy
}

fn discover(written: &mut WrittenGuard, discoveries: &Discoveries) -> Result<(), String> {
    let (Some(discovery), Some(login)) = (&written.discovery, written.guard.oauth2()) else { return Ok(()) };
    let document = discoveries.get(&discovery.id()).ok_or("its discovery document has not been read yet")?;
    let (login, for_browsers) = discovery.complete(login, document.as_ref()?)?;
    written.guard.check = Arc::new(Check::OAuth2(login.into()));
    written.other_backends.push(for_browsers);
    Ok(())
}
