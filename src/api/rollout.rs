//! This module defines a fleet's `rollout`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

/// With the value `immediate`, this annotation keeps a resource's edits from being staged.
pub const ROLLOUT_ANNOTATION: &str = "fleetgate.dev/rollout";

/// These fields configure staged rollouts. An edit goes to a few Envoys first, and is rolled back if it harms requests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// `canary` is how many Envoys get an edit first: a number, or a share such as `10%`. A list of up to 3 makes
    /// several steps. The default is 1.
    pub canary: Option<Steps>,
    /// `bake` is how long each step lasts, from `1s` to `24h`. The default is `60s`.
    pub bake: Option<String>,
    /// `maxErrorIncrease` is by how many percentage points more of a route's requests may get a 5xx, or match no route,
    /// on the canaries than on the other Envoys. The default is 5.
    pub max_error_increase: Option<f64>,
    /// `minRequests` is how many requests of a route the canaries must get before its errors count. The default is 20.
    pub min_requests: Option<i64>,
}

/// The steps are a number, a percentage, or a list of those.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Steps(pub Value);

impl JsonSchema for Steps {
    fn schema_name() -> Cow<'static, str> {
        "Steps".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true, "title": "integer, string or list"})
    }
}
