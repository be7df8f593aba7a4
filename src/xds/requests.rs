//! Reads the gRPC messages of a stream. tonic's decoder keeps a buffer of the largest message's size for as long as the stream
//! lasts, and an Envoy's first requests name every resource that it has.

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use tonic::{Status, body::Body};

use super::framing::GRPC_HEADER_LEN;

const MAX_REQUEST_BYTES: usize = 32 << 20;

pub struct Requests {
    body: Body,
    unread: Bytes,
    /// This is the start of the next message, with its header.
    partial: Vec<u8>,
}

impl Requests {
    pub fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), partial: Vec::new() }
    }

    /// Returns `None` at the end of the stream. Cancelling the future loses nothing.
    pub async fn message<R: prost::Message + Default>(&mut self) -> Result<Option<R>, Status> {
        loop {
            let missing = self.expected_len()? - self.partial.len();
            if missing == 0 {
                let decoded = R::decode(&std::mem::take(&mut self.partial)[GRPC_HEADER_LEN..]);
                return decoded.map(Some).map_err(|error| Status::internal(error.to_string()));
            }
            if self.unread.is_empty() {
                // Even an empty chunk keeps the buffer that it was cut from.
                self.unread = Bytes::new();
                let Some(frame) = self.body.frame().await else { return Ok(None) };
                self.unread = frame?.into_data().unwrap_or_default();
            }
            let taken = missing.min(self.unread.len());
            self.partial.extend_from_slice(&self.unread[..taken]);
            self.unread.advance(taken);
        }
    }

    /// Returns the length of the header until that is complete, and then the length of the whole message.
    fn expected_len(&self) -> Result<usize, Status> {
        let Some(&[is_compressed, ref len @ ..]) = self.partial.first_chunk::<GRPC_HEADER_LEN>() else {
            return Ok(GRPC_HEADER_LEN);
        };
        match u32::from_be_bytes(*len) as usize {
            _ if is_compressed != 0 => Err(Status::unimplemented("a discovery request may not be compressed")),
            len @ ..=MAX_REQUEST_BYTES => Ok(GRPC_HEADER_LEN + len),
            _ => Err(Status::out_of_range(format!("a discovery request may have {MAX_REQUEST_BYTES} bytes at most"))),
        }
    }
}
