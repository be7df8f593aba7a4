//! Compiles a `StaticRoute`, which has either `paths` or a single `upstream`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{action, auth, upstream};
use crate::{
    api::{
        FieldPath, Findings, Key, Object, Reason,
        route::{Operations, StaticRouteSpec},
    },
    common::text::{closest, quoted},
    compile::route::{Draft, FleetChoice, Route, hosts, source},
    ir::{Action, Guard, Method, PathMatch, Policy, Position, RouteAction, Rule, Source},
};

/// The field path `spec.paths.<path>.<method>` has this many segments.
const OPERATION_DEPTH: usize = 4;

pub fn compile(object: &Object, spec: &StaticRouteSpec) -> Route {
    let mut findings = object.findings.clone();
    let fleet = FleetChoice::read(&spec.fleet, &mut findings);
    let hosts = hosts(&spec.hosts, "spec.hosts".into(), &mut findings);
    let auth = spec
        .auth
        .get()
        .and_then(|it| auth::compile(it, object.key(), &"spec.auth".into(), &mut findings))
        .unwrap_or_default();

    let has_paths = spec.paths.get().is_some() || findings.affect("spec.paths");
    let has_upstream_field = spec.upstream.get().is_some() || spec.upstreams.get().is_some();
    let has_upstream = has_upstream_field || findings.affect("spec.upstream") || findings.affect("spec.upstreams");
    match (spec.paths.get(), has_upstream_field) {
        (Some(_), true) => {
            findings.refuse(Reason::Invalid, "spec.upstream", "`upstream` and `paths` exclude each other; keep one");
        }
        _ if !has_paths && !has_upstream => {
            findings.refuse(Reason::Invalid, "spec", "this route has no rules; add `upstream` or `paths`");
        }
        (Some(paths), _) if paths.is_empty() => findings.warn("spec.paths", "there are no paths, so nothing is served"),
        _ => {}
    }

    let source = &source(object.key(), if has_upstream { Position::Upstream } else { Position::Paths });
    let mut rules = path_rules(spec, &Inherited { owner: object.key(), source, auth: &auth }, &mut findings);
    if has_upstream {
        let clusters = upstream::clusters(spec.upstream.get(), spec.upstreams.get(), &"spec".into(), &mut findings);
        let forward = clusters.map(|(clusters, is_split)| RouteAction {
            is_split,
            ..action::forward(clusters.into(), Default::default(), true)
        });
        let action = forward.map_or(Action::Closed, |forward| Action::Forward(Arc::new(forward)));
        let rule = Rule::new(source, PathMatch::everything(), Method::Any, action)
            .with_policy(Policy { guards: auth, ..Policy::default() });
        // As in Kusk, each standard method is a rule, so another route may take single methods of the same path.
        rules.extend(Method::standard().chain([Method::Other]).map(|method| Rule { method, ..rule.clone() }));
    }
    let lacks_auth = auth::is_at_fault(&findings);
    let is_closed = lacks_auth || has_fault_beyond_one_match(&findings);
    auth::add_oauth2_endpoints(&mut rules, source, &"spec.auth".into(), &mut findings);
    if is_closed {
        rules = rules.iter().map(Rule::closed).collect();
    }

    Route::new(
        object,
        Draft { fleet, hosts, rules, lacks_auth, auth_digest: auth_digest(spec), policy_refs: Vec::new() },
        findings,
    )
}

fn auth_digest(spec: &StaticRouteSpec) -> u64 {
    let paths = spec.paths.get().into_iter().flatten();
    let operations =
        paths.flat_map(|(path, all)| all.get().into_iter().flatten().map(move |(method, it)| (path, method, it)));
    let inner = operations.filter_map(|(path, method, operation)| {
        Some(auth::digest(operation.get()?.auth.as_ref()?, &FieldPath::default().key(path).key(method)))
    });
    inner.chain(spec.auth.get().map(|outer| auth::digest(outer, &FieldPath::default()))).fold(0, u64::wrapping_add)
}

/// Tells whether there is an error outside `paths` and `hosts`. Such a field, for example a misplaced `cors`, may have
/// been meant for every rule.
fn has_fault_beyond_one_match(findings: &Findings) -> bool {
    let local: [FieldPath; 2] = ["spec.paths".into(), "spec.hosts".into()];
    findings.refusals.iter().any(|refusal| {
        refusal.reason != Reason::DuplicateResource && !local.iter().any(|field| refusal.field.starts_with(field))
    })
}

struct Inherited<'a> {
    owner: &'a Key,
    source: &'a Arc<Source>,
    auth: &'a Arc<[Guard]>,
}

fn path_rules(spec: &StaticRouteSpec, inherited: &Inherited, findings: &mut Findings) -> Vec<Rule> {
    let undecodable: BTreeSet<_> =
        findings.refusals.iter().filter_map(|refusal| refusal.field.ancestor(OPERATION_DEPTH)).collect();
    let mut rules = Vec::new();
    for (written, operations) in spec.paths.get().into_iter().flatten() {
        let at = FieldPath::from("spec.paths").key(written);
        let Some(path) = path_match(written, &at, findings) else { continue };
        match operations.get() {
            Some(operations) => {
                rules.extend(operation_rules(&path, operations, inherited, &at, &undecodable, findings))
            }
            None => rules.push(Rule::new(inherited.source, path, Method::Any, Action::Closed)),
        }
    }
    rules
}

fn path_match(written: &str, at: &FieldPath, findings: &mut Findings) -> Option<PathMatch> {
    // Kusk accidentally treated a path with braces as a regex, and manifests came to rely on that.
    if written.split_once('{').is_some_and(|(_, rest)| rest.contains('}')) {
        let regex = findings.check(at.clone(), written.parse())?;
        findings.warn(at.clone(), "a path with braces is matched as a regex, as in Kusk; `{id}` is not a parameter");
        return Some(PathMatch::Regex(regex));
    }
    let path = findings.check(at.clone(), PathMatch::literal(written))?;
    if written.contains("//") || written.split('/').any(|segment| segment == "." || segment == "..") {
        findings.warn(at.clone(), "requests are normalised before matching, so `//`, `.` and `..` may never match");
    } else if written.contains('*') {
        findings.warn(at.clone(), "`*` is an ordinary character here; end a path in `/` to match all below it");
    }
    Some(path)
}

fn operation_rules(
    path: &PathMatch,
    operations: &Operations,
    inherited: &Inherited,
    path_at: &FieldPath,
    undecodable: &BTreeSet<FieldPath>,
    findings: &mut Findings,
) -> Vec<Rule> {
    if operations.is_empty() {
        findings.warn(path_at.clone(), "this path has no method, so nothing is served; add `get`, `any` or another");
    }
    let mut rules = BTreeMap::new();
    for (written, operation) in operations {
        let at = path_at.key(written);
        if matches!(written.as_str(), "route" | "redirect") {
            findings.refusals.retain(|refusal| !refusal.field.starts_with(&at));
            findings
                .invalid::<()>(at, "this field belongs under a method; put it under `get`, `any` or another method");
            rules.insert(Method::Any, None);
            continue;
        }
        let Some(method) = method(written, &at, findings) else { continue };
        let readable = operation.get().filter(|_| !undecodable.contains(&at));
        let mut built = readable.and_then(|operation| {
            let auth = match &operation.auth {
                Some(own) => auth::compile(own, inherited.owner, &at.key("auth"), findings),
                None => Some(inherited.auth.clone()),
            };
            let (action, cors) = action::of_operation(operation, &at, findings)?;
            Some((action, Policy { guards: auth?, cors: cors.map(Arc::new), ..Policy::default() }))
        });
        if rules.contains_key(&method) {
            built = findings.invalid(at, format!("{method} is given twice, in different letter case; keep one"));
        }
        rules.insert(method, built);
    }
    let rule = |(method, built): (_, Option<_>)| {
        let (action, policy) = built.unwrap_or((Action::Closed, Policy::default()));
        Rule::new(inherited.source, path.clone(), method, action).with_policy(policy)
    };
    rules.into_iter().map(rule).collect()
}

fn method(written: &str, at: &FieldPath, findings: &mut Findings) -> Option<Method> {
    let method: Method = findings.check(at.clone(), written.parse())?;
    if method.name() == Some("QUERY") {
        findings
            .warn(at.clone(), "Envoy 1.40 and later answer 400 to a QUERY without `Content-Type`, as RFC 10008 asks");
    } else if method != Method::Any && !Method::STANDARD.contains(&method.as_str()) {
        let meant = closest(written, Method::STANDARD).unwrap_or("any").to_lowercase();
        findings.warn(at.clone(), format!("{} is not a standard method; did you mean `{meant}`?", quoted(written)));
    }
    Some(method)
}
