//! Compiles a rule's `sessionPersistence`.

use gateway_api::experimental::httproutes::{
    HttpRouteRulesSessionPersistence, HttpRouteRulesSessionPersistenceCookieConfigLifetimeType as Lifetime,
    HttpRouteRulesSessionPersistenceType as Type,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    api::{FieldPath, Findings},
    compile::fields::{duration, header_name},
    ir::Session,
};

/// `route_name` identifies the rule, which gets a session name of its own if it writes none.
pub fn compile(
    written: &HttpRouteRulesSessionPersistence,
    route_name: &str,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Session> {
    let generated = || format!("session-{:08x}", xxh3_64(route_name.as_bytes()) >> 32);
    let name = written.session_name.clone().unwrap_or_else(generated);
    let lifetime = duration(written.absolute_timeout.as_deref(), at.key("absoluteTimeout"), findings)?;
    let is_permanent = written.cookie_config.as_ref().is_some_and(|it| it.lifetime_type == Some(Lifetime::Permanent));
    if written.idle_timeout.is_some() {
        findings.warn(at.key("idleTimeout"), "Envoy does not end an idle session; use `absoluteTimeout`");
    }
    if written.r#type == Some(Type::Header) {
        if lifetime.is_some() {
            findings.warn(at.key("absoluteTimeout"), "a session in a header does not expire; use the type `Cookie`");
        }
        return findings.check(at.key("sessionName"), header_name(&name)).map(Session::Header);
    }
    match (lifetime, is_permanent) {
        (None, true) => {
            return findings
                .invalid(at.key("absoluteTimeout"), "a `Permanent` cookie needs a lifetime; add this field");
        }
        (Some(_), false) => findings.warn(
            at.key("absoluteTimeout"),
            "Envoy ends a session only through the cookie's `Max-Age`, so the cookie has one and outlasts the browser; \
             set `cookieConfig.lifetimeType: Permanent`, or remove this field",
        ),
        _ => {}
    }
    Some(Session::Cookie {
        name: findings.check(at.key("sessionName"), name.parse())?,
        max_age: lifetime,
        attributes: Default::default(),
    })
}
