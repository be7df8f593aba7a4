//! The configuration of a listener's Lua filters.

use envoy_types::pb::{envoy::extensions::filters::http::lua::v3::Lua, google::protobuf::Any};
use prost::Message;

use super::{
    config_core::inline,
    names::LUA_TYPE,
    wire::{any_of_bytes, field},
};
use crate::snapshot::Capabilities;

/// This is the number of the field `shared_vm_id`, which is newer than the types that fleetgate is built with.
const SHARED_VM_ID: u32 = 9;

/// Wraps an encoded `Lua` message. Envoy 1.40 then runs each script in one Lua state for each worker. An older Envoy
/// creates those states again for every filter chain, which costs about 100 kB for each script and worker.
pub fn with_shared_vm(mut lua: Vec<u8>, envoy: Capabilities) -> Any {
    if envoy.is_recent {
        lua.extend(field(SHARED_VM_ID, b"fleetgate"));
    }
    any_of_bytes(LUA_TYPE, lua)
}

/// Returns the configuration of a filter that runs one script for every route.
pub fn script(code: &str, envoy: Capabilities) -> Any {
    with_shared_vm(Lua { default_source_code: Some(inline(code)), ..Default::default() }.encode_to_vec(), envoy)
}
