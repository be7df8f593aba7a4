//! Computes the snapshots of the Envoys that do not have every edit yet.
//!
//! The Envoys of level 0 are the first canaries, and get what the main engine computes. Each further step, and then the
//! rest of the Envoys, has a level with an engine of its own. These exist only while some fleet has a `rollout`.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::Event,
    common::FleetId,
    control::revisions::Objects,
    engine::{Changes, Engine},
    ir::{self, Incarnations},
    render::{RenderedFleet, Renderer},
    rollout::first_step_of,
    snapshot::{FleetSnapshots, NodeMetadata, Snapshot},
};

pub struct Level {
    pub engine: Engine,
    pub overrides: Objects,
    pub renderer: Renderer,
    rendered: BTreeMap<FleetId, Arc<ir::Fleet>>,
}

impl Level {
    pub fn new(main: &Engine) -> Self {
        Self {
            engine: Engine::new(main.options().clone()),
            overrides: Objects::new(),
            renderer: Renderer::default(),
            rendered: BTreeMap::new(),
        }
    }

    /// Returns the events that bring an engine from the forms in `applied` to those in `wanted`, along with `events`.
    pub fn substitute(events: &[Event], applied: &mut Objects, wanted: Objects, latest: &Objects) -> Vec<Event> {
        let restored = applied.keys().filter(|key| !wanted.contains_key(key));
        let restored =
            restored.map(|key| latest.get(key).cloned().map_or_else(|| Event::Delete(key.clone()), Event::Put));
        let replaced =
            wanted.iter().filter(|(key, form)| applied.get(key).is_none_or(|it| it.fingerprint != form.fingerprint));
        let others = events.iter().filter(|it| !wanted.contains_key(it.key())).cloned();
        let all = others.chain(restored).chain(replaced.map(|(_, form)| Event::Put(form.clone()))).collect();
        *applied = wanted;
        all
    }

    pub fn apply(&mut self, events: &[Event], wanted: Objects, latest: &Objects, main: &Engine) -> Changes {
        if self.engine.discoveries() != main.discoveries() {
            self.engine.set_discoveries(main.discoveries());
        }
        if self.engine.missing_fleets() != main.missing_fleets() {
            self.engine.set_missing_fleets(main.missing_fleets().clone());
        }
        self.engine.apply(Self::substitute(events, &mut self.overrides, wanted, latest))
    }

    /// Renders the fleets that have a `rollout`, and returns those whose resources now differ.
    pub fn render(&mut self, main: &Engine, incarnations: &Incarnations, touches_fleets: bool) -> Vec<FleetId> {
        if touches_fleets {
            self.engine.reconcile_tunnels(incarnations, &mut Changes::default());
        }
        let wanted: BTreeMap<_, _> =
            main.rollouts().filter_map(|(id, _)| Some((id.clone(), self.engine.fleet(id)?.ir.clone()))).collect();
        let gone = self.rendered.keys().filter(|id| !wanted.contains_key(id)).map(|id| (id.clone(), None));
        let changed = wanted.iter().filter(|(id, ir)| self.rendered.get(id).is_none_or(|it| !Arc::ptr_eq(it, ir)));
        let changes = changed.map(|(id, ir)| (id.clone(), Some(ir.clone()))).chain(gone).collect();
        self.rendered = wanted;
        self.renderer.update(&changes).into_keys().collect()
    }
}

/// A fleet's snapshots at each level. The last level is that of the Envoys that are no canaries.
#[derive(Clone)]
pub struct StagedSnapshots {
    pub levels: Vec<Arc<RenderedFleet>>,
    pub canaries: Vec<Vec<String>>,
}

impl StagedSnapshots {
    pub fn of_node(&self, node: &str) -> &Arc<RenderedFleet> {
        let last = self.levels.len() - 1;
        &self.levels[first_step_of(node, &self.canaries).map_or(last, |step| step.min(last))]
    }
}

impl FleetSnapshots for StagedSnapshots {
    fn for_node(&self, node: &NodeMetadata) -> Arc<Snapshot> {
        self.of_node(&node.id).for_node(node)
    }
}
