//! The `x-kusk` options that are in force at each level of a document: the root, a path and an operation.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    api::{
        FieldPath, FieldValidation, Findings, Key, Lenient, Reason, decode,
        options::{self as written, KEY, Options, Unit},
        route::Qos,
    },
    common::text::quoted,
    compile::{
        kusk::{action, auth, rewrite::rewrite, upstream},
        route,
    },
    ir::{
        Check, CountedBy, Guard, Host, PathMatch, Policy, Rate, RateLimit, RateLimitScope, Redirect, Rewrite,
        WeightedCluster,
    },
    openapi::{self, METHODS, Node, publish::is_options},
};

const DEFAULT_CACHE_SECONDS: u32 = 60;

#[derive(Clone)]
pub enum Destination {
    Upstreams { clusters: Arc<[WeightedCluster]>, is_split: bool },
    Redirect(Arc<Redirect>),
}

#[derive(Clone, Default)]
pub struct Level {
    /// An option at this level or an enclosing one is invalid, and it may have been meant for every operation below.
    pub is_faulty: bool,
    prefix: Arc<str>,
    /// The prefix is invalid, so the path gets no rule at all. A rule that answered 500 on the path without its prefix
    /// could capture requests that are meant for other routes.
    has_unreadable_prefix: bool,
    pub is_disabled: bool,
    pub destination: Option<Destination>,
    /// This holds the legacy `path.rewrite`, and whether it was set at a deeper level than the upstreams, in which case
    /// it overrides their own `rewrite`.
    older_rewrite: Option<(Arc<Rewrite>, bool)>,
    pub is_mocked: bool,
    pub validates: bool,
    pub websocket: bool,
    pub qos: Qos,
    pub policy: Policy,
}

impl Level {
    pub fn prefixed(&self, path: &str) -> Option<String> {
        (!self.has_unreadable_prefix)
            .then(|| format!("{}/{}", self.prefix.trim_end_matches('/'), path.trim_start_matches('/')))
    }

    pub fn with_older_rewrite(&self, clusters: &Arc<[WeightedCluster]>) -> Arc<[WeightedCluster]> {
        let Some((rewrite, is_nearer)) = &self.older_rewrite else { return clusters.clone() };
        let own = |cluster: &WeightedCluster| cluster.rewrite.clone().filter(|_| !is_nearer);
        clusters.iter().map(|it| WeightedCluster { rewrite: own(it).or(Some(rewrite.clone())), ..it.clone() }).collect()
    }
}

/// The path at which the OpenAPI document itself is served.
pub struct Published {
    pub path: PathMatch,
    pub at: FieldPath,
}

pub struct Levels<'a> {
    owner: &'a Key,
    pub auth_digest: u64,
}

impl<'a> Levels<'a> {
    pub fn new(owner: &'a Key) -> Self {
        Self { owner, auth_digest: 0 }
    }

    pub fn root(&mut self, document: &Node, findings: &mut Findings) -> (Level, BTreeSet<Host>, Option<Published>) {
        let mut own = Findings::default();
        let (options, at) = read(document, &mut own);
        let hosts = route::hosts(&options.hosts, at.key("hosts"), &mut own);
        let published = either(&options.public_api_path, &options.openapi_path, &at.key("openapi-path"), &mut own);
        let published = published.filter(|path| !path.is_empty()).and_then(|path| {
            let (path, at) = (format!("/{}", path.trim_start_matches('/')), at.key("public_api_path"));
            own.check(at.clone(), PathMatch::literal(&path))
                .map(|_| Published { path: PathMatch::Exact(path.into()), at })
        });
        if options.security.get().is_some_and(|security| security.crunch.is_some()) {
            own.warn(
                at.key("security").key("42crunch"),
                "the document is not sent to 42Crunch; audit it in your pipeline",
            );
        }
        let mut level = self.apply_options(&Level::default(), &options, &at, &mut own);
        if let Some(Destination::Upstreams { clusters, is_split: true }) = &level.destination {
            let total: u32 = clusters.iter().map(|cluster| cluster.weight).sum();
            if total != 100 {
                own.invalid::<()>(at.key("upstreams"), format!("the weights total {total}; make them total 100"));
            }
        }
        let harmless = ["hosts", "public_api_path", "openapi-path", "security"].map(|field| at.key(field));
        level.is_faulty = own.refusals.iter().any(|it| !harmless.iter().any(|field| it.field.starts_with(field)));
        findings.extend(own);
        (level, hosts, published)
    }

    /// Returns the level of a path or an operation that may be a `$ref`. Options that are written next to the `$ref`
    /// override those of its target.
    pub fn through_reference(
        &mut self,
        outer: &Level,
        written: &Node,
        resolved: Option<&Node>,
        findings: &mut Findings,
    ) -> Level {
        let referred =
            resolved.filter(|it| !std::ptr::eq(it.value, written.value)).map(|it| self.inner(outer, it, findings));
        self.inner(referred.as_ref().unwrap_or(outer), written, findings)
    }

    fn inner(&mut self, outer: &Level, holder: &Node, findings: &mut Findings) -> Level {
        let mut own = Findings::default();
        let (options, at) = read(holder, &mut own);
        if options.hosts.get().is_some() {
            own.invalid::<()>(
                at.key("hosts"),
                "hosts are the same for the whole API; move this field to the root's `x-kusk`",
            );
        }
        let is_published = options.public_api_path.get().or(options.openapi_path.get()).is_some();
        if is_published || options.security.get().is_some() {
            own.warn(at.clone(), "`public_api_path` and `security` have an effect only in the root's `x-kusk`");
        }
        let mut level = self.apply_options(outer, &options, &at, &mut own);
        level.is_faulty |= own.is_refused();
        findings.extend(own);
        level
    }

    /// Applies one level's options on top of `outer`. `findings` must hold the findings of this level only.
    fn apply_options(&mut self, outer: &Level, options: &Options, at: &FieldPath, findings: &mut Findings) -> Level {
        let mut level = outer.clone();
        apply_path(&mut level, options, at, findings);
        if let Some(is_disabled) = either(&options.disabled, &options.hidden, &at.key("hidden"), findings) {
            level.is_disabled = *is_disabled;
        }
        if let Some(destination) = destination(options, at, findings) {
            level.destination = Some(destination);
            level.older_rewrite.iter_mut().for_each(|(_, is_nearer)| *is_nearer = false);
        }
        if let Some(qos) = options.qos.get() {
            level.qos = Qos {
                retries: if qos.retries > 0 { qos.retries } else { outer.qos.retries },
                request_timeout: if qos.request_timeout > 0 { qos.request_timeout } else { outer.qos.request_timeout },
                idle_timeout: if qos.idle_timeout > 0 { qos.idle_timeout } else { outer.qos.idle_timeout },
            };
        }
        level.websocket = options.websocket.0.unwrap_or(outer.websocket);
        if let Some(mocking) = options.mocking.get() {
            level.is_mocked = is_on(mocking.enabled, at.key("mocking"), "enabled", findings);
        }
        if let Some(validation) = options.validation.get() {
            let enabled = validation.request.as_ref().and_then(|it| it.enabled);
            level.validates = is_on(enabled, at.key("validation"), "request.enabled", findings);
        }
        self.apply_policy(&mut level.policy, options, at, findings);
        level
    }

    fn apply_policy(&mut self, policy: &mut Policy, options: &Options, at: &FieldPath, findings: &mut Findings) {
        if let Some(cors) = options.cors.get() {
            policy.cors = action::cors(cors, &at.key("cors"), findings).map(Arc::new);
        }
        if let Some(limit) = options.rate_limit.get() {
            let limit = rate_limit(limit, self.owner, &at.key("rate_limit"), findings).map(Check::RateLimit);
            let auth = policy.guards.iter().filter(|it| it.is_auth()).cloned();
            policy.guards = limit.map(Guard::from).into_iter().chain(auth).collect();
        }
        if let Some(cache) = options.cache.get() {
            let is_on = is_on(cache.enabled, at.key("cache"), "enabled", findings);
            policy.cache_seconds = is_on.then(|| cache.max_age.unwrap_or(DEFAULT_CACHE_SECONDS));
        }
        if let Some(written) = options.auth.get() {
            self.auth_digest = self.auth_digest.wrapping_add(auth::digest(written, at));
            let auth = auth::compile(written, self.owner, &at.key("auth"), findings).unwrap_or_default();
            policy.guards = policy.guards.iter().filter(|it| !it.is_auth()).chain(&*auth).cloned().collect();
        }
    }
}

/// Returns the `x-kusk` options of `holder` and their field path. Misspelt or misplaced options are refused, since they
/// may contain `auth`.
fn read(holder: &Node, findings: &mut Findings) -> (Options, FieldPath) {
    let mut block = holder.get(KEY);
    for (key, value) in openapi::entries(holder.value).filter(|(key, _)| *key != KEY) {
        let mut refuse = |at, message: String| findings.refuse(Reason::Invalid, at, message);
        let is_a_level = METHODS.contains(&key.as_str()) || key.starts_with("x-");
        if is_options(key) {
            refuse(holder.at.key(key), format!("unknown field {}; did you mean `{KEY}`?", quoted(key)));
            block = block.or(holder.get(key));
        } else if key == "auth" {
            refuse(holder.at.key(key), format!("this field has no effect here; indent it under `{KEY}`"));
        } else if !is_a_level && value.get(KEY).is_some() {
            let message = "`x-kusk` is not read here; move it to the root, a path or an operation";
            refuse(holder.at.key(key).key(KEY), message.to_owned());
        } else if written::TYPICAL_FIELDS.contains(&key.as_str()) {
            findings.warn(holder.at.key(key), format!("this field has no effect here; indent it under `{KEY}`"));
        }
    }
    match block {
        Some(block) => (
            decode(block.value, block.at.clone(), FieldValidation::RefuseIgnoringCase, findings).unwrap_or_default(),
            block.at,
        ),
        None => (Options::default(), holder.at.key(KEY)),
    }
}

/// Returns a field that has a current and an older spelling, and refuses it if they disagree. `at` is the path of the
/// older spelling.
fn either<'a, T: PartialEq>(
    current: &'a Lenient<T>,
    older: &'a Lenient<T>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<&'a T> {
    match (current.get(), older.get()) {
        (Some(current), Some(older)) if current != older => {
            findings.invalid(at.clone(), "this older spelling contradicts the current one; remove it")
        }
        (current, older) => current.or(older),
    }
}

fn is_on(enabled: Option<bool>, at: FieldPath, field: &str, findings: &mut Findings) -> bool {
    if enabled.is_none() {
        findings.warn(at, format!("this option is off, since `{field}` is missing; add it"));
    }
    enabled == Some(true)
}

fn apply_path(level: &mut Level, options: &Options, at: &FieldPath, findings: &mut Findings) {
    let at = at.key("path");
    let faults = || findings.refusals.iter().flat_map(|it| it.meant.iter().chain([&it.field]));
    let is_unreadable = match options.path.get() {
        Some(path) => path.prefix.is_none() && faults().any(|field| *field == at.key("prefix")),
        None => faults().any(|field| field.starts_with(&at)),
    };
    level.has_unreadable_prefix |= is_unreadable;
    let Some(path) = options.path.get() else { return };
    if let Some(prefix) = path.prefix.as_deref().filter(|prefix| !prefix.is_empty()) {
        (level.prefix, level.has_unreadable_prefix) = (prefix.into(), !prefix.starts_with('/'));
        if level.has_unreadable_prefix {
            findings.invalid::<()>(
                at.key("prefix"),
                format!("{} does not start with `/`; add a leading `/`", quoted(prefix)),
            );
        }
    }
    if let Some(rewrite) = rewrite(path.rewrite.as_ref(), &at.key("rewrite"), findings).flatten() {
        level.older_rewrite = Some((Arc::new(rewrite), true));
    }
}

/// Returns `None` if the level sets no destination of its own, or an invalid one.
fn destination(options: &Options, at: &FieldPath, findings: &mut Findings) -> Option<Destination> {
    let clusters = match (options.upstream.get(), options.upstreams.get(), options.redirect.get()) {
        (None, None, None) => return None,
        (None, None, Some(redirect)) => {
            return action::redirect(redirect, &at.key("redirect"), findings)
                .map(|it| Destination::Redirect(Arc::new(it)));
        }
        (Some(lone), None, None) => vec![upstream::lone_cluster(lone, &at.key("upstream"), findings)?],
        (None, Some(split), None) => upstream::weighted_clusters(split, &at.key("upstreams"), findings)?,
        _ => {
            return findings.invalid(at.clone(), "`upstream`, `upstreams` and `redirect` exclude each other; keep one");
        }
    };
    Some(Destination::Upstreams { clusters: clusters.into(), is_split: options.upstreams.get().is_some() })
}

fn rate_limit(written: &written::RateLimit, owner: &Key, at: &FieldPath, findings: &mut Findings) -> Option<RateLimit> {
    if written.requests_per_unit == 0 {
        return findings.invalid(
            at.key("requests_per_unit"),
            "a limit of 0 would reject every request; use 1 or more, or `disabled`",
        );
    }
    let status = if written.response_code == 0 { 429 } else { written.response_code };
    if !RateLimit::allows_status(status) {
        return findings.invalid(
            at.key("response_code"),
            format!("{status} is not a standard error status; use one such as 429 or 503"),
        );
    }
    let period = Duration::from_secs(match written.unit {
        Unit::Second => 1,
        Unit::Minute => 60,
        Unit::Hour => 3600,
    });
    Some(RateLimit {
        rate: Rate { owner: owner.to_string().into(), requests: written.requests_per_unit, period, status, burst: 0 },
        by: if written.per_connection { CountedBy::Connection } else { CountedBy::Operation },
        scope: RateLimitScope::Envoy,
    })
}
