//! The intermediate representation (IR). A [`Fleet`] holds all that its Envoys are to serve, with no reference left to
//! look up.
//!
//! Every kind of route compiles to the same types, and only their [`Source`] tells the kinds apart. Parsing is the only
//! way to build a value, so rendering checks nothing. The IR knows neither Envoy's API nor Kubernetes'.

mod action;
mod address_filter;
mod applied;
mod auth;
mod backend;
mod backend_setting;
mod connections;
mod cors;
pub mod credential_table;
pub mod escapes;
mod fleet;
mod forwarding;
mod guard;
mod headers;
mod host;
mod interpolation;
mod listener;
mod log_format;
mod matching;
mod mock;
mod openapi_path;
mod policy;
mod pre_route;
mod rate_limit;
mod redirect;
mod regex;
pub mod request_rules;
mod rollout;
mod route_entry;
mod rule;
mod scheme;
mod secret;
mod server_address;
mod setting;
mod settings;
mod source;
mod subject;
mod template;
mod tls;
mod tunnel;
mod upstream;
mod validation;
mod virtual_host;

pub use self::{
    action::*, address_filter::*, applied::*, auth::*, backend::*, backend_setting::*, connections::*, cors::*,
    fleet::*, forwarding::*, guard::*, headers::*, host::*, interpolation::*, listener::*, log_format::*, matching::*,
    mock::*, policy::*, pre_route::*, rate_limit::*, redirect::*, regex::*, rollout::*, route_entry::*, rule::*,
    scheme::*, secret::*, server_address::*, setting::*, settings::*, source::*, subject::*, template::*, tls::*,
    tunnel::*, upstream::*, validation::*, virtual_host::*,
};
