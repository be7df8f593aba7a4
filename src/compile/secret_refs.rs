//! Finds the Secrets and ConfigMaps that a resource names, for a source that fetches them on demand.

use std::collections::BTreeSet;

use super::{
    Compiled, Route, compile, fleet::tls::ClientAuth, ingress::config_map::ControllerConfig, platform::Platform,
    supporting::Supporting,
};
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
    if may_use_any { secrets_of(&compile(object, Platform::Kubernetes)) } else { BTreeSet::new() }
}

fn secrets_of(compiled: &Compiled) -> BTreeSet<SecretRef> {
    let tls_secrets = |certificates: Vec<&Name>, check: &Option<ClientAuth>| {
        let roots = check.as_ref().and_then(|check| Some(check.validation()?.roots.clone()));
        certificates.into_iter().cloned().map(SecretRef::Certificate).chain(roots).collect()
    };
    match compiled {
        Compiled::Route(route) => route.by_host.rules().flat_map(Rule::secrets).cloned().collect(),
        Compiled::Fleet(fleet) => {
            let certificates = fleet.tls.certificates.iter().map(|(name, _)| name);
            tls_secrets(certificates.chain(&fleet.tls.default_certificate).collect(), &fleet.tls.check)
        }
        Compiled::Policy(policy) => policy.guards.iter().flat_map(|it| it.guard.check.secrets()).cloned().collect(),
        Compiled::CustomDomain(domain) => tls_secrets(Vec::from_iter(&domain.certificate), &domain.check),
        _ => BTreeSet::new(),
    }
}

/// Returns the Secrets and ConfigMaps that an Ingress or a Gateway API resource names, and the ConfigMaps of
/// a RoutePolicy, of a fleet, and of ingress-nginx's ConfigMap.
pub fn keys_named_by(object: &Object) -> BTreeSet<Key> {
    let may_name_any = matches!(
        object.key().kind,
        Kind::Gateway
            | Kind::ListenerSet
            | Kind::BackendTlsPolicy
            | Kind::RoutePolicy
            | Kind::Ingress
            | Kind::EnvoyFleet
            | Kind::ConfigMap
    );
    if may_name_any { keys_of(object.key(), &compile(object, Platform::Kubernetes)) } else { BTreeSet::new() }
}

fn keys_of(key: &Key, compiled: &Compiled) -> BTreeSet<Key> {
    let references = match compiled {
        Compiled::Gateway(Supporting { value: Some(gateway), .. }) => gateway.references(),
        Compiled::ListenerSet(Supporting { value: Some(set), .. }) => {
            set.listeners.iter().flat_map(|it| it.certificates.clone()).collect()
        }
        Compiled::BackendTlsPolicy(Supporting { value: Some(policy), .. }) => policy.authorities.clone(),
        Compiled::Policy(policy) => return policy.pages.iter().map(|it| it.config_map.clone()).collect(),
        Compiled::Route(route) => return route.ingress.as_ref().map(|it| it.references()).unwrap_or_default(),
        Compiled::Fleet(fleet) => return fleet.scope.adoption.config_map.iter().cloned().collect(),
        Compiled::ConfigMap(content) => {
            let config = ControllerConfig { key: key.clone(), entries: content.texts().unwrap_or_default() };
            return config.references().collect();
        }
        _ => Vec::new(),
    };
    references.into_iter().filter_map(|reference| reference.target.ok()).collect()
}

/// Returns every Secret and ConfigMap that a compiled resource names.
pub fn references_of(key: &Key, compiled: &Compiled) -> BTreeSet<Key> {
    let secrets = secrets_of(compiled);
    let stored =
        secrets.iter().filter_map(SecretRef::stored_in).map(|name| Key { kind: Kind::Secret, name: name.clone() });
    stored.chain(keys_of(key, compiled)).collect()
}

/// Returns the classes that a fleet or an IngressClass claims for fleetgate, or the class of an Ingress that names a
/// Secret or a ConfigMap. The empty name stands for the default class, which may be any claimed one.
pub fn classes_named_by(object: &Object) -> Vec<Key> {
    let may_name_any = matches!(object.key().kind, Kind::Ingress | Kind::IngressClass | Kind::EnvoyFleet);
    let names = match may_name_any.then(|| compile(object, Platform::Kubernetes)) {
        Some(Compiled::Route(Route { ingress: Some(it), .. })) if !it.references().is_empty() => {
            vec![it.class.clone().unwrap_or_default()]
        }
        Some(Compiled::IngressClass(it, _)) if it.fleet.is_some() => {
            [object.key().name.name.clone()].into_iter().chain(it.is_default.then(Default::default)).collect()
        }
        Some(Compiled::Fleet(it)) => {
            it.scope.adoption.classes.into_iter().flat_map(|class| [class, Default::default()]).collect()
        }
        _ => Vec::new(),
    };
    names.iter().map(|it| Key { kind: Kind::IngressClass, name: Name::new("", it) }).collect()
}

/// Tells whether an API's document may name a Secret, without compiling it. Compiling a large OpenAPI document takes
/// far longer than parsing it, and few documents name a Secret.
fn document_names_a_secret(api: &Object) -> bool {
    let (Spec::Api(spec), _) = api.decode() else { return false };
    // Without a backslash, a key is in the text as it is spelt.
    let may_name_one = |text: &&String| text.contains('\\') || text.to_ascii_lowercase().contains("secret");
    let document = spec.spec.get().filter(may_name_one).and_then(|text| openapi::parse(text).ok());
    // Some keys are matched without regard to letter case.
    document.is_some_and(|it| any_entry(&it.value, &|key, _| key.to_ascii_lowercase().contains("secret")))
}
