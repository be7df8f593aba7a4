//! The names that several resources, or a resource and a bootstrap, must agree on.

use crate::ir::{Port, Upstream};

pub const XDS_CLUSTER: &str = "xds_cluster";

pub const VALIDATOR_CLUSTER: &str = "fleetgate_validator";

pub const LUA_TYPE: &str = "envoy.extensions.filters.http.lua.v3.Lua";

/// Kusk had one listener, and dashboards know it by that name.
pub fn listener_name(port: Port) -> String {
    format!("listener_{}", if port == Port::DEFAULT_LISTENER { 0 } else { port.get() })
}

pub const SHARED_TABLE: &str = "local_route";

/// Each port of a Gateway has its own.
pub fn shared_table_name(port: Option<Port>) -> String {
    port.map_or_else(|| SHARED_TABLE.to_owned(), |port| format!("{SHARED_TABLE}.{port}"))
}

/// No cluster has the name that this gives for an upstream that cannot be used.
pub fn cluster_name(upstream: Option<&Upstream>) -> String {
    upstream.map_or_else(|| "none".to_owned(), Upstream::cluster_name)
}
