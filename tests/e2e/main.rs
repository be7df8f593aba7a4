//! These tests run the built `fleetgate` as its users do, with real Envoys carrying the requests. `scripts/test`
//! installs the programs that the tests need.

mod api;
mod auth;
mod certificates;
mod commands;
mod docs;
mod domains;
mod edge;
mod examples;
mod files;
mod fleets;
mod gateway;
mod harness;
mod hitless;
mod hostile_input;
mod identity;
mod ingress;
mod kube;
mod layouts;
mod missing_fleets;
mod monitoring;
mod mutations;
mod operating;
mod policy;
mod protocol;
mod public_address;
mod revisions;
mod routing;
mod scale;
mod server;
mod tls;
mod tunnels;
mod upstreams;
