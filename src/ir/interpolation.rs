//! Text that holds values of the request, which ingress-nginx's annotations write as variables.

use std::fmt;

use super::{Host, Scheme, Token};

/// No text in it holds a control character.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interpolation(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    /// The first text is for a request over HTTP, and the second for one over HTTPS.
    ByScheme(Box<[String; 2]>),
    RequestId,
    Method,
    /// This is the host that the client asked for. [`Interpolation::on`] gives it the rule's own name.
    Host,
    /// This is the `Host` header as the client sent it.
    Authority,
    Scheme,
    ClientAddress,
    /// This is the path with its query, before any rewrite.
    RequestUri,
    EscapedRequestUri,
    Header(Token),
    ClientCertificate,
    ClientSubject,
    ClientIssuer,
    /// This is `SUCCESS`, `FAILED` or `NONE`.
    ClientVerification,
}

impl Part {
    /// Each of these parts has the name of nginx's variable for it.
    pub const VARIABLES: [(&str, Self); 12] = [
        ("request_method", Self::Method),
        ("req_id", Self::RequestId),
        ("host", Self::Host),
        ("http_host", Self::Authority),
        ("scheme", Self::Scheme),
        ("remote_addr", Self::ClientAddress),
        ("request_uri", Self::RequestUri),
        ("escaped_request_uri", Self::EscapedRequestUri),
        ("ssl_client_escaped_cert", Self::ClientCertificate),
        ("ssl_client_s_dn", Self::ClientSubject),
        ("ssl_client_i_dn", Self::ClientIssuer),
        ("ssl_client_verify", Self::ClientVerification),
    ];

    pub fn by_scheme(over_http: &str, over_https: &str) -> Self {
        Self::ByScheme([over_http, over_https].map(String::from).into())
    }
}

impl From<Part> for Interpolation {
    fn from(part: Part) -> Self {
        Self(vec![part])
    }
}

impl Interpolation {
    pub fn text(text: impl Into<String>) -> Self {
        Part::Text(text.into()).into()
    }

    /// Returns the text for the rules of this host. A wildcard has no one name, so the request's `Host` stands in.
    pub fn on(&self, host: &Host) -> Self {
        let of_host = |part: &Part| match part {
            Part::Host if !host.is_wildcard() => Part::Text(host.to_string()),
            other => other.clone(),
        };
        Self(self.0.iter().map(of_host).collect())
    }

    /// Returns the whole text if it has no variable.
    pub fn as_literal(&self) -> Option<String> {
        self.0.iter().map(|it| if let Part::Text(text) = it { Some(text.as_str()) } else { None }).collect()
    }

    pub fn depends_on_scheme(&self) -> bool {
        self.0.iter().any(|it| matches!(it, Part::ByScheme(_)))
    }

    /// Tells whether a script must compute a part, since Envoy has no format operator for it.
    pub fn needs_script(&self) -> bool {
        self.0.iter().any(|it| matches!(it, Part::EscapedRequestUri | Part::ClientVerification))
    }
}

impl fmt::Display for Interpolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::ByScheme(texts) => {
                let mut each = Scheme::ALL.iter().zip(&**texts).filter(|(_, text)| !text.is_empty());
                each.try_for_each(|(scheme, text)| write!(f, "[{text} over {}]", scheme.as_str()))
            }
            Part::Header(name) => write!(f, "${{http_{}}}", name.as_str().replace('-', "_")),
            _ => Part::VARIABLES.iter().filter(|(_, it)| it == part).try_for_each(|(name, _)| write!(f, "${{{name}}}")),
        })
    }
}
