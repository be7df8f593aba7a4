//! `StaticRoute`, in both of its shapes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    action,
    route::{Draft, FleetChoice, Layout, Route},
};
use crate::{
    model::{Action, Host, Method, PathMatch, Rule},
    resources::{
        FieldPath, Findings, Object, Reason,
        route::{Operations, StaticRouteSpec},
    },
    text::{closest, quoted},
};

/// The segments of `spec.paths.<path>.<method>`.
const OPERATION_DEPTH: usize = 4;

/// A fault at one of these, wherever it stands, shows that the author wants the route protected.
const AUTH_KEYS: [&str; 6] = ["auth", "authentication", "oauth2", "jwt", "custom", "cloudentity"];

pub fn compile(object: &Object, spec: &StaticRouteSpec) -> Route {
    let mut findings = object.findings.clone();
    let fleet = FleetChoice::read(&spec.fleet, &mut findings);
    let hosts = hosts(spec, &mut findings);
    if spec.auth.is_some() {
        let message = "this release cannot build auth, so the route answers 500; protect the backend another way \
                       before you remove this field";
        findings.refuse(Reason::Unsupported, "spec.auth", message);
    }
    let lacks_auth = findings
        .refusals
        .iter()
        .any(|refusal| refusal.meant.iter().chain([&refusal.field]).any(|field| field.has_key(&AUTH_KEYS)));

    let has_paths = spec.paths.get().is_some() || findings.touch("spec.paths");
    let has_upstream = spec.upstream.get().is_some() || findings.touch("spec.upstream");
    match (spec.paths.get(), spec.upstream.get()) {
        (Some(_), Some(_)) => {
            findings.refuse(Reason::Invalid, "spec.upstream", "`upstream` and `paths` exclude each other; keep one");
        }
        _ if !has_paths && !has_upstream => {
            findings.refuse(Reason::Invalid, "spec", "this route has no rules; add `upstream` or `paths`");
        }
        (Some(paths), _) if paths.is_empty() => findings.warn("spec.paths", "there are no paths, so nothing is served"),
        _ => {}
    }

    let mut rules = path_rules(spec, &mut findings);
    if has_upstream {
        let forward = spec.upstream.get().and_then(|it| action::forward_to(it, &"spec.upstream".into(), &mut findings));
        let action = forward.map_or(Action::Closed, |forward| Action::Forward(Arc::new(forward)));
        rules.extend(Method::standard().map(|method| Rule {
            path: PathMatch::everything(),
            method,
            action: action.clone(),
        }));
    }
    if lacks_auth || has_fault_beyond_one_match(&findings) {
        rules = rules.iter().map(Rule::closed).collect();
    }
    let layout = if has_upstream { Layout::Upstream } else { Layout::Paths };
    Route::new(object, Draft { fleet, hosts, rules, lacks_auth, layout }, findings)
}

/// Such a fault, a stray `cors` for one, may have been meant for every rule.
fn has_fault_beyond_one_match(findings: &Findings) -> bool {
    let local: [FieldPath; 2] = ["spec.paths".into(), "spec.hosts".into()];
    findings.refusals.iter().any(|refusal| {
        refusal.reason != Reason::DuplicateResource && !local.iter().any(|field| refusal.field.starts_with(field))
    })
}

fn hosts(spec: &StaticRouteSpec, findings: &mut Findings) -> BTreeSet<Host> {
    let at = FieldPath::from("spec.hosts");
    match spec.hosts.get().filter(|hosts| !hosts.is_empty()) {
        Some(hosts) => {
            let entries = hosts.iter().enumerate();
            entries.filter_map(|(index, host)| findings.check(at.index(index), host.get()?.parse())).collect()
        }
        // The default would put a route that was meant for one host on all of them.
        None if findings.touch(at) => BTreeSet::new(),
        None => BTreeSet::from([Host::any()]),
    }
}

fn path_rules(spec: &StaticRouteSpec, findings: &mut Findings) -> Vec<Rule> {
    let undecodable: BTreeSet<_> =
        findings.refusals.iter().filter_map(|refusal| refusal.field.ancestor(OPERATION_DEPTH)).collect();
    let mut rules = Vec::new();
    for (written, operations) in spec.paths.get().into_iter().flatten() {
        let at = FieldPath::from("spec.paths").key(written);
        let Some(path) = path_match(written, &at, findings) else { continue };
        match operations.get() {
            Some(operations) => rules.extend(operation_rules(&path, operations, &at, &undecodable, findings)),
            None => rules.push(Rule { path, method: Method::Any, action: Action::Closed }),
        }
    }
    rules
}

fn path_match(written: &str, at: &FieldPath, findings: &mut Findings) -> Option<PathMatch> {
    // Kusk took such a key for a regex by accident, and manifests came to rely on it.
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
            findings.invalid::<()>(at, "a method must come first; put this under `get`, `any` or another");
            rules.insert(Method::Any, Action::Closed);
            continue;
        }
        let Some(method) = method(written, &at, findings) else { continue };
        let readable = operation.get().filter(|_| !undecodable.contains(&at));
        let mut action = readable.and_then(|operation| action::of_operation(operation, &at, findings));
        if rules.contains_key(&method) {
            action = findings.invalid(at, format!("{method} is given twice, in different letter case; keep one"));
        }
        rules.insert(method, action.unwrap_or(Action::Closed));
    }
    rules.into_iter().map(|(method, action)| Rule { path: path.clone(), method, action }).collect()
}

fn method(written: &str, at: &FieldPath, findings: &mut Findings) -> Option<Method> {
    let method: Method = findings.check(at.clone(), written.parse())?;
    if method != Method::Any && !Method::STANDARD.contains(&method.as_str()) {
        let meant = closest(written, Method::STANDARD).unwrap_or("any").to_lowercase();
        findings.warn(at.clone(), format!("{} is not a standard method; did you mean `{meant}`?", quoted(written)));
    }
    Some(method)
}
