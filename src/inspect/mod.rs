//! Answers to an operator's questions. [`survey`] turns an engine into a [`crate::proto::Routing`], and all the rest
//! works on that alone, so it does not matter whether that came from files or from a server.

mod describe;
pub mod diff;
mod explain;
mod misses;
mod outcome;
mod patterns;
mod policies;
mod request;
pub mod route_test;
mod router;
mod sample;
mod search;
mod survey;
mod unreachable;

pub use explain::{Explainer, Unanswerable};
pub use patterns::Patterns;
pub use search::search;
pub use survey::survey;
pub use unreachable::{Unreachable, unreachable};
