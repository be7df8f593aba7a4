//! The routes that come before all others of a virtual host.

use super::{action, answer, route::for_everything, string_match::header_matcher};
use crate::ir::{PreRoute, PreRouteAction, PublicAddress, Redirect};

/// Encodes the routes as a part of a virtual host. `more` holds further fields of each route, already encoded.
pub fn routes(pre_routes: &[PreRoute], public: &PublicAddress, more: &[u8]) -> Vec<u8> {
    let encode = |route: &PreRoute| {
        let (headers, rejection) =
            (route.headers.iter().map(header_matcher).collect(), action::status(route.action.status()));
        match route.action {
            PreRouteAction::RedirectToHttps { is_for_any_host } => {
                let location = answer::location_part(&Redirect::TO_HTTPS, is_for_any_host, public);
                for_everything(
                    "https-redirect",
                    headers,
                    action::redirecting(&Redirect::TO_HTTPS),
                    &[&location, more].concat(),
                )
            }
            PreRouteAction::WrongListener => for_everything("misdirected", headers, rejection, more),
            _ => for_everything("client-certificate", headers, rejection, more),
        }
    };
    pre_routes.iter().flat_map(encode).collect()
}
