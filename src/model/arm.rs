//! The routes that Envoy is given for the rules of one path. A rule with CORS has more than one.

use std::collections::BTreeSet;

use super::{Action, Condition, Cors, Redirect, Rule, ValueMatch};

pub const METHOD_HEADER: &str = ":method";
pub const AUTHORITY_HEADER: &str = ":authority";
pub const PATH_HEADER: &str = ":path";
pub const ASKED_METHOD_HEADER: &str = "access-control-request-method";
pub const OPTIONS: &str = "OPTIONS";

#[derive(Clone, Debug)]
pub struct HeaderTest {
    pub name: String,
    /// Without one, the header need only be present.
    pub value: Option<ValueMatch>,
    /// A missing header then counts as an empty one.
    pub is_negated: bool,
}

impl HeaderTest {
    pub fn new(name: &str, value: Option<ValueMatch>) -> Self {
        Self { name: name.to_owned(), value, is_negated: false }
    }

    pub fn is(name: &str, value: &str) -> Self {
        Self::new(name, Some(ValueMatch::Exact(value.to_owned())))
    }

    pub fn negated(self) -> Self {
        Self { is_negated: true, ..self }
    }

    /// One for each origin that is allowed.
    pub fn of_origins(cors: &Cors) -> impl Iterator<Item = Self> {
        let exact = cors.origins.iter().map(|origin| (origin != "*").then(|| ValueMatch::Exact(origin.clone())));
        let patterns = cors.origin_patterns.iter().map(|pattern| Some(ValueMatch::Regex(pattern.clone())));
        exact.chain(patterns).map(|value| Self::new("origin", value))
    }
}

/// A route for every path, which comes before a host's own.
pub struct Guard {
    pub tests: Vec<HeaderTest>,
    pub answer: GuardAnswer,
}

#[derive(Clone, Copy)]
pub enum GuardAnswer {
    /// `is_for_any_host` says that `Host` need not be a public name.
    ToHttps {
        is_for_any_host: bool,
    },
    /// The connection was opened for another listener of a Gateway.
    OtherListener,
    /// The connection passed another check than the host's.
    OtherCheck,
    NoCertificate,
    UnusableCheck,
}

impl GuardAnswer {
    pub fn status(self) -> u32 {
        match self {
            Self::ToHttps { .. } => Redirect::TO_HTTPS.status.code(),
            Self::OtherListener | Self::OtherCheck => 421,
            Self::NoCertificate => 403,
            Self::UnusableCheck => 500,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Own,
    /// Lets the policy of the method that a browser asks about answer it.
    Preflight,
    /// As in Kusk, an operation with CORS matches OPTIONS too.
    OtherOptions,
}

pub struct Arm<'a> {
    /// Its place among the rules.
    pub index: usize,
    pub rule: &'a Rule,
    pub purpose: Purpose,
    /// The arm takes every method if this is empty. Its route is named for the first.
    pub methods: Vec<&'a str>,
    pub tests: Vec<HeaderTest>,
}

/// `rules` share a path and are ordered by method.
pub fn arms(rules: &[Rule]) -> Vec<Arm<'_>> {
    let arm = |index, purpose, methods, tests| Arm { index, rule: &rules[index], purpose, methods, tests };
    let with_cors = || rules.iter().enumerate().filter_map(|(index, rule)| Some((index, rule, rule.cors()?)));
    let mut arms = Vec::new();
    for (index, rule, cors) in with_cors() {
        let all = preflights(rule, &methods(rule, rules), cors);
        arms.extend(all.into_iter().map(|tests| arm(index, Purpose::Preflight, vec![OPTIONS], tests)));
    }
    for (index, rule) in rules.iter().enumerate() {
        let conditions = rule.refinement.iter().flat_map(|it| &it.headers).map(|Condition { name, value }| {
            let name = if name.as_str().eq_ignore_ascii_case("host") { AUTHORITY_HEADER } else { name.as_str() };
            HeaderTest::new(name, Some(value.clone()))
        });
        arms.push(arm(index, Purpose::Own, methods(rule, rules), conditions.collect()));
    }
    if !rules.iter().any(|rule| rule.refinement.is_some() || rule.method.name().is_none_or(|it| it == OPTIONS)) {
        let first = with_cors().next();
        arms.extend(
            first.map(|(index, _, cors)| arm(index, Purpose::OtherOptions, vec![OPTIONS], others(cors, rules))),
        );
    }
    arms
}

/// HEAD follows GET unless another rule of the path takes it. In Gateway API, a method must match exactly.
fn methods<'a>(rule: &'a Rule, siblings: &[Rule]) -> Vec<&'a str> {
    let may_lead_head = rule.refinement.is_none() && rule.action != Action::LoginEndpoint && !rule.leaves_head;
    match rule.method.name() {
        Some("GET") if may_lead_head && !siblings.iter().any(|it| it.method.takes_head()) => vec!["GET", "HEAD"],
        own => own.into_iter().collect(),
    }
}

/// A preflight comes without the headers that it asks about.
fn preflights(rule: &Rule, methods: &[&str], cors: &Cors) -> Vec<Vec<HeaderTest>> {
    let asked = match methods {
        [] => None,
        [method] => Some(ValueMatch::Exact((*method).to_owned())),
        several => several.join("|").parse().ok().map(ValueMatch::Regex),
    };
    let tests = vec![HeaderTest::new("origin", None), HeaderTest::new(ASKED_METHOD_HEADER, asked)];
    // A rule that only a header sets apart from others must leave them the origins that it does not allow.
    if rule.refinement.as_ref().is_some_and(|it| !it.headers.is_empty()) {
        HeaderTest::of_origins(cors).map(|origin| tests.iter().cloned().chain([origin]).collect()).collect()
    } else {
        vec![tests]
    }
}

/// Leaves out the preflights that an answer from `cors` would wrongly allow: those about another rule's method, or
/// about one that browsers send even if it is not advertised.
fn others(cors: &Cors, siblings: &[Rule]) -> Vec<HeaderTest> {
    let is_advertised = |method: &&str| cors.methods.iter().any(|it| it.as_str() == *method);
    let unadvertised = ["GET", "HEAD", "POST"].into_iter().filter(|method| !is_advertised(method));
    let excluded: BTreeSet<_> = unadvertised.chain(siblings.iter().map(|rule| rule.method.as_str())).collect();
    excluded.into_iter().map(|method| HeaderTest::is(ASKED_METHOD_HEADER, method).negated()).collect()
}
