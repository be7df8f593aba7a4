//! Decides which values of a manifest may be secret, and hides them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::proto::{Condition, Rule, matching};

/// The value of a header whose name has one of these is not shown.
const SIGNS_OF_A_SECRET: [&str; 14] = [
    "auth",
    "cookie",
    "credential",
    "csrf",
    "hmac",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
    "verify",
    "xsrf",
];
/// A shorter value is shown unless its name or its form gives it away.
const MIN_OPAQUE_LEN: usize = 20;

/// This word stands in a manifest in place of a secret.
pub const REDACTED: &str = "REDACTED";

/// This matches the credentials of an authentication scheme, a JWT, and a URL's user.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i:bearer|basic|token) \S|\beyJ[\w-]{8,}\.|://[^/\s]*@").expect("the pattern is valid")
});
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\w.-]+)=[^&;\s]+").expect("the pattern is valid"));

/// This matches a UUID, or more letters and digits in a row than a name has.
static RANDOM_RUN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[:alnum:]]{16}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){4}").expect("the pattern is valid")
});

pub fn may_be_secret(name: &str) -> bool {
    SIGNS_OF_A_SECRET.iter().any(|it| name.to_ascii_lowercase().contains(it))
}

/// Tells whether a header or a query parameter may hold a secret, by its name or by the form of its value.
pub fn is_secret(name: &str, value: &str) -> bool {
    // A header of CORS only names credentials.
    let is_of_cors = name.to_ascii_lowercase().starts_with("access-control-");
    (may_be_secret(name) && !is_of_cors)
        || CREDENTIALS.is_match(value)
        || is_opaque(value)
        || without_secret_parameters(value) != value
}

/// Tells whether a value looks generated, as a key in hexadecimal or in base64 does.
fn is_opaque(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let has_both_cases = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    let (has_digit, has_run) = (has(u8::is_ascii_digit), || RANDOM_RUN.is_match(value));
    value.len() >= MIN_OPAQUE_LEN
        && value.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=_-.~".contains(&it))
        && if value.starts_with('/') {
            has_digit && has_both_cases && has_run()
        } else {
            (has_digit && has_both_cases) || ((has_digit || has_both_cases) && has_run())
        }
}

/// Returns a JSON text with each string that may be secret replaced. It returns `None` if there is nothing to hide.
pub fn without_secret_fields(text: &str) -> Option<String> {
    fn redact(value: &mut Value, is_under_secret: bool) -> bool {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().fold(false, |any, (key, it)| any | redact(it, is_under_secret || may_be_secret(key)))
            }
            Value::Array(items) => items.iter_mut().fold(false, |any, it| any | redact(it, is_under_secret)),
            Value::String(text) if is_under_secret || is_secret("", text) => {
                *text = REDACTED.to_owned();
                true
            }
            _ => false,
        }
    }
    let mut value = serde_json::from_str(text).ok()?;
    redact(&mut value, false).then(|| value.to_string())
}

/// Hides the value of each `name=value` that may be a secret.
pub fn without_secret_parameters(text: &str) -> String {
    let hide = |it: &Captures| if may_be_secret(&it[1]) { format!("{}={REDACTED}", &it[1]) } else { it[0].to_owned() };
    PARAMETER.replace_all(text, hide).into_owned()
}

/// Returns only the rule's match, without the values that may be secret.
pub fn shown_match(rule: &Rule) -> Rule {
    let shown = |it: &Condition| {
        // A regex on `Cookie` is how a canary is selected, and a reviewer must see it.
        let selects_a_cookie = it.kind == matching::REGEX && it.name.eq_ignore_ascii_case("cookie");
        let is_hidden = !selects_a_cookie && !it.name.starts_with(':') && is_secret(&it.name, &it.value);
        if is_hidden { Condition { value: REDACTED.to_owned(), ..it.clone() } } else { it.clone() }
    };
    Rule {
        methods: rule.methods.clone(),
        path: rule.path.clone(),
        headers: rule.headers.iter().map(shown).collect(),
        queries: rule.queries.iter().map(shown).collect(),
        ..Rule::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_recognised_by_its_name_or_by_its_form() {
        for (name, value, expected) in [
            ("X-Api-Key", "a", true),
            ("x-upstream", "Bearer a", true),
            ("x-user", "eyJhbGciOiJub25lIn0.e30.", true),
            ("x-callback", "https://me:a@b.test/", true),
            ("x-callback", "https://b.test/?page=1&token=a", true),
            ("x-callback", "https://b.test/?page=1", false),
            ("x-origin-verify", "a", true),
            ("x-edge", "9f86d081884c7d659a2feaa0c55ad015", true),
            ("x-edge", "123e4567-e89b-12d3-a456-426614174000", true),
            ("x-edge", "shop-production-eu-west-1", false),
            ("x-prefix", "/api/v1/Orders/by-customer", false),
            ("cache-control", "max-age=60", false),
            ("Access-Control-Allow-Credentials", "true", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}: {value}");
        }
    }
}
