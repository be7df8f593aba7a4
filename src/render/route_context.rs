//! The inputs of rendering a route, other than its rule and its host.

use crate::{
    ir::{CountedBy, FleetSettings, RateLimit, Rule},
    snapshot::Capabilities,
};

/// The properties of an Envoy that its routes depend on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RouteSupport {
    /// The Envoy is 1.40 or later.
    pub is_recent: bool,
    pub has_guard_bootstrap: bool,
    pub shares_schemas: bool,
    pub has_control_plane: bool,
}

impl RouteSupport {
    pub const ALL: Self =
        Self { is_recent: true, has_guard_bootstrap: true, shares_schemas: true, has_control_plane: true };

    pub fn of(Capabilities { is_recent, has_guard_bootstrap, shares_schemas, .. }: Capabilities) -> Self {
        Self { is_recent, has_guard_bootstrap, shares_schemas, has_control_plane: true }
    }

    /// The routes of a rule that the Envoy cannot serve answer 500.
    pub fn serves(self, rule: &Rule) -> bool {
        (self.is_recent || !rule.needs_recent_envoy()) && (self.has_control_plane || !rule.needs_control_plane())
    }

    /// Tells whether token buckets can stand on internal listeners. Otherwise they stand in the route table.
    pub fn has_internal_listeners(self) -> bool {
        self.is_recent && self.has_guard_bootstrap
    }

    /// Tells whether the listener's own rate limit filter enforces this limit, with a token bucket on each route.
    pub fn counts_on_route(self, limit: &RateLimit) -> bool {
        limit.by == CountedBy::Connection || (limit.by == CountedBy::Operation && !self.has_internal_listeners())
    }

    /// Tells whether each copy of the rule's routes may have a token bucket of its own.
    pub fn has_buckets_in(self, rule: &Rule) -> bool {
        let mut limits = rule.guards().iter().filter_map(|it| it.rate_limit());
        limits.any(|it| self.counts_on_route(it) || (it.has_own_buckets() && !self.has_internal_listeners()))
    }
}

#[derive(Clone, Copy)]
pub struct RouteContext<'a> {
    pub settings: &'a FleetSettings,
    pub support: RouteSupport,
}

impl RouteContext<'_> {
    /// Tells whether an access logger needs each route to name its resource.
    pub fn names_resources(self) -> bool {
        self.support.has_control_plane && (self.settings.reports_requests() || self.settings.telemetry.has_route_stats)
    }

    /// Tells whether every route renders the same under both settings.
    pub fn renders_alike(one: &FleetSettings, other: &FleetSettings) -> bool {
        (&one.public, one.telemetry.has_route_stats, one.connections, one.reports_requests())
            == (&other.public, other.telemetry.has_route_stats, other.connections, other.reports_requests())
    }
}
