//! Encodes responses as gRPC frames that share the snapshot's bytes. tonic's encoder would copy a route table for each
//! stream and then keep that buffer, so a thousand streams would hold a thousand tables.

use std::collections::VecDeque;

use axum::http::{self, HeaderMap};
use bytes::Bytes;
use prost::{
    encoding::{WireType, encode_key, encode_varint},
    length_delimiter_len,
};
use tonic::{Status, body::Body};

use super::wire::{Protocol, Response};
use crate::snapshot::{Resource, ResourceType, Version};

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

/// A response is encoded in chunks of about this size, each when the connection is ready for it.
const CHUNK_LEN: usize = 32 << 10;

#[derive(Default)]
struct Chunks {
    done: VecDeque<Bytes>,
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

    fn close(&mut self) {
        self.done.push_back(std::mem::take(&mut self.open).into());
    }

    fn resource(&mut self, name: &str, resource: Resource, kind: ResourceType, protocol: Protocol) {
        self.start_field(RESOURCES, entry_len(name, &resource, kind, protocol));
        if protocol == Protocol::Delta {
            // A `Resource` has its version in field 1, the `Any` in 2, and its name in 3.
            self.text(1, &resource.version.to_string());
            self.text(3, name);
            self.start_field(2, any_len(&resource, kind));
        }
        self.text(1, kind.url());
        self.start_field(2, resource.head.len() + resource.bytes.len());
        self.open.extend_from_slice(resource.head);
        if resource.bytes.len() < MIN_SHARED_LEN {
            self.open.extend_from_slice(&resource.bytes);
        } else {
            self.close();
            self.done.push_back(resource.bytes);
        }
    }
}

fn field_len(content_len: usize) -> usize {
    1 + length_delimiter_len(content_len) + content_len
}

fn any_len(resource: &Resource, kind: ResourceType) -> usize {
    field_len(kind.url().len()) + field_len(resource.head.len() + resource.bytes.len())
}

/// Returns the length of one entry of a response's `resources`.
fn entry_len(name: &str, resource: &Resource, kind: ResourceType, protocol: Protocol) -> usize {
    match protocol {
        Protocol::Delta => field_len(Version::TEXT_LEN) + field_len(name.len()) + field_len(any_len(resource, kind)),
        Protocol::StateOfTheWorld => any_len(resource, kind),
    }
}

/// Encodes a response as one gRPC message, split into chunks.
pub fn frame(
    Response { kind, nonce, version, version_suffix, resources, removed }: Response,
    protocol: Protocol,
) -> impl Iterator<Item = Bytes> + Send {
    let mut chunks = Chunks { done: VecDeque::new(), open: vec![0; GRPC_HEADER_LEN] };
    removed.iter().for_each(|name| chunks.text(REMOVED, name));
    chunks.text(VERSION, &format!("{version}{version_suffix}"));
    chunks.text(TYPE_URL, kind.url());
    chunks.text(NONCE, &nonce.to_string());
    let entries = resources.iter().map(|(name, it)| field_len(entry_len(name, it, kind, protocol)));
    let len = chunks.open.len() - GRPC_HEADER_LEN + entries.sum::<usize>();
    chunks.open[1..GRPC_HEADER_LEN].copy_from_slice(&u32::try_from(len).unwrap_or(u32::MAX).to_be_bytes());

    let mut resources = resources.into_iter();
    std::iter::from_fn(move || {
        while chunks.done.is_empty() {
            match (chunks.open.len() < CHUNK_LEN).then(|| resources.next()).flatten() {
                Some((name, resource)) => chunks.resource(&name, resource, kind, protocol),
                None if chunks.open.is_empty() => return None,
                None => chunks.close(),
            }
        }
        chunks.done.pop_front()
    })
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
