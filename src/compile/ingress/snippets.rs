//! Reads an nginx snippet that only changes headers. No message here may quote a header's value.

use super::values::{self, MAX_ENTRIES};
use crate::{
    common::{Invalid, invalid, text::quoted},
    compile::fields::header_name,
    ir::{ComputedHeader, HeaderMode, HeaderModifier, HeaderModifiers, Host, Interpolation, Part, Token},
};

pub fn parse(snippet: &str) -> Result<HeaderModifiers, Invalid> {
    let mut headers = HeaderModifiers::default();
    for words in directives(snippet)? {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let is_named = |name: &str, header: &str| name.eq_ignore_ascii_case(header);
        match words[..] {
            // Manifests have these for WebSockets, which Envoy upgrades by itself.
            ["proxy_http_version", "1.1"] => {}
            ["proxy_set_header", name, _] if is_named(name, "upgrade") || is_named(name, "connection") => {}
            ["proxy_set_header", name, value] if is_named(name, "host") => headers.host = host_header(value)?,
            ["proxy_set_header", name, value] => set(&mut headers.request, name, values::interpolation(value)?)?,
            ["add_header", name, value] | ["add_header", name, value, "always"] => {
                let (name, value) = (header_name(name)?, values::interpolation(value)?);
                headers.response.computed.push(ComputedHeader {
                    name,
                    value,
                    mode: HeaderMode::Add,
                    is_default: false,
                });
            }
            [
                directive
                @ ("more_set_headers" | "more_clear_headers" | "proxy_hide_header" | "more_set_input_headers"),
                ref lines @ ..,
            ] if !lines.is_empty() && !lines.iter().any(|it| it.starts_with('-')) => {
                let side =
                    if directive == "more_set_input_headers" { &mut headers.request } else { &mut headers.response };
                for (name, value) in lines.iter().map(|it| it.split_once(':').unwrap_or((it, ""))) {
                    set(side, name.trim(), values::interpolation(value.trim())?)?;
                }
            }
            [] => {}
            [directive, ..] => return Err(unsupported(directive)),
        }
    }
    Ok(headers)
}

fn unsupported(directive: &str) -> Invalid {
    let remedy = match directive {
        "allow" | "deny" => "use a RoutePolicy's `ipFilter`",
        "rewrite" => "use the annotation `rewrite-target`, or an HTTPRoute's filters",
        "return" => "use the annotation `permanent-redirect`, or a RoutePolicy's `respond`",
        "location" => "write a path of the Ingress, with a RoutePolicy's `respond` or `ipFilter` for it",
        "error_page" => "use a RoutePolicy's `errorPages`",
        "gzip" | "gzip_types" | "brotli" => "use a RoutePolicy's `compression`",
        "client_max_body_size" => "use a RoutePolicy's `maxRequestBody`",
        "limit_req" => "use a RoutePolicy's `rateLimits`",
        "auth_request" => "use the annotation `auth-url`, or a RoutePolicy's `forwardAuth`",
        "auth_request_set" => "list the service's headers in the annotation `auth-response-headers`",
        _ => "use a RoutePolicy's `requestHeaders`, `responseHeaders` or guards, or an HTTPRoute's matches",
    };
    // A line that lacks its start could begin with a credential.
    let is_word = directive.len() < 32 && directive.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
    let directive = if is_word { quoted(directive) } else { "a directive".to_owned() };
    Invalid(format!(
        "the snippet has {directive}, which Envoy cannot run as it is written; {remedy}. To serve without the snippet, list its annotation in `fleetgate.dev/ignore-annotations`"
    ))
}

/// Splits a snippet into directives, and each into its words.
fn directives(snippet: &str) -> Result<Vec<Vec<String>>, Invalid> {
    let (mut all, mut words, mut chars) = (Vec::new(), Vec::<String>::new(), snippet.chars().peekable());
    while let Some(first) = chars.next() {
        match first {
            _ if all.len() > MAX_ENTRIES || words.len() > MAX_ENTRIES => {
                return invalid!("the snippet has more than {MAX_ENTRIES} directives, or words in one; shorten it");
            }
            _ if first.is_whitespace() => {}
            '#' => _ = chars.find(|it| *it == '\n'),
            ';' => all.push(std::mem::take(&mut words)),
            '{' | '}' => return Err(unsupported(words.first().map_or("", String::as_str))),
            '"' | '\'' => {
                let mut word = String::new();
                loop {
                    match chars.next() {
                        Some(end) if end == first => break,
                        Some('\\') => word.push(chars.next_if(|it| "\"'\\".contains(*it)).unwrap_or('\\')),
                        // A long policy is often wrapped.
                        Some(other) => word.push(if other == '\n' || other == '\r' { ' ' } else { other }),
                        None => return invalid!("a quotation in the snippet does not end; add its closing quote"),
                    }
                }
                words.push(word);
            }
            _ => {
                let rest = std::iter::from_fn(|| chars.next_if(|it| !it.is_whitespace() && *it != ';'));
                words.push([first].into_iter().chain(rest).collect());
            }
        }
    }
    if words.is_empty() { Ok(all) } else { invalid!("the last directive of the snippet does not end; add its `;`") }
}

/// Returns `None` for the host that the client asked for.
pub fn host_header(text: &str) -> Result<Option<Host>, Invalid> {
    let value = values::interpolation(text)?;
    match value.as_literal() {
        Some(name) => Host::with_port(&name).map(Some),
        None if matches!(value.0[..], [Part::Host | Part::Authority]) => Ok(None),
        None => invalid!("Envoy cannot build `Host` from variables; write a name"),
    }
}

/// Sets a header as nginx does, where an empty value removes it.
pub fn set(side: &mut HeaderModifier, name: &str, value: Interpolation) -> Result<(), Invalid> {
    let name: Token = header_name(name)?;
    // Envoy would leave the client's own header in place of a value that turns out empty.
    let may_be_empty = |part: &Part| match part {
        Part::Header(other) => *other != name,
        _ => matches!(part, Part::ClientCertificate | Part::ClientSubject | Part::ClientIssuer),
    };
    side.computed.retain(|it| it.name != name);
    side.remove.extend(value.0.iter().all(may_be_empty).then(|| name.clone()));
    side.computed.extend((!value.0.is_empty()).then_some(ComputedHeader {
        name,
        value,
        mode: HeaderMode::Set,
        is_default: false,
    }));
    Ok(())
}
