//! Compiles RoutePolicies and BackendPolicies.

mod backend;
mod guards;
mod oidc;
mod pages;
mod rate_limits;
mod settings;
mod targets;
mod urls;

use std::sync::Arc;

use serde_json::Value;

pub use self::{
    guards::WrittenGuard,
    oidc::Discovered,
    pages::ConfigMapPage,
    targets::{Target, source_of},
};
use super::gateway::spec_of;
use crate::{
    api::{
        FieldPath, Findings, Key, Object, Rank, Reason, Refusal,
        policy::{RoutePolicySpec, backend::BackendPolicySpec},
    },
    ir::{Applied, BackendSetting, Setting},
};

const GUARD_FIELDS: [&str; 7] = ["ipFilter", "basicAuth", "apiKey", "jwt", "oidc", "forwardAuth", "rateLimits"];
const SETTING_FIELDS: [&str; 10] = [
    "timeouts",
    "retry",
    "maxRequestBody",
    "compression",
    "cors",
    "requestHeaders",
    "responseHeaders",
    "errorPages",
    "respond",
    "fault",
];

/// A policy of either kind. It holds the parts that could be built, and its findings tell what could not.
#[derive(Clone)]
pub struct Policy {
    pub rank: Rank,
    pub targets: Vec<Target>,
    pub guards: Vec<WrittenGuard>,
    pub settings: Vec<Applied<Setting>>,
    /// These settings are complete once their ConfigMaps have been read.
    pub pages: Vec<ConfigMapPage>,
    pub backend_settings: Vec<Applied<BackendSetting>>,
    /// The author asked for a guard that cannot be built, or may have.
    pub lacks_guard: bool,
    /// The author asked for an `ipFilter`, or may have. No other guard concerns a layer 4 route.
    pub guards_addresses: bool,
    pub findings: Findings,
}

impl Policy {
    fn new(object: &Object, targets: Vec<Target>, findings: Findings) -> Self {
        Self {
            rank: object.rank.clone(),
            targets,
            guards: Vec::new(),
            settings: Vec::new(),
            pages: Vec::new(),
            backend_settings: Vec::new(),
            lacks_guard: false,
            guards_addresses: false,
            findings,
        }
    }

    /// Merges a differing definition of the same policy. If either has a guard, the targets of both answer 500.
    pub(super) fn close_with(&mut self, duplicate: Self) {
        self.lacks_guard |= duplicate.lacks_guard || !(self.guards.is_empty() && duplicate.guards.is_empty());
        self.guards_addresses |= duplicate.guards_addresses;
        let is_new = |target: &Target| !self.targets.iter().any(|it| it.is_same_as(target));
        self.targets.extend(duplicate.targets.into_iter().filter(is_new).collect::<Vec<_>>());
    }
}

fn applied<T>(settings: Vec<T>, key: &Key) -> Vec<Applied<T>> {
    settings.into_iter().map(|it| Applied { source: source_of(key), setting: Arc::new(it) }).collect()
}

pub(super) fn route_policy(object: &Object, spec: &RoutePolicySpec) -> Policy {
    let (key, mut findings, written) = (object.key(), object.findings.clone(), spec_of(object));
    refuse_empty_blocks(&written, &mut findings);
    let mut targets = targets::compile(key, &spec.target_refs, &mut findings);
    let malformed = targets::malformed(key, &written, &targets);
    let guards = guards::compile(key, spec, &mut findings);
    let (settings, pages) = settings::compile(key, spec, &mut findings);

    let wants_guard = GUARD_FIELDS.iter().any(|it| written.get(it).is_some());
    let lacks_guard = (wants_guard && !malformed.is_empty())
        || findings.refusals.iter().any(|it| may_concern_a_guard(it, wants_guard));
    targets.extend(malformed);
    let is_other_field = |it: &Refusal| is_within(it, &GUARD_FIELDS[1..]) || !may_concern_a_guard(it, false);
    let guards_addresses = written.get("ipFilter").is_some() || !findings.refusals.iter().all(is_other_field);
    let settings = applied(settings, key);
    Policy { guards, settings, pages, lacks_guard, guards_addresses, ..Policy::new(object, targets, findings) }
}

/// Refuses the guards, and the restrictions of a guard, that have no value. That happens when their last line has been
/// commented out or is indented too little.
fn refuse_empty_blocks(spec: &Value, findings: &mut Findings) {
    let at = FieldPath::from("spec");
    let providers = spec["jwt"]["providers"].as_array().into_iter().flatten().enumerate();
    let providers =
        providers.map(|(index, it)| (it, at.key("jwt").key("providers").index(index), &["issuer", "audiences"][..]));
    let blocks = [
        (spec, at.clone(), &GUARD_FIELDS[..]),
        (&spec["ipFilter"], at.key("ipFilter"), &["allow"]),
        (&spec["jwt"], at.key("jwt"), &["requireClaims"]),
    ];
    for (block, at, fields) in blocks.into_iter().chain(providers) {
        for field in fields.iter().filter(|it| block.get(it).is_some_and(Value::is_null)) {
            findings.invalid::<()>(
                at.key(field),
                "this field is empty, so it protects nothing; indent its value under it, or remove it",
            );
        }
    }
}

fn is_within(refusal: &Refusal, fields: &[&str]) -> bool {
    let field = refusal.meant.as_ref().unwrap_or(&refusal.field);
    fields.iter().any(|it| field.starts_with(&FieldPath::from("spec").key(it)))
}

/// Tells whether a guard may be missing because of this refusal. A guard that is indented too far is an unknown field
/// of the setting above it.
fn may_concern_a_guard(refusal: &Refusal, wants_guard: bool) -> bool {
    let is_misplaced_guard = refusal.is_unknown_field && refusal.field.has_key(&GUARD_FIELDS);
    if is_within(refusal, &SETTING_FIELDS) || is_within(refusal, &["targetRefs"]) {
        return is_misplaced_guard;
    }
    let is_about_the_policy_itself = refusal.reason == Reason::DuplicateResource
        || is_within(refusal, &["exemptPaths"])
        || (refusal.field.starts_with(&"metadata".into()) && !refusal.is_unknown_field);
    wants_guard || !is_about_the_policy_itself
}

pub(super) fn backend_policy(object: &Object, spec: &BackendPolicySpec) -> Policy {
    let (key, mut findings) = (object.key(), object.findings.clone());
    let targets = targets::compile(key, &spec.target_refs, &mut findings);
    if targets.is_empty() && !findings.is_refused() {
        findings.invalid::<()>("spec.targetRefs", "this field is required; list at least one `{kind, name}`");
    }
    let backend_settings = applied(backend::compile(spec, &mut findings), key);
    Policy { backend_settings, ..Policy::new(object, targets, findings) }
}
