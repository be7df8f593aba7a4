//! Compiles the ExternalAuth filter.

use gateway_api::experimental::httproutes::{
    HttpRouteRulesFiltersExternalAuth, HttpRouteRulesFiltersExternalAuthProtocol as Protocol,
};

use super::reference::{WrittenRef, upstream};
use crate::{
    api::{FieldPath, Findings},
    compile::fields::{all, header_name, number_within, parse_each},
    ir::{ExternalAuth, PathMatch, Token, Transport, Upstream},
};

const MAX_HEADERS: usize = 64;
/// Envoy keeps no more of a request's body.
const MAX_BODY_BYTES: i64 = 1 << 20;

pub fn compile(
    written: &HttpRouteRulesFiltersExternalAuth,
    namespace: &str,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<ExternalAuth> {
    let it = &written.backend_ref;
    let namespace = it.namespace.as_deref().unwrap_or(namespace);
    let backend = WrittenRef { group: it.group.as_deref(), kind: it.kind.as_deref(), namespace, name: &it.name };
    let upstream = upstream(&backend, it.port, at.key("backendRef"), findings);
    let max_size = written.forward_body.as_ref().and_then(|it| it.max_size).unwrap_or(0);
    let max_body_bytes = number_within(max_size, 0..=MAX_BODY_BYTES, at.key("forwardBody").key("maxSize"), findings);

    let is_grpc = written.protocol == Protocol::Grpc;
    let (own, other) = if is_grpc { ("grpc", written.http.is_some()) } else { ("http", written.grpc.is_some()) };
    if other {
        return findings
            .invalid(at.key("protocol"), format!("this protocol takes its settings from `{own}`; remove the others"));
    }
    let (http, at) = (written.http.clone().unwrap_or_default(), at.key(own));
    let request_headers = http.allowed_headers.or(written.grpc.clone().and_then(|it| it.allowed_headers));
    let mut headers =
        |names: Option<Vec<_>>, field| parse_each(&names.unwrap_or_default(), MAX_HEADERS, &at.key(field), findings);
    let request_headers = headers(request_headers, "allowedHeaders");
    let response_headers =
        headers(http.allowed_response_headers, "allowedResponseHeaders").and_then(|names: Vec<Token>| {
            let at = at.key("allowedResponseHeaders");
            all(names.iter().enumerate().map(|(index, it)| findings.check(at.index(index), header_name(it.as_str()))))
        });
    let path = http.path.unwrap_or_default();
    if !path.is_empty() {
        findings.check(at.key("path"), PathMatch::literal(&path))?;
    }
    Some(ExternalAuth {
        upstream: Upstream { is_http2: is_grpc.then_some(true), transport: Transport::ToAuthorizer, ..upstream? },
        path_prefix: (!is_grpc).then_some(path),
        request_headers: request_headers?,
        response_headers: response_headers?,
        max_body_bytes: max_body_bytes?,
    })
}
