//! Takes the access logs that the Envoys send.

use std::sync::Arc;

use envoy_types::pb::envoy::service::accesslog::v3::{
    StreamAccessLogsMessage, StreamAccessLogsResponse,
    access_log_service_server::{AccessLogService, AccessLogServiceServer},
    stream_access_logs_message::LogEntries,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{Registry, registry::MAX_NODE_CHARS};
use crate::{common::text::printable, identity::Principal, rollout::Traffic, traffic::Entry};

pub struct AccessLogs {
    registry: Arc<Registry>,
    /// An Envoy never ends its stream, which would hold up a shutdown.
    shutdown: CancellationToken,
}

pub fn service(registry: Arc<Registry>, shutdown: CancellationToken) -> AccessLogServiceServer<AccessLogs> {
    AccessLogServiceServer::new(AccessLogs { registry, shutdown })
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
        while let Some(message) = self.shutdown.run_until_cancelled(messages.message()).await.unwrap_or(Ok(None))? {
            if let Some(node) = message.identifier.and_then(|it| it.node) {
                principal.check_claim(&node.cluster)?;
                sender = Some((printable(&node.cluster, MAX_NODE_CHARS), printable(&node.id, MAX_NODE_CHARS)));
            }
            if let (Some(sender), Some(LogEntries::HttpLogs(logs))) = (&sender, message.log_entries) {
                let (entries, now) =
                    (Vec::from_iter(logs.log_entry.iter().filter_map(Entry::new)), jiff::Timestamp::now().as_second());
                self.registry.add_traffic(sender, |traffic| entries.iter().for_each(|it| count(it, traffic)));
                self.registry.recent.lock().add(&sender.0, &entries, now);
                self.registry.tails.offer(sender, &entries, now);
            }
        }
        Ok(Response::new(StreamAccessLogsResponse {}))
    }
}

/// Counts a request for the rollouts.
fn count(entry: &Entry, traffic: &mut Traffic) {
    traffic.requests += 1;
    if entry.route.is_empty() {
        traffic.unmatched += u64::from(entry.status == 404);
    } else {
        let counts = traffic.routes.entry(entry.route.to_owned()).or_default();
        (counts.requests, counts.errors) = (counts.requests + 1, counts.errors + u64::from(entry.status >= 500));
    }
}
