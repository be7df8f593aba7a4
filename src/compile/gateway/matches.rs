//! Compiles the `matches` of HTTPRoute, GRPCRoute and TLSRoute rules.

use gateway_api::experimental::{
    grpcroutes::GrpcRouteRulesMatchesMethodType,
    httproutes::{HttpRouteRulesMatchesHeaders, HttpRouteRulesMatchesHeadersType, HttpRouteRulesMatchesPathType},
};
use serde::Serialize;

use crate::{
    api::{
        FieldPath, Findings, Opaque,
        gateway::{GrpcRouteRulesMatches, HttpRouteRulesMatches, recast},
    },
    common::Invalid,
    compile::fields::{all, optional},
    ir::{AUTHORITY_HEADER, Conditions, HeaderMatch, Method, PathMatch, QueryParamMatch, StringMatch, Token},
};

pub struct Matched {
    pub path: PathMatch,
    pub method: Method,
    pub conditions: Conditions,
}

impl Default for Matched {
    fn default() -> Self {
        Self { path: PathMatch::everything(), method: Method::Any, conditions: Conditions::default() }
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
        let headers = named_values(&self.headers, str::eq_ignore_ascii_case, &at.key("headers"), findings);
        let queries = named_values(&self.query_params, str::eq, &at.key("queryParams"), findings);
        let query_params = queries?.into_iter().map(|(name, value)| QueryParamMatch { name, value }).collect();
        let conditions = Conditions { headers: header_matches(headers?), query_params, ..Conditions::default() };
        Some(Matched { path: path?, method: method?.unwrap_or(Method::Any), conditions })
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
        let headers = named_values(&self.headers, str::eq_ignore_ascii_case, &at.key("headers"), findings)?;
        let conditions = Conditions {
            headers: header_matches(headers),
            is_last_resort: service.is_none() && method.is_some(),
            ..Conditions::default()
        };
        Some(Matched { path: path?, method: Method::Any, conditions })
    }
}

impl Match for Opaque {
    fn compile(&self, at: &FieldPath, findings: &mut Findings) -> Option<Matched> {
        findings.invalid(at.clone(), "a TLSRoute matches only by `hostnames`; remove this field")
    }
}

/// Strips `^` and `$`. The pattern becomes part of the path's regex, where an anchor would never match.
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

/// Compiles header or query parameter matches. If several have the same name, only the first counts.
fn named_values(
    written: &impl Serialize,
    is_same: fn(&str, &str) -> bool,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Vec<(Token, StringMatch)>> {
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
                StringMatch::Regex(findings.check(at.key("value"), it.value.parse())?)
            }
            _ if it.value.len() > MAX_VALUE_LEN => {
                return findings.invalid(at.key("value"), "this value is too long; keep it within 4096 characters");
            }
            _ => StringMatch::Exact(it.value.clone()),
        };
        Some((findings.check(at.key("name"), it.name.parse())?, value))
    }))
}

/// Converts header matches to the IR. `Host` becomes `:authority`, which is the only name that Envoy has for it.
fn header_matches(headers: Vec<(Token, StringMatch)>) -> Vec<HeaderMatch> {
    let header_match = |(name, value): (Token, _)| {
        let name = if name.as_str().eq_ignore_ascii_case("host") { AUTHORITY_HEADER } else { name.as_str() };
        HeaderMatch::new(name, Some(value))
    };
    headers.into_iter().map(header_match).collect()
}
