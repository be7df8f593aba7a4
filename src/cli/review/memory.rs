//! A cluster remembers two things about a route that its manifest does not say: the fleet that admission pinned it to,
//! and its age, which decides conflicts. This module gives both to the manifests that would be applied there.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::{Key, Object},
    common::FleetId,
    inspect::proto::{Placement, Routing},
};

struct Remembered {
    fleet: Option<FleetId>,
    created: Option<Timestamp>,
}

#[derive(Default)]
pub struct ClusterMemory(BTreeMap<Key, Remembered>);

impl ClusterMemory {
    /// Reads what a running server's cluster remembers.
    pub fn of_server(routing: &Routing) -> Self {
        Self::read(routing, |it| Remembered { fleet: it.pinned_fleet.parse().ok(), created: it.created.parse().ok() })
    }

    /// Works out what a cluster would remember once the manifests behind `routing` are applied. Their routes are
    /// older than any that is applied later.
    pub fn after_applying(routing: &Routing) -> Self {
        let earlier = Timestamp::from_second(Timestamp::MAX.as_second() - 1).ok();
        Self::read(routing, |it| Remembered {
            fleet: it.fleets.first().unwrap_or(&it.pinned_fleet).parse().ok(),
            created: it.created.parse().ok().or(earlier),
        })
    }

    fn read(routing: &Routing, remembered: impl Fn(&Placement) -> Remembered) -> Self {
        let entries = routing.placements.iter().filter_map(|it| {
            let resource = it.resource.as_ref()?;
            let key = Key::parse(&resource.kind, &resource.namespace, &resource.name)?;
            key.kind.is_route().then(|| (key, remembered(it)))
        });
        Self(entries.collect())
    }

    /// Changes the objects as applying them would. Returns the routes that have got a `spec.fleet`.
    pub fn apply_to(&self, objects: &mut [Arc<Object>]) -> Vec<(Key, &FleetId)> {
        let mut pinned = Vec::new();
        for object in objects {
            let Some(Remembered { fleet, created }) = self.0.get(object.key()) else { continue };
            let object = Arc::make_mut(object);
            object.rank.created = created.unwrap_or(object.rank.created);
            if let Some(fleet) = fleet.as_ref().filter(|_| object.key().kind.is_ours())
                && let Ok(mut content) = serde_json::from_str::<Value>(&object.content)
                && let Some(spec) = content.get_mut("spec").filter(|it| it.is_object() && it["fleet"].is_null())
            {
                spec["fleet"] = json!({"name": &*fleet.0.name, "namespace": &*fleet.0.namespace});
                object.content = content.to_string().into();
                pinned.push((object.key().clone(), fleet));
            }
        }
        pinned
    }
}
