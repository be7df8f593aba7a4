//! Renders the IR as Envoy's resources. Equal input gives equal bytes, and rendering the IR cannot fail. [`Renderer`]
//! keeps the snapshots of all fleets up to date, and each feature has its own file.

mod access_log;
mod action;
mod answer;
mod authorizer;
mod backend_settings;
pub mod bootstrap;
mod chain_matcher;
mod changes;
mod cluster;
mod composite;
mod compression;
mod config_core;
mod connection_manager;
mod connections;
mod cors;
mod credentials;
mod error_pages;
mod exemptions;
mod filter_chain;
mod filter_config;
mod filters;
mod forward;
mod headers;
pub mod identity;
mod interpolation;
mod ip_filter;
mod jwt;
mod layer_4;
mod listener;
mod listeners;
mod lua;
mod matcher;
mod names;
mod oauth2;
mod overload;
mod pre_route;
mod prefix_tree;
mod query_rewrite;
mod rate_limit;
mod rate_limit_config;
mod renderer;
mod request_filters;
mod retries;
mod revival;
mod route;
mod route_context;
mod route_filters;
mod route_stats;
mod route_table;
mod route_tables;
mod scopes;
mod secret;
mod session;
mod snapshots;
pub mod static_config;
mod string_match;
mod tcp_proxy;
mod telemetry;
#[cfg(test)]
mod tests;
mod timeouts;
mod tls;
mod token_buckets;
mod tunnel;
mod validation;
mod virtual_host;
mod wire;
mod work;

pub use self::{
    listener::drained_parts,
    rate_limit_config::rate_limit_config,
    renderer::{Renderer, render_once},
    snapshots::{RenderedFleet, empty_snapshot},
    tunnel::gauge_of,
};
#[cfg(test)]
pub use self::{revival::Reviver, secret::secret};
