//! The model as Envoy's resources. Equal input gives equal bytes, and nothing here can fail.
//!
//! Protobuf reads two encodings laid end to end as one merged message. That lets us encode a part
//! once and reuse it, and write a map in a fixed order although prost holds it in a `HashMap`.

mod access_log;
mod action;
mod answer;
mod auth;
pub mod bootstrap;
pub mod closing;
mod cluster;
pub mod compatibility;
mod connections;
mod cors;
pub mod doors;
mod filters;
pub mod guard;
mod headers;
pub mod identity;
mod listener;
mod matcher;
mod overload;
mod prefix_tree;
mod rate_limit;
mod relay;
mod retries;
mod route;
mod route_table;
pub mod scopes;
mod secret;
pub mod static_config;
mod telemetry;
mod timeouts;
mod tls;
pub mod tunnel;
mod validation;

use envoy_types::pb::{
    envoy::config::core::v3::{
        Address, AggregatedConfigSource, ApiVersion, ConfigSource, DataSource, HeaderValue, HeaderValueOption,
        SocketAddress, address, config_source::ConfigSourceSpecifier, data_source,
        header_value_option::HeaderAppendAction, socket_address::PortSpecifier,
    },
    google::protobuf::{Any, BoolValue, Duration, UInt32Value},
};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

pub use cluster::{cluster, cluster_from_name, endpoints};
pub use listener::{listener, listener_name, listener_parts};
pub use route::path_routes;
pub use route_table::{HostRoutes, SHARED_TABLE, route_table, shared_table_name};
pub use secret::{HOLDER_PREFIX, holder, placeholder_secret, reworded_secret, secret};

fn any(type_name: &str, message: &impl Message) -> Any {
    any_of_bytes(type_name, message.encode_to_vec())
}

fn any_of_bytes(type_name: &str, value: Vec<u8>) -> Any {
    Any { type_url: format!("type.googleapis.com/{type_name}"), value }
}

/// Adds a field that holds a text or an encoded message.
fn put_field(tag: u32, content: &[u8], message: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(content.len() as u64, message);
    message.extend_from_slice(content);
}

fn field(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    put_field(tag, content, &mut message);
    message
}

/// One entry of a map that has the given tag, and messages for values.
fn map_entry(tag: u32, key: &str, value: &[u8]) -> Vec<u8> {
    field(tag, &[field(1, key.as_bytes()), field(2, value)].concat())
}

/// All that comes before some deeply nested content, so that it need not be copied at each level.
/// A level is the encoded fields that come first, and the tag of the one that holds the next level.
fn opening(levels: &[(&[u8], u32)], content_len: usize) -> Vec<u8> {
    levels.iter().rev().fold(Vec::new(), |inner, (before, tag)| {
        let mut outer = before.to_vec();
        encode_key(*tag, WireType::LengthDelimited, &mut outer);
        encode_varint((inner.len() + content_len) as u64, &mut outer);
        outer.extend(inner);
        outer
    })
}

fn flag(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

fn duration(span: std::time::Duration) -> Duration {
    Duration { seconds: span.as_secs().try_into().unwrap_or(i64::MAX), nanos: span.subsec_nanos().cast_signed() }
}

/// The stream that the Envoy already has open.
fn ads() -> ConfigSource {
    ConfigSource {
        resource_api_version: ApiVersion::V3.into(),
        config_source_specifier: Some(ConfigSourceSpecifier::Ads(AggregatedConfigSource {})),
        ..Default::default()
    }
}

fn socket_address(host: impl ToString, port: u16) -> SocketAddress {
    SocketAddress {
        address: host.to_string(),
        port_specifier: Some(PortSpecifier::PortValue(port.into())),
        ..Default::default()
    }
}

fn address(socket: SocketAddress) -> Option<Address> {
    Some(Address { address: Some(address::Address::SocketAddress(socket)) })
}

fn inline(text: &str) -> DataSource {
    DataSource { specifier: Some(data_source::Specifier::InlineString(text.to_owned())), ..Default::default() }
}

/// Envoy reads `%` in `format` as the start of an operator, so a user's text must be [`literal`].
fn set_header(name: &str, format: &str) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(HeaderValue { key: name.to_owned(), value: format.to_owned(), ..Default::default() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}

fn append_header(name: &str, format: &str) -> HeaderValueOption {
    HeaderValueOption { append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(), ..set_header(name, format) }
}

fn literal(text: &str) -> String {
    text.replace('%', "%%")
}
