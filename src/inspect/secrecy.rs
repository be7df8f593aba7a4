//! Decides which values of a manifest may be secret, and hides them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::proto::{Condition, Rule, matching};

/// The value of a header whose name has one of these is not shown.
const SIGNS_OF_A_SECRET: [&str; 7] = ["auth", "cookie", "credential", "key", "pass", "secret", "token"];

/// This word stands in a manifest in place of a secret.
pub const REDACTED: &str = "REDACTED";

/// This matches the credentials of an authentication scheme, a JWT, and a URL's user.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i:bearer|basic|token) \S|\beyJ[\w-]{8,}\.|://[^/\s]*@").expect("the pattern is valid")
});
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([\w.-]+)=[^&;\s]+").expect("the pattern is valid"));

pub fn may_be_secret(name: &str) -> bool {
    SIGNS_OF_A_SECRET.iter().any(|it| name.to_ascii_lowercase().contains(it))
}

/// Tells whether a header or a query parameter may hold a secret, by its name or by the form of its value.
pub fn is_secret(name: &str, value: &str) -> bool {
    // A header of CORS only names credentials.
    let is_of_cors = name.to_ascii_lowercase().starts_with("access-control-");
    (may_be_secret(name) && !is_of_cors) || CREDENTIALS.is_match(value) || without_secret_parameters(value) != value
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
            ("cache-control", "max-age=60", false),
            ("Access-Control-Allow-Credentials", "true", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}: {value}");
        }
    }
}
