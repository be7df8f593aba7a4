//! Compiles the URLs that the guards of a RoutePolicy call.

use super::targets::{in_own_namespace, local};
use crate::{
    api::{FieldPath, Findings, Key, Kind, policy::common::LocalRef},
    compile::{fields::optional, kusk::upstream},
    ir::Endpoint,
};

/// Compiles the URL in `field` of the mapping at `at`, which also holds `caSecretRef`.
pub fn endpoint(
    policy: &Key,
    (url, field): (&str, &str),
    ca_secret: Option<&LocalRef>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Endpoint> {
    let (_, is_tls) = upstream::url(url, at.key(field), findings)?;
    optional(ca_secret, |it| local(policy, it, Kind::Secret, &at.key("caSecretRef"), findings))?;
    if ca_secret.is_some() && !is_tls {
        return findings
            .invalid(at.key("caSecretRef"), format!("`{field}` is plain HTTP; use `https://`, or remove this field"));
    }
    upstream::endpoint(url, field, ca_secret.map(|it| in_own_namespace(policy, it)).as_ref(), at, findings)
}
