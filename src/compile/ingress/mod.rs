//! Compiles Ingresses and IngressClasses.
//!
//! The rules of an Ingress depend on its fleet, its Services, and the other Ingresses of its hosts. So [`compile`] only
//! reads the manifest, and the engine calls [`resolve`] with those surroundings each time that it plans the route.

mod annotations;
mod auth_url;
mod backend;
mod canary;
mod class;
mod client_check;
pub mod config_map;
mod guards;
mod headers;
mod hosts;
mod paths;
mod redirects;
mod resolve;
mod rules;
mod settings;
mod snippets;
mod surroundings;
pub mod table;
mod values;
mod written;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

pub use self::{
    class::{Adoption, IngressClass},
    hosts::{HostClaim, HostPeers},
    paths::is_challenge,
    resolve::{Context, ServerName, resolve},
    surroundings::{ServiceBackend, Surroundings},
    table::field as annotation_field,
    written::{Ingress, PortRef, ServiceRef},
};
use self::{
    table::Verdict,
    written::{WrittenPath, WrittenTls},
};
use super::{
    fields::{at_most, label},
    gateway::hostname,
    route::{Draft, FleetChoice, Route, RulesByHost, source},
};
use crate::{
    api::{
        FieldPath, Findings, Key, Lenient, Object, Reason,
        ingress::{CLASS_ANNOTATION, IngressBackend, IngressRule, IngressSpec, IngressTLS, PathType},
    },
    common::Name,
    ir::{Action, Host, Method, PathMatch, Port, Position, Rule},
};

const MAX_PATHS: usize = 10_000;
const MAX_CERTIFICATES: usize = 1000;

pub fn compile(object: &Object, spec: &IngressSpec) -> Route {
    let (key, mut findings) = (object.key(), object.findings.clone());
    let annotations = table::honoured(&object.annotations, &mut findings);
    let class = spec.ingress_class_name.get().or(object.annotations.get(CLASS_ANNOTATION)).filter(|it| !it.is_empty());
    let is_refused =
        |findings: &Findings, at: &str| findings.refusals.iter().any(|it| it.field.starts_with(&at.into()));
    let default_backend =
        (spec.default_backend.get().is_some() || is_refused(&findings, "spec.defaultBackend")).then(|| WrittenPath {
            text: "/".into(),
            kind: PathType::Prefix,
            backend: spec
                .default_backend
                .get()
                .and_then(|it| service(key, it, &"spec.defaultBackend".into(), &mut findings)),
            source: source(key, Position::DefaultBackend),
        });
    let mut paths = written_paths(key, spec.rules.get().map_or(&[], Vec::as_slice), &mut findings);
    if spec.rules.get().is_none_or(Vec::is_empty) && !findings.affect("spec.rules") {
        paths.extend(default_backend.is_some().then(|| (Host::any(), Vec::new())));
        if default_backend.is_none() {
            findings.invalid::<()>("spec", "this Ingress routes nothing; add `rules` or `defaultBackend`");
        }
    }
    let tls = written_tls(key, spec, &mut findings);
    let is_of_one_path =
        |at: &FieldPath| ["spec.rules", "spec.defaultBackend"].iter().any(|it| at.starts_with(&(*it).into()));
    let ingress = Ingress {
        rank: object.rank.clone(),
        class: class.map(|it| it.as_str().into()),
        is_annotated: object.annotations.keys().any(|it| table::name_of(it).is_some()),
        is_closed: findings.refusals.iter().any(|it| !is_of_one_path(&it.field)),
        annotations,
        paths,
        default_backend,
        tls,
    };
    let draft = Draft {
        fleet: if is_refused(&findings, "spec.ingressClassName") {
            FleetChoice::Unreadable
        } else {
            FleetChoice::Unnamed
        },
        hosts: BTreeSet::new(),
        rules: Vec::new(),
        lacks_auth: false,
        auth_digest: guard_digest(object),
        policy_refs: Vec::new(),
    };
    let mut route = Route::new(object, draft, findings);
    (route.by_host, route.ingress) = (written_rules(&ingress), Some(ingress.into()));
    route
}

/// Returns closed rules for the paths as they are written, on every host that the Ingress asks for. They decide
/// which fleet admits it, and describe it while no fleet does.
fn written_rules(ingress: &Ingress) -> RulesByHost {
    let closed = |it: &WrittenPath| {
        let path = paths::literal(it, false).unwrap_or_else(|_| PathMatch::Exact(it.text.clone()));
        Rule::new(&it.source, path, Method::Any, Action::Closed)
    };
    let mut by_host: BTreeMap<_, Vec<_>> =
        ingress.paths.iter().map(|(host, paths)| (host.clone(), paths.iter().map(closed).collect())).collect();
    let aliases = ingress.annotations.get("server-alias").and_then(|it| hosts::aliases(it).ok()).unwrap_or_default();
    let redirects_www = ingress.annotations.get("from-to-www-redirect").is_some_and(|it| values::flag(it) == Ok(true));
    let counterparts = ingress.paths.keys().filter(|_| redirects_www).filter_map(redirects::www_counterpart);
    for host in aliases.into_iter().chain(counterparts) {
        by_host.entry(host).or_default();
    }
    RulesByHost::of_hosts(by_host)
}

/// Hashes the annotations that may guard the Ingress, or returns 0 if it has none. An older form does not stand in for
/// an edit that changes them.
fn guard_digest(object: &Object) -> u64 {
    let may_guard =
        |name: &&str| table::find(name).is_none_or(|it| matches!(it.verdict, Verdict::Guard | Verdict::Refused));
    let guards = table::written(&object.annotations).filter(|(name, _)| may_guard(name));
    guards.fold(0, |sum: u64, (name, value)| sum.wrapping_add(xxh3_64(format!("{name}={value}").as_bytes())))
}

fn written_paths(
    key: &Key,
    rules: &[Lenient<IngressRule>],
    findings: &mut Findings,
) -> BTreeMap<Host, Vec<WrittenPath>> {
    let rules: Vec<_> = rules.iter().enumerate().filter_map(|(index, it)| Some((index, it.get()?))).collect();
    let count = rules.iter().map(|(_, it)| it.http.get().and_then(|it| it.paths.get()).map_or(1, Vec::len)).sum();
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    if at_most(count, MAX_PATHS, &"spec.rules".into(), findings).is_none() {
        return by_host;
    }
    for (rule, written) in rules {
        let at = FieldPath::from("spec.rules").index(rule);
        // A host that is unreadable or misspelt gets no default, which would put the rule on every host.
        let is_unclear = findings.affect(at.key("host"))
            || findings.warnings.iter().any(|it| it.field.is_sibling_of(&at.key("host")));
        let host = match written.host.get().filter(|it| !it.is_empty()) {
            Some(host) => findings.check(at.key("host"), hostname(host)),
            None if is_unclear => {
                findings.invalid(at.key("host"), "this rule has no readable host; correct its fields")
            }
            None => Some(Host::any()),
        };
        let Some(of_host) = host.map(|it| by_host.entry(it).or_default()) else { continue };
        let paths = written.http.get().and_then(|it| it.paths.get()).into_iter().flatten().enumerate();
        for (index, path) in paths.filter_map(|(index, it)| Some((index, it.get()?))) {
            let at = at.key("http").key("paths").index(index);
            let text: Arc<str> = path.path.get().filter(|it| !it.is_empty()).map_or("/", String::as_str).into();
            let backend = match path.backend.get() {
                _ if findings.affect(at.clone()) => None,
                Some(backend) => service(key, backend, &at.key("backend"), findings),
                None => findings.invalid(at.key("backend"), "this field is required; add it"),
            };
            let source = source(key, Position::IngressPath { rule, index, path: (*text).into() });
            of_host.push(WrittenPath { text, kind: path.path_type.0.unwrap_or_default(), backend, source });
        }
    }
    by_host
}

fn service(key: &Key, backend: &IngressBackend, at: &FieldPath, findings: &mut Findings) -> Option<ServiceRef> {
    let Some(service) = &backend.service else {
        let reason = if backend.resource.is_some() { Reason::InvalidKind } else { Reason::Invalid };
        findings.refuse(
            reason,
            at.clone(),
            "only a Service can be a backend; write `service`, with its `name` and `port`",
        );
        return None;
    };
    let at = at.key("service");
    let name = Name::new(&key.name.namespace, label(&service.name, at.key("name"), findings)?);
    let port = match service
        .port
        .as_ref()
        .map(|it| (it.number.filter(|number| *number != 0), it.name.as_deref().filter(|name| !name.is_empty())))
    {
        Some((Some(number), None)) => PortRef::Number(findings.check(at.key("port").key("number"), Port::new(number))?),
        Some((None, Some(name))) => PortRef::Name(name.into()),
        _ => return findings.invalid(at.key("port"), "the port is unclear; write either its `number` or its `name`"),
    };
    Some(ServiceRef { name, port })
}

fn written_tls(key: &Key, spec: &IngressSpec, findings: &mut Findings) -> Vec<WrittenTls> {
    let (at, entries) = (FieldPath::from("spec.tls"), spec.tls.get().map_or(&[][..], Vec::as_slice));
    at_most(entries.len(), MAX_CERTIFICATES, &at, findings);
    let entries =
        entries.iter().enumerate().take(MAX_CERTIFICATES).filter_map(|(index, it)| Some((at.index(index), it.get()?)));
    let entry = |(at, written): (FieldPath, &IngressTLS)| {
        let hosts = written.hosts.iter().flatten().enumerate().filter(|(_, it)| !it.is_empty());
        let hosts =
            hosts.filter_map(|(index, it)| findings.check(at.key("hosts").index(index), hostname(it))).collect();
        let secret = written.secret_name.as_deref().filter(|it| !it.is_empty());
        let secret =
            secret.and_then(|it| findings.check(at.key("secretName"), values::object_name(it, &key.name.namespace)));
        WrittenTls { hosts, secret, at }
    };
    entries.map(entry).collect()
}
