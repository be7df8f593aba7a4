//! The access log operators of Envoy 1.36 whose arguments can be checked here.

use crate::ir::Token;

pub struct Syntax {
    /// The operators with this syntax are listed here, separated by white space.
    names: &'static str,
    pub accepts: fn(&str) -> bool,
    pub expects: &'static str,
    pub takes_length: bool,
}

const SYNTAXES: &[Syntax] = &[
    Syntax {
        names: include_str!("plain_operators.txt"),
        accepts: str::is_empty,
        expects: "no argument",
        takes_length: false,
    },
    Syntax {
        names: "REQ RESP TRAILER",
        accepts: |argument| argument.splitn(2, '?').all(is_header_name),
        expects: "a header name, or two joined by `?`",
        takes_length: true,
    },
    Syntax {
        names: "START_TIME START_TIME_LOCAL EMIT_TIME EMIT_TIME_LOCAL UPSTREAM_PEER_CERT_V_START \
            UPSTREAM_PEER_CERT_V_END DOWNSTREAM_PEER_CERT_V_START DOWNSTREAM_PEER_CERT_V_END",
        accepts: is_time_format,
        expects: "nothing, or a time format without `%n`",
        takes_length: false,
    },
    Syntax {
        names: "QUERY_PARAM ENVIRONMENT",
        accepts: |argument| !argument.is_empty(),
        expects: "a name",
        takes_length: true,
    },
    Syntax {
        names: "DYNAMIC_METADATA CLUSTER_METADATA UPSTREAM_METADATA",
        accepts: |argument| !argument.is_empty(),
        expects: "a namespace and keys, joined by `:`",
        takes_length: false,
    },
    Syntax {
        names: "FILTER_STATE UPSTREAM_FILTER_STATE",
        accepts: |argument| {
            let parts: Vec<_> = argument.split(':').collect();
            !parts.contains(&"") && matches!(parts[..], [_] | [_, "PLAIN" | "TYPED"] | [_, "FIELD", _])
        },
        expects: "a key, optionally followed by `:PLAIN`, `:TYPED` or `:FIELD:name`",
        takes_length: true,
    },
    Syntax {
        names: "PATH",
        accepts: |argument| {
            let parts: Vec<_> = argument.split(':').collect();
            matches!(parts[..], ["" | "WQ" | "NQ"] | ["WQ" | "NQ", "ORIG" | "PATH" | "ORIG_OR_PATH"])
        },
        expects: "`WQ` or `NQ`, optionally followed by `:ORIG`, `:PATH` or `:ORIG_OR_PATH`",
        takes_length: true,
    },
    Syntax {
        names: "GRPC_STATUS",
        accepts: |argument| matches!(argument, "" | "CAMEL_STRING" | "SNAKE_STRING" | "NUMBER"),
        expects: "nothing, `CAMEL_STRING`, `SNAKE_STRING` or `NUMBER`",
        takes_length: false,
    },
    Syntax {
        names: "RESPONSE_CODE_DETAILS",
        accepts: |argument| matches!(argument, "" | "ALLOW_WHITESPACES"),
        expects: "nothing, or `ALLOW_WHITESPACES`",
        takes_length: false,
    },
    Syntax {
        names: "COMMON_DURATION",
        accepts: |argument| {
            let parts: Vec<_> = argument.split(':').collect();
            !parts.contains(&"") && matches!(parts[..], [_, _] | [_, _, "ms" | "us" | "ns"])
        },
        expects: "`START:END`, optionally followed by `:ms`, `:us` or `:ns`",
        takes_length: false,
    },
];

pub fn syntax_of(name: &str) -> Option<&'static Syntax> {
    SYNTAXES.iter().find(|syntax| syntax.names.split_whitespace().any(|known| known == name))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    SYNTAXES.iter().flat_map(|syntax| syntax.names.split_whitespace())
}

/// Envoy rejects a time format that would print a newline, whatever modifiers precede the `n`.
fn is_time_format(argument: &str) -> bool {
    let is_modifier = |c: char| c.is_ascii_digit() || "-_^#EO".contains(c);
    !argument.split('%').skip(1).any(|specifier| specifier.trim_start_matches(is_modifier).starts_with('n'))
}

fn is_header_name(text: &str) -> bool {
    text.strip_prefix(':').unwrap_or(text).parse::<Token>().is_ok()
}
