//! Limits on the work and the output that one document may cause. References let a short document expand to any amount
//! of work, and the engine compiles on one thread. The limits grow with the document's size, so that many small
//! documents cost no more than a large one.

use std::cell::Cell;

use serde_json::Value;

use super::{entries, items};
use crate::common::budget::Budget;

pub const MAX_EXPANDED_BYTES: usize = 64 << 20;
pub(super) const EXPANSION_FACTOR: usize = 1024;
/// The budget grows by this many steps for each byte of the document. A step takes about a tenth of a microsecond.
const STEPS_PER_BYTE: usize = 100;
/// Beyond this many steps, each further byte adds only enough for the work that does not come from references.
const SOFT_MAX_STEPS: usize = 20_000_000;
pub(super) const STEPS_PER_FINDING: usize = 64;

pub struct Limits {
    pub steps: Budget,
    pub(super) bytes: Budget,
    pub(super) max_bytes: usize,
    pub(super) charged_findings: Cell<usize>,
}

impl Limits {
    pub fn new(text_len: usize) -> Self {
        let steps = 100_000 + (STEPS_PER_BYTE * text_len).min(SOFT_MAX_STEPS + 8 * text_len);
        let max_bytes = (EXPANSION_FACTOR * text_len).min(MAX_EXPANDED_BYTES);
        Self { steps: Budget::new(steps), bytes: Budget::new(max_bytes), max_bytes, charged_findings: 0.into() }
    }
}

/// Estimates the length of a value as JSON.
pub fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

/// Returns the number of steps that it takes to traverse a value.
pub fn steps_to_read(value: &Value) -> usize {
    steps(value, 0)
}

/// Returns the number of steps to charge for copying a value. Mappings cost extra, because even a small one takes 600
/// bytes.
pub fn steps_to_copy(value: &Value) -> usize {
    steps(value, 32)
}

fn steps(value: &Value, per_mapping: usize) -> usize {
    let of_fields = entries(value).map(|(key, it)| key.len() / 32 + steps(it, per_mapping));
    let own = if value.is_object() { per_mapping } else { value.as_str().map_or(0, |text| text.len() / 32) };
    2 + own + of_fields.chain(items(value).map(|it| steps(it, per_mapping))).sum::<usize>()
}
