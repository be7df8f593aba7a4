//! The result of planning a route: the fleets and listeners that it is placed on, and the resources that this depends
//! on.

use std::{collections::BTreeSet, sync::Arc};

use super::{assign::AssignmentReason, ingress::IngressPlacement};
use crate::{
    api::{Findings, Key, Rank, Refusal},
    common::{FleetId, Name},
    compile::{ParentRef, RulesByHost, gateway::ListenerKey},
    ir::{Host, Rule},
};

/// An input of a route's plan. The route is planned again when the input changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependency {
    Fleet(FleetId),
    EveryFleet,
    Namespace(Arc<str>),
    /// The route depends on the CustomDomains that may hold this host, which is [reversed](Host::reversed).
    Domains(Box<str>),
    Service(Name),
    Secret(Name),
    ConfigMap(Name),
    /// The route depends on whether this Service has any endpoint.
    Endpoints(Name),
    /// The route depends on the ReferenceGrants of this namespace.
    Grants(Arc<str>),
    /// The route depends on this Gateway or ListenerSet.
    Parent(Key),
    /// The route names this RoutePolicy.
    Policy(Key),
}

impl Dependency {
    pub fn on_domains_of(host: &Host) -> Self {
        Self::Domains(host.reversed().into())
    }
}

/// The rules that a route contributes to one fleet.
#[derive(Clone, PartialEq, Eq)]
pub struct Placement {
    pub fleet: FleetId,
    pub rank: Rank,
    pub by_host: RulesByHost,
    /// A route has attachments only if the fleet is a Gateway.
    pub attachments: Box<[Attachment]>,
    /// On a listener with policies of its own, these rules take the place of `by_host`. Each entry starts with the listener's
    /// Gateway or ListenerSet, and its name.
    pub by_listener: Box<[(Key, Arc<str>, RulesByHost)]>,
    pub ingress: Option<Box<IngressPlacement>>,
}

impl Placement {
    pub fn new(fleet: FleetId, rank: Rank, by_host: RulesByHost, attachments: Box<[Attachment]>) -> Self {
        Self { fleet, rank, by_host, attachments, by_listener: Box::default(), ingress: None }
    }

    pub fn rules_on(&self, Attachment { parent, listener, .. }: &Attachment) -> &RulesByHost {
        let own = self.by_listener.iter().find(|(key, name, _)| (key, name) == (parent, listener));
        own.map_or(&self.by_host, |(.., rules)| rules)
    }

    /// Returns the rules in each form that they have on some listener.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        [&self.by_host].into_iter().chain(self.by_listener.iter().map(|(.., rules)| rules)).flat_map(RulesByHost::rules)
    }

    pub fn close(&mut self) {
        self.ingress.iter_mut().for_each(|it| it.close());
        (self.by_host, self.by_listener) = (self.by_host.map(Rule::closed), Box::default());
    }

    /// Tells whether the route takes part in conflicts over paths. Gateway API routes are only ordered by precedence.
    pub fn can_conflict(&self) -> bool {
        !self.rank.key.kind.is_gateway_api()
    }
}

pub struct Plan {
    /// Only a Gateway API route can have several placements.
    pub placements: Vec<Placement>,
    pub assignment_reason: AssignmentReason,
    pub parents: Vec<ParentVerdict>,
    /// The findings include both the route's own and those caused by other resources.
    pub findings: Findings,
    pub dependencies: BTreeSet<Dependency>,
    /// Some of the route's auth configuration cannot be built.
    pub lacks_auth: bool,
    /// These RoutePolicies guard at least one rule.
    pub guarded_by: BTreeSet<Key>,
    /// A policy with a guard targets a section that the route lacks.
    pub lacks_guarded_section: bool,
}

/// The attachment of one hostname of a route to one Gateway listener.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attachment {
    pub parent: Key,
    pub listener: Arc<str>,
    pub listener_key: ListenerKey,
    /// `written` is the hostname that the route lists, and `host` is its intersection with the listener's hostname.
    pub written: Host,
    pub host: Host,
}

/// The verdict on an entry of a route's `parentRefs` that names a Gateway or ListenerSet managed by fleetgate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParentVerdict {
    pub reference: ParentRef,
    pub rejection: Option<Refusal>,
    pub has_sound_rule: bool,
}
