//! Parses a key of an OpenAPI document's `paths` into a path matcher.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{
    matching::PathMatch,
    template::{Accepts, Template},
};
use crate::common::{Invalid, invalid, text::quoted};

/// A client cannot send these characters without percent-encoding them.
const ALWAYS_ENCODED: &AsciiSet = &CONTROLS.add(b' ');

impl PathMatch {
    /// Returns the matcher of an OpenAPI path and the names of its parameters. A path without parameters gets a literal
    /// matcher.
    pub fn from_openapi(written: &str, accepts: impl Fn(&str) -> Accepts) -> Result<(Self, Vec<&str>), Invalid> {
        let (mut literals, mut names, mut rest) = (Vec::new(), Vec::new(), written);
        while let Some((literal, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            literals.push(literal);
            names.push(name);
            rest = after;
        }
        literals.push(rest);
        let has_brace = |part: &&str| part.contains(['{', '}']);
        if literals.iter().chain(&names).any(has_brace) || names.iter().any(|it| it.is_empty() || it.contains('/')) {
            return invalid!("path {} has a stray brace; write each parameter as `{{name}}`", quoted(written));
        }
        let literals: Vec<_> = literals.iter().map(|it| utf8_percent_encode(it, ALWAYS_ENCODED).to_string()).collect();
        let as_literal = Self::literal(&literals.join("{}"))?;
        if names.is_empty() {
            return Ok((as_literal, names));
        }
        let mut kinds: Vec<_> = names.iter().map(|name| accepts(name)).collect();
        let template = Template::new(&literals, &kinds).or_else(|_| {
            // An enum can be too long for a regex, so the second attempt lets enum parameters match any text.
            kinds.iter_mut().filter(|kind| matches!(kind, Accepts::OneOf(_))).for_each(|it| *it = Accepts::Anything);
            Template::new(&literals, &kinds)
        });
        Ok((Self::Template(Arc::new(template?)), names))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<PathMatch, Invalid> {
        let accepts = |name: &str| if name == "n" { Accepts::Integer } else { Accepts::Anything };
        PathMatch::from_openapi(text, accepts).map(|(path, _)| path)
    }

    fn matches(path: &PathMatch, request: &str) -> bool {
        regex::Regex::new(&format!("^(?:{})$", path.pattern())).unwrap().is_match(request)
    }

    #[test]
    fn literal_segments_win_from_left_to_right() {
        let order = ["/users/me", "/users/{a}.json", "/users/{n}", "/users/{a}", "/{a}/me", "/{a}/{b}", "/users/"];
        let mut paths: Vec<_> = order.iter().rev().map(|text| (parse(text).unwrap(), *text)).collect();
        paths.sort();
        assert_eq!(paths.iter().map(|(_, text)| *text).collect::<Vec<_>>(), order);
        assert_eq!(parse("/a/{x}"), parse("/a/{pet-id}"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]
        #[test]
        fn a_template_matches_its_own_text_filled_in_and_no_more_segments(text in r"/([a.+*(\[|$é /{}]|\{a\}|\{n\}){0,8}") {
            if let Ok(path @ PathMatch::Template(_)) = parse(&text) {
                let request = path.as_str().replace("{}", "7");
                prop_assert!(matches(&path, &request));
                prop_assert!(!matches(&path, &(request + "/7")));
            }
        }

        #[test]
        fn an_enum_value_is_literal(value in r"[a.+*(\[|$é /%]{1,6}") {
            let (path, _) = PathMatch::from_openapi("/{v}", |_| Accepts::OneOf(vec![value.clone()])).unwrap();
            const RESERVED: &AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.');
            let encoded = utf8_percent_encode(&value, RESERVED).to_string();
            prop_assert!(matches(&path, &("/".to_owned() + &encoded)));
            prop_assert!(!matches(&path, "/b"));
        }
    }
}
