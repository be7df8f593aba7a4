//! The names that several resources, or a resource and a bootstrap, must agree on.

use crate::{
    ir::{Port, Upstream},
    snapshot::SHARED_TABLE,
};

pub const XDS_CLUSTER: &str = "xds_cluster";

pub const VALIDATOR_CLUSTER: &str = "fleetgate_validator";

pub const LUA_TYPE: &str = "envoy.extensions.filters.http.lua.v3.Lua";

/// The listener on the default port is `listener_0`, because dashboards know Kusk's only listener by that name.
pub fn listener_name(port: Port) -> String {
    format!("listener_{}", if port == Port::DEFAULT_LISTENER { 0 } else { port.get() })
}

/// Returns the name of the route configuration in the `Shared` layout. Each port of a Gateway has its own.
pub fn shared_table_name(port: Option<Port>) -> String {
    port.map_or_else(|| SHARED_TABLE.to_owned(), |port| format!("{SHARED_TABLE}.{port}"))
}

/// Returns the upstream's cluster name. For an upstream that cannot be used, it returns a name that no cluster has.
pub fn cluster_name(upstream: Option<&Upstream>) -> String {
    upstream.map_or_else(|| "none".to_owned(), Upstream::cluster_name)
}
