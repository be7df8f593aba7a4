//! The path and the method that a rule matches.

use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

use super::{Regex, Template, escapes};
use crate::common::{Invalid, invalid, text::quoted};

const MAX_PATH_LEN: usize = 4096;
const MAX_TOKEN_LEN: usize = 256;

/// A path matcher. Values sort in matching order: exact paths, templates, regexes, and then prefixes. Among templates,
/// literal segments come first. Within each other kind, the longest text comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathMatch {
    Exact(Arc<str>),
    Template(Arc<Template>),
    Regex(Regex),
    Prefix(Arc<str>),
    /// This matches the path itself and every path below it. The path does not end in a slash.
    Segments(Arc<str>),
    Location(Arc<RegexLocation>),
}

/// A regex that is ordered among the prefixes by the length of its written text, as ingress-nginx orders its locations.
#[derive(Debug, PartialEq, Eq)]
pub struct RegexLocation {
    pub written: Box<str>,
    pub regex: Regex,
}

impl PathMatch {
    pub fn everything() -> Self {
        Self::Prefix("/".into())
    }

    /// Parses `text` as a prefix if it ends in a slash, and otherwise as an exact path.
    pub fn literal(text: &str) -> Result<Self, Invalid> {
        let problem = if !text.starts_with('/') {
            "does not start with `/`; add a leading `/`"
        } else if text.contains(['?', '#']) {
            "holds `?` or `#`, but only the path of a request is matched; remove the query or fragment"
        } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            "holds a space, a control character or a non-ASCII one; percent-encode it, as clients do"
        } else if text.len() > MAX_PATH_LEN {
            "is too long; keep it within 4096 characters"
        } else if text.ends_with('/') {
            return Ok(Self::Prefix(text.into()));
        } else {
            return Ok(Self::Exact(text.into()));
        };
        invalid!("path {} {problem}", quoted(text))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Exact(path) | Self::Prefix(path) | Self::Segments(path) => path,
            Self::Template(template) => template.as_str(),
            Self::Regex(regex) => regex.as_str(),
            Self::Location(location) => &location.written,
        }
    }

    /// Returns the text that Envoy matches against. For a template, this is its regex.
    pub fn pattern(&self) -> &str {
        match self {
            Self::Template(template) => template.regex().as_str(),
            Self::Location(location) => location.regex.as_str(),
            _ => self.as_str(),
        }
    }

    /// Returns the regex that replaces a literal path whose escapes a client may write in either letter case. Returns
    /// `None` for any other match, and for a path that is too long for a regex.
    pub fn regex_for_escapes(&self) -> Option<Regex> {
        let (path, rest) = match self {
            Self::Exact(path) => (path, ""),
            Self::Prefix(path) => (path, ".*"),
            Self::Segments(path) => (path, "(?:/.*)?"),
            Self::Template(_) | Self::Regex(_) | Self::Location(_) => return None,
        };
        escapes::has_cased_escape(path).then(|| (escapes::path_pattern(path) + rest).parse().ok())?
    }

    fn class(&self) -> u8 {
        match self {
            Self::Exact(_) => 0,
            Self::Template(_) => 1,
            Self::Regex(_) => 2,
            Self::Prefix(_) | Self::Segments(_) | Self::Location(_) => 3,
        }
    }
}

impl Ord for PathMatch {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Self::Template(ours), Self::Template(theirs)) = (self, other) {
            return ours.cmp(theirs);
        }
        let (ours, theirs) = (self.as_str(), other.as_str());
        (self.class(), theirs.len()).cmp(&(other.class(), ours.len())).then_with(|| match (self, other) {
            // ingress-nginx breaks a tie in reverse alphabetical order.
            (Self::Location(_), Self::Location(_)) => (theirs, self.pattern()).cmp(&(ours, other.pattern())),
            (Self::Location(_), _) => Ordering::Greater,
            (_, Self::Location(_)) => Ordering::Less,
            _ => (ours, matches!(self, Self::Prefix(_))).cmp(&(theirs, matches!(other, Self::Prefix(_)))),
        })
    }
}

impl PartialOrd for PathMatch {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An HTTP token (RFC 9110): the syntax of a method and of a header name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(Arc<str>);

impl Token {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Token {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if text.is_empty() || text.len() > MAX_TOKEN_LEN || !text.bytes().all(is_allowed) {
            return invalid!(
                "{} is not a method or header name; write one name, without spaces or separators",
                quoted(text)
            );
        }
        Ok(Self(text.into()))
    }
}

/// The variants are in matching order, so that a rule for one method comes before the broader ones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Only(Token),
    Any,
    /// This matches the methods that are not standard. It is only used beside rules for all of the standard methods.
    Other,
}

impl Method {
    pub const STANDARD: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"];

    /// A request with one of these methods has the same effect when it is repeated (RFC 9110, 9.2.2; RFC 10008).
    pub const IDEMPOTENT: [&str; 7] = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", "QUERY"];

    pub fn get() -> Self {
        Self::Only(Token("GET".into()))
    }

    pub fn is_idempotent(&self) -> bool {
        self.name().is_some_and(|name| Self::IDEMPOTENT.contains(&name))
    }

    pub fn takes_head(&self) -> bool {
        *self == Self::Any || self.name() == Some("HEAD")
    }

    /// Returns the name of the method, unless this matches several methods.
    pub fn name(&self) -> Option<&str> {
        if let Self::Only(name) = self { Some(name.as_str()) } else { None }
    }

    pub fn standard() -> impl Iterator<Item = Self> {
        Self::STANDARD.into_iter().map(|name| Self::Only(Token(name.into())))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Only(name) => name.as_str(),
            Self::Any => "ANY",
            Self::Other => "OTHER",
        }
    }

    /// Tells whether this matches every request that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        *self == Self::Any || self == other
    }
}

impl FromStr for Method {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_uppercase().as_str() {
            "ANY" => Ok(Self::Any),
            "*" => invalid!("`*` is not a method; write `any`"),
            name => name.parse().map(Self::Only),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_order_exact_then_regex_then_longest_prefix() {
        let mut paths = ["/", "/a/b/", "/a", "/a/"].map(|path| PathMatch::literal(path).unwrap()).to_vec();
        paths.push(PathMatch::Regex("/a/[0-9]{2}".parse().unwrap()));
        paths.sort();
        let order: Vec<_> = paths.iter().map(PathMatch::as_str).collect();
        assert_eq!(order, ["/a", "/a/[0-9]{2}", "/a/b/", "/a/", "/"]);
    }
}
