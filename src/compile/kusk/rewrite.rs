//! Compiles the regex rewrite of a path, which upstreams and redirects share.

use crate::{
    api::{FieldPath, Findings, route as written},
    ir::Rewrite,
};

pub fn rewrite(written: Option<&written::Rewrite>, at: &FieldPath, findings: &mut Findings) -> Option<Option<Rewrite>> {
    let Some(written) = written else { return Some(None) };
    match (written.pattern.as_deref().unwrap_or_default(), written.substitution.as_deref()) {
        // Kusk stored the absence of a rewrite as empty strings.
        ("", None | Some("")) => Some(None),
        ("", Some(_)) => findings.invalid(at.key("pattern"), "a substitution needs a pattern; add one"),
        (_, None) => {
            findings.invalid(at.key("substitution"), "this field is required; write `\"\"` to remove the match")
        }
        (pattern, Some(substitution)) => {
            let pattern = findings.check(at.key("pattern"), pattern.parse())?;
            findings.check(at.key("substitution"), Rewrite::new(pattern, substitution)).map(Some)
        }
    }
}
