//! The headers that Envoy sets and removes, by default and for a rule.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{
            HeaderMutation,
            header_mutation::{Action, RemoveOnMatch},
        },
        core::v3::{HeaderValueOption, TypedExtensionConfig, header_value_option::HeaderAppendAction},
    },
    extensions::{
        filters::http::header_mutation::v3 as filter, http::early_header_mutation::header_mutation::v3 as early,
    },
};

use super::{
    config_core::header_value,
    filter_config::{ChainedFilter, chained},
    string_match::{by_regex, by_small_regex},
    wire::any,
};
use crate::ir::{HeaderModifier, HeaderModifiers, Token, TrustedHeaders, any_spelling};

const SERVER: &str = "server";

/// Returns the extension that applies these mutations to a request in order, before Envoy adds its own headers and
/// chooses the route.
pub fn before_routing(actions: impl IntoIterator<Item = Action>) -> TypedExtensionConfig {
    let mutations = actions.into_iter().map(|action| HeaderMutation { action: Some(action) }).collect();
    TypedExtensionConfig {
        name: "envoy.http.early_header_mutation.header_mutation".to_owned(),
        typed_config: Some(any(
            "envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation",
            &early::HeaderMutation { mutations },
        )),
    }
}

/// Returns a filter that applies these mutations to a request. It leaves the request's route as it is.
pub fn mutating_filter(actions: impl IntoIterator<Item = Action>) -> ChainedFilter {
    let request_mutations = actions.into_iter().map(|action| HeaderMutation { action: Some(action) }).collect();
    let mutations = Some(filter::Mutations { request_mutations, ..Default::default() });
    chained("header_mutation.v3.HeaderMutation", &filter::HeaderMutation { mutations, ..Default::default() })
}

/// Returns a mutation that removes a header in every spelling that a backend might take for it.
pub fn removing_any_spelling(name: &Token) -> Action {
    match any_spelling(name) {
        Some(pattern) => Action::RemoveOnMatch(RemoveOnMatch { key_matcher: Some(by_regex(&pattern)) }),
        None => Action::Remove(name.as_str().to_owned()),
    }
}

/// Returns a mutation that sets a header, overwriting whatever the client sent under that name.
pub fn setting(name: &str, format: &str) -> Action {
    Action::Append(HeaderValueOption { keep_empty_value: true, ..set_header(name, format) })
}

pub fn removing_untrusted(trusted: TrustedHeaders) -> impl Iterator<Item = Action> {
    let matching = |pattern| Action::RemoveOnMatch(RemoveOnMatch { key_matcher: Some(by_small_regex(pattern)) });
    let by_name = trusted.removed_name().map(removing);
    by_name.into_iter().chain(trusted.removed_patterns().into_iter().map(matching))
}

pub fn removing(name: &str) -> Action {
    Action::Remove(name.to_owned())
}

/// Returns `X-Forwarded-Host`, which tells a backend the public host when `Host` is rewritten. A value that a trusted
/// proxy sent is kept.
pub fn forwarded_host() -> HeaderValueOption {
    HeaderValueOption {
        append_action: HeaderAppendAction::AddIfAbsent.into(),
        ..set_header("x-forwarded-host", "%REQ(:AUTHORITY)%")
    }
}

/// Returns the `Server` header that hides which software a backend runs. Returns `None` if the `edits`, which belong to
/// the same route or weighted cluster, set or remove that header.
pub fn default_server(edits: Option<&HeaderModifier>) -> Option<HeaderValueOption> {
    (!edits.is_some_and(edits_server)).then(|| set_header(SERVER, "envoy"))
}

pub fn edits_server(edits: &HeaderModifier) -> bool {
    edits.changes(SERVER)
}

/// Envoy reads `%` in `format` as the start of an operator, so a user's text must be [`literal`].
pub fn set_header(name: &str, format: &str) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(header_value(name, format)),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}

pub fn append_header(name: &str, format: &str) -> HeaderValueOption {
    HeaderValueOption { append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(), ..set_header(name, format) }
}

/// Returns the format string for the start of a request's header, which is enough to tell its values apart.
pub fn value_format(name: &Token) -> String {
    format!("%REQ({}):1024%", name.as_str())
}

pub fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

/// The headers to add, and the names of the headers to remove.
type Changes = (Vec<HeaderValueOption>, Vec<String>);

pub fn request_changes(modifiers: &HeaderModifiers) -> Changes {
    let (mut added, removed) = changes(&modifiers.request);
    // Envoy decides whether a header is absent before it applies any change, so a second value would be appended.
    let is_computed = modifiers.request.computed.iter().any(|it| it.name.as_str() == "x-forwarded-host");
    if modifiers.host.is_some() && !is_computed && !modifiers.request.changes("x-forwarded-host") {
        added.push(forwarded_host());
    }
    (added, removed)
}

pub fn changes(HeaderModifier { set, add, remove, .. }: &HeaderModifier) -> Changes {
    let option = |make: fn(&str, &str) -> HeaderValueOption| {
        move |(name, value): &(Token, String)| HeaderValueOption {
            keep_empty_value: true,
            ..make(name.as_str(), &literal(value))
        }
    };
    let added = set.iter().map(option(set_header)).chain(add.iter().map(option(append_header)));
    (added.collect(), remove.iter().map(|it| it.as_str().to_owned()).collect())
}
