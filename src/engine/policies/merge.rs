//! Merges the guards and the settings of policies into one rule. What the rule itself says takes precedence.

use std::{collections::BTreeSet, sync::Arc};

use crate::ir::{
    Action, Applied, Failures, Guard, HeaderChange, HeaderModifier, HeaderModifiers, Policy, Retry, RetryOn,
    RouteAction, Rule, Setting, Token,
};

const DEFAULT_ATTEMPTS: u8 = 2;

/// `guards` has those of the broadest level first, and `settings` has one value for each field.
pub fn merge(rule: &Rule, guards: &[Guard], settings: &[Applied<Setting>]) -> Rule {
    let mut policy = rule.policy.as_deref().cloned().unwrap_or_default();
    let settings = &between_own(rule, settings);
    let mut all_guards: Vec<_> = guards.iter().chain(rule.guards()).cloned().collect();
    all_guards.sort_by_key(Guard::stage);
    policy.guards = all_guards.into();

    let responds = |it: &Applied<Setting>| matches!(*it.setting, Setting::Respond(..));
    let forward = rule.route_action().filter(|_| !settings.iter().any(responds));
    policy.settings = settings.iter().filter(|it| is_open_to(rule, forward, &it.setting)).cloned().collect();
    let settings = policy.settings.clone();
    let settings = || settings.iter().map(|it| &*it.setting);

    let mut action = forward.map_or(rule.action.clone(), |it| Action::Forward(Arc::new(forwarding(it, settings()))));
    let mut headers = rule.header_modifiers().cloned().unwrap_or_default();
    for setting in settings() {
        match setting {
            Setting::Cors(cors) => policy.cors = Some(cors.clone()),
            Setting::RequestHeader(name, change) => add_change(&mut headers.request, name, change),
            Setting::ResponseHeader(name, change) => add_change(&mut headers.response, name, change),
            Setting::Respond(status, page) => {
                (action, policy.validation, policy.cache_seconds) =
                    (Action::Respond(*status, page.clone()), None, None);
            }
            _ => {}
        }
    }
    Rule { action, ..rule.clone() }.with_policy(Policy { headers: headers.if_any(), ..policy })
}

/// Puts the settings of policies after those of an Ingress's annotations and before its defaults, and keeps the first
/// value of each field.
fn between_own(rule: &Rule, of_policies: &[Applied<Setting>]) -> Vec<Applied<Setting>> {
    let own = rule.policy.iter().flat_map(|it| it.settings.iter());
    let (written, defaults): (Vec<_>, Vec<_>) = own.partition(|it| it.source.kind == rule.source.kind);
    let mut fields = BTreeSet::new();
    written
        .into_iter()
        .chain(of_policies)
        .chain(defaults)
        .filter(|it| fields.insert(it.setting.field()))
        .cloned()
        .collect()
}

/// Tells whether the setting has a meaning for the rule, and the rule has no value of its own for it. `forward` is the
/// rule's action if it goes on forwarding.
fn is_open_to(rule: &Rule, forward: Option<&RouteAction>, setting: &Setting) -> bool {
    let changes = |side: fn(&HeaderModifiers) -> &HeaderModifier, name: &Token| {
        let of_clusters = forward.into_iter().flat_map(|it| it.clusters.iter()).filter_map(|it| it.headers.as_deref());
        rule.header_modifiers().into_iter().chain(of_clusters).map(side).any(|it| it.changes(name.as_str()))
    };
    match setting {
        Setting::RequestTimeout(_) => forward.is_some_and(|it| it.timeouts.request.is_none()),
        Setting::IdleTimeout(_) => forward.is_some_and(|it| it.timeouts.idle.is_none()),
        Setting::RetryAttempts(_) | Setting::RetryWhen(_) | Setting::RetryNonIdempotent(_) => {
            forward.is_some_and(|it| it.retry.is_none())
        }
        Setting::RetryPerTry(_) => forward.is_some_and(|it| it.timeouts.per_try.is_none()),
        Setting::RetryBackoff(_) => forward.is_some_and(|it| it.retry.as_ref().is_none_or(|it| it.backoff.is_none())),
        Setting::Cors(_) => rule.cors().is_none() && rule.action != Action::OAuth2Endpoint,
        Setting::RequestHeader(name, _) => forward.is_some() && !changes(|it| &it.request, name),
        Setting::ResponseHeader(name, _) => !changes(|it| &it.response, name),
        // gRPC compresses its messages itself, and its clients show no page.
        Setting::Compression(_) | Setting::ErrorPage(..) => !rule.route_action().is_some_and(|it| it.is_grpc),
        Setting::ResponseRate(_) | Setting::ErrorBackend(_) | Setting::ResponseRewrite(..) => forward.is_some(),
        Setting::Respond(..) | Setting::Fault(_) | Setting::MaxRequestBody(_) => {
            matches!(rule.action, Action::Forward(_) | Action::Mock(_))
        }
    }
}

fn forwarding<'a>(own: &RouteAction, settings: impl Iterator<Item = &'a Setting>) -> RouteAction {
    let mut action = own.clone();
    let by_default = || {
        let failures = Failures { connect: true, reset: true, ..Failures::default() };
        let on = RetryOn::Failures { failures, for_every_method: false };
        Box::new(Retry { attempts: DEFAULT_ATTEMPTS, on, backoff: None, response_timeout: None })
    };
    for setting in settings {
        let retry = &mut action.retry;
        match setting {
            Setting::RequestTimeout(limit) => action.timeouts.request = Some(*limit),
            Setting::IdleTimeout(limit) => action.timeouts.idle = Some(*limit),
            Setting::RetryAttempts(attempts) => retry.get_or_insert_with(by_default).attempts = *attempts,
            Setting::RetryPerTry(limit) => retry.get_or_insert_with(by_default).response_timeout = Some(*limit),
            Setting::RetryBackoff(wait) => retry.get_or_insert_with(by_default).backoff = Some(*wait),
            Setting::RetryWhen(written) => {
                if let RetryOn::Failures { failures, .. } = &mut retry.get_or_insert_with(by_default).on {
                    failures.clone_from(written);
                }
            }
            Setting::RetryNonIdempotent(written) => {
                if let RetryOn::Failures { for_every_method, .. } = &mut retry.get_or_insert_with(by_default).on {
                    *for_every_method = *written;
                }
            }
            _ => {}
        }
    }
    action
}

fn add_change(modifier: &mut HeaderModifier, name: &Token, change: &HeaderChange) {
    modifier.computed.retain(|it| it.name != *name || matches!(change, HeaderChange::Add(_)));
    match change {
        HeaderChange::Set(value) => modifier.set.push((name.clone(), value.clone())),
        HeaderChange::Add(value) => modifier.add.push((name.clone(), value.clone())),
        HeaderChange::Remove => modifier.remove.push(name.clone()),
    }
}
