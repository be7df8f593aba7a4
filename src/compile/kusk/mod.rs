//! The route kinds of Kusk Gateway: `StaticRoute` and `API`.

mod action;
pub mod api;
pub mod auth;
mod rewrite;
pub mod static_route;
pub mod upstream;
