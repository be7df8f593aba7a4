//! The result of compiling a resource that is used whole or not at all.

use crate::api::{Findings, Object};

/// A resource that is used whole or not at all.
pub struct Supporting<T> {
    pub value: Option<T>,
    pub findings: Findings,
}

impl<T> Supporting<T> {
    pub fn new(object: &Object, build: impl FnOnce(&mut Findings) -> Option<T>) -> Self {
        let mut findings = object.findings.clone();
        let value = if findings.is_refused() { None } else { build(&mut findings) };
        Self { value: value.filter(|_| !findings.is_refused()), findings }
    }
}
