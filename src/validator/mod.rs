//! Validates requests for Envoy, over ext_proc. It keeps no state that matters: each request brings the rules of
//! its route. So it can run in any replica, or beside an Envoy with no control plane in reach.

mod cache;
pub mod credentials;
mod form;
mod password;
pub mod request;
pub mod scheduler;
mod styles;
mod text;
mod values;

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use envoy_types::pb::{
    envoy::{
        config::core::v3::{HeaderValue, HeaderValueOption, header_value_option::HeaderAppendAction},
        extensions::filters::http::ext_proc::v3::{
            ProcessingMode,
            processing_mode::{BodySendMode, HeaderSendMode},
        },
        service::ext_proc::v3::{
            CommonResponse, HeaderMutation, HeadersResponse, ImmediateResponse, ProcessingRequest, ProcessingResponse,
            external_processor_server::{ExternalProcessor, ExternalProcessorServer},
            processing_request::Request as Message,
            processing_response::Response as Reply,
        },
        r#type::v3::HttpStatus,
    },
    google::protobuf::{Struct, value::Kind},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::json;
use tonic::{Status, Streaming};

use self::{
    cache::{Cache, Miss},
    request::{Examination, Headers, Operation, Outcome},
    scheduler::Scheduler,
};
use crate::ir::request_rules::{NEEDS_DEFINITIONS_HEADER, OFFERS_DEFINITIONS_HEADER};

/// A message holds the rules and a body. The limit leaves room for a listener whose buffer is larger than the default.
const MAX_MESSAGE_BYTES: usize = 8 << 20;

pub fn service() -> ExternalProcessorServer<Validator> {
    ExternalProcessorServer::new(Validator::default()).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[derive(Default)]
pub struct Validator(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cache: Cache,
    scheduler: Scheduler,
}

#[tonic::async_trait]
impl ExternalProcessor for Validator {
    type ProcessStream = BoxStream<'static, Result<ProcessingResponse, Status>>;

    /// One stream is one request. If it ends in an error, Envoy answers 500.
    async fn process(
        &self,
        messages: tonic::Request<Streaming<ProcessingRequest>>,
    ) -> Result<tonic::Response<Self::ProcessStream>, Status> {
        let may_ask_for_definitions = messages.metadata().contains_key(OFFERS_DEFINITIONS_HEADER);
        let exchange = Exchange { shared: self.0.clone(), may_ask_for_definitions, awaiting_body: None };
        let replies = stream::try_unfold((messages.into_inner(), exchange), |(mut messages, mut exchange)| async {
            let Some(message) = messages.message().await? else { return Ok(None) };
            Ok(Some((exchange.answer(message).await?, (messages, exchange))))
        });
        Ok(tonic::Response::new(replies.boxed()))
    }
}

struct Exchange {
    shared: Arc<Shared>,
    /// Asking lets the request go on, which is safe only if a second filter will bring it back. A connection that is draining
    /// from an earlier release's listener has no such filter.
    may_ask_for_definitions: bool,
    awaiting_body: Option<(Arc<Operation>, Examination)>,
}

impl Exchange {
    async fn answer(&mut self, message: ProcessingRequest) -> Result<ProcessingResponse, Status> {
        let (outcome, proceed) = match (message.request, self.awaiting_body.take()) {
            (Some(Message::RequestHeaders(head)), _) => {
                let (rules, definitions) = attributes(message.attributes)?;
                let headers = head.headers.unwrap_or_default().headers.into_iter();
                let headers: Headers =
                    headers.map(|it| (it.key, it.value + &String::from_utf8_lossy(&it.raw_value))).collect();
                let operation = match self.shared.cache.get(&rules, definitions.as_deref()).await {
                    Ok(operation) => operation,
                    Err(Miss::NeedsDefinitions) if self.may_ask_for_definitions => {
                        return Ok(asking_for_definitions());
                    }
                    Err(Miss::NeedsDefinitions) => {
                        return Err(Status::invalid_argument("the request came without its schemas"));
                    }
                    Err(Miss::Invalid(cause)) => return Err(Status::invalid_argument(cause)),
                };
                let check = |budget: &_| operation.check_head(&headers, !head.end_of_stream, budget);
                let outcome = self.shared.scheduler.run(headers.bytes(), check).await;
                if let Outcome::NeedsBody(examination) = &outcome {
                    self.awaiting_body = Some((operation, examination.clone()));
                }
                let remove_headers = Vec::from_iter(definitions.map(|_| NEEDS_DEFINITIONS_HEADER.to_owned()));
                (outcome, proceeding(HeaderMutation { remove_headers, ..Default::default() }))
            }
            (Some(Message::RequestBody(body)), Some(awaited)) => {
                (self.check_body(awaited, body.body.into()).await, Reply::RequestBody(Default::default()))
            }
            (Some(Message::RequestTrailers(_)), Some(awaited)) => {
                (self.check_body(awaited, Bytes::new()).await, Reply::RequestTrailers(Default::default()))
            }
            (Some(Message::RequestTrailers(_)), None) => (Outcome::Valid, Reply::RequestTrailers(Default::default())),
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
            Outcome::NeedsBody(_) => {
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

    async fn check_body(&self, (operation, examination): (Arc<Operation>, Examination), body: Bytes) -> Outcome {
        self.shared.scheduler.run(body.len(), |budget| operation.check_body(&examination, &body, budget)).await
    }
}

/// Returns the rules of the request's route, and the schemas of its API if the request brings them. The keys of the
/// attributes are the CEL expressions that Envoy has evaluated.
fn attributes(by_filter: HashMap<String, Struct>) -> Result<(String, Option<String>), Status> {
    let (mut rules, mut definitions) = (None, None);
    for (expression, value) in by_filter.into_values().flat_map(|it| it.fields) {
        if let Some(Kind::StringValue(text)) = value.kind {
            *(if expression.starts_with("xds.virtual_host_metadata") { &mut definitions } else { &mut rules }) =
                Some(text);
        }
    }
    Ok((rules.ok_or_else(|| Status::invalid_argument("the request came without its route's rules"))?, definitions))
}

fn proceeding(mutation: HeaderMutation) -> Reply {
    let response = CommonResponse { header_mutation: Some(mutation), ..Default::default() };
    Reply::RequestHeaders(HeadersResponse { response: Some(response) })
}

fn asking_for_definitions() -> ProcessingResponse {
    ProcessingResponse { response: Some(proceeding(setting(NEEDS_DEFINITIONS_HEADER, "needed"))), ..Default::default() }
}

fn setting(name: &str, value: &str) -> HeaderMutation {
    let header = HeaderValueOption {
        header: Some(HeaderValue { key: name.to_owned(), raw_value: value.into(), ..Default::default() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    };
    HeaderMutation { set_headers: vec![header], ..Default::default() }
}

fn refusal(status: u16, message: &str) -> Reply {
    Reply::ImmediateResponse(ImmediateResponse {
        status: Some(HttpStatus { code: status.into() }),
        headers: Some(setting("content-type", "application/json")),
        body: json!({"error": message}).to_string().into(),
        details: "request_validation".to_owned(),
        ..Default::default()
    })
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::google::protobuf::Value;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_request_with_unknown_schemas_goes_on_only_if_the_listener_will_send_it_again() {
        let rules = json!({"definitions": "unknown"}).to_string();
        let fields = [("rules".to_owned(), Value { kind: Some(Kind::StringValue(rules)) })].into();
        let message = ProcessingRequest {
            request: Some(Message::RequestHeaders(Default::default())),
            attributes: [(String::new(), Struct { fields })].into(),
            ..Default::default()
        };
        let exchange =
            |may_ask_for_definitions| Exchange { shared: Arc::default(), may_ask_for_definitions, awaiting_body: None };
        assert_eq!(exchange(true).answer(message.clone()).await.unwrap(), asking_for_definitions());
        assert_eq!(
            exchange(false).answer(message).await.unwrap_err().message(),
            "the request came without its schemas"
        );
    }
}
