//! Compiles an `API`, which is an OpenAPI document with its options in `x-kusk`.

mod level;
mod media;
mod mock;
mod operation;
mod validation;

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use self::{
    level::{Destination, Level, Levels, Published},
    mock::Samples,
    operation::Operation,
};
use super::{action, auth};
use crate::{
    api::{FieldPath, Findings, Object, Reason, options, route::ApiSpec},
    common::text::{closest, quoted},
    compile::{
        fields::optional,
        route::{Draft, FleetChoice, Route, source},
    },
    ir::{
        Accepts, Action, Definitions, Method, Mock, MockAnswer, PathMatch, Policy, Position, RouteAction, Rule, Source,
    },
    openapi::{self, Document, METHODS, Node, publish, schema::Schemas},
};

const DOCUMENT_FIELD: &str = "spec.spec";

pub fn compile(object: &Object, spec: &ApiSpec) -> Route {
    let mut findings = object.findings.clone();
    let fleet = FleetChoice::read(&spec.fleet, &mut findings);
    // An unknown field next to the document, such as `auth`, may have been meant for every operation.
    let is_closed = findings.refusals.iter().any(|refusal| refusal.reason != Reason::DuplicateResource);
    let document = match spec.spec.get() {
        Some(text) => Document::read(text, DOCUMENT_FIELD.into(), &mut findings),
        None if findings.affect(DOCUMENT_FIELD) => None,
        None => findings.invalid(DOCUMENT_FIELD, "this field is required; put the OpenAPI document here, as text"),
    };
    let mut draft = Draft {
        fleet,
        hosts: BTreeSet::new(),
        rules: Vec::new(),
        lacks_auth: false,
        auth_digest: 0,
        policy_refs: Vec::new(),
    };
    let document_source = source(object.key(), Position::Document);
    let lines = document.and_then(|document| {
        let mut api = Api {
            document: &document,
            source: &document_source,
            levels: Levels::new(object.key()),
            schemas: Schemas::new(&document),
            definitions: Arc::default(),
            samples: Samples::default(),
            rules: BTreeMap::new(),
            served: BTreeSet::new(),
        };
        let (root, hosts, published) = api.levels.root(&document.root(), &mut findings);
        api.add_paths(&root, &mut findings);
        let (needed, can_be_shared) = api.schemas.needed_definitions();
        api.definitions.get_or_init(|| Definitions::new(needed, can_be_shared));
        published.into_iter().for_each(|published| api.publish(published, &root, &mut findings));
        // A document that ran out of its work budget is treated as unreadable.
        document.require_within_limit(&mut findings)?;
        (draft.hosts, draft.auth_digest) = (hosts, api.levels.auth_digest);
        draft.rules = api.rules.into_values().collect();
        Some(document.lines.clone())
    });
    auth::add_oauth2_endpoints(&mut draft.rules, &document_source, &DOCUMENT_FIELD.into(), &mut findings);
    if is_closed {
        draft.rules = draft.rules.iter().map(Rule::closed).collect();
    }
    draft.lacks_auth = auth::is_at_fault(&findings);
    let mut route = Route::new(object, draft, findings);
    route.record_document(spec.spec.get().map_or("", String::as_str), lines);
    route
}

struct Api<'a> {
    document: &'a Document,
    /// This is the source of the rules that do not belong to an operation.
    source: &'a Arc<Source>,
    levels: Levels<'a>,
    schemas: Schemas<'a>,
    definitions: Arc<OnceLock<Definitions>>,
    samples: Samples,
    rules: BTreeMap<(PathMatch, Method), Rule>,
    /// These are the operations that are served, each as its path key and method in the document.
    served: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Api<'a> {
    fn add_paths(&mut self, root: &Level, findings: &mut Findings) {
        let document = self.document.root();
        let mut items = document.entries("paths").filter(|(key, _)| !key.starts_with("x-")).peekable();
        if items.peek().is_none() && is_without_paths_on_purpose(document.value) {
            findings.warn(document.at.key("paths"), "the document has no paths, so it gets no route");
        } else if items.peek().is_none() {
            findings.invalid::<()>(document.at.key("paths"), "the document has no paths; add at least one");
        }
        for (key, written) in items {
            let item = self.document.resolve(written.clone(), findings).and_then(|item| match item.value {
                Value::Object(_) | Value::Null => Some(item),
                _ => findings.invalid(item.at, "this is not a mapping; put `get` or another method under the path"),
            });
            let Some(level) = self.level(root, &written, item.as_ref(), findings) else { return };
            let Some(item) = item else {
                self.close_path(key, &level, &written.at, findings);
                continue;
            };
            for (method, _) in openapi::entries(item.value) {
                match (METHODS.into_iter().find(|it| it == method), item.get(method)) {
                    (Some(method), Some(node)) => self.add_operation(key, method, &item, node, &level, findings),
                    (Some(_), None) => {
                        findings.warn(item.at.key(method), "this operation is empty, so it gets no route; write `{}`")
                    }
                    (None, _) => {
                        if let Some(meant) = closest(method, METHODS) {
                            findings.warn(
                                item.at.key(method),
                                format!("this key is not a method, so it gets no route; did you mean `{meant}`?"),
                            );
                        }
                    }
                }
            }
        }
    }

    /// Returns the options in force on a path or an operation, or `None` if the document's work budget is exhausted.
    fn level(
        &mut self,
        outer: &Level,
        written: &Node,
        resolved: Option<&Node>,
        findings: &mut Findings,
    ) -> Option<Level> {
        let blocks = resolved.into_iter().chain([written]).map(|it| openapi::weight(&it.value[options::KEY]));
        self.document.charge_with_findings(100 + 2 * blocks.sum::<usize>(), findings)?;
        Some(self.levels.through_reference(outer, written, resolved, findings))
    }

    /// Returns the path that `key` matches, including the level's prefix, or `None` if the level gets no route.
    fn prefixed(&self, key: &str, level: &Level) -> Option<String> {
        // A key such as `/jobs#start` tells operations apart in the document, but no client sends the fragment.
        let prefixed = level.prefixed(key.split('#').next().unwrap_or(key))?;
        self.document.charge(2 * prefixed.len())?;
        (!level.is_disabled).then_some(prefixed)
    }

    /// Adds a rule that answers 500 for a path whose operations cannot be read.
    fn close_path(&mut self, key: &str, level: &Level, at: &FieldPath, findings: &mut Findings) {
        let Some(prefixed) = self.prefixed(key, level) else { return };
        if let Some((path, _)) = findings.check(at.clone(), PathMatch::from_openapi(&prefixed, |_| Accepts::Anything)) {
            self.add(Rule::new(self.source, path, Method::Any, Action::Closed), at, findings);
        }
    }

    fn add_operation(
        &mut self,
        key: &'a str,
        method: &'a str,
        item: &Node<'a>,
        written: Node<'a>,
        outer: &Level,
        findings: &mut Findings,
    ) {
        let at = written.at.clone();
        let node = self.document.resolve(written.clone(), findings).and_then(|node| match node.value {
            Value::Object(_) => Some(node),
            _ => findings.invalid(node.at, "this is not a mapping; write `{}` for an operation with no details"),
        });
        let Some(level) = self.level(outer, &written, node.as_ref(), findings) else { return };
        let is_readable = node.is_some();
        let operation = Operation {
            document: self.document,
            item,
            method,
            node: node.unwrap_or(Node { value: &Value::Null, at: at.clone() }),
        };

        let Some(prefixed) = self.prefixed(key, &level) else { return };
        let Some((path, names)) =
            findings.check(item.at.clone(), PathMatch::from_openapi(&prefixed, |name| operation.accepts(name)))
        else {
            return;
        };
        let Some(parsed_method) = findings.check(at.clone(), method.parse()) else { return };

        let is_safe = matches!(method, "get" | "head");
        if !is_safe && level.policy.cache_seconds.is_some_and(|own| Some(own) != outer.policy.cache_seconds) {
            findings.warn(at.clone(), "only GET and HEAD are cached, so `cache` has no effect here");
        }
        let built = (is_readable && !level.is_faulty).then(|| {
            let action = action_of(&operation, &level, &mut self.samples, findings);
            let validation = optional(level.validates.then_some(()), |()| {
                validation::rules(&operation, &path, &names, &mut self.schemas, &self.definitions, findings)
            });
            let cache_seconds = level.policy.cache_seconds.filter(|_| is_safe);
            Some((action?, Policy { validation: validation?, cache_seconds, ..level.policy.clone() }))
        });
        let (action, policy) = built.flatten().unwrap_or((Action::Closed, Policy::default()));
        if !level.is_faulty {
            self.served.insert((key, method));
        }
        let id = operation.node.value["operationId"].as_str().map(Box::from);
        let position = Position::Operation { key: key.into(), path: prefixed.as_str().into(), id };
        let source = Arc::new(Source { position, ..Source::clone(self.source) });
        self.add(Rule::new(&source, path, parsed_method, action).with_policy(policy), &at, findings);
    }

    /// Adds a rule. If two rules match the same requests, neither serves, because either may be the one that has auth.
    fn add(&mut self, rule: Rule, at: &FieldPath, findings: &mut Findings) {
        match self.rules.entry((rule.path.clone(), rule.method.clone())) {
            Entry::Vacant(free) => _ = free.insert(rule),
            Entry::Occupied(mut taken) => {
                let other = match &taken.get().source.position {
                    Position::Operation { key, .. } => key,
                    _ => taken.get().shown_path(),
                };
                let message = format!(
                    "{} {} matches the same requests as the operation under {}; change the path or the prefix of one",
                    rule.method,
                    quoted(rule.shown_path()),
                    quoted(other)
                );
                findings.refuse(Reason::RouteConflict, at.clone(), message);
                taken.insert(taken.get().closed());
            }
        }
    }

    fn publish(&mut self, Published { path, at }: Published, root: &Level, findings: &mut Findings) {
        let body =
            publish::public_form(self.document, |path, method| self.served.contains(&(path, method))).to_string();
        let answer =
            MockAnswer { status: 200, media_type: "application/json".to_owned(), example: String::new(), body };
        let action = if root.is_faulty { Action::Closed } else { Action::Mock(Arc::new(Mock(vec![answer]))) };
        let policy = Policy { cors: root.policy.cors.clone(), ..Policy::default() };
        self.add(Rule::new(self.source, path, Method::get(), action).with_policy(policy), &at, findings);
    }
}

/// Tells whether `paths` is explicitly empty, or the document describes only webhooks, as OpenAPI 3.1 allows.
fn is_without_paths_on_purpose(root: &Value) -> bool {
    root["paths"].is_object()
        || (root["webhooks"].is_object() && !openapi::entries(root).any(|(key, _)| closest(key, ["paths"]).is_some()))
}

fn action_of(operation: &Operation, level: &Level, samples: &mut Samples, findings: &mut Findings) -> Option<Action> {
    match &level.destination {
        Some(Destination::Redirect(redirect)) => Some(Action::Redirect(redirect.clone())),
        _ if level.is_mocked => mock::answers(operation, samples, findings).map(|mock| Action::Mock(Arc::new(mock))),
        Some(Destination::Upstreams { clusters, is_split }) => {
            operation.document.charge(4 * clusters.len())?;
            let forward = action::forward(level.with_older_rewrite(clusters), level.qos, level.websocket);
            Some(Action::Forward(Arc::new(RouteAction {
                auto_host_rewrite: true,
                is_split: *is_split,
                names_cluster_in_response: *is_split,
                ..forward
            })))
        }
        None => findings.invalid(
            operation.node.at.clone(),
            "this operation has no destination; give it, its path or the document an `x-kusk` with `upstream`, \
             `redirect` or `mocking`, or disable it",
        ),
    }
}
