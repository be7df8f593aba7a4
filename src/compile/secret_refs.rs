//! Finds the Secrets and ConfigMaps that a resource names, for a source that fetches them on demand.

use std::collections::BTreeSet;

use super::{Compiled, compile, fleet::tls::ClientAuth, platform::Platform, supporting::Supporting};
use crate::{
    api::{Key, Kind, Object, Spec},
    common::{Name, json::any_entry},
    ir::{Rule, SecretRef},
    openapi,
};

/// Returns the Secrets that a fleet, a CustomDomain, a policy or a Kusk route needs before it can serve.
pub fn secrets_used_by(object: &Object) -> BTreeSet<SecretRef> {
    let may_use_any = match object.key().kind {
        Kind::Api => document_names_a_secret(object),
        other => other.is_ours(),
    };
    let tls_secrets = |certificates: Vec<Name>, check: Option<ClientAuth>| {
        let roots = check.and_then(|check| Some(check.validation()?.roots.clone()));
        certificates.into_iter().map(SecretRef::Certificate).chain(roots).collect()
    };
    match may_use_any.then(|| compile(object, Platform::Kubernetes)) {
        Some(Compiled::Route(route)) => route.by_host.rules().flat_map(Rule::secrets).cloned().collect(),
        Some(Compiled::Fleet(fleet)) => {
            let certificates = fleet.tls.certificates.into_iter().map(|(name, _)| name);
            tls_secrets(certificates.chain(fleet.tls.default_certificate).collect(), fleet.tls.check)
        }
        Some(Compiled::Policy(policy)) => {
            policy.guards.iter().flat_map(|it| it.guard.check.secrets()).cloned().collect()
        }
        Some(Compiled::CustomDomain(domain)) => tls_secrets(Vec::from_iter(domain.certificate), domain.check),
        _ => BTreeSet::new(),
    }
}

/// Returns the Secrets and ConfigMaps that a Gateway API resource names, and the ConfigMaps of a RoutePolicy.
pub fn keys_named_by(object: &Object) -> BTreeSet<Key> {
    let may_name_any =
        matches!(object.key().kind, Kind::Gateway | Kind::ListenerSet | Kind::BackendTlsPolicy | Kind::RoutePolicy);
    let references = match may_name_any.then(|| compile(object, Platform::Kubernetes)) {
        Some(Compiled::Gateway(Supporting { value: Some(gateway), .. })) => gateway.references(),
        Some(Compiled::ListenerSet(Supporting { value: Some(set), .. })) => {
            set.listeners.into_iter().flat_map(|it| it.certificates).collect()
        }
        Some(Compiled::BackendTlsPolicy(Supporting { value: Some(policy), .. })) => policy.authorities,
        Some(Compiled::Policy(policy)) => return policy.pages.into_iter().map(|it| it.config_map).collect(),
        _ => Vec::new(),
    };
    references.into_iter().filter_map(|reference| reference.target.ok()).collect()
}

/// Tells whether an API's document may name a Secret, without compiling it. Compiling a large OpenAPI document takes
/// far longer than parsing it, and few documents name a Secret.
fn document_names_a_secret(api: &Object) -> bool {
    let (Spec::Api(spec), _) = api.decode() else { return false };
    let document = spec.spec.get().and_then(|text| openapi::parse(text).ok());
    // Some keys are matched without regard to letter case.
    document.is_some_and(|it| any_entry(&it.value, &|key, _| key.to_ascii_lowercase().contains("secret")))
}
