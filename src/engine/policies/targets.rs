//! Looks up the targets of a policy: whether they exist, and which fleets serve them.

use std::collections::BTreeSet;

use crate::{
    api::{Key, Kind, Reason, Refusal, RouteProtocol},
    common::{
        FleetId,
        text::{closest, listed, nearest, quoted},
    },
    compile::policy::Target,
    engine::Engine,
    ir::Rule,
};

impl Engine {
    /// Returns a refusal if the target, or its section, does not exist.
    pub(super) fn missing_target(&self, Target { key, section, at }: &Target) -> Option<Refusal> {
        let refusal = |field, message| Some(Refusal::new(Reason::TargetNotFound, at.key(field), message));
        let id = FleetId(key.name.clone());
        if key.kind == Kind::EnvoyFleet && self.is_template(&id) {
            return refusal("name", format!("{key} is a template, which serves no route; target its Gateways instead"));
        }
        // With files, a route may name a Service that no file defines, and reach it through DNS.
        let exists = self.verdicts.has(key)
            || self.fleets.served(&id).is_some_and(|it| it.rank.key == *key)
            || (key.kind == Kind::Service && self.options.sees_everything() && self.routes.uses(&key.name));
        if !exists {
            return refusal("name", format!("{key} does not exist; {}", self.remedy_for_missing(key)));
        }
        let (section, (noun, known)) = (section.as_deref()?, self.sections_of(key)?);
        let remedy = match closest(section, known.iter().copied()) {
            _ if known.contains(section) => return None,
            Some(meant) => format!("did you mean {}?", quoted(meant)),
            None if known.is_empty() => format!("give it that {noun}, or remove this field"),
            None => format!("use {}", listed(known, "or")),
        };
        refusal("sectionName", format!("{key} has no {noun} {}; {remedy}", quoted(section)))
    }

    fn remedy_for_missing(&self, key: &Key) -> String {
        let is_alike =
            |kind: &Kind| (kind.is_route() && key.kind.is_route()) || (kind.is_fleet() && key.kind.is_fleet());
        let of_other_kind =
            Kind::all().filter(is_alike).find(|kind| self.verdicts.has(&Key { kind: *kind, ..key.clone() }));
        match (of_other_kind, nearest(&key.name.name, self.verdicts.names_in(key.kind, &key.name.namespace))) {
            (Some(kind), _) => format!("did you mean the kind `{}`?", kind.as_str()),
            (None, Some(name)) => format!("create it, or did you mean `{name}`?"),
            (None, None) => "create it, or move the policy to the namespace of its target".to_owned(),
        }
    }

    /// Returns what the target's sections are called, and their names. Returns `None` if they are unknown.
    fn sections_of(&self, key: &Key) -> Option<(&'static str, BTreeSet<&str>)> {
        let of_route = || Some(self.routes.view(key)?.form.by_host.rules().filter_map(Rule::section_name).collect());
        Some(match key.kind {
            Kind::Service => ("port named", self.services.ports(&key.name).iter().map(|it| &*it.name).collect()),
            Kind::StaticRoute => ("path", of_route()?),
            Kind::Api => ("operation", of_route()?),
            kind if kind.is_route() => ("rule named", of_route()?),
            _ => {
                let parent = self.gateways.parent(key).filter(|it| it.fleet.is_some())?;
                ("listener", parent.listeners.iter().map(|it| &*it.name).collect())
            }
        })
    }

    /// Returns the fleets that serve a route, a fleet or a ListenerSet.
    pub(super) fn fleets_of(&self, key: &Key) -> Vec<FleetId> {
        match key.kind {
            Kind::EnvoyFleet => vec![FleetId(key.name.clone())],
            Kind::Gateway | Kind::ListenerSet => {
                Vec::from_iter(self.gateways.parent(key).and_then(|it| it.fleet.clone()))
            }
            _ => self.routes.view(key).into_iter().flat_map(|it| it.fleets).cloned().collect(),
        }
    }

    /// Returns the routes under a Gateway, a ListenerSet or a listener that forward whole connections.
    pub(super) fn layer_4_routes_under(&self, Target { key, section, .. }: &Target) -> BTreeSet<&Key> {
        let kinds = Kind::all().filter(|it| it.route_protocol() == Some(RouteProtocol::Layer4));
        let placements = kinds.flat_map(|kind| self.routes.placements_of(kind)).filter(|placement| match section {
            None if key.kind == Kind::Gateway => placement.fleet.0 == key.name,
            _ => placement
                .attachments
                .iter()
                .any(|it| it.parent == *key && section.as_deref().is_none_or(|name| *name == *it.listener)),
        });
        placements.map(|it| &it.rank.key).collect()
    }
}
