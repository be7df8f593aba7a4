//! What a rule of each kind of route matches.

use gateway_api::experimental::{
    grpcroutes::GrpcRouteRulesMatchesMethodType,
    httproutes::{HttpRouteRulesMatchesHeaders, HttpRouteRulesMatchesHeadersType, HttpRouteRulesMatchesPathType},
};
use serde::Serialize;

use crate::{
    compile::{all, optional},
    model::{Condition, Invalid, Method, PathMatch, Refinement, ValueMatch},
    resources::{
        FieldPath, Findings, Opaque,
        gateway::{GrpcRouteRulesMatches, HttpRouteRulesMatches, recast},
    },
};

pub struct Matched {
    pub path: PathMatch,
    pub method: Method,
    pub refinement: Refinement,
}

impl Default for Matched {
    fn default() -> Self {
        Self { path: PathMatch::everything(), method: Method::Any, refinement: Refinement::default() }
    }
}

pub trait Match {
    fn compile(&self, at: &FieldPath, findings: &mut Findings) -> Option<Matched>;
}

impl Match for HttpRouteRulesMatches {
    fn compile(&self, at: &FieldPath, findings: &mut Findings) -> Option<Matched> {
        let text = self.path.as_ref().and_then(|path| path.value.as_deref()).unwrap_or("/");
        let path = match self.path.as_ref().and_then(|path| path.r#type.as_ref()) {
            Some(HttpRouteRulesMatchesPathType::Exact) => exact(text),
            Some(HttpRouteRulesMatchesPathType::RegularExpression) => text.parse().map(PathMatch::Regex),
            Some(HttpRouteRulesMatchesPathType::PathPrefix) | None => segments(text),
        };
        let path = findings.check(at.key("path").key("value"), path);
        let method = optional(self.method.as_ref().and_then(recast::<String>), |name| {
            findings.check(at.key("method"), name.parse())
        });
        let headers = conditions(&self.headers, str::eq_ignore_ascii_case, &at.key("headers"), findings);
        let queries = conditions(&self.query_params, str::eq, &at.key("queryParams"), findings);
        let refinement = Refinement { headers: headers?, queries: queries?, ..Refinement::default() };
        Some(Matched { path: path?, method: method?.unwrap_or(Method::Any), refinement })
    }
}

impl Match for GrpcRouteRulesMatches {
    fn compile(&self, at: &FieldPath, findings: &mut Findings) -> Option<Matched> {
        let written = self.method.clone().unwrap_or_default();
        let is_regex = matches!(written.r#type, Some(GrpcRouteRulesMatchesMethodType::RegularExpression));
        let [service, method] =
            [&written.service, &written.method].map(|part| part.as_deref().filter(|it| !it.is_empty()));
        let regex = |service: &str, method: &str| format!("/(?:{service})/(?:{method})").parse().map(PathMatch::Regex);
        let path = match (service, method) {
            (None, None) => Ok(PathMatch::everything()),
            _ if is_regex => regex(service.map_or("[^/]+", unanchored), method.map_or("[^/]+", unanchored)),
            (Some(service), Some(method)) => exact(&format!("/{service}/{method}")),
            (Some(service), None) => segments(&format!("/{service}")),
            (None, Some(method)) => regex("[^/]+", &regex_syntax::escape(method)),
        };
        let path = findings.check(at.key("method"), path);
        let headers = conditions(&self.headers, str::eq_ignore_ascii_case, &at.key("headers"), findings)?;
        let refinement =
            Refinement { headers, is_last_resort: service.is_none() && method.is_some(), ..Refinement::default() };
        Some(Matched { path: path?, method: Method::Any, refinement })
    }
}

impl Match for Opaque {
    fn compile(&self, at: &FieldPath, findings: &mut Findings) -> Option<Matched> {
        findings.invalid(at.clone(), "a TLSRoute matches only by `hostnames`; remove this")
    }
}

/// It becomes a part of the path's regex, where an anchor would never match.
fn unanchored(pattern: &str) -> &str {
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    pattern.strip_suffix('$').filter(|rest| !rest.ends_with('\\')).unwrap_or(pattern)
}

fn exact(text: &str) -> Result<PathMatch, Invalid> {
    PathMatch::literal(text).map(|_| PathMatch::Exact(text.into()))
}

fn segments(text: &str) -> Result<PathMatch, Invalid> {
    PathMatch::literal(text).map(|_| match text.trim_end_matches('/') {
        "" => PathMatch::everything(),
        path => PathMatch::Segments(path.into()),
    })
}

/// Of several with one name, the first counts.
fn conditions(
    written: &impl Serialize,
    is_same: fn(&str, &str) -> bool,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Vec<Condition>> {
    const MAX_VALUE_LEN: usize = 4096;
    let written: Vec<HttpRouteRulesMatchesHeaders> = recast(written).unwrap_or_default();
    let firsts = written
        .iter()
        .enumerate()
        .filter(|(index, it)| !written[..*index].iter().any(|earlier| is_same(&earlier.name, &it.name)));
    all(firsts.map(|(index, it)| {
        let at = at.index(index);
        let value = match it.r#type {
            Some(HttpRouteRulesMatchesHeadersType::RegularExpression) => {
                ValueMatch::Regex(findings.check(at.key("value"), it.value.parse())?)
            }
            _ if it.value.len() > MAX_VALUE_LEN => {
                return findings.invalid(at.key("value"), "this is too long; keep it within 4096 characters");
            }
            _ => ValueMatch::Exact(it.value.clone()),
        };
        Some(Condition { name: findings.check(at.key("name"), it.name.parse())?, value })
    }))
}
