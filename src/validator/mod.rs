//! Request validation for Envoy, over ext_proc. It keeps no state that matters: each request brings the rules of
//! its route. So it can run in any replica, or beside an Envoy with no control plane in reach.

mod body;
mod parameters;
mod request;

use std::{collections::HashMap, mem, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::core::v3::{HeaderValue, HeaderValueOption, header_value_option::HeaderAppendAction},
        extensions::filters::http::ext_proc::v3::{
            ProcessingMode,
            processing_mode::{BodySendMode, HeaderSendMode},
        },
        service::ext_proc::v3::{
            HeaderMutation, ImmediateResponse, ProcessingRequest, ProcessingResponse,
            external_processor_server::{ExternalProcessor, ExternalProcessorServer},
            processing_request::Request as Message,
            processing_response::Response as Reply,
        },
        r#type::v3::HttpStatus,
    },
    google::protobuf::value::Kind,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::block_in_place;
use tonic::{Status, Streaming};

use self::request::{Examination, Operation, Outcome};

/// Rules and a body, with room for a listener whose buffer is larger than ours.
const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// As text. Compiled, they take some twenty times that.
const MAX_GENERATION_BYTES: usize = 2 << 20;
/// A larger body could hold up the other tasks of its thread.
const SMALL_BODY_BYTES: usize = 16 << 10;

pub fn service() -> ExternalProcessorServer<Validator> {
    ExternalProcessorServer::new(Validator::default()).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[derive(Default)]
pub struct Validator(Arc<Compiled>);

#[derive(Default)]
struct Compiled(Mutex<Generations>);

/// When the young one is full it replaces the old one, so rules that no request brought meanwhile go.
#[derive(Default)]
struct Generations {
    young: HashMap<String, Arc<Operation>>,
    old: HashMap<String, Arc<Operation>>,
    young_bytes: usize,
}

impl Compiled {
    fn get(&self, rules: String) -> Result<Arc<Operation>, Status> {
        let older = {
            let mut generations = self.0.lock();
            if let Some(operation) = generations.young.get(&rules) {
                return Ok(operation.clone());
            }
            generations.old.remove(&rules)
        };
        let operation = match older {
            Some(operation) => operation,
            None => Arc::new(block_in_place(|| Operation::new(&rules)).map_err(Status::invalid_argument)?),
        };
        let mut generations = self.0.lock();
        if generations.young_bytes > MAX_GENERATION_BYTES {
            (generations.old, generations.young_bytes) = (mem::take(&mut generations.young), 0);
        }
        generations.young_bytes += rules.len();
        generations.young.insert(rules, operation.clone());
        Ok(operation)
    }
}

#[tonic::async_trait]
impl ExternalProcessor for Validator {
    type ProcessStream = BoxStream<'static, Result<ProcessingResponse, Status>>;

    /// One stream is one request. If it ends in an error, Envoy answers 500.
    async fn process(
        &self,
        messages: tonic::Request<Streaming<ProcessingRequest>>,
    ) -> Result<tonic::Response<Self::ProcessStream>, Status> {
        let exchange = Exchange { compiled: self.0.clone(), awaiting_body: None };
        let replies = stream::try_unfold((messages.into_inner(), exchange), |(mut messages, mut exchange)| async {
            let Some(message) = messages.message().await? else { return Ok(None) };
            Ok(Some((exchange.answer(message).await?, (messages, exchange))))
        });
        Ok(tonic::Response::new(replies.boxed()))
    }
}

struct Exchange {
    compiled: Arc<Compiled>,
    awaiting_body: Option<Examination>,
}

impl Exchange {
    async fn answer(&mut self, message: ProcessingRequest) -> Result<ProcessingResponse, Status> {
        let (outcome, proceed) = match (message.request, self.awaiting_body.take()) {
            (Some(Message::RequestHeaders(head)), _) => {
                let mut attributes = message.attributes.into_values().flat_map(|it| it.fields.into_values());
                let Some(Kind::StringValue(rules)) = attributes.next().and_then(|value| value.kind) else {
                    return Err(Status::invalid_argument("the request came without its route's rules"));
                };
                let headers = head.headers.unwrap_or_default().headers.into_iter();
                let headers: Vec<_> =
                    headers.map(|it| (it.key, it.value + &String::from_utf8_lossy(&it.raw_value))).collect();
                let outcome = self.compiled.get(rules)?.examine_head(&headers, !head.end_of_stream);
                (outcome, Reply::RequestHeaders(Default::default()))
            }
            (Some(Message::RequestBody(body)), Some(examination)) => {
                let content = examination.split(body.body).await;
                let outcome = if content.len() > SMALL_BODY_BYTES {
                    block_in_place(|| examination.finish(content))
                } else {
                    examination.finish(content)
                };
                (outcome, Reply::RequestBody(Default::default()))
            }
            (Some(Message::RequestTrailers(_)), examination) => {
                let outcome = examination.map_or(Outcome::Valid, |it| it.finish(body::Content::Whole(Vec::new())));
                (outcome, Reply::RequestTrailers(Default::default()))
            }
            _ => {
                return Err(Status::invalid_argument(
                    "only a request's headers, body and trailers are checked, in that order",
                ));
            }
        };
        let mut response = ProcessingResponse { response: Some(proceed), ..Default::default() };
        match outcome {
            Outcome::Valid => {}
            Outcome::Refused(status, message) => response.response = Some(refusal(status, &message)),
            Outcome::NeedsBody(examination) => {
                self.awaiting_body = Some(examination);
                response.mode_override = Some(ProcessingMode {
                    request_body_mode: BodySendMode::Buffered.into(),
                    // Otherwise trailers with no body before them would end the request unchecked.
                    request_trailer_mode: HeaderSendMode::Send.into(),
                    response_header_mode: HeaderSendMode::Skip.into(),
                    ..Default::default()
                });
            }
        }
        Ok(response)
    }
}

fn refusal(status: u16, message: &str) -> Reply {
    let content_type = HeaderValueOption {
        header: Some(HeaderValue {
            key: "content-type".to_owned(),
            raw_value: b"application/json".into(),
            ..Default::default()
        }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    };
    Reply::ImmediateResponse(ImmediateResponse {
        status: Some(HttpStatus { code: status.into() }),
        headers: Some(HeaderMutation { set_headers: vec![content_type], ..Default::default() }),
        body: json!({"error": message}).to_string().into(),
        details: "request_validation".to_owned(),
        ..Default::default()
    })
}
