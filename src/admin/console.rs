//! Serves the console, whose files are in `console/` and are built into the binary.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};

const FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/console_files.rs"));

/// This Content-Security-Policy keeps the browser from fetching from other origins and from turning strings into
/// markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, (name, text)| {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        let path = if *name == "index.html" { "/".to_owned() } else { format!("/console/{name}") };
        router.route(&path, get((headers, *text)))
    })
}
