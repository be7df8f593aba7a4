//! The bootstrap's overload manager, which sheds load before the kernel would kill Envoy for its memory.

use serde_json::{Value, json};

use super::identity::extension;
use crate::ir::Overload;

const HEAP_MONITOR: &str = "envoy.resource_monitors.fixed_heap";
const CONNECTIONS_MONITOR: &str = "envoy.resource_monitors.global_downstream_max_connections";

/// The heap may use this share of the memory limit. The rest is for what the heap monitor does not count: code, Lua
/// states and the kernel's socket buffers.
const HEAP_PERCENT_OF_LIMIT: u64 = 80;

/// Each action starts at this share of the heap.
const ACTIONS: [(&str, f64); 3] =
    [("shrink_heap", 0.90), ("disable_http_keepalive", 0.95), ("stop_accepting_requests", 0.98)];

pub(super) fn manager(Overload { max_connections, memory_limit_bytes }: Overload) -> Value {
    let connections = extension(
        CONNECTIONS_MONITOR,
        "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        json!({"max_active_downstream_connections": max_connections}),
    );
    let Some(limit) = memory_limit_bytes else { return json!({"resource_monitors": [connections]}) };
    let heap = extension(
        HEAP_MONITOR,
        "resource_monitors.fixed_heap.v3.FixedHeapConfig",
        json!({"max_heap_size_bytes": limit / 100 * HEAP_PERCENT_OF_LIMIT}),
    );
    let actions = ACTIONS.map(|(action, share)| {
        let trigger = json!({"name": HEAP_MONITOR, "threshold": {"value": share}});
        json!({"name": format!("envoy.overload_actions.{action}"), "triggers": [trigger]})
    });
    json!({"refresh_interval": "0.250s", "resource_monitors": [connections, heap], "actions": actions})
}
