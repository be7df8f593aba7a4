//! Routes the sample requests of one rule through both the old and the new configuration.

use std::collections::{BTreeSet, HashSet};

use super::{
    change::{OTHER_METHOD, RequestChange},
    effect::effect,
};
use crate::inspect::{
    proto::{ExplainRequest, Resource, Rule, role},
    request::Request,
    router::{Router, Trace},
    sample,
    secrecy::shown_match,
};

/// One hostname on one port, as the old and the new configuration serve it.
#[derive(Clone, Copy)]
pub struct ComparedHost<'a> {
    pub routers: [Option<&'a Router<'a>>; 2],
    pub port: u32,
    pub entry: &'a str,
}

/// The sample requests of one rule, for one scheme and one method.
pub struct Probe<'p> {
    pub host: ComparedHost<'p>,
    pub rule: &'p Rule,
    pub is_https: bool,
    pub method: &'p str,
    /// The host's edited rules, if `rule` itself is unchanged. Only the samples that one of them matches are then
    /// compared.
    pub edited: Option<&'p [&'p Rule]>,
}

impl Probe<'_> {
    fn origin(&self) -> String {
        sample::origin(self.is_https, self.host.entry, self.host.port)
    }

    /// Returns one change for each distinct way in which the samples are treated differently.
    pub fn by_samples(&self, has_new_regex: bool, may_lose_a_guard: bool) -> Vec<RequestChange> {
        let (origin, mut asked, mut seen) = (self.origin(), HashSet::new(), Vec::<RequestChange>::new());
        let differs = |it: &RequestChange| it.before != it.after;
        let is_edited_regex = self.edited.is_none() && sample::has_regex(self.rule);
        for variant in 0..sample::FINE_VARIANTS {
            // Narrower rules may take each of the first samples of a regex.
            let needs_more = (has_new_regex && (may_lose_a_guard || !seen.iter().any(differs)))
                || (is_edited_regex && seen.is_empty());
            if variant >= sample::VARIANTS && !needs_more {
                break;
            }
            let example = sample::request(&origin, self.rule, self.method, variant);
            let is_new = asked.insert((example.url.clone(), example.headers.clone()));
            let change = is_new.then(|| self.compare(example)).flatten().filter(|it| !it.opens_a_target());
            seen.extend(change.filter(|new| seen.iter().all(|it| !it.has_effects_of(new))));
        }
        let is_partial = seen.len() > 1 || !seen.iter().any(differs);
        if seen.iter().any(differs) || !has_new_regex {
            seen.retain(differs);
        } else {
            seen.truncate(1);
            seen.retain(|it| it.before.is_some());
        }
        seen.into_iter().map(|it| RequestChange { is_partial, ..it }).collect()
    }

    /// Returns a change for each path that loses a guard because that guard exempts it.
    pub fn by_open_targets(&self) -> impl Iterator<Item = RequestChange> {
        let exempt = self
            .rule
            .policies
            .iter()
            .flat_map(|it| it.guard.iter().flat_map(|it| &it.exempt_paths).chain(&it.open_targets));
        exempt.collect::<BTreeSet<_>>().into_iter().filter_map(|target| {
            let is_prefix =
                target.ends_with('/') && self.rule.policies.iter().all(|it| !it.open_targets.contains(target));
            let example = sample::request("", self.rule, self.method, 0);
            let change = self.compare(ExplainRequest { url: self.origin() + target, ..example })?;
            change
                .opens_a_target()
                .then(|| RequestChange { target: format!("{target}{}", if is_prefix { "*" } else { "" }), ..change })
        })
    }

    /// Returns the changes for the samples of `narrower`, which matches only some of the rule's requests.
    pub fn by_samples_of(&self, narrower: &Rule) -> impl Iterator<Item = RequestChange> {
        let variants = if sample::has_regex(narrower) { sample::VARIANTS } else { 1 };
        (0..variants).filter_map(move |variant| {
            let change = self.compare(sample::request(&self.origin(), narrower, self.method, variant))?;
            let is_listed = change.before != change.after && !change.opens_a_target();
            is_listed.then_some(RequestChange { is_partial: true, ..change })
        })
    }

    /// Routes a request through both configurations. Returns `None` if the request says nothing about this rule.
    fn compare(&self, example: ExplainRequest) -> Option<RequestChange> {
        let Self { host, rule, method, .. } = *self;
        let any_router = host.routers.iter().flatten().next()?;
        let request = Request { port: Some(host.port), ..Request::parse(&example).ok()? };
        if self.edited.is_some_and(|rules| !rules.iter().any(|it| any_router.matches(it, &request))) {
            return None;
        }
        let traces = host.routers.map(|router| router.map(|it| (it, it.trace(&request))));
        // If a narrower rule gets this sample in both configurations, it is compared when that rule is probed.
        let is_relevant = |it: &Rule| {
            it.role == role::PRE_ROUTE
                || (&it.path, &it.headers, &it.queries) == (&rule.path, &rule.headers, &rule.queries)
        };
        traces.iter().flatten().any(|(_, trace)| trace.rule.is_some_and(is_relevant)).then_some(())?;
        let [before, after] = traces.each_ref().map(|it| it.as_ref().and_then(|(router, trace)| effect(router, trace)));
        let example =
            ExplainRequest { method: if method == OTHER_METHOD { "GET" } else { method }.to_owned(), ..example };
        Some(RequestChange {
            methods: vec![method.to_owned()],
            scheme: if self.is_https { "https" } else { "http" },
            host: host.entry.to_owned(),
            port: host.port,
            target: shown_match(rule).target(),
            taken_by: if let [Some((_, old)), Some((router, new))] = &traces { taker(old, router, new) } else { None },
            source: traces[1].as_ref().and_then(|(_, trace)| trace.rule?.source.clone()),
            ..RequestChange::between(before, after, example)
        })
    }
}

/// Returns the route that takes a request from its former route, if that one still matches it in the new configuration.
fn taker(old: &Trace, router: &Router, new: &Trace) -> Option<Resource> {
    let former = old.rule.filter(|it| !it.is_hidden())?.resource.as_ref()?;
    let (old_host, new_host) = (old.host?, new.host?);
    let taker = match new.rule.filter(|it| !it.is_hidden()) {
        Some(rule) => rule.resource.as_ref()?,
        // A narrower host gets all of its requests, even those that none of its rules matches.
        None if new_host.name != old_host.name => {
            new_host.rules.iter().find(|it| it.is_written())?.resource.as_ref()?
        }
        None => return None,
    };
    let former_host = router.host(new.port, &sample::name(&old_host.name)).filter(|it| it.name == old_host.name);
    let mut rules = former_host.into_iter().chain([new_host]).flat_map(|it| &it.rules);
    let is_taken =
        taker != former && rules.any(|it| it.resource.as_ref() == Some(former) && router.matches(it, &new.request));
    is_taken.then(|| taker.clone())
}
