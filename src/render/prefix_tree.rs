//! Lets Envoy try only the routes that can match a request, on a host that has many.
//!
//! Envoy picks the longest key that starts the path, and then tries that key's list and no other.
//! So each list holds, in the host's order, every route that could match a path under its key.

use envoy_types::pb::envoy::{
    config::core::v3::TypedExtensionConfig, r#type::matcher::v3::HttpRequestHeaderMatchInput,
};
use prost::Message;

use super::wire::{any, field, opening, put_field};
use crate::ir::PathMatch;

/// A host with fewer paths gets no tree, because searching so short a list costs a request next to nothing.
const MIN_PATHS: usize = 128;
/// A list longer than this is split.
const MAX_LIST_LEN: usize = 32;
/// A group with fewer paths than this stays in its parent's list.
const MIN_LIST_LEN: usize = 4;
/// Regexes and short prefixes repeat in many lists. If the routes would grow by more than this factor, the host keeps
/// its plain list.
const MAX_GROWTH: usize = 3;

const ROUTE_LIST: &str = "type.googleapis.com/envoy.config.route.v3.RouteList";

/// The encoded routes of one path.
pub struct PathRoutes<'a> {
    pub path: &'a PathMatch,
    pub routes: &'a [u8],
    /// A route with a rate limit must not be in several lists, because each copy would have its own token bucket.
    pub has_rate_limit: bool,
}

/// Encodes a virtual host's `matcher`, in two pieces to be concatenated. Returns `None` if a tree is not worth it, or
/// would repeat a rate limit. The `paths` are in matching order, and the routes `first` and `last` surround every list.
pub fn matcher(paths: &[PathRoutes], first: &[u8], last: &[u8]) -> Option<[Vec<u8>; 2]> {
    if paths.len() < MIN_PATHS {
        return None;
    }
    let (matches, routes): (Vec<_>, Vec<_>) = paths.iter().map(|it| (it.path, it.routes)).unzip();
    let plain_len = routes.iter().map(|routes| routes.len()).sum::<usize>();
    let mut budget = MAX_GROWTH * plain_len;
    let (mut map, mut list) = (Vec::with_capacity(plain_len * 5 / 4), Vec::new());
    let (action_name, list_type) = (field(1, b"routes"), field(1, ROUTE_LIST.as_bytes()));
    let mut is_listed = vec![false; routes.len()];
    for (key, members) in lists(&matches) {
        let mut repeated = members.iter().filter(|index| std::mem::replace(&mut is_listed[**index], true));
        if repeated.any(|index| paths[*index].has_rate_limit) {
            return None;
        }
        list.clear();
        [first]
            .into_iter()
            .chain(members.into_iter().map(|index| routes[index]))
            .chain([last])
            .for_each(|routes| as_route_list(routes, &mut list));
        budget = budget.checked_sub(list.len())?;
        // Each map entry has a key, and an `OnMatch` whose action is a `TypedExtensionConfig` with an `Any`.
        let levels: [(&[u8], u32); 5] =
            [(&[], 1), (&field(1, key.as_bytes()), 2), (&[], 2), (&action_name, 2), (&list_type, 2)];
        map.extend(opening(&levels, list.len()));
        map.extend_from_slice(&list);
    }
    let path = any(
        "envoy.type.matcher.v3.HttpRequestHeaderMatchInput",
        &HttpRequestHeaderMatchInput { header_name: ":path".to_owned() },
    );
    let input = TypedExtensionConfig { name: "path".to_owned(), typed_config: Some(path) }.encode_to_vec();
    // The levels are `VirtualHost.matcher`, its `matcher_tree`, and the tree's `input` and `prefix_match_map`.
    Some([opening(&[(&[], 21), (&[], 2), (&field(1, &input), 3)], map.len()), map])
}

/// Appends encoded routes to a `RouteList`. They are field 3 of a virtual host, but field 1 of the list.
fn as_route_list(mut routes: &[u8], list: &mut Vec<u8>) {
    while let Some((_tag, mut rest)) = routes.split_first()
        && let Ok(len) = prost::decode_length_delimiter(&mut rest)
        && let Some((route, after)) = rest.split_at_checked(len)
    {
        put_field(1, route, list);
        routes = after;
    }
}

/// Returns each key of the prefix map with the indexes of the paths in its list, in matching order.
fn lists<'a>(paths: &[&'a PathMatch]) -> impl Iterator<Item = (&'a str, Vec<usize>)> {
    let start_of = |path: &'a PathMatch| match path {
        PathMatch::Template(template) => template.literal_start(),
        // The key stops at the first percent-escape, because a client may write that in either letter case.
        literal => literal.as_str().split('%').next().unwrap_or_default(),
    };
    let indexed = paths.iter().enumerate().map(move |(index, path)| (start_of(path), index));
    let (regexes, mut literals): (Vec<_>, Vec<_>) =
        indexed.partition(|(_, index)| matches!(paths[*index], PathMatch::Regex(_) | PathMatch::Location(_)));
    literals.sort_unstable();

    let mut pending = vec![("/", 0..literals.len(), regexes.iter().map(|(_, index)| *index).collect::<Vec<_>>())];
    std::iter::from_fn(move || {
        let (key, range, mut members) = pending.pop()?;
        let ending_here = literals[range.clone()].iter().take_while(|(text, _)| *text == key);
        let open_ended = ending_here
            .map(|(_, index)| *index)
            .filter(|it| !matches!(paths[*it], PathMatch::Exact(path) if **path == *key));
        let inherited: Vec<_> = members.iter().copied().chain(open_ended).collect();

        let next_byte = |(text, _): &(&str, usize)| text.as_bytes().get(key.len()).copied();
        let mut start = range.start;
        for group in literals[range.clone()].chunk_by(|a, b| next_byte(a) == next_byte(b)) {
            if range.len() > MAX_LIST_LEN && group.len() >= MIN_LIST_LEN && group[0].0 != key {
                let (first, last) = (group[0].0, group[group.len() - 1].0);
                let shared = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
                pending.push((&first[..shared], start..start + group.len(), inherited.clone()));
            } else {
                members.extend(group.iter().map(|(_, index)| *index));
            }
            start += group.len();
        }
        members.sort_unstable();
        Some((key, members))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ir::Accepts;

    proptest! {
        #![proptest_config(crate::testing::seeded(50))]
        #[test]
        fn the_list_of_the_longest_key_has_every_path_that_matches(
            texts in prop::collection::btree_set("/[ab/]{0,7}", 100..400),
            requests in prop::collection::vec("/[abc/]{0,8}", 200),
        ) {
            let mut paths: Vec<_> = texts.iter().map(|text| PathMatch::literal(text).unwrap()).collect();
            paths.push(PathMatch::Regex("/.*".parse().unwrap()));
            let template = |text: &String| PathMatch::from_openapi(&format!("{text}{{p}}"), |_| Accepts::Anything).unwrap().0;
            paths.extend(texts.iter().step_by(10).map(template));
            paths.sort();
            let lists: Vec<_> = lists(&paths.iter().collect::<Vec<_>>()).collect();
            prop_assert!(lists.iter().all(|(_, members)| members.len() < 2 * MAX_LIST_LEN));
            for request in requests {
                let matches = |index: &usize| match &paths[*index] {
                    PathMatch::Exact(path) => **path == request,
                    PathMatch::Prefix(path) | PathMatch::Segments(path) => request.starts_with(&**path),
                    PathMatch::Template(template) => request.starts_with(template.literal_start()),
                    PathMatch::Regex(_) | PathMatch::Location(_) => true,
                };
                let (_, list) = lists.iter().filter(|(key, _)| request.starts_with(key)).max_by_key(|(key, _)| key.len()).unwrap();
                prop_assert_eq!(list.iter().copied().filter(matches).collect::<Vec<_>>(), (0..paths.len()).filter(matches).collect::<Vec<_>>());
            }
        }
    }
}
