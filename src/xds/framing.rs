//! Encodes responses as gRPC frames that share the snapshot's bytes. tonic's encoder would copy a route table for each
//! stream and then keep that buffer, so a thousand streams would hold a thousand tables.

use axum::http::{self, HeaderMap};
use bytes::Bytes;
use prost::{
    encoding::{WireType, encode_key, encode_varint},
    length_delimiter_len,
};
use tonic::{Status, body::Body};

use super::wire::{Protocol, Response};
use crate::snapshot::Resource;

/// A resource smaller than this is cheaper to copy than to send as a separate chunk.
const MIN_SHARED_LEN: usize = 4096;
/// The header of a gRPC message holds a compression flag and the length.
pub const GRPC_HEADER_LEN: usize = 5;

// DiscoveryResponse and DeltaDiscoveryResponse use the same numbers for these fields.
const VERSION: u32 = 1;
const RESOURCES: u32 = 2;
const TYPE_URL: u32 = 4;
const NONCE: u32 = 5;
const REMOVED: u32 = 6;

#[derive(Default)]
struct Chunks {
    done: Vec<Bytes>,
    open: Vec<u8>,
}

impl Chunks {
    fn start_field(&mut self, tag: u32, len: usize) {
        encode_key(tag, WireType::LengthDelimited, &mut self.open);
        encode_varint(len as u64, &mut self.open);
    }

    fn text(&mut self, tag: u32, text: &str) {
        self.start_field(tag, text.len());
        self.open.extend_from_slice(text.as_bytes());
    }

    /// Writes the fields of a `google.protobuf.Any`.
    fn any(&mut self, type_url: &str, Resource { head, bytes: value, .. }: Resource) {
        self.text(1, type_url);
        self.start_field(2, head.len() + value.len());
        self.open.extend_from_slice(head);
        if value.len() < MIN_SHARED_LEN {
            self.open.extend_from_slice(&value);
        } else {
            self.done.extend([std::mem::take(&mut self.open).into(), value]);
        }
    }
}

fn field_len(content_len: usize) -> usize {
    1 + length_delimiter_len(content_len) + content_len
}

/// Encodes a response as one gRPC message, split into chunks.
pub fn frame(
    Response { kind, nonce, version, version_suffix, resources, removed }: Response,
    protocol: Protocol,
) -> Vec<Bytes> {
    let mut chunks = Chunks { done: Vec::new(), open: vec![0; GRPC_HEADER_LEN] };
    for (name, resource) in resources {
        let any_len = field_len(kind.url().len()) + field_len(resource.head.len() + resource.bytes.len());
        if protocol == Protocol::Delta {
            // A `Resource` has its version in field 1, the `Any` in 2, and its name in 3.
            let version = resource.version.to_string();
            chunks.start_field(RESOURCES, field_len(version.len()) + field_len(name.len()) + field_len(any_len));
            chunks.text(1, &version);
            chunks.text(3, &name);
            chunks.start_field(2, any_len);
        } else {
            chunks.start_field(RESOURCES, any_len);
        }
        chunks.any(kind.url(), resource);
    }
    removed.iter().for_each(|name| chunks.text(REMOVED, name));
    chunks.text(VERSION, &format!("{version}{version_suffix}"));
    chunks.text(TYPE_URL, kind.url());
    chunks.text(NONCE, &nonce.to_string());

    let Chunks { mut done, open } = chunks;
    done.push(open.into());
    let len = done.iter().map(Bytes::len).sum::<usize>() - GRPC_HEADER_LEN;
    let mut first = Vec::from(std::mem::take(&mut done[0]));
    first[1..GRPC_HEADER_LEN].copy_from_slice(&u32::try_from(len).unwrap_or(u32::MAX).to_be_bytes());
    done[0] = first.into();
    done
}

/// Writes a status to the headers, unescaped where possible. Envoy logs the message as it arrives, and tonic would
/// escape every space.
pub fn put_status(status: &Status, headers: &mut HeaderMap) {
    _ = status.add_header(headers);
    if status.message().is_ascii()
        && !status.message().contains('%')
        && let Ok(plain) = status.message().parse()
    {
        headers.insert(Status::GRPC_MESSAGE, plain);
    }
}

pub fn refusal(status: &Status) -> http::Response<Body> {
    let mut response = status.clone().into_http();
    put_status(status, response.headers_mut());
    response
}
