//! Answers an operator's questions about routing. [`config_dump()`] turns an engine into a [`proto::Routing`].
//! Everything else here works on that message alone, so it does not matter whether it came from files or from a server.

mod config_dump;
mod describe;
mod details;
pub mod diff;
mod explain;
mod fleet_service;
mod fleet_settings;
mod guards;
mod losers;
mod misses;
mod outcome;
mod patterns;
mod policies;
pub mod proto;
mod query;
mod request;
pub mod route_test;
mod router;
pub mod row;
mod sample;
mod search;
mod secrecy;
mod settings;
mod summary;
pub mod traffic;
mod unreachable;

pub use config_dump::config_dump;
pub use describe::resource;
pub use explain::{Explainer, Unanswerable};
pub use patterns::Patterns;
pub use search::search;
pub use secrecy::{REDACTED, may_be_secret};
pub use unreachable::unreachable;
