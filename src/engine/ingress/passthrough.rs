//! Turns the hosts of an Ingress with `ssl-passthrough` into routes for whole connections.

use crate::{
    api::{Findings, Reason},
    compile::{
        field_of,
        ingress::{annotation_field, is_challenge},
    },
    engine::{conflicts::ConflictTable, placement::Placement},
    ir::{Action, Guard, Layer4Route, PathMatch, Rule, Upstream, WeightedCluster},
};

/// Gives each name with `ssl-passthrough` its route, once the rules have the guards of every policy.
pub fn pass_through(placement: &mut Placement, findings: &mut Findings) {
    let Some(ingress) = &mut placement.ingress else { return };
    let mut is_refused = false;
    for (host, _) in ingress.server_names.iter().filter(|(_, it)| it.passes_through) {
        let paths = placement.by_host.of_host(host);
        let rules = || paths.iter().flat_map(|it| it.iter());
        // ingress-nginx takes the backend of the path `/`, whose last rule is the one without a condition.
        let Some(rule) = rules().filter(|it| !it.skips_guards()).max_by_key(|it| it.path == PathMatch::everything())
        else {
            continue;
        };
        let mut guards = Vec::<Guard>::new();
        rules().flat_map(Rule::guards).for_each(|it| guards.extend((!guards.contains(it)).then(|| it.clone())));
        let is_guarded =
            guards.iter().any(|it| it.ip_filter().is_none()) || ingress.server_names[host].client_auth.is_some();
        if is_guarded || host.is_wildcard() {
            let message = match is_guarded {
                true => {
                    "a connection that is passed through would skip a guard that needs to see its requests; remove this annotation, or keep only IP filters"
                }
                false => {
                    "only a connection for a named host can be passed through; give the rule a `host` without a wildcard"
                }
            };
            findings.refuse(
                Reason::Unsupported,
                if is_guarded { annotation_field("ssl-passthrough") } else { field_of(rule) },
                message,
            );
            is_refused = true;
            continue;
        }
        let plain = |it: &WeightedCluster| WeightedCluster {
            upstream: it.upstream.as_ref().map(|it| Upstream { tls: None, is_http2: None, ..it.clone() }),
            weight: it.weight,
            rewrite: None,
            headers: None,
        };
        let clusters = rule
            .route_action()
            .filter(|_| rules().all(|it| it.action != Action::Closed))
            .map(|it| it.clusters.iter().map(plain).collect());
        ingress.passthroughs.insert(
            host.clone(),
            Layer4Route { source: rule.source.clone(), clusters: clusters.unwrap_or_default(), guards: guards.into() },
        );
    }
    if is_refused {
        placement.close();
    }
}

/// Ends the passthrough of each host on which another resource has a guard that it would skip. Envoy then terminates TLS
/// for that host, so that every guard applies.
pub fn yield_to_guards(placement: &mut Placement, table: &ConflictTable, findings: &mut Findings) {
    let Some(ingress) = &mut placement.ingress else { return };
    ingress.passthroughs.retain(|host, route| {
        let is_skipped = |guard: &Guard| !route.guards.contains(guard);
        let mut others = table.rules_on(host).filter(|(rank, _)| rank.key != placement.rank.key);
        let Some((other, _)) = others.find(|(_, rule)| !is_challenge(rule.path.as_str()) && rule.guards().iter().any(is_skipped)) else { return true };
        let message = format!(
            "a connection that is passed through would skip the guards of {} on host `{host}`; remove this annotation, or give that resource another host",
            other.key
        );
        findings.refuse(Reason::Conflicted, annotation_field("ssl-passthrough"), message);
        false
    });
}
