//! Divides the paths of a route by the guards that they are exempt from.

use std::collections::BTreeSet;

use envoy_types::pb::xds::r#type::matcher::v3::{matcher::matcher_list::Predicate, string_matcher::MatchPattern};

use super::matcher;
use crate::ir::{Guard, PathMatch};

/// Some paths, and the guards that they are exempt from.
pub struct Exemption {
    pub paths: Predicate,
    /// This has an entry for each guard, in order.
    pub is_exempt: Vec<bool>,
}

/// Returns the exemptions in matching order. A request takes the first one that matches.
pub fn exemptions(guards: &[Guard]) -> Vec<Exemption> {
    // Exact paths sort first, and then the longest prefixes.
    let paths: BTreeSet<_> = guards.iter().flat_map(|it| it.exempt_paths.iter()).collect();
    let exempt_from =
        |path| guards.iter().map(|it| it.exempt_paths.iter().any(|own| covers(own, path))).collect::<Vec<_>>();
    let paths: Vec<_> = paths.into_iter().map(|path| (path, exempt_from(path))).collect();
    let exemption = |alike: &[(&PathMatch, Vec<bool>)]| Exemption {
        paths: matcher::any_of(alike.iter().map(|(path, _)| predicate(path))),
        is_exempt: alike[0].1.clone(),
    };
    paths.chunk_by(|a, b| a.1 == b.1).map(exemption).collect()
}

fn covers(exempt: &PathMatch, path: &PathMatch) -> bool {
    exempt == path || (matches!(exempt, PathMatch::Prefix(_)) && Guard::is_safely_below(exempt.as_str(), path.as_str()))
}

fn predicate(path: &PathMatch) -> Predicate {
    let text = path.as_str();
    if let PathMatch::Exact(_) = path {
        return matcher::any_of(
            [MatchPattern::Exact(text.to_owned()), MatchPattern::Prefix(format!("{text}?"))].map(matcher::path),
        );
    }
    let ambiguous = Guard::AMBIGUOUS_IN_PATH.map(regex_syntax::escape).join("|");
    let is_ambiguous = matcher::path(matcher::small_regex(format!("(?is)[^?]*(?:{ambiguous}).*")));
    matcher::all_of([matcher::path(MatchPattern::Prefix(text.to_owned())), matcher::not(is_ambiguous)])
}
