//! An OpenAPI document, its references, and the limit on the work that it may cause.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    limits::{EXPANSION_FACTOR, Limits, MAX_EXPANDED_BYTES, STEPS_PER_FINDING, steps_to_read},
    node::{Node, below},
    references,
};
use crate::{
    api::{FieldPath, Findings, Lines, Reason, yaml},
    common::text::quoted,
};

const MAX_HOPS: usize = 64;

/// A parsed OpenAPI or Swagger document. Its operations have the structure of OpenAPI 3, whichever version was written.
pub struct Document {
    pub(super) root: Value,
    pub lines: Lines,
    pub(super) at: FieldPath,
    pub(super) is_swagger: bool,
    /// From OpenAPI 3.1 on, a schema is plain JSON Schema.
    pub(super) is_before_3_1: bool,
    pub(super) limits: Limits,
}

pub(super) enum Broken {
    External,
    Dangling,
    Loop,
    TooMuchWork,
}

impl Broken {
    pub(super) fn explain(&self, target: &str) -> String {
        let problem = match self {
            Self::External => {
                "is outside the document, and fleetgate does not fetch references; inline it with `fleetgate generate`"
            }
            Self::Dangling => "leads to nothing in the document; correct it, or add what it names",
            Self::Loop => "leads only to more references, in a loop; define one of them",
            Self::TooMuchWork => "was not followed, since the document exceeds a limit",
        };
        format!("{} {problem}", quoted(target))
    }
}

impl Document {
    pub(super) fn check_references(&self, findings: &mut Findings) {
        references::visit(&self.root, references::Context::Object, &mut |pointer, reference, _| {
            let Err((broken, target)) = self.follow(reference) else { return };
            if self.charge_with_findings(steps_for_pointer(pointer), findings).is_none() {
                return;
            }
            let (at, message) = (self.place_of(pointer).key("$ref"), broken.explain(target));
            match broken {
                // A dangling reference is only a warning here. An operation that needs it is refused when it resolves
                // it.
                Broken::Dangling => findings.warn(at, message),
                _ => findings.refuse(Reason::Invalid, at, message),
            }
        })
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, at: self.at.clone() }
    }

    /// Tells whether the request body of this method is ignored. OpenAPI 3.0 requires that for the methods for which
    /// HTTP defines no body.
    pub fn ignores_body_of(&self, method: &str) -> bool {
        self.is_before_3_1 && !self.is_swagger && !matches!(method, "post" | "put" | "patch")
    }

    pub fn place_of(&self, pointer: &str) -> FieldPath {
        place_within(&self.root(), pointer)
    }

    /// Follows a `$ref` by one hop, and returns the target and its JSON pointer.
    pub(super) fn target(&self, reference: &str) -> Result<(&Value, String), Broken> {
        self.charge(steps_for_pointer(reference)).ok_or(Broken::TooMuchWork)?;
        let pointer = percent_decode_str(reference.strip_prefix('#').ok_or(Broken::External)?).decode_utf8_lossy();
        Ok((self.root.pointer(&pointer).ok_or(Broken::Dangling)?, pointer.into_owned()))
    }

    pub(super) fn follow<'a>(&'a self, first: &'a str) -> Result<(&'a Value, String), (Broken, &'a str)> {
        let mut reference = first;
        for _ in 0..MAX_HOPS {
            let (value, pointer) = self.target(reference).map_err(|broken| (broken, reference))?;
            match value["$ref"].as_str() {
                Some(next) => reference = next,
                None => return Ok((value, pointer)),
            }
        }
        Err((Broken::Loop, first))
    }

    /// Follows the node's chain of `$ref`s to its end. A node without a `$ref` is returned as it is.
    pub fn resolve<'a>(&'a self, node: Node<'a>, findings: &mut Findings) -> Option<Node<'a>> {
        self.charge_with_findings(4, findings)?;
        let Some(reference) = node.text("$ref") else { return Some(node) };
        match self.follow(reference) {
            Ok((value, pointer)) => {
                // The caller goes through the target once for each reference to it.
                self.charge(2 * steps_to_read(value) + steps_for_pointer(&pointer))?;
                Some(Node { value, at: self.place_of(&pointer) })
            }
            Err((broken, target)) => findings.invalid(node.at.key("$ref"), broken.explain(target)),
        }
    }

    /// Like [`Self::resolve`], but returns null for a broken reference and reports nothing.
    pub fn peek<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["$ref"].as_str().map_or(value, |reference| self.follow(reference).map_or(&Value::Null, |(it, _)| it))
    }
}

fn steps_for_pointer(pointer: &str) -> usize {
    2 + pointer.len() / 8
}

/// Returns the field path that a JSON pointer leads to from `start`.
pub fn place_within(start: &Node, pointer: &str) -> FieldPath {
    let (mut value, mut at) = (start.value, start.at.clone());
    for key in pointer
        .split('/')
        .skip(1)
        .take(2 * yaml::MAX_DEPTH)
        .map(|segment| segment.replace("~1", "/").replace("~0", "~"))
    {
        (value, at) = match key.parse::<usize>() {
            Ok(index) if value.is_array() => (&value[index], at.index(index)),
            _ => (&value[&key], below(&at, &key)),
        };
    }
    at
}

impl Document {
    /// Charges steps to the document's work budget. Once this returns `None`, the caller need only return, since the
    /// whole document will be refused.
    pub fn charge(&self, steps: usize) -> Option<()> {
        self.limits.steps.spend(steps).ok()
    }

    /// Like [`Self::charge`], but also charges for the findings that were added since the last call.
    pub fn charge_with_findings(&self, steps: usize, findings: &Findings) -> Option<()> {
        let count = findings.refusals.len() + findings.warnings.len();
        self.charge(steps + STEPS_PER_FINDING * count.saturating_sub(self.limits.charged_findings.replace(count)))
    }

    /// If the work budget is exhausted, replaces the document's findings, which are incomplete, with one refusal.
    pub fn require_within_limit(&self, findings: &mut Findings) -> Option<()> {
        self.charge(0).or_else(|| {
            findings.refusals.retain(|it| !it.field.starts_with(&self.at));
            findings.warnings.retain(|it| !it.field.starts_with(&self.at));
            let message = "with references expanded, the document exceeds the processing limit for its size; mock or \
                validate fewer operations, give mocks an `example`, or nest fewer references";
            findings.invalid(self.at.clone(), message)
        })
    }

    /// Counts bytes that are generated from the document. Once they exceed the limit, refuses the document and returns
    /// `None`.
    pub fn spend(&self, bytes: usize, findings: &mut Findings) -> Option<()> {
        self.charge_with_findings(0, findings)?;
        self.limits.bytes.spend(bytes).ok().or_else(|| {
            let limit = match self.limits.max_bytes {
                MAX_EXPANDED_BYTES => format!("{} MiB", MAX_EXPANDED_BYTES >> 20),
                _ => format!("{EXPANSION_FACTOR} times the document's size"),
            };
            let message = format!(
                "with references expanded, the document's examples and schemas exceed the limit of {limit}; mock or \
                 validate fewer operations, or split the API"
            );
            findings.invalid(self.at.clone(), message)
        })
    }
}
