//! The filters for a rewrite that adds to the query. Envoy's own rewrite would leave two `?` in the URL, and Lua has no
//! RE2, so one filter copies the path, the next rewrites the copy, and a script joins it with the query.

use envoy_types::pb::envoy::extensions::filters::http::{
    header_to_metadata::v3::{
        Config as HeaderToMetadata,
        config::{KeyValuePair, Rule},
    },
    lua::v3::Lua,
};

use super::{
    action,
    config_core::inline,
    filter_config::{ChainedFilter, chained},
    headers,
    wire::flag,
};
use crate::ir::Rewrite;

const HEADER: &str = "x-fleetgate-path";

const SCRIPT: &str = r#"function envoy_on_request(handle)
  local original = handle:headers():get(":path")
  local target, query = handle:streamInfo():dynamicMetadata():get("fleetgate.rewrite").target, original:match("%?(.+)$")
  if target:sub(-1) == "?" then target = target:sub(1, -2) elseif query then target = target .. "&" .. query end
  handle:headers():replace("x-envoy-original-path", original)
  handle:headers():replace(":path", target)
end"#;

pub fn filters(rewrite: &Rewrite) -> [ChainedFilter; 3] {
    let rewritten = KeyValuePair {
        metadata_namespace: "fleetgate.rewrite".to_owned(),
        key: "target".to_owned(),
        regex_value_rewrite: Some(action::substitution(rewrite)),
        ..Default::default()
    };
    let rule =
        Rule { header: HEADER.to_owned(), on_header_present: Some(rewritten), remove: true, ..Default::default() };
    // The request must keep its route, whose guards it has passed.
    let script =
        Lua { default_source_code: Some(inline(SCRIPT)), clear_route_cache: flag(false), ..Default::default() };
    [
        headers::mutating_filter([headers::setting(HEADER, "%PATH(NQ:PATH)%")]),
        chained("header_to_metadata.v3.Config", &HeaderToMetadata { request_rules: vec![rule], ..Default::default() }),
        chained("lua.v3.Lua", &script),
    ]
}
