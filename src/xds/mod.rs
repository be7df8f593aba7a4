//! The xDS server: ADS streams, the order of pushes, and what each Envoy has acknowledged. This module works on
//! snapshots and knows nothing of routes.

pub mod access_logs;
mod cache;
mod channel;
mod framing;
pub mod gauges;
mod isolation;
mod lag;
mod name_set;
mod registry;
mod requests;
mod revival;
mod service;
mod session;
mod subscription;
#[cfg(test)]
mod tests;
mod wire;

pub use cache::SnapshotCache;
pub use framing::refusal;
pub use registry::{Connection, ENVOY_TOO_OLD, Registry};
pub use service::Discovery;
pub use session::SyncState;
pub use wire::Protocol;
