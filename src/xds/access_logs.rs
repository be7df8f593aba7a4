//! Counts the requests in the access logs that the Envoys of a fleet with a `rollout` send. Nothing else of a request is
//! kept.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    data::accesslog::v3::HttpAccessLogEntry,
    service::accesslog::v3::{
        StreamAccessLogsMessage, StreamAccessLogsResponse,
        access_log_service_server::{AccessLogService, AccessLogServiceServer},
        stream_access_logs_message::LogEntries,
    },
};
use tonic::{Request, Response, Status, Streaming};

use super::{Registry, registry::MAX_NODE_CHARS};
use crate::{common::text::printable, identity::Principal, ir::Rollout, rollout::Traffic};

const MAX_ROUTE_LEN: usize = 400;

pub struct AccessLogs(Arc<Registry>);

pub fn service(registry: Arc<Registry>) -> AccessLogServiceServer<AccessLogs> {
    AccessLogServiceServer::new(AccessLogs(registry))
}

#[tonic::async_trait]
impl AccessLogService for AccessLogs {
    async fn stream_access_logs(
        &self,
        call: Request<Streaming<StreamAccessLogsMessage>>,
    ) -> Result<Response<StreamAccessLogsResponse>, Status> {
        let (_, extensions, mut messages) = call.into_parts();
        let principal =
            extensions.get::<Principal>().ok_or_else(|| Status::unauthenticated("the client is not authenticated"))?;
        let mut sender = None;
        while let Some(message) = messages.message().await? {
            if let Some(node) = message.identifier.and_then(|it| it.node) {
                principal.check_claim(&node.cluster)?;
                sender = Some((printable(&node.cluster, MAX_NODE_CHARS), printable(&node.id, MAX_NODE_CHARS)));
            }
            if let (Some(sender), Some(LogEntries::HttpLogs(logs))) = (&sender, message.log_entries) {
                self.0.add_traffic(sender, |traffic| logs.log_entry.iter().for_each(|it| count(it, traffic)));
            }
        }
        Ok(Response::new(StreamAccessLogsResponse {}))
    }
}

fn count(entry: &HttpAccessLogEntry, traffic: &mut Traffic) {
    let status = entry.response.as_ref().and_then(|it| it.response_code).map_or(0, |it| it.value);
    let route = entry.common_properties.as_ref().and_then(|it| it.custom_tags.get(Rollout::ROUTE_TAG));
    traffic.requests += 1;
    match route.filter(|it| (1..=MAX_ROUTE_LEN).contains(&it.len())) {
        Some(route) => {
            let counts = traffic.routes.entry(route.clone()).or_default();
            (counts.requests, counts.errors) = (counts.requests + 1, counts.errors + u64::from(status >= 500));
        }
        None => traffic.unmatched += u64::from(status == 404),
    }
}
