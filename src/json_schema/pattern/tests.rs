use proptest::{collection::vec, prelude::*, sample::select};

use super::*;

const STEPS: usize = 5_000_000;

fn compile(pattern: &str) -> Result<Pattern, String> {
    Pattern::new(pattern, &Budget::new(STEPS))
}

/// Matches by backtracking and by the DFA, which must agree.
fn is_match(pattern: &Pattern, text: &str) -> Result<bool, Exhausted> {
    let mut matcher = Matcher::default();
    let result = matcher.is_match(pattern, text, &Budget::new(STEPS));
    matcher.prefer_dfa(pattern);
    assert_eq!(matcher.is_match(pattern, text, &Budget::new(STEPS)), result, "{}", pattern.text);
    result
}

#[test]
fn patterns_mean_what_they_mean_in_javascript() {
    // Each pattern is followed by a text that it matches and a text that it does not.
    for (text, good, bad) in [
        (r"^[\w-.]+$", "a-b.c", "é"),
        (r"^[^\<\>]*$", "abc", "<"),
        (r"^\<[a-z]+\>$", "<a>", "a"),
        (r"^[^]$", "\n", ""),
        (r"a|[]", "a", "]"),
        (r"^[^\uD800-\uDFFF]*$", "a", "😀"),
        (r"^\uD83D\uDE00$", "😀", "a"),
        (r"^\u{1F600}.$", "😀😀", "😀"),
        (r"^{?[0-9a-f]{2}}?$", "{0a}", "{0}"),
        (r"^a{,2}$", "a{,2}", "a"),
        (r"^\d$", "7", "٧"),
        (r"^\s$", "\u{feff}", "\u{85}"),
        (r"^.$", "é", "\u{2028}"),
        (r"^a$", "a", "a\n"),
        (r"\bb", "éb", "ab"),
        (r"^[[a]$", "[", "]"),
        (r"^[a&&b~~c]$", "&", "d"),
        (r"^\cJ\0\x41\/[\b]$", "\n\0A/\u{8}", ""),
        (r"^\p{L}\P{Lu}\p{Script=Greek}$", "éaα", "éAα"),
        (r"^(?=.*\d)(?!.*\s).{3,}$", "a1b", "a 1"),
        (r"(?<!a+)b", "cb", "ab"),
        (r#"^(?<q>['"]).*\k<q>$"#, "'a'", "'a\""),
        (r"^(?:(a)|b)\1$", "b", "ba"),
        (r"^(?i:a)b$", "Ab", "AB"),
    ] {
        let pattern = compile(text).unwrap();
        assert_eq!((is_match(&pattern, good), is_match(&pattern, bad)), (Ok(true), Ok(false)), "{text}");
        assert_eq!(pattern.warning(), None, "{text}");
    }
}

#[test]
fn other_dialects_get_a_warning_and_invalid_patterns_get_an_error() {
    for (text, good, warning) in
        [("(?i)^ab$", "AB", "not ECMA-262"), ("^a++$", "aa", "not ECMA-262"), (r"\Aa", "Aa", r"`\A`")]
    {
        let pattern = compile(text).unwrap();
        assert!(is_match(&pattern, good) == Ok(true) && pattern.warning().unwrap().contains(warning), "{text}");
    }
    for text in ["(", "a)", "[b-a]", "*", "a{2,1}", "\\"] {
        assert!(compile(text).err().unwrap().contains("not an ECMA-262 pattern"), "{text}");
    }
    assert!(compile(&"a".repeat(40_000)).err().unwrap().contains("limit of 32 KiB"));
}

#[test]
fn regular_patterns_always_finish_and_others_stop_at_the_budget() {
    let long = format!("{}!", "a".repeat(200_000));
    for text in ["^(a+)+$", "(a|aa)*b", r"^(\w+\s?)*$", "a*a*a*a*b"] {
        assert_eq!(is_match(&compile(text).unwrap(), &long), Ok(false), "{text}");
    }
    assert_eq!(is_match(&compile("^(?!b)[a!]+$").unwrap(), &long), Ok(true));
    for text in ["^(?=a)(a+)+$", r"(a*)\1b"] {
        assert_eq!(is_match(&compile(text).unwrap(), &long), Err(Exhausted), "{text}");
    }
}

#[test]
fn a_variable_lookbehind_is_bounded_in_size_and_in_time() {
    for text in ["(?<!a{0,709551615})b", "(?<=(?:(?:a{1,999}){1,999}){1,999})b", r"(a{0,99999999})(?<=\1)"] {
        assert!(compile(text).err().unwrap().contains("look-behind in it is too large"), "{text}");
    }
    let doubling: String = (1..60).map(|group| format!(r"(\{group}\{group})")).collect();
    assert!(compile(&format!(r"(a+){doubling}(?<=\60)")).err().unwrap().contains("more than 8 backreferences"));
    assert_eq!(is_match(&compile(r"(a+)b(?<=\1b)").unwrap(), "aab"), Ok(true));
    assert!(compile(&"(?<=a+)".repeat(4_000)).err().unwrap().contains("too many patterns"));

    let pattern = compile(r"(?<=-\p{L}+)1").unwrap();
    assert_eq!([" -é1", " é1"].map(|text| is_match(&pattern, text)), [Ok(true), Ok(false)]);
    assert_eq!(is_match(&pattern, &"a".repeat(1_000)), Ok(false));
    assert_eq!(is_match(&pattern, &"a".repeat(200_000)), Err(Exhausted));
}

proptest! {
    #![proptest_config(crate::testing::seeded(1500))]
    #[test]
    fn results_agree_with_the_regress_crate(
        pieces in vec(select(r"a b - . \d \W \s \- \< [ab] [^a] [\w-.] [] [^] ^ $ \b \B * + ? *? {2} {1,} { } ] | (a|b) (?:a*) (|a) (?=a) (?!b) (?<=a) (?<!ab)".split(' ').collect::<Vec<_>>()), 1..7),
        texts in vec("[ab1 <{.\n-]{0,5}", 8),
    ) {
        let text = pieces.concat();
        // ECMA-262 has no quantifier after `\b`, but regress allows one.
        let repeats_boundary = pieces.windows(2).any(|it| [r"\b", r"\B"].contains(&it[0]) && it[1].starts_with(['*', '+', '?', '{']));
        if let Ok(reference) = regress::Regex::new(&text) && !repeats_boundary {
            let pattern = compile(&text).map_err(|error| TestCaseError::fail(format!("{text}: {error}")))?;
            for it in texts {
                prop_assert_eq!(is_match(&pattern, &it), Ok(reference.find(&it).is_some()), "{} on {:?}", text, it);
            }
        }
    }
}
