//! The request to be explained, and the normalisation that Envoy applies to it before it tries any rule.

use std::{collections::BTreeMap, net::IpAddr};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::proto::{ExplainRequest, FleetRouting};
use crate::{
    common::{
        Invalid, invalid,
        text::{quoted, split_port},
    },
    ir::{AUTHORITY_HEADER, Host, Token, escapes},
};

const MAX_URL_LEN: usize = 16_384;
/// A client must percent-encode these characters.
const SENT_ENCODED: &AsciiSet = &CONTROLS.add(b' ');
/// Envoy percent-encodes these characters when it normalises a path.
const NORMALISED_TO_ENCODED: &AsciiSet =
    &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Clone)]
pub struct Request {
    pub is_https: bool,
    /// The scheme of a URL that starts with `tcp://` or `udp://`.
    pub layer_4: Option<&'static str>,
    /// The URL's host, in lower case.
    pub server_name: String,
    pub port: Option<u32>,
    pub method: String,
    /// The value of the `Host` header.
    pub authority: String,
    pub path: String,
    /// The query with its leading `?`, or an empty string.
    pub query: String,
    /// The values of each header, keyed by its lower-case name. Envoy matches each value of a repeated header
    /// separately.
    pub headers: BTreeMap<String, Vec<String>>,
    pub client: Option<IpAddr>,
}

impl Request {
    pub fn parse(ExplainRequest { method, url, headers, client_ip, .. }: &ExplainRequest) -> Result<Self, Invalid> {
        let (scheme, rest) = url.split_once("://").filter(|(it, _)| !it.contains(['/', '?'])).unwrap_or(("http", url));
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (host, port) = split_port(authority);
        let port = port.strip_prefix(':').map(str::parse::<u16>).transpose();
        let is_https = scheme.eq_ignore_ascii_case("https");
        let layer_4 = ["tcp", "udp"].into_iter().find(|it| scheme.eq_ignore_ascii_case(it));
        let method = match layer_4 {
            Some(_) => String::new(),
            None => method.to_ascii_uppercase().parse::<Token>()?.as_str().to_owned(),
        };
        if layer_4.is_some() && port == Ok(None) {
            return invalid!("{} has no port; write it such as `tcp://db.example.com:5432`", quoted(url));
        }
        let is_sound =
            (is_https || layer_4.is_some() || scheme.eq_ignore_ascii_case("http")) && url.len() <= MAX_URL_LEN;
        if authority.contains('@') {
            return invalid!("this URL holds a user name or a password; remove them");
        }
        let (true, Ok(port), Some(server_name)) =
            (is_sound, port, host.parse::<Host>().ok().filter(|it| !it.is_wildcard()))
        else {
            return invalid!("{} is not a URL; write one such as `http://shop.example.com/cart`", quoted(url));
        };
        let target = utf8_percent_encode(target, SENT_ENCODED).to_string();
        let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
        let Ok(client) = Some(client_ip).filter(|it| !it.is_empty()).map(|it| it.parse()).transpose() else {
            return invalid!("{} is not an IP address; write one such as `203.0.113.7`", quoted(client_ip));
        };
        let mut headers = parse_headers(headers)?;
        Ok(Self {
            client,
            is_https,
            layer_4,
            server_name: server_name.to_string(),
            port: port.map(Into::into),
            method,
            authority: headers.remove("host").map(|values| values.join(",")).unwrap_or_else(|| authority.to_owned()),
            path: if path.is_empty() { "/" } else { path }.to_owned(),
            query: query.to_owned(),
            headers,
        })
    }

    /// Normalises the request as Envoy does. Returns `None` if Envoy rejects its path.
    pub fn normalised(&self, fleet: &FleetRouting) -> Option<Self> {
        let escapes = [("%2f", "/"), ("%2F", "/"), ("%5c", "\\"), ("%5C", "\\")];
        let unescaped =
            escapes.into_iter().fold(self.path.clone(), |path, (escape, slash)| path.replace(escape, slash));
        let path = match fleet.escaped_slashes.as_str() {
            "Reject" if unescaped != self.path => return None,
            "Unescape" => &unescaped,
            _ => &self.path,
        };
        let mut path = without_dot_segments(&respelled(path));
        while fleet.merges_slashes && path.contains("//") {
            path = path.replace("//", "/");
        }
        let (host, port) = split_port(&self.authority);
        Some(Self { path, authority: format!("{}{port}", host.strip_suffix('.').unwrap_or(host)), ..self.clone() })
    }

    /// Returns the name that selects the request's virtual host.
    pub fn host(&self) -> String {
        split_port(&self.authority).0.to_ascii_lowercase()
    }

    pub fn values(&self, name: &str) -> &[String] {
        match name {
            AUTHORITY_HEADER => std::slice::from_ref(&self.authority),
            _ => self.headers.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.values(name).first().map(String::as_str)
    }

    /// Returns the value of the first query parameter with this name, literal or percent-encoded. The value is not
    /// decoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let pairs = self.query.get(1..)?.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let named = |name: &str| pairs.clone().find(|(key, _)| *key == name).map(|(_, value)| value);
        named(name).or_else(|| named(&escapes::encoded(name)))
    }
}

fn parse_headers(written: &[String]) -> Result<BTreeMap<String, Vec<String>>, Invalid> {
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    for (number, line) in (1..).zip(written) {
        let parts = line
            .split_once(':')
            .filter(|(name, value)| name.parse::<Token>().is_ok() && !value.contains(['\r', '\n', '\0']));
        // The message does not quote the header, since it may hold a token.
        let Some((name, value)) = parts else {
            return invalid!("header {number} cannot be read; write it as `Name: value`");
        };
        headers.entry(name.to_ascii_lowercase()).or_default().push(value.trim_matches([' ', '\t']).to_owned());
    }
    Ok(headers)
}

/// Returns the path with the percent-encoding that Envoy adds, and with unreserved characters decoded.
pub fn respelled(path: &str) -> String {
    let encoded = utf8_percent_encode(path, NORMALISED_TO_ENCODED).to_string();
    let mut parts = encoded.split('%');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part.get(..2).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match digits
            .and_then(|it| u8::from_str_radix(it, 16).ok())
            .filter(|it| it.is_ascii_alphanumeric() || b"-._~".contains(it))
        {
            Some(byte) => plain.extend([char::from(byte)].into_iter().chain(part[2..].chars())),
            None => plain.extend(["%", part]),
        }
    }
    plain
}

fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    let mut segments = path.split(['/', '\\']).skip(1).peekable();
    while let Some(segment) = segments.next() {
        match segment {
            "." => {}
            ".." => _ = kept.pop(),
            _ => {
                kept.push(segment);
                continue;
            }
        }
        kept.extend(segments.peek().is_none().then_some(""));
    }
    format!("/{}", kept.join("/"))
}
