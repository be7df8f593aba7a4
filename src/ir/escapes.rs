//! Regexes that match every way in which a client may percent-encode a text in a URL. They are needed because Envoy
//! decodes neither the path nor the query before it matches them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Regex;

/// An encoder may escape these characters. No common encoder escapes letters, digits, `-`, `.` or `_`.
const MAY_BE_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Tells whether the byte at `at` is a hexadecimal letter of a percent escape.
fn is_letter_of_escape(text: &[u8], at: usize) -> bool {
    let starts_escape = |start: usize| matches!(text.get(start..start + 3), Some([b'%', high, low]) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit());
    text[at].is_ascii_alphabetic() && [1, 2].into_iter().filter_map(|back| at.checked_sub(back)).any(starts_escape)
}

/// Tells whether the path has an escape that a client can write in another letter case, such as `%c3` for `%C3`.
pub fn has_cased_escape(path: &str) -> bool {
    (0..path.len()).any(|at| is_letter_of_escape(path.as_bytes(), at))
}

/// Returns the path with its escapes in upper case, so that two spellings of one path compare equal.
pub fn with_upper_case_escapes(path: &str) -> String {
    let respell =
        |(at, c): (_, char)| if is_letter_of_escape(path.as_bytes(), at) { c.to_ascii_uppercase() } else { c };
    path.char_indices().map(respell).collect()
}

/// Returns a pattern for the literal `path`, whose escapes match in either letter case (RFC 3986, 2.1).
pub fn path_pattern(path: &str) -> String {
    let spell = |(at, c): (_, char)| match is_letter_of_escape(path.as_bytes(), at) {
        true => format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase()),
        false => regex_syntax::escape(c.encode_utf8(&mut [0; 4])),
    };
    path.char_indices().map(spell).collect()
}

/// Percent-encodes the text for use in a query.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, MAY_BE_ESCAPED).to_string()
}

/// Returns a regex for the value of a query parameter, in which each character may be plain or escaped. Returns `None`
/// if the value has only one spelling, or is too long for a regex.
pub fn query_value_regex(value: &str) -> Option<Regex> {
    let spell = |c: char| {
        let (plain, escaped) = (c.to_string(), encoded(&c.to_string()));
        match c {
            _ if plain == escaped => regex_syntax::escape(&plain),
            ' ' => r"(?:\+|%20)".to_owned(),
            _ if c.is_control() => path_pattern(&escaped),
            _ => format!("(?:{}|{})", regex_syntax::escape(&plain), path_pattern(&escaped)),
        }
    };
    (encoded(value) != value).then(|| value.chars().map(spell).collect::<String>().parse().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        regex::Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(text)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn a_path_pattern_ignores_the_case_of_escapes_and_of_nothing_else(
            path in "/([aCz.%3]|%c3|%A9){0,4}",
            other in "/([aAcCz.%3]|%C3|%a9){0,4}",
        ) {
            let pattern = path_pattern(&path);
            prop_assert!(matches(&pattern, &with_upper_case_escapes(&path)));
            prop_assert_eq!(matches(&pattern, &other), with_upper_case_escapes(&path) == with_upper_case_escapes(&other));
        }

        #[test]
        fn a_query_value_matches_as_any_encoder_writes_it(value in r"[a.~*@+ %&(\[é\t]{1,6}") {
            let pattern = query_value_regex(&value).map_or(regex_syntax::escape(&value), |it| it.as_str().to_owned());
            let as_form: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
            for spelling in [&as_form, &encoded(&value), &encoded(&value).to_lowercase()] {
                prop_assert!(matches(&pattern, spelling), "{spelling}");
            }
            prop_assert!(!matches(&pattern, &(as_form + "a")));
        }
    }
}
