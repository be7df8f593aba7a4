//! Works out the settings of a cluster, from BackendPolicies and from its Service's own fields.

use std::{collections::BTreeSet, sync::Arc};

use xxhash_rust::xxh3::xxh3_64;

use super::store::Policies;
use crate::{
    api::{Key, Kind},
    compile::policy::{Policy, source_of},
    engine::services::Services,
    ir::{
        Applied, Backend, BackendSetting, BackendSettings, HashKey, LoadBalancer, RouteBackendSettings, Rule,
        Transport, Upstream,
    },
};

/// Keeps the first value of each field.
fn first_of_each(settings: impl Iterator<Item = Applied<BackendSetting>>) -> BackendSettings {
    let mut fields = BTreeSet::new();
    let settings: Vec<_> = settings.filter(|it| fields.insert(it.setting.field())).collect();
    if settings.is_empty() { Arc::default() } else { settings.into() }
}

pub fn cluster_settings(upstream: &Upstream, policies: &Policies, services: &Services) -> BackendSettings {
    let (Backend::Service(service, port), Transport::Direct | Transport::Udp) =
        (&upstream.backend, &upstream.transport)
    else {
        return upstream.route_settings.as_ref().map(|it| it.settings.clone()).unwrap_or_default();
    };
    let key = Key { kind: Kind::Service, name: service.clone() };
    let port = services.port(service, *port, upstream.transport == Transport::Udp);
    let of_port = port.filter(|it| !it.name.is_empty()).into_iter().flat_map(|it| policies.at(&key, Some(&it.name)));
    let of_policies = of_port.chain(policies.at(&key, None)).flat_map(|it| it.backend_settings.iter().cloned());
    let own = port.into_iter().flat_map(|it| {
        let by_address = BackendSetting::LoadBalancer(LoadBalancer::ConsistentHash(HashKey::ClientIp));
        [
            it.has_client_affinity.then_some(by_address),
            it.prefers_local_zone.then_some(BackendSetting::PrefersLocalZone(true)),
        ]
    });
    let own = own.flatten().map(|setting| Applied { source: source_of(&key), setting: Arc::new(setting) });
    // Only an Ingress's annotations give a Service such settings.
    let of_route = upstream.route_settings.iter().flat_map(|it| it.settings.iter().cloned());
    let (written, defaults): (Vec<_>, Vec<_>) = of_route.partition(|it| it.source.kind == Kind::Ingress.as_str());
    first_of_each(written.into_iter().chain(of_policies).chain(defaults).chain(own))
}

/// Returns the settings that these policies, the narrowest first, give the backends that a route names by host.
pub(super) fn route_settings(forms: &[&Arc<Policy>]) -> Option<Arc<RouteBackendSettings>> {
    let forms = forms.iter().filter(|it| !it.backend_settings.is_empty());
    let names: String = forms.clone().map(|it| format!("{} ", it.rank.key)).collect();
    let settings = first_of_each(forms.flat_map(|it| it.backend_settings.iter().cloned()));
    (!settings.is_empty()).then(|| Arc::new(RouteBackendSettings { id: xxh3_64(names.as_bytes()), settings }))
}

pub(super) fn with_route_settings(rule: &Rule, settings: &Arc<RouteBackendSettings>) -> Rule {
    rule.with_route_action(|action| {
        let upstreams = Arc::make_mut(&mut action.clusters).iter_mut().flat_map(|it| &mut it.upstream);
        for upstream in upstreams.filter(|it| !matches!(it.backend, Backend::Service(..))) {
            upstream.route_settings = Some(settings.clone());
        }
    })
}

/// Returns the rule with the session and the hash keys of its clusters, since Envoy takes both from the route. Returns
/// `None` if its clusters need neither.
pub(super) fn with_affinity(rule: &Rule, policies: &Policies, services: &Services) -> Option<Rule> {
    let (mut session, mut hash_keys) = (None, BTreeSet::new());
    for upstream in rule.route_action()?.clusters.iter().flat_map(|it| &it.upstream).filter(|it| it.site().is_none()) {
        for applied in cluster_settings(upstream, policies, services).iter() {
            match &*applied.setting {
                BackendSetting::StickyCookie(cookie) => _ = session.get_or_insert_with(|| cookie.clone()),
                BackendSetting::LoadBalancer(LoadBalancer::ConsistentHash(key)) => _ = hash_keys.insert(key.clone()),
                _ => {}
            }
        }
    }
    (session.is_some() || !hash_keys.is_empty()).then(|| {
        rule.with_route_action(|action| {
            hash_keys.extend(action.hash_keys.iter().cloned());
            (action.session, action.hash_keys) = (action.session.take().or(session), hash_keys.into_iter().collect());
        })
    })
}
