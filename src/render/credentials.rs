//! The filters that have the sidecar, or fleetgate, check a password or an API key. Envoy's own filters for that would
//! hold the credentials in the route, and know no hash but SHA-1.

use envoy_types::pb::envoy::{
    config::core::v3::GrpcService,
    extensions::filters::http::ext_authz::v3::{ExtAuthz, ext_authz::Services},
    r#type::matcher::v3::{MetadataMatcher, value_matcher::MatchPattern},
};

use super::{
    authorizer::{self, METADATA},
    config_core::{grpc_service, header_value},
    filter_config::ChainedFilter,
    headers::literal,
    secret,
    string_match::{metadata_matcher, named},
};
pub use crate::ir::credential_table::TABLE_HEADER;
use crate::ir::{
    CredentialCheck,
    credential_table::{CHECKED_KEY, CheckRequest, REQUEST_METADATA, VERSION_LEN, VERSION_METADATA},
};

fn client_key(index: usize) -> String {
    format!("client-{index}")
}

pub fn client_format(index: usize) -> String {
    format!("%DYNAMIC_METADATA({METADATA}:{})%", client_key(index))
}

/// The first filter puts the table of hashes into a header, and the second asks with the table's version alone. The
/// third sends the whole table, and runs unless the answer says that the request has been checked. With `applies`, only the
/// requests that it matches are checked.
pub fn filters(
    check: &CredentialCheck,
    index: usize,
    cluster: &str,
    applies: Option<MetadataMatcher>,
) -> Vec<ChainedFilter> {
    let request = CheckRequest {
        header: check.header.as_str().to_owned(),
        realm: check.realm.as_deref().map(String::from),
        client_header: check.client_header.as_ref().map(|it| it.as_str().to_owned()),
        client_key: client_key(index),
    };
    let initial_metadata = vec![
        header_value(REQUEST_METADATA, &literal(&serde_json::to_string(&request).unwrap_or_default())),
        header_value(VERSION_METADATA, &format!("%REQ({TABLE_HEADER}):{VERSION_LEN}%")),
    ];
    let service = GrpcService { initial_metadata, ..grpc_service(cluster.to_owned(), Some(CredentialCheck::TIMEOUT)) };
    let by_version = ExtAuthz {
        services: Some(Services::GrpcService(service)),
        allowed_headers: named([check.header.as_str()]),
        ..Default::default()
    };
    let is_checked = metadata_matcher(METADATA, [CHECKED_KEY], MatchPattern::BoolMatch(true));
    // A filter has room for one condition, so `applies` rules out the call with the version alone.
    let first_call = applies.is_none().then(|| authorizer::filter(by_version.clone()));
    let with_table = ExtAuthz {
        allowed_headers: named([check.header.as_str(), TABLE_HEADER]),
        filter_enabled_metadata: applies.or(Some(MetadataMatcher { invert: true, ..is_checked })),
        ..by_version
    };
    [secret::injector(&check.table, TABLE_HEADER)]
        .into_iter()
        .chain(first_call)
        .chain([authorizer::filter(with_table)])
        .collect()
}
