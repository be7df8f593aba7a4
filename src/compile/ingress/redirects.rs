//! Builds the redirects of an Ingress.

use super::{annotations::Annotations, paths, values};
use crate::{
    common::{Invalid, invalid, text::split_port},
    compile::gateway::exact_hostname,
    ir::{Host, Interpolation, PathMatch, Port, Redirect, RedirectPath, RedirectStatus, Scheme},
};

/// Returns a redirect with 301 that changes nothing yet.
fn same_url() -> Redirect {
    Redirect { scheme: None, ..Redirect::TO_HTTPS }
}

fn status(annotations: &mut Annotations, name: &str, default: RedirectStatus) -> RedirectStatus {
    annotations.get(name, |it| RedirectStatus::from_code(values::number(300..=308)(it)?.into())).unwrap_or(default)
}

pub fn to(location: Interpolation, status: RedirectStatus) -> Redirect {
    Redirect { location: Some(location), status, ..same_url() }
}

/// Returns the redirect that takes the place of every path's backend.
pub fn written(annotations: &mut Annotations, host: &Host) -> Option<Redirect> {
    let kinds =
        [("temporal-redirect", RedirectStatus::Found), ("permanent-redirect", RedirectStatus::MovedPermanently)];
    kinds.into_iter().find_map(|(name, default)| {
        let location = annotations.get(name, values::location)?.on(host);
        Some(to(location, status(annotations, &format!("{name}-code"), default)))
    })
}

pub fn to_https(annotations: &mut Annotations, has_tls: bool) -> Option<Redirect> {
    annotations.flag("preserve-trailing-slash");
    let (is_forced, is_wanted) =
        (annotations.is_on("force-ssl-redirect"), annotations.flag("ssl-redirect") != Some(false));
    let status = status(annotations, "http-redirect-code", RedirectStatus::Permanent);
    (is_forced || (is_wanted && has_tls && annotations.is_of_nginx))
        .then_some(Redirect { status, ..Redirect::TO_HTTPS })
}

pub fn to_app_root(annotations: &mut Annotations) -> Option<Redirect> {
    let is_path = |it: &str| {
        PathMatch::literal(it.split(['?', '#']).next().unwrap_or_default()).and_then(|_| values::location(it))
    };
    let root = annotations.get("app-root", is_path).filter(|it| it.as_literal().as_deref() != Some("/"))?;
    let start = values::interpolation("$scheme://$http_host").ok()?;
    Some(to(Interpolation([start.0, root.0].concat()), RedirectStatus::Found))
}

/// nginx redirects a request that lacks only the trailing slash of a path. The match comes after every other of its
/// length, so that a rule for the path without the slash takes precedence.
pub fn to_trailing_slash(path: &str) -> Option<(PathMatch, Redirect)> {
    let bare = path.strip_suffix('/').filter(|it| !it.is_empty())?;
    let redirect = Redirect { path: Some(RedirectPath::Replace(path.to_owned())), ..same_url() };
    Some((paths::location(bare, &regex_syntax::escape(bare)).ok()?, redirect))
}

/// Returns the host with `www.` if it has none, and otherwise without.
pub fn www_counterpart(host: &Host) -> Option<Host> {
    let name = Some(host.as_str()).filter(|_| !host.is_wildcard())?;
    name.strip_prefix("www.").map_or_else(|| format!("www.{name}"), String::from).parse().ok()
}

pub fn to_host(annotations: &mut Annotations, host: &Host) -> Redirect {
    Redirect {
        host: Some(host.clone()),
        status: status(annotations, "http-redirect-code", RedirectStatus::Permanent),
        ..same_url()
    }
}

/// Returns the redirect that nginx makes of a `rewrite-target` which is a whole URL.
pub fn of_rewrite(path: &str, target: &str, host: &Host) -> Option<Result<Redirect, Invalid>> {
    let schemes = [("http://", Some(Scheme::Http)), ("https://", Some(Scheme::Https)), ("$scheme://", None)];
    let (rest, scheme) = schemes.into_iter().find_map(|(start, scheme)| Some((target.strip_prefix(start)?, scheme)))?;
    let has_group = target.split('$').skip(1).any(|it| it.starts_with(|it: char| it.is_ascii_digit()));
    let build = || {
        if !has_group && (rest.contains('$') || rest.contains('?')) {
            return Ok(to(values::location(target.trim_end_matches('?'))?.on(host), RedirectStatus::Found));
        }
        let rest = rest.strip_prefix("$host").unwrap_or(rest);
        let (authority, target) = rest.split_at(rest.find(['/', '$']).unwrap_or(rest.len()));
        let (name, port) = split_port(authority);
        let (target, strip_query) = target.strip_suffix('?').map_or((target, false), |it| (it, true));
        if target.contains('?') {
            return invalid!(
                "Envoy cannot build a redirect that has both groups and a query; leave out one of the two"
            );
        }
        Ok(Redirect {
            scheme,
            host: Some(name).filter(|it| !it.is_empty()).map(exact_hostname).transpose()?,
            port: port.strip_prefix(':').map(|it| Port::new(values::number(1..=65_535)(it)?)).transpose()?,
            path: Some(RedirectPath::Rewrite(paths::rewrite(path, if target.is_empty() { "/" } else { target })?)),
            status: RedirectStatus::Found,
            strip_query,
            ..same_url()
        })
    };
    Some(build())
}
