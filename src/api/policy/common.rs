//! This module defines the fields that both kinds of policy have.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

/// Each entry names a resource that the policy applies to.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// `group` is the target's API group. By default, it follows from `kind`.
    pub group: Option<String>,
    /// `kind` is the target's kind.
    pub kind: String,
    /// `name` is the name of the target, which is in the policy's own namespace.
    pub name: String,
    /// `sectionName` narrows the target to a listener, a named rule, a path of a StaticRoute or an Ingress, an API's
    /// `operationId` or a Service's named port. By default, the policy applies to the whole target.
    pub section_name: Option<String>,
}

/// A reference names an object in the policy's own namespace.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// `name` is the name of the referenced object.
    pub name: String,
}

/// This value is either a word, such as `ClientIP`, or a mapping of one entry, such as `{header: x-tenant}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct By(Value);

impl By {
    pub fn word(&self) -> Option<&str> {
        self.0.as_str()
    }

    /// Returns the text of the mapping's only entry, if that entry has this key.
    pub fn entry(&self, key: &str) -> Option<&str> {
        self.0.as_object().filter(|it| it.len() == 1)?.get(key)?.as_str()
    }
}

impl JsonSchema for By {
    fn schema_name() -> Cow<'static, str> {
        "By".into()
    }

    // A CRD cannot offer a choice of two types, so it leaves the type open.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}
