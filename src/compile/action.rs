//! What an operation does with its requests: upstreams, rewrites, redirects and CORS.

use std::{net::IpAddr, sync::Arc, time::Duration};

use super::{all, label};
use crate::{
    model::{
        Action, Backend, Cors, Forward, Host, Name, Port, Redirect, RedirectPath, RedirectStatus, Rewrite, Scheme,
        Token,
    },
    resources::{FieldPath, Findings, Reason, route as written},
    text::{listed, quoted},
};

const MAX_TEXT_LEN: usize = 4096;

pub fn of_operation(operation: &written::Operation, at: &FieldPath, findings: &mut Findings) -> Option<Action> {
    match (&operation.redirect, &operation.route) {
        (Some(written), route) => {
            if route.is_some() {
                findings.warn(at.key("route"), "`redirect` wins, so this has no effect; keep one of them");
            }
            redirect(written, &at.key("redirect"), findings).map(|it| Action::Redirect(Arc::new(it)))
        }
        (None, Some(route)) => forward(route, &at.key("route"), findings).map(|it| Action::Forward(Arc::new(it))),
        (None, None) => findings.invalid(at.clone(), "this method has nothing to do; add `route` or `redirect`"),
    }
}

fn forward(route: &written::Route, at: &FieldPath, findings: &mut Findings) -> Option<Forward> {
    let plain = forward_to(&route.upstream, &at.key("upstream"), findings);
    let cors = optional(route.cors.as_ref(), |written| cors(written, &at.key("cors"), findings));
    if route.path.as_ref().is_some_and(|path| path.prefix.is_some()) {
        findings.warn(at.key("path").key("prefix"), "this has no effect in a StaticRoute; put the prefix in the path");
    }
    let old_place = at.key("path").key("rewrite");
    let old_rewrite = rewrite(route.path.as_ref().and_then(|path| path.rewrite.as_ref()), &old_place, findings);
    let (plain, cors, old_rewrite) = (plain?, cors?, old_rewrite?);
    if plain.rewrite.is_some() && old_rewrite.is_some() {
        findings.warn(old_place, "`upstream.rewrite` wins, so this older spelling has no effect; remove it");
    }
    let qos = route.qos.unwrap_or_default();
    let seconds = |count: u32| (count > 0).then(|| Duration::from_secs(count.into()));
    Some(Forward {
        backend: plain.backend,
        rewrite: plain.rewrite.or(old_rewrite),
        cors,
        retries: qos.retries,
        request_timeout: seconds(qos.request_timeout),
        idle_timeout: seconds(qos.idle_timeout),
        websocket: route.websocket,
    })
}

/// `None` if the part is faulty, and `Some(None)` if it is absent.
fn optional<W, T>(written: Option<W>, build: impl FnOnce(W) -> Option<T>) -> Option<Option<T>> {
    written.map_or(Some(None), |written| build(written).map(Some))
}

/// Forwarding with no policy.
pub fn forward_to(upstream: &written::Upstream, at: &FieldPath, findings: &mut Findings) -> Option<Forward> {
    let backend = backend(upstream, at, findings);
    let rewrite = rewrite(upstream.rewrite.as_ref(), &at.key("rewrite"), findings);
    if upstream.via.is_some() {
        findings.refuse(Reason::Unsupported, at.key("via"), "this release has no reverse tunnels; remove this field");
        return None;
    }
    let (backend, rewrite) = (backend?, rewrite?);
    Some(Forward {
        backend,
        rewrite,
        cors: None,
        retries: 0,
        request_timeout: None,
        idle_timeout: None,
        websocket: false,
    })
}

fn backend(upstream: &written::Upstream, at: &FieldPath, findings: &mut Findings) -> Option<Backend> {
    let port = |at: &FieldPath, number: i64, weight: Option<u32>, findings: &mut Findings| {
        if weight.is_some_and(|weight| weight > 0) {
            findings.warn(at.key("weight"), "a lone upstream gets every request, so this has no effect");
        }
        findings.check(at.key("port"), Port::new(number))
    };
    match (&upstream.service, &upstream.host) {
        (Some(service), None) => {
            let at = at.key("service");
            let port = port(&at, service.port, service.weight, findings);
            let name = label(&service.name, at.key("name"), findings);
            let namespace = label(&service.namespace, at.key("namespace"), findings);
            Some(Backend::Service(Name::new(namespace?, name?), port?))
        }
        (None, Some(host)) => {
            let at = at.key("host");
            let port = port(&at, host.port, host.weight, findings);
            match host.hostname.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
                Ok(address) => Some(Backend::Ip(address.to_canonical(), port?)),
                Err(_) => Some(Backend::Dns(findings.check(at.key("hostname"), host.hostname.parse())?, port?)),
            }
        }
        (Some(_), Some(_)) => findings.invalid(at.clone(), "`service` and `host` exclude each other; keep one"),
        (None, None) => findings.invalid(at.clone(), "this upstream has no target; add `service` or `host`"),
    }
}

fn rewrite(written: Option<&written::Rewrite>, at: &FieldPath, findings: &mut Findings) -> Option<Option<Rewrite>> {
    let Some(written) = written else { return Some(None) };
    match (written.pattern.as_deref().unwrap_or_default(), written.substitution.as_deref()) {
        // How Kusk stored the absence of a rewrite.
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

fn is_plain_text(text: &str) -> bool {
    (1..=MAX_TEXT_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn cors(written: &written::Cors, at: &FieldPath, findings: &mut Findings) -> Option<Cors> {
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
        methods: methods?,
        headers: headers?,
        expose_headers: expose_headers?,
        credentials: written.credentials,
        max_age_seconds: written.max_age,
    })
}

fn header_names(entries: &[String], at: &FieldPath, findings: &mut Findings) -> Option<Vec<Token>> {
    // Kusk joined the entries with commas, so one entry may hold several names.
    let names = entries.iter().enumerate().flat_map(|(index, entry)| entry.split(',').map(move |name| (index, name)));
    all(names.map(|(index, name)| findings.check(at.index(index), name.trim_matches(' ').parse())))
}

fn redirect(written: &written::Redirect, at: &FieldPath, findings: &mut Findings) -> Option<Redirect> {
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
    let status = match written.response_code {
        0 | 301 => Some(RedirectStatus::MovedPermanently),
        302 => Some(RedirectStatus::Found),
        303 => Some(RedirectStatus::SeeOther),
        307 => Some(RedirectStatus::Temporary),
        308 => Some(RedirectStatus::Permanent),
        other => findings
            .invalid(at.key("response_code"), format!("{other} is not a redirect; use 301, 302, 303, 307 or 308")),
    };
    let redirect = Redirect {
        scheme: scheme?,
        host: host?,
        port: port?,
        path: path?,
        status: status?,
        strip_query: written.strip_query,
    };
    if matches!(redirect, Redirect { scheme: None, host: None, port: None, path: None, .. }) {
        findings.warn(at.clone(), "this sends clients back to the same address; set a scheme, host, port or path");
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
