//! Decodes the API server's objects into resources, one object at a time.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Secret, Service},
    discovery::v1::EndpointSlice,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{
    api::{Kind, Object, Origin, ROLLOUT_ANNOTATION, ingress, policy::REQUIRES_POLICY, read_document},
    common::{
        Name,
        text::{closest, printable},
    },
};

/// The metadata that the API server guarantees for every object, even if the rest of the object is malformed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    pub resource_version: String,
    pub finalizers: Vec<String>,
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    pub fn name(&self) -> Name {
        Name::new(&self.namespace, &self.name)
    }

    /// Returns the resource version as a number. The resource versions of one kind increase over time.
    pub fn version(&self) -> u128 {
        self.resource_version.parse().unwrap_or_default()
    }
}

/// An object's metadata and its raw status, which is parsed only when it is needed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartialObject<'a> {
    pub metadata: Metadata,
    #[serde(borrow)]
    pub status: Option<&'a RawValue>,
}

impl<'a> PartialObject<'a> {
    pub fn of(raw: &'a RawValue) -> Self {
        serde_json::from_str(raw.get()).unwrap_or_default()
    }
}

/// Decodes an object from JSON text. This never fails for a stored object: one that cannot be parsed becomes an empty
/// resource of the same name, which the engine refuses.
pub fn raw_object(kind: Kind, raw: &RawValue) -> Option<Object> {
    if let Ok(document) = serde_json::from_str(raw.get()) {
        return object(kind, document);
    }
    let Metadata { name, namespace, .. } = PartialObject::of(raw).metadata;
    let stub = object(kind, json!({"metadata": {"name": name, "namespace": namespace}}))?;
    Some(Object { content: Box::default(), fingerprint: !stub.fingerprint, ..stub })
}

pub fn object(kind: Kind, mut document: Value) -> Option<Object> {
    let mut metadata = document.get_mut("metadata")?.take();
    let author = author(&metadata);
    // Other annotations can be large, and change often.
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| {
            key == ROLLOUT_ANNOTATION
                || ingress::is_read(kind, key)
                || (kind.is_route() && closest(key, [REQUIRES_POLICY]).is_some())
        });
    }
    metadata
        .as_object_mut()?
        .retain(|key, _| matches!(key.as_str(), "name" | "namespace" | "labels" | "annotations" | "creationTimestamp"));
    // The items of a list have no `apiVersion` or `kind`.
    document["apiVersion"] = kind.api_version().into();
    document["kind"] = kind.as_str().into();
    document.as_object_mut()?.retain(|key, _| key != "status" && key != "metadata");
    let mut document = match kind {
        Kind::Service => known_fields::<Service>(document),
        Kind::EndpointSlice => known_fields::<EndpointSlice>(document),
        _ => document,
    };
    document["metadata"] = metadata;
    read_document(&document, Origin { author, ..Origin::default() }).ok()?
}

/// The mutating webhook writes the name of the user who changes a spec into this annotation.
pub const CHANGED_BY: &str = "fleetgate.dev/changed-by";

fn sets_nginx_annotation(manager: &Value) -> bool {
    let mut annotations = manager["fieldsV1"]["f:metadata"]["f:annotations"].as_object().into_iter().flatten();
    annotations.any(|(key, _)| key.contains(ingress::NGINX_PREFIX))
}

/// Names who last changed the spec: the user, if admission has noted one, and the program.
fn author(metadata: &Value) -> Option<Arc<str>> {
    let managers = metadata["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| !it["fieldsV1"]["f:spec"].is_null() || sets_nginx_annotation(it));
    let program = managers.max_by_key(|it| it["time"].as_str())?["manager"].as_str()?;
    let author = metadata["annotations"][CHANGED_BY]
        .as_str()
        .map_or(program.to_owned(), |user| format!("{user} with {program}"));
    Some(printable(&author, 200).into())
}

/// Returns the value of a key in the Secret, or an empty value if the key is missing.
pub fn secret_entry(secret: &Secret, name: &str) -> Vec<u8> {
    secret.data.as_ref().and_then(|data| data.get(name)).map(|it| it.0.clone()).unwrap_or_default()
}

/// Drops the fields that `T` does not know, so that a field added by a newer Kubernetes is not reported as a mistake.
fn known_fields<T: DeserializeOwned + Serialize>(document: Value) -> Value {
    T::deserialize(&document).and_then(serde_json::to_value).unwrap_or(document)
}
