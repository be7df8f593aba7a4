//! What may be made from one document. References let a short document stand for any amount of work, and the engine
//! compiles on one thread. The limits grow with the document, so that many small ones cost no more than a large one.

use std::cell::Cell;

use serde_json::Value;

use super::{Document, entries, items};
use crate::{budget::Budget, resources::Findings};

pub const MAX_EXPANDED_BYTES: usize = 64 << 20;
const EXPANSION_FACTOR: usize = 1024;
/// A step takes about a tenth of a microsecond.
const STEPS_PER_BYTE: usize = 100;
/// Past this many steps, a byte earns only enough for the work that does not come from references.
const AMPLE_STEPS: usize = 20_000_000;
const STEPS_PER_FINDING: usize = 64;

pub struct Limits {
    pub steps: Budget,
    bytes: Budget,
    max_bytes: usize,
    charged_findings: Cell<usize>,
}

impl Limits {
    pub fn new(text_len: usize) -> Self {
        let steps = 100_000 + (STEPS_PER_BYTE * text_len).min(AMPLE_STEPS + 8 * text_len);
        let max_bytes = (EXPANSION_FACTOR * text_len).min(MAX_EXPANDED_BYTES);
        Self { steps: Budget::new(steps), bytes: Budget::new(max_bytes), max_bytes, charged_findings: 0.into() }
    }
}

impl Document {
    /// Counts work. Once the result is `None`, the caller need only return, since the whole document is refused.
    pub fn charge(&self, steps: usize) -> Option<()> {
        self.limits.steps.spend(steps).ok()
    }

    /// Counts work, and the findings that were added since the last call.
    pub fn charge_with_findings(&self, steps: usize, findings: &Findings) -> Option<()> {
        let count = findings.refusals.len() + findings.warnings.len();
        self.charge(steps + STEPS_PER_FINDING * count.saturating_sub(self.limits.charged_findings.replace(count)))
    }

    /// If the work has passed its limit, this replaces the findings, which are incomplete, by one refusal.
    pub fn require_within_limit(&self, findings: &mut Findings) -> Option<()> {
        self.charge(0).or_else(|| {
            findings.refusals.retain(|it| !it.field.starts_with(&self.at));
            findings.warnings.retain(|it| !it.field.starts_with(&self.at));
            let message = "with references expanded, the document passes the limit on work for one of its size; \
                           mock or validate fewer operations, give mocks an `example`, or nest fewer references";
            findings.invalid(self.at.clone(), message)
        })
    }

    /// Counts the bytes that are made from the document. The result is `None` once they are too many.
    pub fn spend(&self, bytes: usize, findings: &mut Findings) -> Option<()> {
        self.charge_with_findings(0, findings)?;
        self.limits.bytes.spend(bytes).ok().or_else(|| {
            let limit = match self.limits.max_bytes {
                MAX_EXPANDED_BYTES => format!("{} MiB", MAX_EXPANDED_BYTES >> 20),
                _ => format!("{EXPANSION_FACTOR} times the document's size"),
            };
            let message = format!(
                "with references expanded, its examples and schemas pass the limit of {limit}; mock or validate \
                 fewer operations, or split the API"
            );
            findings.invalid(self.at.clone(), message)
        })
    }
}

/// Roughly the length of a value as JSON.
pub fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

/// The steps that it takes to go through a value.
pub fn steps_to_read(value: &Value) -> usize {
    steps(value, 0)
}

/// The steps that a copy is charged. Even a small mapping takes 600 bytes.
pub fn steps_to_copy(value: &Value) -> usize {
    steps(value, 32)
}

fn steps(value: &Value, per_mapping: usize) -> usize {
    let of_fields = entries(value).map(|(key, it)| key.len() / 32 + steps(it, per_mapping));
    let own = if value.is_object() { per_mapping } else { value.as_str().map_or(0, |text| text.len() / 32) };
    2 + own + of_fields.chain(items(value).map(|it| steps(it, per_mapping))).sum::<usize>()
}
