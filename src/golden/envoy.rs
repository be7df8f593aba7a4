//! The resources that an Envoy of each fleet is sent, decoded from the bytes of the snapshot.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    engine::Engine,
    ir,
    render::render_once,
    snapshot::{
        Capabilities, FleetSnapshots, NodeMetadata, Resource, ResourceType, ScopeSupport, Snapshot, TunnelNode,
    },
};

/// A value with fewer bytes of JSON than this is quicker to read than to look up in another file.
const MIN_ABBREVIATED_LEN: usize = 100;

static DESCRIPTORS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(&include_bytes!(env!("ALL_ENVOY_DESCRIPTORS"))[..]).unwrap());

pub fn resources(engine: &Engine, is_older_envoy: bool) -> Value {
    let of_fleet = |snapshot: &Snapshot| -> Value {
        let of_type = |kind| snapshot[kind].iter().map(move |(name, it)| describe(kind, name, it));
        ResourceType::ALL.into_iter().flat_map(of_type).collect()
    };
    engine.fleets().map(|fleet| (fleet.id.to_string(), of_fleet(&as_sent(fleet.ir, is_older_envoy)))).collect()
}

/// Adapts the snapshot as a stream does for its own Envoy.
fn as_sent(fleet: &Arc<ir::Fleet>, is_older_envoy: bool) -> Arc<Snapshot> {
    render_once(fleet).for_node(&NodeMetadata {
        capabilities: if is_older_envoy { Capabilities::NONE } else { Capabilities::ALL },
        may_have_keys: true,
        zone: String::new(),
        scopes: ScopeSupport::Suited,
        id: String::new(),
        tunnel: fleet.tunnel.as_ref().map(|end| TunnelNode {
            role: end.role(),
            directory: "/identity".to_owned(),
            instance: 1,
        }),
    })
}

/// The version is a hash of the bytes, so it also covers what is left out or abbreviated. A secret shows nothing else.
fn describe(kind: ResourceType, name: &str, resource: &Resource) -> Value {
    let mut entry = json!({kind.service(): name, "version": resource.version.to_string()});
    if kind != ResourceType::Secret {
        let descriptor = DESCRIPTORS.get_message_by_name(kind.url().trim_start_matches("type.googleapis.com/"));
        let message = DynamicMessage::decode(descriptor.unwrap(), &*resource.whole()).unwrap();
        let options = SerializeOptions::new().use_proto_field_name(true);
        entry["resource"] = message.serialize_with_options(serde_json::value::Serializer, &options).unwrap();
        visit(&mut entry["resource"], &mut hash_script);
    }
    entry
}

/// A case that is too large to review still shows, by a version, that one of its resources has changed.
pub fn keep_only_versions(resources: &mut Value) {
    visit(resources, &mut |value| {
        if let Some(entry) = value.as_object_mut() {
            entry.remove("resource");
        }
    });
}

/// Lua scripts are reviewed in their own files.
fn hash_script(value: &mut Value) {
    if let Some(script) = value.as_str().filter(|text| text.contains("function envoy_on_")) {
        *value = format!("(a Lua script with the hash {:016x})", xxh3_64(script.as_bytes())).into();
    }
}

/// Calls `edit` on the value, and then on each value within what `edit` left.
fn visit(value: &mut Value, edit: &mut impl FnMut(&mut Value)) {
    edit(value);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, edit)),
        _ => {}
    }
}

/// The larger values in the resources of the case `defaults`. The other cases refer to them, and so show only their own feature.
pub struct Defaults(HashSet<Value>);

impl Defaults {
    pub fn new(resources: &Value) -> Self {
        let mut values = HashSet::new();
        visit(&mut resources.clone(), &mut |value| {
            if !value.is_string() && value.to_string().len() >= MIN_ABBREVIATED_LEN {
                values.insert(value.clone());
            }
        });
        Self(values)
    }

    pub fn abbreviate(&self, resources: &mut Value) {
        visit(resources, &mut |value| {
            // An entry stays, so that every resource is listed with its type and its version.
            if value.get("version").is_none() && self.0.contains(value) {
                let name = value["name"].as_str().map(|name| format!("{name} ")).unwrap_or_default();
                *value = format!("{name}(as in defaults)").into();
            }
        });
    }
}
