//! This module turns the schema of a CRD into a JSON Schema of the whole manifest, for editors.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value, json};

use super::fields::is_required;
use crate::api::{Kind, crd};

pub fn manifest(kind: &str, crd_schema: &Value) -> Value {
    let mut schema = crd_schema.clone();
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!(kind);
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    schema["properties"]["apiVersion"] = json!({"const": kind.parse::<Kind>().unwrap().api_version()});
    schema["properties"]["kind"] = json!({"const": kind});
    schema["properties"]["metadata"] = metadata();
    convert(&mut schema);
    schema
}

/// Allows every field of Kubernetes' metadata, and gives types to those that people write.
fn metadata() -> Value {
    let native = crd::schema::<ObjectMeta>(false);
    let names = native["properties"].as_object().unwrap().keys();
    let mut fields: Value = names.map(|name| (name.clone(), json!({}))).collect();
    for name in ["name", "namespace"] {
        fields[name] = json!({"type": "string"});
    }
    for name in ["labels", "annotations"] {
        fields[name] = json!({"type": "object", "additionalProperties": {"type": "string"}});
    }
    json!({"type": "object", "required": ["name"], "properties": fields})
}

/// Replaces Kubernetes' extensions with plain JSON Schema, and forbids unknown fields.
fn convert(schema: &mut Value) {
    if let Some(fields) = schema["properties"].as_object() {
        let required: Vec<_> = fields.keys().filter(|name| is_required(schema, name)).cloned().collect();
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        schema["additionalProperties"] = json!(false);
    }
    if schema["x-kubernetes-list-type"] == "set" {
        schema["uniqueItems"] = json!(true);
    }
    // A quantity has this extension too, and may be a fraction such as `cpu: 0.5`.
    if schema["x-kubernetes-int-or-string"] == true {
        schema["type"] = json!(["number", "string"]);
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| {
        !keyword.starts_with("x-kubernetes-") && !["format", "nullable"].contains(&keyword.as_str())
    });
    for (keyword, value) in keywords {
        match keyword.as_str() {
            "properties" => value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(convert),
            "items" | "additionalProperties" => convert(value),
            _ => {}
        }
    }
}
