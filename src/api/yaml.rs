//! This module parses YAML and JSON text into JSON values with line numbers, within documented limits.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{
    Budget, Error, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter, budget::BudgetBreach,
};

use super::{LineKey, Lines};
use crate::common::text::printable;

// Each of these limits applies to one text, with its aliases expanded. docs/files.md lists them.
pub const MAX_DEPTH: usize = 64;
pub const MAX_DOCUMENTS: usize = 100_000;
pub const MAX_NODES: usize = 4_000_000;
const MAX_ALIASED_EVENTS: usize = 1_000_000;
const MAX_SCALAR_BYTES: usize = 64 << 20;
// A file may embed any number of OpenAPI documents, so alias expansion is also limited in proportion to the text's
// size.
const ALIASED_EVENTS_PER_BYTE: usize = 16;
const SCALAR_BYTES_PER_BYTE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// kubectl mostly follows YAML 1.1, in which `yes` is true and `010` is 8.
    Kubectl,
    /// OpenAPI documents follow YAML 1.2.
    OpenApi,
}

pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

#[derive(Debug, PartialEq)]
pub struct SyntaxError {
    pub line: Option<u32>,
    pub message: String,
}

/// Parses every non-empty document in `text`. Each is converted to a `T` as soon as it is read, so a long text is never
/// held in memory as JSON values all at once.
pub fn parse<T: From<Document>>(text: &str, dialect: Dialect) -> Result<Vec<T>, SyntaxError> {
    let documents: Documents<T> = serde_saphyr::from_str_multiple_with_options(text, options(dialect, text.len()))
        .map_err(|error| explain(&error, text))?;
    Ok(documents.0)
}

pub fn write(value: &impl Serialize) -> Result<String, serde_saphyr::ser::Error> {
    let mut options = serde_saphyr::SerializerOptions::default();
    // By default, the serializer folds every long name onto a line of its own.
    options.folded_wrap_chars = usize::MAX;
    serde_saphyr::to_string_with_options(value, options)
}

fn options(dialect: Dialect, text_len: usize) -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_documents = MAX_DOCUMENTS;
    budget.max_nodes = MAX_NODES;
    budget.max_events = 2 * MAX_NODES;
    budget.max_total_scalar_bytes = MAX_SCALAR_BYTES.min(SCALAR_BYTES_PER_BYTE * text_len);
    budget.max_anchors = MAX_ALIASED_EVENTS;
    budget.max_aliases = MAX_ALIASED_EVENTS;
    budget.max_merge_keys = MAX_ALIASED_EVENTS;
    // The ratio check would refuse a file whose routes all use one anchor, which is common.
    budget.enforce_alias_anchor_ratio = false;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_EVENTS.min(ALIASED_EVENTS_PER_BYTE * text_len);
    options.legacy_octal_numbers = dialect == Dialect::Kubectl;
    options.strict_booleans = dialect == Dialect::OpenApi;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.null_as_string = true;
    // A snippet could show a neighbouring line of a Secret.
    options.with_snippet = false;
    options
}

fn explain(error: &Error, text: &str) -> SyntaxError {
    let line = error.location().and_then(|location| u32::try_from(location.line()).ok()).filter(|line| *line > 0);
    let cause = error.original_error();
    let message = match (error.budget_breach(), cause) {
        (Some(BudgetBreach::Depth { .. }), _) => {
            format!("nesting is deeper than the limit of {MAX_DEPTH} levels; flatten it")
        }
        (Some(BudgetBreach::Documents { .. }), _) => {
            format!("the file exceeds the limit of {MAX_DOCUMENTS} documents; split the file")
        }
        (Some(_), _) => format!(
            "with aliases expanded, the YAML exceeds the limit of {MAX_NODES} values, or of {} MiB or \
             {SCALAR_BYTES_PER_BYTE} times its size; split the file, or use fewer aliases",
            MAX_SCALAR_BYTES >> 20
        ),
        (_, Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. }) => {
            format!(
                "aliases expand past the limit of {MAX_ALIASED_EVENTS} values, or of {ALIASED_EVENTS_PER_BYTE} for each \
                 byte of the text; nest fewer of them"
            )
        }
        (_, cause) => {
            let written = line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default();
            let what = printable(&UserMessageFormatter.format_message(cause), 200);
            format!("{what}; {}", remedy(cause, written))
        }
    };
    SyntaxError { line, message }
}

fn remedy(cause: &Error, line: &str) -> &'static str {
    let content = line.trim_start_matches(' ');
    if matches!(cause, Error::DuplicateMappingKey { .. }) {
        "keep one of them, or put `---` between two resources"
    } else if content.starts_with('\t') {
        "indent with spaces, not tabs"
    } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| content.starts_with(marker)) {
        "resolve the merge conflict"
    } else if [" *", "[*", ",*"].iter().any(|star| line.contains(star)) {
        "put a value that starts with `*` in quotes, or define its anchor earlier in the same document"
    } else if line.contains('%') {
        "put a value that holds `%` in quotes"
    } else if line.contains("{{") {
        "if this is a template, render it first"
    } else {
        "check the indentation, quotes and brackets on this line and the one before"
    }
}

struct Documents<T>(Vec<T>);

impl<T> Default for Documents<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: From<Document>> Extend<Spanned<Node>> for Documents<T> {
    fn extend<I: IntoIterator<Item = Spanned<Node>>>(&mut self, roots: I) {
        for root in roots {
            let mut lines = vec![(LineKey::default(), line_of(&root))];
            let value = root.value.into_value(LineKey::default(), &mut lines);
            self.0.push(Document { value, lines: Lines::new(lines) }.into());
        }
    }
}

fn line_of<T>(spanned: &Spanned<T>) -> u32 {
    u32::try_from(spanned.defined.line()).unwrap_or(u32::MAX)
}

enum Node {
    Scalar(Value),
    List(Vec<(u32, Node)>),
    Mapping(Vec<(u32, String, Node)>),
}

impl Node {
    fn into_value(self, at: LineKey, lines: &mut Vec<(LineKey, u32)>) -> Value {
        let mut child = |key, line, node: Self| {
            lines.push((key, line));
            node.into_value(key, lines)
        };
        match self {
            Self::Scalar(value) => value,
            Self::List(items) => {
                items.into_iter().enumerate().map(|(index, (line, item))| child(at.index(index), line, item)).collect()
            }
            Self::Mapping(entries) => entries
                .into_iter()
                .map(|(line, key, node)| {
                    let value = child(at.key(&key), line, node);
                    (key, value)
                })
                .collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident $type:ty),*) => {$(
        fn $visit<E: de::Error>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str, visit_string String);

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Node>>()? {
            items.push((line_of(&item), item.value));
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Node>()? {
            entries.push((line_of(&key), key.value, value));
        }
        Ok(Node::Mapping(entries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::FieldPath;

    fn value(text: &str, dialect: Dialect) -> Value {
        parse::<Document>(text, dialect).unwrap().remove(0).value
    }

    fn error(text: &str) -> SyntaxError {
        parse::<Document>(text, Dialect::Kubectl).err().expect("the text is refused")
    }

    #[test]
    fn manifests_read_scalars_as_kubectl_does_and_openapi_as_yaml_1_2() {
        let text = "a: [yes, Off, n, 'no', 1_000, ~]\n200: x";
        assert_eq!(value(text, Dialect::Kubectl), json!({"a": [true, false, false, "no", 1000, null], "200": "x"}));
        assert_eq!(value("[yes, Off, true]", Dialect::OpenApi), json!(["yes", "Off", true]));
        assert_eq!(value("010", Dialect::Kubectl), json!(8));
    }

    #[test]
    fn an_explicit_key_overrides_a_merged_one_in_either_order() {
        let merged = value("a: &a {x: 1, z: 2}\nb: {x: 3, <<: *a}\nc: {<<: *a, x: 4}", Dialect::Kubectl);
        assert_eq!((&merged["b"], &merged["c"]), (&json!({"x": 3, "z": 2}), &json!({"x": 4, "z": 2})));
    }

    #[test]
    fn lines_are_known_for_fields_and_fall_back_on_the_parent() {
        let documents = parse::<Document>("a: 1\n---\n# note\nb:\n  c:\n    - x\n    - z\n", Dialect::Kubectl).unwrap();
        let line = |path: FieldPath| documents[1].lines.of(&path);
        assert_eq!(line(FieldPath::default()), Some(4));
        assert_eq!(line(FieldPath::from("b.c").index(1)), Some(7));
        assert_eq!(line("b.c.absent".into()), Some(5));
    }

    #[test]
    fn syntax_errors_give_a_line_and_a_remedy() {
        for (text, line, remedy) in [
            ("a:\n\tb: 1\n", 2, "not tabs"),
            ("a: 1\nhosts: [*.a.test]\n", 2, "in quotes"),
            ("a: 1\nb: 2\na: 3\n", 3, "keep one"),
            ("a: %START_TIME%\n", 1, "in quotes"),
        ] {
            let error = error(text);
            assert_eq!(error.line, Some(line), "{error:?}");
            assert!(error.message.contains(remedy), "{error:?}");
        }
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        let levels = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
        let many_aliases = format!("a0: &a0 x\n{}", levels.collect::<String>());
        let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        for text in [many_aliases, long_aliases, deep, "- ".repeat(100)] {
            let parsing = std::thread::Builder::new()
                .stack_size(crate::common::parallel::STACK_BYTES)
                .spawn(move || error(&text));
            let error = parsing.unwrap().join().unwrap();
            assert!(error.message.contains("limit"), "{error:?}");
        }
    }
}
