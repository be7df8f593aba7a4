//! Builds the rules of an Ingress for one host.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    PortRef, ServiceBackend, ServiceRef, WrittenPath,
    annotations::Annotations,
    backend::{self, Balancing, Protocol},
    canary::Canary,
    guards, headers,
    hosts::{HostPeers, HostSettings},
    paths, redirects, settings,
    table::field,
    values,
};
use crate::{
    api::{Findings, Refusal},
    compile::route::{field_at, source},
    ir::{
        AUTHORITY_HEADER, Action, Applied, ComputedHeader, Conditions, ErrorBackend, HeaderMatch, HeaderMode,
        HeaderModifier, HeaderModifiers, Host, Interpolation, Method, Part, PathMatch, Policy, Position, Redirect,
        RedirectStatus, Rewrite, RouteAction, Rule, SCHEME_HEADER, Setting, Source, StringMatch, Upstream,
        WeightedCluster, credential_table::TABLE_HEADER, not_a_challenge,
    },
};

/// A rule without its path. The cases of one path are tried in order.
#[derive(Clone)]
struct Case {
    conditions: Conditions,
    action: Action,
    policy: Option<Arc<Policy>>,
}

impl Case {
    fn new(headers: Vec<HeaderMatch>, action: Action, policy: Option<Arc<Policy>>) -> Self {
        Self { conditions: Conditions { headers, ..Conditions::default() }, action, policy }
    }

    fn redirecting(headers: Vec<HeaderMatch>, redirect: Redirect) -> Self {
        Self::new(headers, Action::Redirect(redirect.into()), None)
    }

    fn before_guards(mut self) -> Self {
        self.conditions.skips_guards = true;
        self
    }
}

pub struct HostRules<'a, 'b> {
    annotations: &'a mut Annotations<'b>,
    host: &'a Host,
    settings: &'a HostSettings,
    peers: Option<&'a HostPeers>,
    /// These are the faults of single paths, which leave the other paths as they are.
    findings: &'a mut Findings,
    to_https: Option<Redirect>,
    /// This is built for the first path that has a backend.
    policy: Option<Arc<Policy>>,
    taken: BTreeSet<PathMatch>,
    pub rules: Vec<Rule>,
}

impl<'a, 'b> HostRules<'a, 'b> {
    pub fn new(
        annotations: &'a mut Annotations<'b>,
        host: &'a Host,
        settings: &'a HostSettings,
        peers: Option<&'a HostPeers>,
        findings: &'a mut Findings,
    ) -> Self {
        let to_https = redirects::to_https(annotations, settings.has_tls);
        Self {
            annotations,
            host,
            settings,
            peers,
            findings,
            to_https,
            policy: None,
            taken: BTreeSet::new(),
            rules: Vec::new(),
        }
    }

    /// Adds the rules of one path, unless the Ingress has that path already, and tells whether it added them.
    fn push(&mut self, source: &Arc<Source>, path: PathMatch, cases: &[Case], yields: bool) -> bool {
        // Envoy's wildcard covers any number of labels, and that of an Ingress covers one.
        let domain = self.host.as_str().strip_prefix("*.").filter(|_| source.position != Position::DefaultBackend);
        let one_label =
            domain.and_then(|it| format!(r"(?i)[^.]+\.{}\.?(?::.*)?", regex_syntax::escape(it)).parse().ok());
        let one_label = one_label.map(|it| HeaderMatch::new(AUTHORITY_HEADER, Some(StringMatch::Regex(it))));
        let is_new = self.taken.insert(path.clone());
        for Case { mut conditions, action, policy } in cases.iter().filter(|_| is_new).cloned() {
            conditions.headers.extend(one_label.clone());
            conditions.yields = yields;
            let conditions = (conditions != Conditions::default()).then(|| Arc::new(conditions));
            self.rules.push(Rule { conditions, policy, ..Rule::new(source, path.clone(), Method::Any, action) });
        }
        is_new
    }

    fn source_of(&self, annotation: &'static str) -> Arc<Source> {
        source(&self.annotations.ingress.rank.key, Position::Annotation(annotation))
    }

    pub fn add_app_root(&mut self) {
        if let Some(redirect) = redirects::to_app_root(self.annotations) {
            let case = Case::redirecting(Vec::new(), redirect).before_guards();
            self.push(&self.source_of("app-root"), PathMatch::Exact("/".into()), &[case], true);
        }
    }

    pub fn add_redirect_to(&mut self, other: &Host) {
        let case = Case::redirecting(Vec::new(), redirects::to_host(self.annotations, other)).before_guards();
        self.push(&self.source_of("from-to-www-redirect"), PathMatch::everything(), &[case], true);
    }

    pub fn add_path(&mut self, path: &WrittenPath, yields: bool) {
        let (at, is_of_nginx) = (field_at(&path.source.position), self.annotations.is_of_nginx);
        let is_regex = self.settings.uses_regex && !paths::is_challenge(&path.text);
        let is_own_regex = self.annotations.is_on("use-regex") || self.annotations.has("rewrite-target");
        let matches = if is_regex {
            paths::regexes(path, is_own_regex)
        } else {
            paths::literal(path, is_of_nginx).map(|it| vec![it])
        };
        let closed = [Case::new(Vec::new(), Action::Closed, None)];
        let Some(matches) = self.findings.check(at.key("path"), matches) else {
            // The path's requests must not fall to a broader rule, which may lack its guards.
            let is_guarded =
                !guards::read(self.annotations, self.host, self.settings.client_check.as_deref()).is_empty();
            self.push(&path.source, paths::literal_start(&path.text, is_regex && is_guarded), &closed, true);
            return;
        };
        if !is_regex && path.text.contains(['*', '(']) {
            self.findings.warn(
                at.key("path"),
                "this path is plain text; add the annotation `use-regex` if it is meant as a regex",
            );
        }
        let cases = self.cases(path, is_regex).unwrap_or_else(|refusal| {
            self.findings.refusals.extend(refusal.map(|it| it.at(at.clone())));
            closed.into()
        });
        let added = matches.into_iter().filter(|it| self.push(&path.source, it.clone(), &cases, yields)).count();
        if added == 0 && path.source.position != Position::DefaultBackend {
            self.findings.warn_of_unreachable_rule(
                at,
                "an earlier path of this Ingress, or its `app-root`, gets all these requests; remove one of the two"
                    .to_owned(),
            );
        }
        let slash = redirects::to_trailing_slash(&path.text).filter(|_| is_of_nginx && !is_regex);
        if let Some((bare, redirect)) = slash.filter(|_| cases.iter().any(|it| matches!(it.action, Action::Forward(_))))
        {
            self.push(&path.source, bare, &[Case::redirecting(Vec::new(), redirect).before_guards()], true);
        }
    }

    /// The error is `None` if the fault has been reported already.
    fn cases(&mut self, path: &WrittenPath, is_regex: bool) -> Result<Vec<Case>, Option<Refusal>> {
        let written = path.backend.as_ref().ok_or(None)?;
        if paths::is_challenge(&path.text) {
            let upstream = Upstream::from(self.annotations.surroundings.service(written)?.backend());
            return Ok(vec![Case::new(Vec::new(), forwarding(upstream.into()), None)]);
        }
        let (host, mut rewrite) = (self.host, None);
        let redirect = redirects::written(self.annotations, host).or_else(|| {
            let target = self.annotations.get("rewrite-target", |target| {
                match redirects::of_rewrite(&path.text, target, host) {
                    _ if *target == *path.text => Ok(None),
                    Some(redirect) => redirect.map(Some),
                    None => paths::rewrite(&path.text, target).map(|it| rewrite.replace(Arc::new(it))).map(|_| None),
                }
            });
            target.flatten()
        });
        // nginx answers with these before it checks anything.
        if let Some(redirect) = redirect {
            return Ok(vec![Case::redirecting(Vec::new(), redirect)]);
        }
        let service = self.annotations.surroundings.service(written)?;
        let mut cases = Vec::from_iter(self.to_https.clone().map(|it| {
            Case::redirecting(vec![HeaderMatch::exact(SCHEME_HEADER, "http"), not_a_challenge()], it).before_guards()
        }));
        if let Some(page) = self.settings.client_check.as_ref().and_then(|it| it.error_page.as_ref()) {
            // Envoy sets this header only for a client whose certificate it has verified.
            let is_verified = HeaderMatch::new("x-forwarded-client-cert", ".+".parse().ok().map(StringMatch::Regex));
            cases.push(Case::redirecting(
                vec![is_verified.negated()],
                redirects::to(page.on(host), RedirectStatus::Found),
            ));
        }
        let policy = self.policy();
        let protocol = Protocol::read(self.annotations);
        let over_https = (protocol == Protocol::OfRequest)
            .then(|| (Some(HeaderMatch::exact(SCHEME_HEADER, "https")), Protocol::Https));
        for (scheme, protocol) in over_https.into_iter().chain([(None, protocol)]) {
            for (condition, action) in self.actions(path, is_regex, &service, protocol, rewrite.as_ref()) {
                cases.push(Case::new(
                    scheme.iter().cloned().chain(condition).collect(),
                    Action::Forward(action.into()),
                    policy.clone(),
                ));
            }
        }
        Ok(cases)
    }

    /// Returns the actions of a path that forwards. Each but the last has the condition by which a canary picks it.
    fn actions(
        &mut self,
        path: &WrittenPath,
        is_regex: bool,
        service: &ServiceBackend,
        protocol: Protocol,
        rewrite: Option<&Arc<Rewrite>>,
    ) -> Vec<(Option<HeaderMatch>, RouteAction)> {
        let key = &self.annotations.ingress.rank.key;
        let mut canaries = self.peers.into_iter().flat_map(|it| it.canaries_beside(key));
        let canary: Option<(&Canary, _)> = canaries.find_map(|(_, it)| Some((it, it.backends.get(&path.text)?)));
        let balancing = Balancing::read(self.annotations);
        let cluster = |upstream: Upstream| WeightedCluster { rewrite: rewrite.cloned(), ..upstream.into() };
        let mut own = cluster(backend::upstream(self.annotations, service, protocol, &balancing));
        if let Some(other) = self.default_backend().filter(|_| !self.annotations.surroundings.has_endpoints(service)) {
            let request = HeaderModifier {
                set: Vec::from_iter("x-code".parse().map(|it| (it, "503".to_owned()))),
                ..Default::default()
            };
            own = WeightedCluster {
                headers: HeaderModifiers { request, ..Default::default() }.if_any(),
                ..cluster(other.backend().into())
            };
        }
        let (cookie_path, is_legacy) =
            (if is_regex { "/" } else { &path.text }, canary.is_some_and(|(it, _)| it.ignores_sessions));
        let common = RouteAction {
            is_grpc: protocol.is_grpc(),
            mirrors: backend::mirror(self.annotations, self.host).into_iter().collect(),
            session: backend::session(self.annotations, cookie_path, self.to_https.is_some(), is_legacy).map(Arc::new),
            hash_keys: balancing
                .hash_keys
                .iter()
                .chain(canary.iter().flat_map(|(it, _)| &it.balancing.hash_keys))
                .cloned()
                .collect(),
            ..RouteAction::default()
        };
        let to = |clusters: &[WeightedCluster]| RouteAction {
            clusters: clusters.into(),
            is_split: clusters.len() > 1,
            ..common.clone()
        };
        let Some((canary, its_service)) = canary else { return vec![(None, to(&[own]))] };
        let other = cluster(backend::upstream(self.annotations, its_service, protocol, &canary.balancing));
        let chosen = |is_canary: bool| to(std::slice::from_ref(if is_canary { &other } else { &own }));
        let shares = [(&own, canary.total - canary.weight), (&other, canary.weight)]
            .into_iter()
            .filter(|(_, weight)| *weight > 0);
        let shares: Vec<_> = shares.map(|(it, weight)| WeightedCluster { weight, ..it.clone() }).collect();
        let overrides =
            canary.overrides.iter().map(|(condition, is_canary)| (Some(condition.clone()), chosen(*is_canary)));
        overrides.chain([(None, to(&shares))]).collect()
    }

    /// ingress-nginx serves an Ingress whose `default-backend` is missing, so that is only a warning.
    fn default_backend(&mut self) -> Option<ServiceBackend> {
        let namespace = self.annotations.ingress.namespace();
        let name = self
            .annotations
            .get("default-backend", |it| values::object_name(&format!("{namespace}/{it}"), namespace))?;
        let found = self.annotations.surroundings.service(&ServiceRef { name, port: PortRef::First });
        found.map_err(|refusal| self.annotations.warn(field("default-backend"), refusal.message)).ok()
    }

    fn policy(&mut self) -> Option<Arc<Policy>> {
        if self.policy.is_none() {
            let guards = guards::read(self.annotations, self.host, self.settings.client_check.as_deref());
            let mut headers = headers::read(self.annotations, self.host, self.settings, self.to_https.is_some());
            let mut settings = settings::read(self.annotations, self.host);
            settings.extend(self.add_error_backend(&headers.response));
            if self.annotations.has("default-backend") {
                headers.request.computed.extend(self.error_headers());
            }
            self.policy = Some(Arc::new(Policy {
                guards,
                headers: headers.if_any(),
                settings: settings.into(),
                ..Policy::default()
            }));
        }
        self.policy.clone().filter(|it| **it != Policy::default())
    }

    /// Returns the headers from which a default backend builds its page.
    fn error_headers(&self) -> impl Iterator<Item = ComputedHeader> + use<> {
        let name = &self.annotations.ingress.rank.key.name;
        let values = [
            ("x-format", Interpolation("accept".parse().map(Part::Header).into_iter().collect())),
            ("x-namespace", Interpolation::text(&*name.namespace)),
            ("x-ingress-name", Interpolation::text(&*name.name)),
        ];
        values.into_iter().filter_map(|(name, value)| headers::by_default(name, value, HeaderMode::Set))
    }

    /// Adds the rule that gets a request again after an error, and returns the setting that sends it there.
    fn add_error_backend(&mut self, response: &HeaderModifier) -> Option<Applied<Setting>> {
        const NAME: &str = "custom-http-errors";
        let status = |it: &str| Ok(u16::try_from(values::number(300..=599)(it)?).unwrap_or(u16::MAX));
        let statuses = self.annotations.get(NAME, |it| values::list(it, values::MAX_ENTRIES, status))?;
        let ingress = self.annotations.ingress;
        let of_spec = ingress.default_backend.as_ref().and_then(|it| it.backend.as_ref());
        let Some(service) = self.default_backend().or_else(|| self.annotations.surroundings.service(of_spec?).ok())
        else {
            let message = "this annotation has no effect without a Service for the pages; add `default-backend`, or use a RoutePolicy's `errorPages`";
            self.annotations.warn(field(NAME), message.to_owned());
            return None;
        };
        let path = format!("/.fleetgate/error/{}", ingress.rank.key.name);
        // A request that a guard has refused still has what the route would have removed.
        let remove = [ErrorBackend::HEADER, TABLE_HEADER, "authorization"]
            .into_iter()
            .filter_map(|it| it.parse().ok())
            .collect();
        let request = HeaderModifier { remove, computed: self.error_headers().collect(), ..Default::default() };
        let headers = HeaderModifiers { request, response: response.clone(), host: None };
        let cluster = WeightedCluster {
            rewrite: Some(paths::rewrite("/", "/").ok()?.into()),
            ..Upstream::from(service.backend()).into()
        };
        let policy = Policy { headers: headers.if_any(), ..Policy::default() };
        let case =
            Case::new(vec![HeaderMatch::new(ErrorBackend::HEADER, None)], forwarding(cluster), Some(policy.into()));
        self.push(&self.source_of(NAME), PathMatch::Exact(path.as_str().into()), &[case], true);
        let is_only_for_local_replies = self.annotations.is_on("disable-proxy-intercept-errors");
        let backend = ErrorBackend {
            statuses,
            host: Some(self.host.clone()).filter(|it| !it.is_wildcard()),
            path,
            is_only_for_local_replies,
        };
        Some(Applied { source: self.annotations.source(NAME), setting: Setting::ErrorBackend(backend).into() })
    }
}

fn forwarding(cluster: WeightedCluster) -> Action {
    Action::Forward(Arc::new(RouteAction { clusters: [cluster].into(), ..RouteAction::default() }))
}
