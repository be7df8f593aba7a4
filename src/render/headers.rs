//! The headers that Envoy removes and sets without being asked to by a route.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{
            HeaderMutation,
            header_mutation::{Action, RemoveOnMatch},
        },
        core::v3::{HeaderValueOption, TypedExtensionConfig, header_value_option::HeaderAppendAction},
    },
    extensions::http::early_header_mutation::header_mutation::v3 as early,
};

use super::{any, route::by_small_regex, set_header};
use crate::model::{Edits, TrustedHeaders};

const SERVER: &str = "server";

/// The extension that changes a request's headers in this order, before Envoy adds its own and chooses the route.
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

/// The action overwrites whatever the client sent under that name.
pub fn setting(name: &str, format: &str) -> Action {
    Action::Append(HeaderValueOption { keep_empty_value: true, ..set_header(name, format) })
}

pub fn removing_untrusted(trusted: TrustedHeaders) -> impl Iterator<Item = Action> {
    let matching = |pattern| Action::RemoveOnMatch(RemoveOnMatch { key_matcher: Some(by_small_regex(pattern)) });
    let by_name = trusted.removed_name().map(|name| Action::Remove(name.to_owned()));
    by_name.into_iter().chain(trusted.removed_patterns().into_iter().map(matching))
}

/// Tells a backend the public host, where `Host` is rewritten. A value that a trusted proxy sent is kept.
pub fn forwarded_host() -> HeaderValueOption {
    HeaderValueOption {
        append_action: HeaderAppendAction::AddIfAbsent.into(),
        ..set_header("x-forwarded-host", "%REQ(:AUTHORITY)%")
    }
}

/// Hides which software a backend runs, unless the `edits` at the same level of the route decide about `Server`.
pub fn default_server(edits: Option<&Edits>) -> Option<HeaderValueOption> {
    (!edits.is_some_and(edit_server)).then(|| set_header(SERVER, "envoy"))
}

pub fn edit_server(edits: &Edits) -> bool {
    let names = edits.set.iter().chain(&edits.add).map(|(name, _)| name).chain(&edits.remove);
    names.into_iter().any(|name| name.as_str().eq_ignore_ascii_case(SERVER))
}
