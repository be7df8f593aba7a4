//! This module defines the reference from one resource to another.

use schemars::JsonSchema;
use serde::Deserialize;

/// A reference names another Kubernetes object.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// `name` is the name of the referenced object.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// `namespace` is the namespace of the referenced object.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
}
