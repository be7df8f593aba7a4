//! Compiles what an operation does with its requests: forwarding, rewrites, redirects and CORS.

use std::{sync::Arc, time::Duration};

use super::{rewrite::rewrite, upstream};
use crate::{
    api::{FieldPath, Findings, route as written},
    common::text::{listed, quoted},
    compile::fields::{all, is_plain_text, optional},
    ir::{
        Action, Cors, Host, Port, Redirect, RedirectPath, RedirectStatus, Retry, RetryOn, RouteAction, Scheme,
        Timeouts, Token, WeightedCluster,
    },
};

pub fn of_operation(
    operation: &written::Operation,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<(Action, Option<Cors>)> {
    match (&operation.redirect, &operation.route) {
        (Some(written), route) => {
            if route.is_some() {
                findings.warn(
                    at.key("route"),
                    "`redirect` takes precedence, so this field has no effect; keep one of the two",
                );
            }
            redirect(written, &at.key("redirect"), findings).map(|it| (Action::Redirect(Arc::new(it)), None))
        }
        (None, Some(route)) => of_route(route, &at.key("route"), findings),
        (None, None) => findings.invalid(at.clone(), "this method has no action; add `route` or `redirect`"),
    }
}

fn of_route(route: &written::Route, at: &FieldPath, findings: &mut Findings) -> Option<(Action, Option<Cors>)> {
    let clusters = upstream::clusters(route.upstream.as_ref(), route.upstreams.as_ref(), at, findings);
    let cors = optional(route.cors.as_ref(), |written| cors(written, &at.key("cors"), findings));
    if route.path.as_ref().is_some_and(|path| path.prefix.is_some()) {
        findings.warn(
            at.key("path").key("prefix"),
            "this field has no effect in a StaticRoute; put the prefix in the path",
        );
    }
    let old_place = at.key("path").key("rewrite");
    let old_rewrite = rewrite(route.path.as_ref().and_then(|path| path.rewrite.as_ref()), &old_place, findings);
    let ((mut clusters, is_split), cors, old_rewrite) = (clusters?, cors?, old_rewrite?.map(Arc::new));
    if clusters.iter().any(|it| it.rewrite.is_some()) && old_rewrite.is_some() {
        findings
            .warn(old_place, "`upstream.rewrite` takes precedence, so this older spelling has no effect; remove it");
    }
    clusters.iter_mut().for_each(|it| it.rewrite = it.rewrite.take().or(old_rewrite.clone()));
    let forward = RouteAction { is_split, ..forward(clusters.into(), route.qos.unwrap_or_default(), route.websocket) };
    Some((Action::Forward(Arc::new(forward)), cors))
}

pub fn forward(clusters: Arc<[WeightedCluster]>, qos: written::Qos, allows_websocket: bool) -> RouteAction {
    let seconds = |count: u32| (count > 0).then(|| Duration::from_secs(count.into()));
    RouteAction {
        clusters,
        retry: (qos.retries > 0).then(|| {
            Box::new(Retry { attempts: qos.retries, on: RetryOn::Any5xx, backoff: None, response_timeout: None })
        }),
        timeouts: Timeouts { request: seconds(qos.request_timeout), per_try: None, idle: seconds(qos.idle_timeout) },
        allows_websocket: Some(allows_websocket),
        ..RouteAction::default()
    }
}

pub fn cors(written: &written::Cors, at: &FieldPath, findings: &mut Findings) -> Option<Cors> {
    if written.origins.is_empty() {
        findings.warn(at.key("origins"), "no origin is listed, so none is allowed");
    }
    let origins = all(written.origins.iter().enumerate().map(|(index, origin)| {
        let at = at.key("origins").index(index);
        if !is_plain_text(origin) {
            let message = format!("{} is not an origin; write one such as `https://a.example`, or `*`", quoted(origin));
            return findings.invalid(at, message);
        }
        if origin != "*" && (origin.contains('*') || origin.ends_with('/')) {
            findings.warn(at, "origins are compared exactly, and no browser sends one with `*` or a final `/`");
        }
        Some(origin.clone())
    }));
    let methods = all(written.methods.iter().enumerate().map(|(index, method)| {
        let at = at.key("methods").index(index);
        if !written::Cors::METHODS.contains(&method.as_str()) {
            return findings.invalid(
                at,
                format!("{} is not allowed; use {}", quoted(method), listed(written::Cors::METHODS, "or")),
            );
        }
        findings.check(at, method.parse())
    }));
    let headers = header_names(&written.headers, &at.key("headers"), findings);
    let expose_headers = header_names(&written.expose_headers, &at.key("expose_headers"), findings);
    Some(Cors {
        origins: origins?,
        origin_patterns: Vec::new(),
        methods: methods?,
        headers: headers?,
        expose_headers: expose_headers?,
        credentials: written.credentials,
        max_age_seconds: written.max_age,
        matches_options: true,
    })
}

fn header_names(entries: &[String], at: &FieldPath, findings: &mut Findings) -> Option<Vec<Token>> {
    // Kusk joined the entries with commas, so one entry may hold several names.
    let names = entries.iter().enumerate().flat_map(|(index, entry)| entry.split(',').map(move |name| (index, name)));
    all(names.map(|(index, name)| findings.check(at.index(index), name.trim_matches(' ').parse())))
}

pub fn redirect(written: &written::Redirect, at: &FieldPath, findings: &mut Findings) -> Option<Redirect> {
    let scheme = match written.scheme_redirect.as_str() {
        "" => Some(None),
        "http" => Some(Some(Scheme::Http)),
        "https" => Some(Some(Scheme::Https)),
        other => findings
            .invalid(at.key("scheme_redirect"), format!("{} is not allowed; use `http` or `https`", quoted(other))),
    };
    let host = optional(Some(&written.host_redirect).filter(|host| !host.is_empty()), |host| {
        let at = at.key("host_redirect");
        let host: Host = findings.check(at.clone(), host.parse())?;
        if host.is_wildcard() {
            findings.invalid(at, "a client cannot be sent to a wildcard; name one host")
        } else {
            Some(host)
        }
    });
    let port = Some(written.port_redirect).filter(|port| *port != 0);
    let port = optional(port, |port| findings.check(at.key("port_redirect"), Port::new(port)));
    let path = redirect_path(written, at, findings);
    let code = if written.response_code == 0 { 301 } else { written.response_code };
    let status = findings.check(at.key("response_code"), RedirectStatus::from_code(code.into()));
    let redirect = Redirect {
        scheme: scheme?,
        host: host?,
        port: port?,
        path: path?,
        status: status?,
        strip_query: written.strip_query,
        inherits_listener_port: false,
        location: None,
    };
    if matches!(redirect, Redirect { scheme: None, host: None, port: None, path: None, .. }) {
        findings
            .warn(at.clone(), "this redirect sends clients back to the same address; set a scheme, host, port or path");
    }
    Some(redirect)
}

fn redirect_path(written: &written::Redirect, at: &FieldPath, findings: &mut Findings) -> Option<Option<RedirectPath>> {
    let rewrite = rewrite(written.rewrite_regex.as_ref(), &at.key("rewrite_regex"), findings)?;
    let at = at.key("path_redirect");
    match (written.path_redirect.as_str(), rewrite) {
        ("", rewrite) => Some(rewrite.map(RedirectPath::Rewrite)),
        (_, Some(_)) => findings.invalid(at, "`path_redirect` and `rewrite_regex` exclude each other; keep one"),
        (path, None) if is_plain_text(path) && path.starts_with('/') => {
            Some(Some(RedirectPath::Replace(path.to_owned())))
        }
        (path, None) => findings.invalid(
            at,
            format!("{} is not a path; start it with `/`, and percent-encode special characters", quoted(path)),
        ),
    }
}
