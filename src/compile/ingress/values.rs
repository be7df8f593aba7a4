//! Parses the values of annotations, in the syntax that ingress-nginx gives them.

use std::{ops::RangeInclusive, time::Duration};

use ipnet::IpNet;

use crate::{
    api::Findings,
    common::{
        Invalid, Name, invalid, is_dns_label,
        text::{listed, quoted},
    },
    compile::{fields::header_name, kusk::upstream},
    ir::{Cidr, Host, Interpolation, Part, Regex, Token, Transport, Upstream, UpstreamTls},
};

const MAX_TEXT_LEN: usize = 4096;
const MAX_CIDRS: usize = 4096;
pub const MAX_ENTRIES: usize = 256;

pub fn flag(text: &str) -> Result<bool, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "on" => Ok(true),
        "false" | "f" | "0" | "off" => Ok(false),
        _ => invalid!("{} is neither true nor false; write one of the two", quoted(text)),
    }
}

pub fn number(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, Invalid> {
    move |text| match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => {
            invalid!("{} is not allowed; write a whole number from {} to {}", quoted(text), range.start(), range.end())
        }
    }
}

/// ingress-nginx takes only a number, but many manifests add the `s`.
pub fn seconds(text: &str) -> Result<Duration, Invalid> {
    match text.strip_suffix('s').unwrap_or(text).parse::<u32>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => invalid!("{} is not a number of seconds; write one such as `60`", quoted(text)),
    }
}

pub fn size(text: &str) -> Result<u64, Invalid> {
    let lower_case = text.to_ascii_lowercase();
    let units = [("k", 10), ("m", 20), ("g", 30), ("b", 0), ("", 0)];
    let in_unit =
        |(unit, bits): (&str, u32)| lower_case.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << bits);
    units
        .into_iter()
        .find_map(in_unit)
        .map_or_else(|| invalid!("{} is not a size; write one such as `512k` or `8m`", quoted(text)), Ok)
}

pub fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, Invalid> {
    move |text| match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
        Some((_, value)) => Ok(*value),
        None => invalid!("{} is not allowed; use {}", quoted(text), listed(choices.iter().map(|it| it.0), "or")),
    }
}

/// Parses a list with commas or spaces between its entries.
pub fn list<T>(text: &str, limit: usize, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
    let entries = || text.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty());
    if !(1..=limit).contains(&entries().count()) {
        return invalid!("the list is empty or too long; write 1 to {limit} entries, with commas between them");
    }
    entries().map(parse).collect()
}

pub fn tokens(text: &str) -> Result<Vec<Token>, Invalid> {
    list(text, MAX_ENTRIES, str::parse)
}

/// nginx ignores the bits of an address that lie beyond its prefix.
pub fn cidrs(text: &str) -> Result<Vec<Cidr>, Invalid> {
    list(text, MAX_CIDRS, |it| {
        it.parse::<IpNet>().map_or_else(|_| it.parse(), |range| range.trunc().to_string().parse())
    })
}

/// Parses `NAME`, which is in `namespace`, or `NAMESPACE/NAME`.
pub fn object_name(text: &str, namespace: &str) -> Result<Name, Invalid> {
    let (namespace, name) = text.split_once('/').unwrap_or((namespace, text));
    if namespace.len() > 63 || name.len() > 253 || !is_dns_label(namespace) || !name.split('.').all(is_dns_label) {
        return invalid!("{} is not a valid name; write `NAME` or `NAMESPACE/NAME`", quoted(text));
    }
    Ok(Name::new(namespace, name))
}

/// Parses text that may have nginx's variables. No error quotes it, since it may be a credential.
pub fn interpolation(text: &str) -> Result<Interpolation, Invalid> {
    if text.len() > MAX_TEXT_LEN || text.contains(|it: char| it.is_control() && it != '\t') {
        return invalid!(
            "a value is too long or holds a control character; write one line of up to {MAX_TEXT_LEN} bytes"
        );
    }
    let mut pieces = text.split('$');
    let mut parts = Vec::from_iter(pieces.next().map(|it| Part::Text(it.to_owned())));
    for piece in pieces {
        let unbraced =
            || piece.split_at(piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or_else(unbraced);
        parts.extend([variable(&name.to_ascii_lowercase())?, Part::Text(rest.to_owned())]);
    }
    parts.retain(|it| *it != Part::Text(String::new()));
    Ok(Interpolation(parts))
}

fn variable(name: &str) -> Result<Part, Invalid> {
    let name = match name {
        "" => return Ok(Part::Text("$".to_owned())),
        "request_id" => "req_id",
        "server_name" => "host",
        "best_http_host" => "http_host",
        "pass_access_scheme" => "scheme",
        "proxy_add_x_forwarded_for" => "http_x_forwarded_for",
        other => other,
    };
    match (Part::VARIABLES.into_iter().find(|(known, _)| *known == name), name.strip_prefix("http_")) {
        (Some((_, part)), _) => Ok(part),
        (None, Some(header)) => header_name(&header.replace('_', "-")).map(Part::Header),
        (None, None) => invalid!(
            "Envoy has no value for the variable {}; use `$host`, `$http_host`, `$scheme`, `$remote_addr`, `$request_uri`, `$escaped_request_uri`, `$req_id` or `$http_NAME`",
            quoted(&format!("${name}"))
        ),
    }
}

/// Parses a URL or a path that a client is sent to.
pub fn location(text: &str) -> Result<Interpolation, Invalid> {
    let has_start = ["http://", "https://", "/", "$"].iter().any(|it| text.starts_with(it));
    if !has_start || !text.bytes().all(|it| it.is_ascii_graphic() && it != b'<') {
        return invalid!(
            "this is not a URL; write one such as `https://example.com/`, and percent-encode special characters"
        );
    }
    interpolation(text)
}

/// Parses a URL that Envoy calls for the rules of `host`. Like nginx, Envoy does not verify that server's certificate.
pub fn called_url(text: &str, host: &Host, transport: Transport) -> Result<(Interpolation, Upstream), Invalid> {
    let url = location(text)?.on(host);
    let texts = url.0.iter().take_while(|it| matches!(it, Part::Text(_))).count();
    let start = Interpolation(url.0[..texts].to_vec()).as_literal().unwrap_or_default();
    let (scheme, rest) = start.split_once("://").unwrap_or_default();
    if !rest.contains(['/', '?']) && url.0.get(texts).is_some_and(|it| *it != Part::RequestUri) {
        return invalid!(
            "a client could choose this URL's server; write its scheme and its name, or use `$host` on a host that is no wildcard"
        );
    }
    let (server, mut findings) =
        (format!("{scheme}://{}", rest.split(['/', '?']).next().unwrap_or_default()), Findings::default());
    let Some((backend, is_tls)) = upstream::url(&server, Default::default(), &mut findings) else {
        return Err(Invalid(findings.refusals.into_iter().map(|it| it.message).collect()));
    };
    let server_name = backend.host_name().trim_end_matches('.').to_owned();
    let tls = is_tls.then(|| UpstreamTls { server_name, ..UpstreamTls::default() }.into());
    Ok((url, Upstream { tls, transport, ..backend.into() }))
}

/// Turns the error of a regex into one that explains how RE2 differs from nginx's PCRE.
pub fn regex(pattern: &str) -> Result<Regex, Invalid> {
    pattern.parse().map_err(|Invalid(message)| {
        Invalid(format!("{message}. Envoy's regexes have no look-around and no back-references"))
    })
}

/// Returns a regex for the whole of any text in which `pattern` finds a match, as nginx applies its regexes.
pub fn searching(pattern: &str) -> Result<Regex, Invalid> {
    regex(pattern)?;
    regex(&format!(".*(?:{pattern}).*"))
}
