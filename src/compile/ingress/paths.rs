//! Turns the paths of an Ingress into matches and rewrites.

use std::sync::Arc;

use super::{WrittenPath, values};
use crate::{
    api::ingress::PathType,
    common::{Invalid, invalid, text::quoted},
    ir::{PathMatch, RegexLocation, Rewrite},
};

const CHALLENGES: &str = "/.well-known/acme-challenge";

/// Tells whether the path is that of ACME's challenges, or of one of them (RFC 8555, 8.3).
pub fn is_challenge(path: &str) -> bool {
    let is_token = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    path.strip_prefix(CHALLENGES).is_some_and(|rest| rest.is_empty() || rest.strip_prefix('/').is_some_and(is_token))
}

/// Returns the match of a path that is no regex.
pub fn literal(WrittenPath { text, kind, .. }: &WrittenPath, is_of_nginx: bool) -> Result<PathMatch, Invalid> {
    PathMatch::literal(text)?;
    let segments = text.trim_end_matches('/');
    Ok(match kind {
        PathType::Exact => PathMatch::Exact(text.clone()),
        // cert-manager's solver has this type, and an exact path comes before every regex of the host.
        _ if is_challenge(text) && segments.len() > CHALLENGES.len() => PathMatch::Exact(text.clone()),
        _ if is_challenge(text) => PathMatch::Prefix(format!("{CHALLENGES}/").into()),
        _ if segments.is_empty() => PathMatch::everything(),
        // Kubernetes ignores the trailing slash of a prefix, and nginx does not.
        PathType::Prefix if !is_of_nginx || !text.ends_with('/') => PathMatch::Segments(segments.into()),
        PathType::Prefix | PathType::ImplementationSpecific => PathMatch::Prefix(text.clone()),
    })
}

/// Returns the matches of a path on a host whose paths are regexes. `is_own_regex` tells that the path's own Ingress
/// makes it one.
pub fn regexes(WrittenPath { text, kind, .. }: &WrittenPath, is_own_regex: bool) -> Result<Vec<PathMatch>, Invalid> {
    if &**text == "/" {
        return Ok(vec![PathMatch::everything()]);
    }
    // ingress-nginx has by then made two locations of a prefix, and each takes its place by its own length.
    let with_slash = (*kind == PathType::Prefix && !is_own_regex && !text.ends_with('/')).then(|| format!("{text}/"));
    let each = with_slash.as_deref().into_iter().chain([&**text]);
    each.map(|it| location(it, &searching(it, &format!("^{it}"))?)).collect()
}

pub fn location(written: &str, pattern: &str) -> Result<PathMatch, Invalid> {
    Ok(PathMatch::Location(Arc::new(RegexLocation { written: written.into(), regex: values::regex(pattern)? })))
}

/// Returns a pattern for the whole of each path in which nginx finds `pattern`, whatever the letter case.
fn searching(path: &str, pattern: &str) -> Result<String, Invalid> {
    if !path.starts_with('/') {
        return invalid!("path {} does not start with `/`; add a leading `/`", quoted(path));
    }
    values::regex(path)?;
    // The `^` binds only to the first of several alternatives, so the others may match anywhere.
    Ok(match values::regex(&format!("^{path}"))?.is_anchored() {
        true => format!("(?i)^(?:{path}).*"),
        false => format!("(?i)^.*?(?:{pattern}).*"),
    })
}

/// Returns a match for every request of an unusable path. With `keeps_rank`, it takes the path's place among the regexes
/// of its host.
pub fn literal_start(path: &str, keeps_rank: bool) -> PathMatch {
    const MAX_START: usize = 64;
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/-_~".contains(it);
    let start = path.split(|it| !is_plain(it)).next().unwrap_or_default();
    // A repeat applies to the character before it, which a request may then lack.
    let start =
        if path[start.len()..].starts_with(['?', '*', '{']) { &start[..start.len().saturating_sub(1)] } else { start };
    let start = if start.starts_with('/') { start } else { "/" };
    let ranked = keeps_rank.then(|| location(path, &format!("(?i)^{}.*", &start[..start.len().min(MAX_START)])).ok());
    ranked.flatten().unwrap_or_else(|| PathMatch::Prefix(start.into()))
}

/// Returns the rewrite that replaces the whole path by `target`, in which `$1` is a group of `path`.
pub fn rewrite(path: &str, target: &str) -> Result<Rewrite, Invalid> {
    let pattern = values::regex(&searching(path, path)?)?;
    let mut pieces = target.split('$').map(|it| it.replace('\\', r"\\"));
    let mut substitution = pieces.next().unwrap_or_default();
    for piece in pieces {
        let mut rest = piece.chars();
        match rest.next().and_then(|it| it.to_digit(10)) {
            // nginx reads a group that the path lacks as empty.
            Some(group) if group > pattern.groups() => {}
            Some(group) => substitution += &format!("\\{group}"),
            None => {
                return invalid!(
                    "{} has a variable that Envoy cannot put into a path; use only groups, such as `$1`",
                    quoted(target)
                );
            }
        }
        substitution += rest.as_str();
    }
    Ok(Rewrite::new(pattern, &substitution)?.merging_query())
}
