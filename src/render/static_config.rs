//! Converts a snapshot to a static Envoy configuration, which needs no control plane. The configuration is decoded from
//! the bytes that xDS serves, so it cannot differ from them.

use anyhow::Context;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::{Value, json};

use super::bootstrap;
use crate::snapshot::{Resource, ResourceType, Snapshot};

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/envoy_descriptors.bin"));

pub fn static_config(snapshot: &Snapshot) -> anyhow::Result<Value> {
    let decoder = Decoder { pool: DescriptorPool::decode(DESCRIPTORS)?, snapshot };
    let mut listeners = decoder.all(ResourceType::Listener)?;
    listeners.iter_mut().for_each(without_dynamic_fields);
    let chains = listeners.iter_mut().filter_map(|listener| listener["filter_chains"].as_array_mut()).flatten();
    for filter in chains.filter_map(|chain| chain.pointer_mut("/filters/0")) {
        if filter.get("config_discovery").is_some() {
            *filter = decoder.named(ResourceType::Extension, &filter["name"])?;
            without_dynamic_fields(filter);
        }
        let Some(manager) = filter["typed_config"].as_object_mut() else { continue };
        if let Some(rds) = manager.remove("rds") {
            manager.insert("route_config".to_owned(), decoder.table(&rds["route_config_name"])?);
        }
        if let Some(scoped) = manager.get_mut("scoped_routes").and_then(Value::as_object_mut) {
            scoped.retain(|field, _| field != "scoped_rds" && field != "rds_config_source");
            let list = json!({"scoped_route_configurations": decoder.scopes_with_their_tables()?});
            scoped.insert("scoped_route_configurations_list".to_owned(), list);
        }
    }
    let mut clusters = decoder.all(ResourceType::Cluster)?;
    for cluster in &mut clusters {
        without_dynamic_fields(cluster);
        if cluster.as_object_mut().and_then(|fields| fields.remove("eds_cluster_config")).is_some() {
            cluster["type"] = "STATIC".into();
            cluster["load_assignment"] = decoder.named(ResourceType::Endpoints, &cluster["name"])?;
        }
    }
    let mut resources = json!({"listeners": listeners, "clusters": clusters});
    let secrets: Vec<_> = decoder.all(ResourceType::Secret)?.into_iter().filter_map(printable).collect();
    if !secrets.is_empty() {
        resources["secrets"] = secrets.into();
    }
    Ok(json!({
        "static_resources": resources,
        "layered_runtime": bootstrap::runtime(),
    }))
}

/// Turns every SDS reference into a reference to a static secret. It also drops the one field that the oldest supported
/// Envoy does not know, since Envoy ignores an unknown field over xDS but rejects it in a file.
fn without_dynamic_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_dynamic_fields),
        Value::Object(fields) => {
            fields.remove("sds_config");
            fields.remove("max_header_field_size_kb");
            fields.values_mut().for_each(without_dynamic_fields);
        }
        _ => {}
    }
}

/// Returns the secret in a form that is safe to print. Certificates are public and stay, a private key is replaced by
/// an environment variable that the operator sets, and a generic secret is dropped.
fn printable(mut secret: Value) -> Option<Value> {
    let variable = key_variable(secret["name"].as_str()?);
    if let Some(certificate) = secret.get_mut("tls_certificate") {
        certificate["private_key"] = json!({"environment_variable": variable});
    }
    secret.get("generic_secret").is_none().then_some(secret)
}

pub fn key_variable(sds_name: &str) -> String {
    let secret = sds_name.split_once('/').map_or(sds_name, |(_, secret)| secret);
    format!("TLS_KEY_{}", secret.replace('/', "__").replace(['-', '.'], "_").to_ascii_uppercase())
}

struct Decoder<'a> {
    pool: DescriptorPool,
    snapshot: &'a Snapshot,
}

impl Decoder<'_> {
    fn all(&self, kind: ResourceType) -> anyhow::Result<Vec<Value>> {
        self.snapshot[kind].iter().map(|(_, resource)| self.decode(kind, resource)).collect()
    }

    fn scopes_with_their_tables(&self) -> anyhow::Result<Vec<Value>> {
        let inline = |scope: Value| {
            let table = self.table(&scope["route_configuration_name"])?;
            Ok(json!({"name": scope["name"], "key": scope["key"], "route_configuration": table}))
        };
        self.all(ResourceType::Scopes)?.into_iter().map(inline).collect()
    }

    /// Envoy checks the clusters of a static table by default, and a mock's route names none that exists.
    fn table(&self, name: &Value) -> anyhow::Result<Value> {
        let mut table = self.named(ResourceType::Routes, name)?;
        table["validate_clusters"] = false.into();
        Ok(table)
    }

    fn named(&self, kind: ResourceType, name: &Value) -> anyhow::Result<Value> {
        let found = name.as_str().and_then(|name| self.snapshot[kind].get(name));
        self.decode(kind, found.with_context(|| format!("the snapshot lacks {name}"))?.1)
    }

    fn decode(&self, kind: ResourceType, resource: &Resource) -> anyhow::Result<Value> {
        let type_name = kind.url().trim_start_matches("type.googleapis.com/");
        let descriptor = self.pool.get_message_by_name(type_name).with_context(|| format!("{type_name} is unknown"))?;
        let message = DynamicMessage::decode(descriptor, &*resource.whole())?;
        let options = SerializeOptions::new().use_proto_field_name(true);
        Ok(message.serialize_with_options(serde_json::value::Serializer, &options)?)
    }
}
