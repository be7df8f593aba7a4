//! The rules against which the validator checks one operation's requests. They are stored in the operation's route, and
//! Envoy passes them to the validator with each request, so they are in force exactly when the route is.
//!
//! During a rolling update, a sidecar reads rules that a newer or older control plane wrote. So fields may only be
//! added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The size of a body is limited because Envoy buffers all of it during validation.
pub const MAX_BODY_BYTES: usize = 1 << 20;

/// The validator sets this header on a request whose definitions it lacks. Envoy then asks again, and sends them along.
pub const NEEDS_DEFINITIONS_HEADER: &str = "x-fleetgate-definitions";
/// Envoy sets this on a call to the validator, if the listener can send the request again with its schemas.
pub const OFFERS_DEFINITIONS_HEADER: &str = "x-fleetgate-offers-definitions";

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, bound(deserialize = "S: Default + Deserialize<'de>"))]
pub struct RequestRules<S = Value> {
    /// This regex has a capture group for each of `path_names`.
    pub path_pattern: String,
    pub path_names: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub is_body_required: bool,
    pub bodies: Vec<Body>,
    /// This JSON Schema describes the request as
    /// `{<place>: {<name>: value}, "body": {<key>: value}, "part": {<key>: value}}`.
    pub schema: S,
    /// If this is set, the schema has no `$defs`. They are the definitions that have this SHA-256 digest.
    /// The validator finds them by it, whichever fleet they came from, so it must resist collisions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definitions: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Parameter {
    pub name: String,
    pub place: ParameterLocation,
    pub encoding: Encoding,
    pub is_required: bool,
    /// An empty value, as in `?name=`, counts as an absent parameter.
    pub may_be_empty: bool,
    /// A `+` in the query may stand for itself, and not only for a space.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_reserved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterLocation {
    Path,
    Query,
    Header,
    Cookie,
}

impl ParameterLocation {
    pub const ALL: [Self; 4] = [Self::Path, Self::Query, Self::Header, Self::Cookie];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Encoding {
    pub style: Style,
    pub explodes: bool,
}

/// The `style` of a parameter, as OpenAPI defines it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// This is Swagger 2.0's `tsv`.
    TabDelimited,
    DeepObject,
    /// The parameter has `content` instead of a style.
    Json,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Body {
    /// The media type is in lower case and has no parameters. It may be a range, such as `image/*`.
    pub media_type: String,
    /// The media type's parameters are kept only if they distinguish this body from an earlier one of the same type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<(String, String)>,
    /// This maps each field of a form to its style.
    pub encodings: BTreeMap<String, Encoding>,
    /// This maps each field of a form to the media types that it may have. They are written like `media_type`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub content_types: BTreeMap<String, Vec<String>>,
    /// This maps each field of a multipart form to the headers of its part.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub part_headers: BTreeMap<String, Vec<Parameter>>,
}

impl Body {
    /// Returns the name of this body's schema under `body`.
    pub fn key(&self) -> String {
        self.parameters.iter().fold(self.media_type.clone(), |key, (name, value)| format!("{key};{name}={value}"))
    }

    /// Returns the name of a part header's schema under `part`.
    pub fn part_key(&self, field: &str, header: &str) -> String {
        format!("{} {field} {header}", self.key())
    }
}

/// Returns the parameters of a media type, in lower case and without quotes.
pub fn media_parameters(media_type: &str) -> impl Iterator<Item = (String, String)> {
    let plain = |text: &str| text.trim().trim_matches('"').to_ascii_lowercase();
    media_type
        .split(';')
        .skip(1)
        .filter_map(|it| it.split_once('='))
        .map(move |(name, value)| (plain(name), plain(value)))
}

/// Ranks how closely a range describes a media type, with the closest ranked highest. Returns `None` if the range does
/// not cover the type.
pub fn specificity(range: &str, essence: &str) -> Option<u8> {
    let of_same_type =
        || range.split_once('/').zip(essence.split_once('/')).filter(|(ours, theirs)| ours.0 == theirs.0);
    match range {
        _ if range == essence => Some(3),
        "*/*" => Some(0),
        // ASP.NET writes `application/*+json`.
        _ => of_same_type().and_then(|((_, ours), (_, theirs))| {
            let suffix = ours.strip_prefix('*')?;
            theirs.ends_with(suffix).then_some(if suffix.is_empty() { 1 } else { 2 })
        }),
    }
}

/// Returns a media type in lower case and without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The kinds of body whose content is checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    UrlEncoded,
    Multipart,
}

impl Syntax {
    pub const URL_ENCODED: &str = "application/x-www-form-urlencoded";
    pub const MULTIPART: &str = "multipart/form-data";

    pub fn of(essence: &str) -> Option<Self> {
        match essence {
            Self::URL_ENCODED => Some(Self::UrlEncoded),
            Self::MULTIPART => Some(Self::Multipart),
            json if json.ends_with("/json") || json.ends_with("+json") => Some(Self::Json),
            _ => None,
        }
    }
}
