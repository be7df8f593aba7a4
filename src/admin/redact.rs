//! Hides the secrets that a manifest holds inline.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    api::yaml::{self, Dialect, Document},
    inspect::{REDACTED, may_be_secret},
};

/// A refused manifest is stored too, so this also finds a field that is misspelt or unknown.
fn is_secret_field(name: &str) -> bool {
    let letters: String = name.to_lowercase().matches(char::is_alphabetic).collect();
    ["clientsecret", "hmacsecret", "tokensecret", "secret", "password"].contains(&letters.as_str())
}

static USER_INFO: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+://)[^/\s]+@").expect("the pattern is valid"));

/// A header that gets only a variable holds no secret, and neither does a header of CORS.
static HARMLESS_IN_SNIPPET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)[\w-]+:? +"?\$\w+"? *;|access-control-[^;]*"#).expect("the pattern is valid"));

pub fn redacted(manifest: &str) -> String {
    let Ok(mut value) = serde_json::from_str::<Value>(manifest) else { return String::new() };
    redact(&mut value, false);
    if let Some(Value::String(text)) = value.pointer_mut("/spec/spec") {
        match yaml::parse::<Document>(text, Dialect::Kubectl).ok().and_then(|it| it.into_iter().next()) {
            Some(Document { mut value, .. }) => {
                if redact(&mut value, false) {
                    *text = yaml::write(&value).unwrap_or_default();
                }
            }
            // The secrets of a document that cannot be parsed cannot be found.
            None => REDACTED.clone_into(text),
        }
    }
    value.to_string()
}

/// Returns whether anything was hidden. `is_header` tells that the value sets headers.
fn redact(value: &mut Value, is_header: bool) -> bool {
    let is_secret_header = is_header && value["name"].as_str().is_some_and(may_be_secret);
    let redact_field = |(name, field): (&String, &mut Value)| {
        // An nginx snippet may set a header such as `Authorization`.
        let is_secret_snippet = name.ends_with("-snippet")
            && field.as_str().is_some_and(|it| may_be_secret(&HARMLESS_IN_SNIPPET.replace_all(it, "")));
        let is_secret = is_secret_field(name)
            || is_secret_snippet
            || (is_header && may_be_secret(name))
            || (is_secret_header && name == "value");
        // A mapping may be a reference to a Secret, or an OpenAPI schema of a property with such a name.
        let field = if is_secret && field.get("value").is_some() { &mut field["value"] } else { field };
        if is_secret && !field.is_object() && !field.is_null() {
            *field = REDACTED.into();
            return true;
        }
        redact(field, name == "set" || name == "add")
    };
    match value {
        Value::Object(fields) => fields.iter_mut().map(redact_field).filter(|it| *it).count() > 0,
        Value::Array(items) => items.iter_mut().map(|it| redact(it, is_header)).filter(|it| *it).count() > 0,
        Value::String(url) if USER_INFO.is_match(url) => {
            *url = USER_INFO.replace(url, format!("${{1}}{REDACTED}@")).into_owned();
            *url = url.split('?').next().unwrap_or_default().to_owned();
            true
        }
        // The query of a provider's URL may hold a key.
        Value::String(url)
            if url.starts_with("http")
                && url.split(['?', '&']).skip(1).filter_map(|it| it.split('=').next()).any(may_be_secret) =>
        {
            *url = format!("{}?{REDACTED}", url.split('?').next().unwrap_or_default());
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_written_and_a_reference_is_not() {
        for field in [
            r#""clientSecret": "hunter""#,
            r#""client_secret": {"value": "hunter"}"#,
            r#""url": "https://me:hunter@a.test/x""#,
        ] {
            let shown = redacted(&format!(r#"{{"spec": {{{field}, "client_secret_ref": {{"name": "kept"}}}}}}"#));
            assert!(!shown.contains("hunter") && shown.contains("kept") && shown.contains(REDACTED), "{shown}");
        }
    }

    #[test]
    fn an_annotation_that_only_mentions_credentials_is_kept() {
        for (value, is_hidden) in [
            ("more_set_headers 'Access-Control-Allow-Credentials: true';", false),
            ("proxy_set_header Authorization $http_authorization;", false),
            ("https://a.test/start?rd=https://$host/auth", false),
            ("https://a.test/start?rd=x&key=hunter", true),
            ("proxy_set_header Authorization 'Bearer hunter';", true),
        ] {
            let name = if value.starts_with("http") { "auth-signin" } else { "configuration-snippet" };
            assert_eq!(
                redacted(&serde_json::json!({name: value}).to_string()).contains(REDACTED),
                is_hidden,
                "{value}"
            );
        }
    }
}
