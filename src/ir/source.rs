//! The tag that leads from a rule back to the manifest that it was written in.

use crate::common::Name;

/// The source names a rule in messages, logs and `explain`, and lets a policy pick the rule. It has no effect on where a
/// request goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub kind: &'static str,
    pub name: Name,
    pub position: Position,
}

/// The place of a rule within its resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// The rule is written in `spec.paths`, under its own path and method.
    Paths,
    /// The rule is the short form, `spec.upstream`.
    Upstream,
    /// The rule is an operation of an OpenAPI document. `key` is its key under `paths`, and `path` has the prefix too.
    /// `id` is its `operationId`.
    Operation {
        key: Box<str>,
        path: Box<str>,
        id: Option<Box<str>>,
    },
    /// The rule follows from an OpenAPI document as a whole, as the route that publishes the document does.
    Document,
    /// The rule is written in `spec.rules`. Access logs show `route_name`.
    Rules {
        index: usize,
        name: Option<Box<str>>,
        route_name: Box<str>,
    },
    /// The rule is written in an Ingress's `spec.rules[rule].http.paths[index]`.
    IngressPath {
        rule: usize,
        index: usize,
        path: Box<str>,
    },
    DefaultBackend,
    /// The rule follows from this annotation of ingress-nginx, which is named without its prefix.
    Annotation(&'static str),
}
