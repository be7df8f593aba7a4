//! One revision of one resource, in the form in which it is stored. Every later release must read this form.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::api::{FieldPath, Key, Object, Origin, ROLLOUT_ANNOTATION, Reason, policy::REQUIRES_POLICY, read_document};

pub const REVISION_LEN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::IntoStaticStr)]
pub enum Outcome {
    Accepted,
    Refused,
    Deleted,
    RollingOut,
    RolledBack,
    /// Another edit came before the rollout had ended.
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The revision is a hash of the manifest. It is empty for a deletion.
    pub revision: String,
    /// Two entries of one resource never have the same time. Times are microseconds since 1970.
    pub time: i64,
    /// The entry last changed at this time. Of two copies of an entry, the later one counts.
    pub updated: i64,
    pub outcome: Outcome,
    /// The first outcome gave way to this one at this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided: Option<i64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleets: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub author: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// The manifest is JSON text, so that no store reorders it or fails on its depth.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    /// The resource had a fault that its manifest does not show, such as a second definition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_outer_fault: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<Progress>>,
    /// This segment holds the entry as it is now.
    #[serde(skip)]
    pub segment: Option<Arc<str>>,
}

/// How far the rollout of a revision has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// The Envoys that are not canaries keep this revision.
    pub stable: String,
    pub step: usize,
    /// Each step has the node ids of all its canaries. The list is empty until they have been chosen.
    pub canaries: Vec<Vec<String>>,
    /// These manifests are the policies whose guards covered the stable revision.
    pub guards: Vec<String>,
    /// A canary has rejected this revision together with others. No Envoy gets it until it can be tried alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
}

impl Entry {
    /// `object` is `None` for a deletion.
    pub fn new(key: &Key, object: Option<&Object>, outcome: Outcome, time: Timestamp) -> Self {
        let (manifest, origin) = (object.map(manifest_of).unwrap_or_default(), object.map(|it| &it.origin));
        Self {
            kind: key.kind.as_str().to_owned(),
            namespace: key.name.namespace.to_string(),
            name: key.name.name.to_string(),
            revision: object.map(|it| hash(it, &manifest)).unwrap_or_default(),
            time: time.as_microsecond(),
            updated: time.as_microsecond(),
            outcome,
            decided: None,
            message: String::new(),
            fleets: Vec::new(),
            author: origin.and_then(|it| it.author.as_deref()).unwrap_or_default().to_owned(),
            file: origin.and_then(|it| Some(it.file.as_ref()?.to_string_lossy().into_owned())).unwrap_or_default(),
            manifest,
            has_outer_fault: object.is_some_and(|it| it.findings.is_refused()),
            progress: None,
            segment: None,
        }
    }

    /// Returns `None` for a kind that only a later release knows.
    pub fn key(&self) -> Option<Key> {
        Key::parse(&self.kind, &self.namespace, &self.name)
    }

    pub fn object(&self) -> Option<Arc<Object>> {
        let mut object = object_of(&self.manifest)?;
        object.origin.file = (!self.file.is_empty()).then(|| Path::new(&self.file).into());
        if self.has_outer_fault && !object.findings.is_refused() {
            object.findings.refuse(Reason::Invalid, FieldPath::default(), self.message.clone());
            object.fingerprint = !object.fingerprint;
        }
        Some(Arc::new(object))
    }

    pub fn set_outcome(&mut self, outcome: Outcome, message: String, now: Timestamp) {
        self.decided = (outcome != self.outcome).then(|| now.as_microsecond()).or(self.decided);
        (self.outcome, self.message) = (outcome, message);
        (self.updated, self.segment) = (now.as_microsecond().max(self.updated + 1), None);
    }

    pub fn is_held(&self) -> bool {
        matches!(self.outcome, Outcome::RollingOut | Outcome::RolledBack)
    }
}

pub fn revision_of(object: &Object) -> String {
    hash(object, &manifest_of(object))
}

fn hash(object: &Object, manifest: &str) -> String {
    let hash = xxh3_64(manifest.as_bytes()) ^ if object.findings.is_refused() { u64::MAX } else { 0 };
    format!("{:0REVISION_LEN$x}", hash >> (64 - 4 * REVISION_LEN))
}

/// Returns all of the resource that affects what is served, as JSON text.
pub fn manifest_of(object: &Object) -> String {
    let Key { kind, name } = object.key();
    let mut metadata = json!({"name": *name.name});
    if kind.has_namespace() {
        metadata["namespace"] = json!(*name.namespace);
    }
    for (key, value) in object.labels.iter() {
        metadata["labels"][key] = json!(value);
    }
    let annotations = [
        (REQUIRES_POLICY, object.required_policies.as_deref()),
        (ROLLOUT_ANNOTATION, object.is_immediate.then_some("immediate")),
    ];
    for (key, value) in annotations.into_iter().filter(|(_, value)| value.is_some()) {
        metadata["annotations"][key] = json!(value);
    }
    for (key, value) in &object.annotations {
        metadata["annotations"][key] = json!(value);
    }
    if object.rank.created != Timestamp::MAX {
        metadata["creationTimestamp"] = json!(object.rank.created.to_string());
    }
    let head = format!(r#"{{"apiVersion":"{}","kind":"{}","metadata":{metadata}"#, kind.api_version(), kind.as_str());
    match object.content.strip_prefix('{').filter(|rest| *rest != "}") {
        Some(rest) => format!("{head},{rest}"),
        None => head + "}",
    }
}

pub fn object_of(manifest: &str) -> Option<Object> {
    read_document(&serde_json::from_str::<Value>(manifest).ok()?, Origin::default()).ok()?
}
