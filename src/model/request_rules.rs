//! What the validator holds one operation's requests to. It travels in the operation's route, and Envoy
//! hands it over with each request, so it is in force exactly when the route is.
//!
//! While pods roll, a sidecar reads what a newer or older control plane wrote. So fields may only be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RequestRules {
    /// A regex with a group for each of `path_names`.
    pub path_pattern: String,
    pub path_names: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub is_body_required: bool,
    pub bodies: Vec<Body>,
    /// A JSON Schema of the request as `{<place>: {<name>: value}, "body": {<media type>: value}}`.
    pub schema: Value,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Parameter {
    pub name: String,
    pub place: Place,
    pub encoding: Encoding,
    pub is_required: bool,
    /// `?name=` counts as absent.
    pub may_be_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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

#[derive(Debug, Deserialize, Serialize)]
pub struct Body {
    /// In lower case and without parameters. It may be a range, such as `image/*`.
    pub media_type: String,
    /// Of the fields of a form.
    pub encodings: BTreeMap<String, Encoding>,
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
    pub fn of(essence: &str) -> Option<Self> {
        match essence {
            "application/x-www-form-urlencoded" => Some(Self::UrlEncoded),
            "multipart/form-data" => Some(Self::Multipart),
            json if json.ends_with("/json") || json.ends_with("+json") => Some(Self::Json),
            _ => None,
        }
    }
}
