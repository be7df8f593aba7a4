//! What the validator holds one operation's requests to. It travels in the operation's route, and Envoy
//! hands it over with each request, so it is in force exactly when the route is.
//!
//! While pods roll, a sidecar reads what a newer or older control plane wrote. So fields may only be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Envoy holds a body whole while it is checked.
pub const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, bound(deserialize = "S: Default + Deserialize<'de>"))]
pub struct RequestRules<S = Value> {
    /// A regex with a group for each of `path_names`.
    pub path_pattern: String,
    pub path_names: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub is_body_required: bool,
    pub bodies: Vec<Body>,
    /// A JSON Schema of the request as `{<place>: {<name>: value}, "body": {<key>: value}, "part": {<key>: value}}`.
    pub schema: S,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Parameter {
    pub name: String,
    pub place: Place,
    pub encoding: Encoding,
    pub is_required: bool,
    /// `?name=` counts as absent.
    pub may_be_empty: bool,
    /// A `+` in the query may stand for itself, and not only for a space.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_reserved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

impl Place {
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

/// As in OpenAPI.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger 2.0's `tsv`.
    TabDelimited,
    DeepObject,
    /// A parameter that has `content`.
    Json,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Body {
    /// In lower case and without parameters. It may be a range, such as `image/*`.
    pub media_type: String,
    /// The media type's parameters, if they tell this body from an earlier one of the same type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<(String, String)>,
    /// The styles of a form's fields.
    pub encodings: BTreeMap<String, Encoding>,
    /// The media types that a form's fields may have. They are written like `media_type`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub content_types: BTreeMap<String, Vec<String>>,
    /// The headers of a multipart form's fields.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub part_headers: BTreeMap<String, Vec<Parameter>>,
}

impl Body {
    /// The name of its schema under `body`.
    pub fn key(&self) -> String {
        self.parameters.iter().fold(self.media_type.clone(), |key, (name, value)| format!("{key};{name}={value}"))
    }

    /// The name of a header's schema under `part`.
    pub fn part_key(&self, field: &str, header: &str) -> String {
        format!("{} {field} {header}", self.key())
    }
}

/// The parameters of a media type, in lower case and without quotes.
pub fn media_parameters(media_type: &str) -> impl Iterator<Item = (String, String)> {
    let plain = |text: &str| text.trim().trim_matches('"').to_ascii_lowercase();
    media_type
        .split(';')
        .skip(1)
        .filter_map(|it| it.split_once('='))
        .map(move |(name, value)| (plain(name), plain(value)))
}

/// How closely a range describes a media type, the closest being highest. The result is `None` if it does not cover it.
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

/// A media type in lower case, and without its parameters.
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
