//! Compiles Gateway API's routes.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    filters::{self, Filters},
    hostname,
    matches::{Match, Matched},
    reference::{WrittenRef, upstream},
    session, spec_of,
};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Lenient, Object, Reason,
        gateway::{HttpRouteRulesBackendRefs, RouteSpec, RuleSpec, recast},
    },
    common::{json::any_entry, text::printable},
    compile::{
        fields::{all, duration, optional},
        route::{Draft, FleetChoice, ParentRef, PolicyRef, Route, source},
    },
    ir::{
        Action, Check, Conditions, Guard, Host, Policy, Position, Redirect, RedirectPath, Retry, RetryOn, RouteAction,
        Rule, Timeouts, Transport, WeightedCluster,
    },
};

const MAX_WEIGHT: u32 = 1_000_000;
const MAX_BACKENDS: usize = 1000;

pub fn route<M: Match>(object: &Object, spec: &RouteSpec<M>) -> Route {
    let (mut findings, key) = (object.findings.clone(), object.key());
    // Parents of other kinds are skipped, because they belong to other controllers, such as a service mesh.
    let parents = spec.parent_refs.get().into_iter().flatten().enumerate().filter_map(|(index, written)| {
        let it = written.get().filter(|_| !findings.affect(FieldPath::from("spec.parentRefs").index(index)))?;
        let namespace = it.namespace.as_deref().unwrap_or(&key.name.namespace);
        let parent = WrittenRef { group: it.group.as_deref(), kind: it.kind.as_deref(), namespace, name: &it.name };
        let key = parent.to_one_of(&[Kind::Gateway, Kind::ListenerSet], FieldPath::default()).target.ok()?;
        Some(ParentRef { key, index, written: it.clone() })
    });
    let fleet = FleetChoice::Parents(parents.collect());

    let at = FieldPath::from("spec.hostnames");
    let hosts = match spec.hostnames.get().filter(|hosts| !hosts.is_empty()) {
        Some(_) if matches!(key.kind, Kind::TcpRoute | Kind::UdpRoute) => {
            findings.invalid::<()>(at, "this kind of route has no hostnames; remove them, or use a TLSRoute");
            BTreeSet::new()
        }
        Some(hosts) => hosts
            .iter()
            .enumerate()
            .filter_map(|(index, host)| findings.check(at.index(index), hostname(host.get()?)))
            .collect(),
        None if findings.affect(at) => BTreeSet::new(),
        None => BTreeSet::from([Host::any()]),
    };

    // An HTTPRoute without `rules` gets the default rule that the API server would fill in.
    let default = [Lenient((key.kind == Kind::HttpRoute && !findings.affect("spec.rules")).then(RuleSpec::default))];
    let has_unknown_field =
        findings.refusals.iter().any(|it| it.field.ancestor(3).is_none() && it.reason == Reason::Invalid);
    let (mut rules, mut policy_refs) = (Vec::new(), Vec::new());
    for (index, rule) in spec.rules.get().map_or(&default[..], Vec::as_slice).iter().enumerate() {
        rule.get()
            .into_iter()
            .for_each(|rule| policy_refs.extend(add_rules(&mut rules, key, index, rule, &mut findings)));
    }
    if has_unknown_field {
        rules = rules.iter().map(Rule::closed).collect();
    }
    // A faulty rule may hold an ExternalAuth or an ExtensionRef filter, so an earlier form of the route without that
    // filter must not keep serving.
    let lacks_auth = findings.is_refused() && any_entry(&spec_of(object), &is_auth_filter);
    let guarded = rules.iter().filter(|rule| !rule.guards().is_empty());
    let digests = guarded.map(|it| xxh3_64(format!("{:?}", (&it.path, &it.method, it.guards())).as_bytes()));
    let auth_digest = digests.fold(0, u64::wrapping_add);
    Route::new(object, Draft { fleet, hosts, rules, lacks_auth, auth_digest, policy_refs }, findings)
}

/// Adds a rule for each match of the written one, and returns the policies that its filters name.
fn add_rules<M: Match>(
    rules: &mut Vec<Rule>,
    key: &Key,
    index: usize,
    written: &RuleSpec<M>,
    findings: &mut Findings,
) -> Vec<PolicyRef> {
    let at = FieldPath::from("spec.rules").index(index);
    let is_readable = !findings.affect(at.clone());
    let matches = match written.matches.get().filter(|matches| !matches.is_empty()) {
        Some(matches) => {
            let at = at.key("matches");
            matches.iter().enumerate().filter_map(|(index, it)| it.get()?.compile(&at.index(index), findings)).collect()
        }
        None if findings.affect(at.key("matches")) => Vec::new(),
        None => vec![Matched::default()],
    };
    let name = written.name.get().map(|name| printable(name, 253));
    let route_name = format!("{key} {}", name.clone().unwrap_or_else(|| index.to_string()));
    let session = optional(written.session_persistence.get(), |it| {
        session::compile(it, &route_name, &at.key("sessionPersistence"), findings)
    });
    let filters = filters::compile(
        written.filters.get().map_or(&[], Vec::as_slice),
        &key.name.namespace,
        &at.key("filters"),
        findings,
    );
    let forward = route_action(key, written, &at, findings).zip(session);
    let forward = forward.map(|(action, session)| RouteAction { session: session.map(Arc::new), ..action });
    let built = filters.zip(forward).filter(|_| is_readable);
    let source = source(key, Position::Rules { index, name: name.map(Box::from), route_name: route_name.into() });
    for Matched { path, method, conditions } in matches {
        let mut rule = Rule {
            // In Gateway API, a method must match exactly.
            head_follows_get: false,
            conditions: (conditions != Conditions::default()).then(|| Arc::new(conditions)),
            ..Rule::new(&source, path, method, Action::Closed)
        };
        if let Some((filters, forward)) = &built
            && let Some(action) = action(filters, forward, &rule, findings)
        {
            let (cors, headers) = (filters.cors.clone().map(Arc::new), filters.edits.clone().if_any());
            let guards = filters.external_auth.iter().map(|it| Guard::from(Check::ExternalAuth(it.clone()))).collect();
            rule = Rule { action, ..rule }.with_policy(Policy { cors, guards, headers, ..Policy::default() });
        }
        rules.push(rule);
    }
    let policies = built.into_iter().flat_map(|(filters, _)| filters.policies);
    policies.map(|(policy, at)| PolicyRef { policy, rule: Some(index), at }).collect()
}

/// Tells whether a mapping entry belongs to an ExternalAuth or ExtensionRef filter. The filter may be misplaced, or be
/// in a rule that cannot be decoded, so either its `type` or the key of its settings counts.
fn is_auth_filter(key: &str, value: &Value) -> bool {
    let name = if key == "type" { value.as_str().unwrap_or_default() } else { key };
    ["ExternalAuth", "ExtensionRef"].iter().any(|filter| filter.eq_ignore_ascii_case(name))
}

fn action(filters: &Filters, forward: &RouteAction, rule: &Rule, findings: &mut Findings) -> Option<Action> {
    let rewrite = optional(filters.path.as_ref(), |edit| findings.check(edit.at.clone(), edit.rewrite(&rule.path)))?;
    if let Some(redirect) = &filters.redirect {
        let path = rewrite.map(RedirectPath::Rewrite);
        return Some(Action::Redirect(Arc::new(Redirect { path, ..redirect.clone() })));
    }
    let mut forward = RouteAction { mirrors: filters.mirrors.clone().into(), ..forward.clone() };
    if let Some(rewrite) = rewrite.map(Arc::new) {
        Arc::make_mut(&mut forward.clusters).iter_mut().for_each(|it| it.rewrite = Some(rewrite.clone()));
    }
    Some(Action::Forward(Arc::new(forward)))
}

fn route_action<M>(key: &Key, written: &RuleSpec<M>, at: &FieldPath, findings: &mut Findings) -> Option<RouteAction> {
    let backends = written.backend_refs.get().map_or(&[][..], Vec::as_slice);
    if backends.len() > MAX_BACKENDS {
        return findings
            .invalid(at.key("backendRefs"), format!("the rule has too many backends; list up to {MAX_BACKENDS}"));
    }
    let weighted = all(backends
        .iter()
        .enumerate()
        .map(|(index, it)| weighted_cluster(it, &key.name.namespace, at.key("backendRefs").index(index), findings)));
    let (timeouts, timeouts_at) = (written.timeouts.get(), at.key("timeouts"));
    let timeout = duration(timeouts.and_then(|it| it.request.as_deref()), timeouts_at.key("request"), findings);
    let try_timeout =
        duration(timeouts.and_then(|it| it.backend_request.as_deref()), timeouts_at.key("backendRequest"), findings);
    let retry = optional(written.retry.get(), |retry| {
        let at = at.key("retry");
        let attempts = u8::try_from(retry.attempts.unwrap_or(1)).ok();
        let statuses =
            retry.codes.iter().flatten().map(|code| u32::try_from(*code).ok().filter(|it| (400..600).contains(it)));
        let backoff = duration(retry.backoff.as_deref(), at.key("backoff"), findings)?;
        if backoff.is_some_and(|it| !it.is_zero()) {
            findings.warn(
                at.key("backoff"),
                "Envoy has no minimum wait: it waits a random time of up to this duration before the first retry, \
                 and longer before later ones; write twice the average wait that you want",
            );
        }
        Some(Retry {
            attempts: attempts
                .or_else(|| findings.invalid(at.key("attempts"), "this is out of range; use 0 to 255"))?,
            on: RetryOn::Statuses(
                all(statuses)
                    .or_else(|| findings.invalid(at.key("codes"), "only errors are retried; use 400 to 599"))?,
            ),
            backoff,
            response_timeout: None,
        })
    });
    let mut clusters: Vec<_> = weighted?.into_iter().filter(|cluster| cluster.weight > 0).collect();
    let upstreams = clusters.iter_mut().flat_map(|it| &mut it.upstream);
    upstreams.filter(|_| key.kind == Kind::UdpRoute).for_each(|it| it.transport = Transport::Udp);
    let is_grpc = key.kind == Kind::GrpcRoute;
    Some(RouteAction {
        is_split: clusters.len() > 1,
        clusters: clusters.into(),
        timeouts: Timeouts { request: timeout?, per_try: try_timeout?, idle: None },
        retry: retry?.map(Box::new),
        is_grpc,
        // Gateway API asks for 500, but a gRPC client reads only 503 as UNAVAILABLE.
        missing_cluster_is_500: !is_grpc,
        ..RouteAction::default()
    })
}

fn weighted_cluster(
    it: &HttpRouteRulesBackendRefs,
    namespace: &str,
    at: FieldPath,
    findings: &mut Findings,
) -> Option<WeightedCluster> {
    let weight = u32::try_from(it.weight.unwrap_or(1)).ok().filter(|weight| *weight <= MAX_WEIGHT);
    let weight = weight
        .or_else(|| findings.invalid(at.key("weight"), format!("this is out of range; use 0 to {MAX_WEIGHT}")))?;
    let filters =
        filters::compile(&recast::<Vec<_>>(&it.filters).unwrap_or_default(), namespace, &at.key("filters"), findings)?;
    let has_guard = filters.external_auth.is_some() || !filters.policies.is_empty();
    if has_guard
        || filters.redirect.is_some()
        || filters.path.is_some()
        || filters.cors.is_some()
        || !filters.mirrors.is_empty()
    {
        findings.refuse(
            Reason::Unsupported,
            at.key("filters"),
            "only headers can be changed for one backend; move the other filters to the rule",
        );
        return None;
    }
    let backend = WrittenRef {
        group: it.group.as_deref(),
        kind: it.kind.as_deref(),
        namespace: it.namespace.as_deref().unwrap_or(namespace),
        name: &it.name,
    };
    Some(WeightedCluster {
        upstream: upstream(&backend, it.port, at, findings),
        weight,
        rewrite: None,
        headers: filters.edits.if_any(),
    })
}
