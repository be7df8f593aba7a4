//! These tests cover the API resource, which is configured by an OpenAPI document.

mod bounds;
mod commands;
pub mod documents;
mod limits;
pub mod mocking;
mod requests;
mod routing;
pub mod validation;

use crate::harness::{manifest::*, *};

/// Starts an Envoy that serves the manifests, and asserts that none is refused. In the manifests, `$a` and `$b` stand
/// for the two backends.
fn serving(variant: impl Into<Variant>, manifests: &[String]) -> ([Backend; 2], Gate, Envoy) {
    let (backends, gate, envoy) = serving_any(variant, manifests);
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
    (backends, gate, envoy)
}

fn serving_any(variant: impl Into<Variant>, manifests: &[String]) -> ([Backend; 2], Gate, Envoy) {
    let [a, b] = ["a", "b"].map(Backend::start);
    let (gate, envoy) = Gate::with_envoy(variant, &a.fill(&b.fill(&manifests.concat())));
    ([a, b], gate, envoy)
}
