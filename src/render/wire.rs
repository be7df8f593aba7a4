//! Helpers for encoding protobuf.
//!
//! Protobuf reads two encodings laid end to end as one merged message. So a part can be encoded once and reused, and a
//! map can be written in a fixed order although prost holds it in a `HashMap`.

use envoy_types::pb::google::protobuf::{Any, BoolValue, Duration, UInt32Value};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

pub fn any(type_name: &str, message: &impl Message) -> Any {
    any_of_bytes(type_name, message.encode_to_vec())
}

pub fn any_of_bytes(type_name: &str, value: Vec<u8>) -> Any {
    Any { type_url: format!("type.googleapis.com/{type_name}"), value }
}

/// Appends a field that holds a string or an encoded message.
pub fn put_field(tag: u32, content: &[u8], message: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(content.len() as u64, message);
    message.extend_from_slice(content);
}

pub fn field(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    put_field(tag, content, &mut message);
    message
}

/// Encodes one entry of the map field `tag`, with a string key and an encoded message as its value.
pub fn map_entry(tag: u32, key: &str, value: &[u8]) -> Vec<u8> {
    field(tag, &[field(1, key.as_bytes()), field(2, value)].concat())
}

/// Encodes everything that precedes `content_len` bytes of deeply nested content, so that the content need not be
/// copied at each level. The `levels` go from the outside in. Each has the encoded fields that come first, and the tag
/// of the field that holds the next level.
pub fn opening(levels: &[(&[u8], u32)], content_len: usize) -> Vec<u8> {
    levels.iter().rev().fold(Vec::new(), |inner, (before, tag)| {
        let mut outer = before.to_vec();
        encode_key(*tag, WireType::LengthDelimited, &mut outer);
        encode_varint((inner.len() + content_len) as u64, &mut outer);
        outer.extend(inner);
        outer
    })
}

pub fn flag(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

pub fn duration(span: std::time::Duration) -> Duration {
    Duration { seconds: span.as_secs().try_into().unwrap_or(i64::MAX), nanos: span.subsec_nanos().cast_signed() }
}
