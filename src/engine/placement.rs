//! Where a route goes, and what that depends on.

use std::{collections::BTreeSet, sync::Arc};

use super::assign::AssignmentReason;
use crate::{
    api::{Findings, Key, Rank, Refusal},
    common::{FleetId, Name},
    compile::{ParentRef, RulesByHost, gateway::ListenerKey},
    ir::Host,
};

/// Something whose change may change a route's plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependency {
    Fleet(FleetId),
    EveryFleet,
    Namespace(Arc<str>),
    Service(Name),
    Secret(Name),
    /// The ReferenceGrants of a namespace.
    Grants(Arc<str>),
    /// A Gateway or a ListenerSet.
    Parent(Key),
}

/// What a route puts into a fleet's table.
#[derive(Clone, PartialEq, Eq)]
pub struct Placement {
    pub fleet: FleetId,
    pub rank: Rank,
    pub by_host: RulesByHost,
    /// Empty unless the fleet is a Gateway.
    pub attachments: Box<[Attachment]>,
}

impl Placement {
    /// Between the routes of Gateway API there is only precedence.
    pub fn can_conflict(&self) -> bool {
        !self.rank.key.kind.is_gateway_api()
    }
}

pub struct Plan {
    /// Only a route of Gateway API can have several.
    pub placements: Vec<Placement>,
    pub assignment_reason: AssignmentReason,
    pub parents: Vec<ParentVerdict>,
    /// The route's own, and those that come from other resources.
    pub findings: Findings,
    pub dependencies: BTreeSet<Dependency>,
    /// Some of its auth cannot be built.
    pub lacks_auth: bool,
}

/// One host of a route, on one listener.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attachment {
    pub parent: Key,
    pub listener: Arc<str>,
    pub listener_key: ListenerKey,
    /// As the route has it, and as far as the listener takes it.
    pub written: Host,
    pub host: Host,
}

/// For one of a route's `parentRefs` that names something of ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParentVerdict {
    pub reference: ParentRef,
    pub rejection: Option<Refusal>,
    pub has_sound_rule: bool,
}
