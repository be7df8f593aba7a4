//! The API kind.

mod bounds;
mod commands;
pub mod documents;
mod limits;
pub mod mocking;
mod requests;
mod routing;
pub mod validation;

use crate::harness::{manifest::*, *};

/// An Envoy that serves these manifests, all of which must be accepted. `$a` and `$b` in them are the backends.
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
