//! fleetgate is an Envoy xDS control plane that gives every route to exactly one fleet.
//!
//! The product is the `fleetgate` command. The library offers only [`run`], so that its inner
//! parts are free to change. docs/architecture.md describes them.

mod admin;
mod api;
mod cli;
mod common;
mod compile;
mod control;
mod engine;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod golden;
mod identity;
mod inspect;
mod ir;
mod json_schema;
mod kube;
mod openapi;
mod pem;
mod render;
mod revision;
mod rollout;
mod server;
mod snapshot;
#[cfg(test)]
mod testing;
mod traffic;
mod validator;
mod xds;

pub use cli::run;
