//! JSON Schema, within bounds. Tenants write the schemas and anyone writes the values, and the library alone would
//! let either take unlimited time or stack.
//!
//! A schema here refers only to the entries of its own `$defs`.

use std::{cell::Cell, collections::HashMap, thread};

use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

use crate::text::printable;

const MAX_NODES: usize = 50_000;
/// How deep, and how many, the schemas may be that apply to one value through `$ref`, `allOf` and their like.
const MAX_IN_PLACE_DEPTH: usize = 32;
const MAX_IN_PLACE_COUNT: usize = 5_000;
const MAX_VALUE_DEPTH: usize = 64;
/// Gathering every fault of a larger value could take a hundred times its memory.
const MAX_NODES_FOR_ALL_FAULTS: usize = 5_000;
/// Only a pattern with a look-around or a back-reference backtracks at all.
const MAX_BACKTRACKS: usize = 5_000;
const MAX_MESSAGE_CHARS: usize = 300;

const STEP_KEYWORD: &str = "x-step";

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Stands before each definition, and fails once a check has entered too many.
struct Step;

impl<'i> Keyword<'i> for Step {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom("too many steps")) }
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        STEPS_LEFT.replace(STEPS_LEFT.get().saturating_sub(1)) > 0
    }
}

#[derive(Debug)]
pub struct Unusable {
    /// The definition, and a pointer into it.
    pub place: Option<(String, String)>,
    pub problem: String,
}

pub struct Checker(Validator);

impl Checker {
    pub fn new(schema: &Value) -> Result<Self, Unusable> {
        let (nodes, _) = measure(schema);
        if nodes > MAX_NODES {
            return Err(Unusable {
                place: None,
                problem: format!("with all that it refers to, it has over {MAX_NODES} values"),
            });
        }
        let mut extents = HashMap::new();
        check_extents(schema, schema, &mut extents)
            .map_err(|problem| Unusable { place: None, problem: problem.to_owned() })?;
        let mut guarded = schema.clone();
        for definition in
            guarded.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut())
        {
            *definition = json!({"if": {STEP_KEYWORD: true}, "then": definition.take(), "else": false});
        }
        let build = || {
            let options = jsonschema::options()
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
                .offline()
                .with_draft(Draft::Draft202012);
            let options = options.should_validate_formats(true).should_ignore_unknown_formats(true);
            options.with_keyword(STEP_KEYWORD, |_, _, _| Ok(Box::new(Step))).build(&guarded).map(Self).map_err(
                |error| {
                    let inside =
                        error.instance_path().as_str().strip_prefix("/$defs/").and_then(|it| it.split_once("/then"));
                    let place = inside.map(|(name, pointer)| (name.to_owned(), pointer.to_owned()));
                    Unusable { place, problem: printable(&error.to_string(), MAX_MESSAGE_CHARS) }
                },
            )
        };
        with_stack_for(nodes, build)
            .unwrap_or_else(|| Err(Unusable { place: None, problem: "it is too large".to_owned() }))
    }

    /// Each fault as a pointer and a message that quotes no value. `None` if the value is too complex to check.
    pub fn faults(&self, value: &Value) -> Option<Vec<(String, String)>> {
        let (nodes, depth) = measure(value);
        if depth > MAX_VALUE_DEPTH {
            return None;
        }
        let steps = 20_000 + 20 * nodes;
        STEPS_LEFT.set(steps);
        let is_valid = self.0.is_valid(value);
        if STEPS_LEFT.replace(steps) == 0 {
            return None;
        }
        let errors: Vec<_> = match nodes {
            _ if is_valid => return Some(Vec::new()),
            ..=MAX_NODES_FOR_ALL_FAULTS => self.0.iter_errors(value).collect(),
            _ => self.0.validate(value).err().into_iter().collect(),
        };
        let described = |error: &ValidationError| {
            (error.instance_path().to_string(), printable(&error.masked().to_string(), MAX_MESSAGE_CHARS))
        };
        (STEPS_LEFT.get() > 0 && !errors.is_empty()).then(|| errors.iter().map(described).collect())
    }
}

/// The library builds a schema by recursion along its references.
fn with_stack_for<T: Send>(nodes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    const STACK_PER_NODE: usize = 8 << 10;
    const SURE_TO_BE_FREE: usize = 1 << 20;
    if nodes * STACK_PER_NODE < SURE_TO_BE_FREE {
        return Some(work());
    }
    let builder = thread::Builder::new().stack_size(SURE_TO_BE_FREE + nodes * STACK_PER_NODE);
    thread::scope(|scope| builder.spawn_scoped(scope, work).ok()?.join().ok())
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

/// How many values it holds, and how deep.
fn measure(value: &Value) -> (usize, usize) {
    children(value).map(measure).fold((1, 1), |(count, depth), inner| (count + inner.0, depth.max(inner.1 + 1)))
}

/// The schemas that apply to the same value as this one.
fn in_place<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let lists = ["allOf", "anyOf", "oneOf", "dependentSchemas"].into_iter().flat_map(|key| children(&schema[key]));
    referred.into_iter().chain(lists).chain(["then", "else", "if", "not"].into_iter().filter_map(|key| schema.get(key)))
}

type Extents = HashMap<*const Value, (usize, usize)>;

fn check_extents(root: &Value, value: &Value, extents: &mut Extents) -> Result<(), &'static str> {
    extent(root, value, 0, extents)?;
    children(value)
        .filter(|child| child.is_object() || child.is_array())
        .try_for_each(|child| check_extents(root, child, extents))
}

/// How many schemas apply in place, and how deep they go.
fn extent(root: &Value, schema: &Value, level: usize, extents: &mut Extents) -> Result<(usize, usize), &'static str> {
    const TOO_DEEP: &str = "`$ref`, `allOf` or `oneOf` lead round in a loop, or over 32 deep, without entering a value";
    if let Some(known) = extents.get(&std::ptr::from_ref(schema)) {
        return Ok(*known);
    }
    let (mut count, mut depth) = (1, 1);
    for inner in in_place(root, schema) {
        let inner =
            if level < MAX_IN_PLACE_DEPTH { extent(root, inner, level + 1, extents)? } else { return Err(TOO_DEEP) };
        (count, depth) = (count + inner.0, depth.max(inner.1 + 1));
    }
    match (count, depth) {
        (_, depth) if depth > MAX_IN_PLACE_DEPTH => Err(TOO_DEEP),
        (count, _) if count > MAX_IN_PLACE_COUNT => Err("over 5000 schemas apply to one value"),
        extent => Ok(*extents.entry(schema).or_insert(extent)),
    }
}

/// A schema, and those that say more about the same value. `root` must have made a [`Checker`].
pub fn facets<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let is_condition =
        |inner: &Value| ["if", "not"].iter().any(|key| schema.get(key).is_some_and(|it| std::ptr::eq(it, inner)));
    [schema]
        .into_iter()
        .chain(in_place(root, schema).filter(|inner| !is_condition(inner)).flat_map(|inner| facets(root, inner)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(len: usize, link: impl Fn(Value) -> Value) -> Value {
        let next = |n: usize| json!({"$ref": format!("#/$defs/{}", n + 1)});
        let links = (0..len).map(|n| (n.to_string(), link(next(n))));
        json!({"$ref": "#/$defs/0", "$defs": links.chain([(len.to_string(), json!({}))]).collect::<Value>()})
    }

    #[test]
    fn a_long_chain_of_references_is_built_and_an_explosive_one_is_refused() {
        let long = thread::Builder::new().stack_size(crate::resources::yaml::STACK_BYTES);
        assert!(
            long.spawn(|| Checker::new(&chain(12_000, |next| json!({"items": next}))).is_ok()).unwrap().join().unwrap()
        );
        let problem = |schema| Checker::new(&schema).err().unwrap().problem;
        assert!(problem(chain(14, |next| json!({"allOf": [next, next]}))).contains("5000"));
        assert!(problem(chain(1, |_| json!({"anyOf": [{"$ref": "#/$defs/0"}]}))).contains("loop"));
    }

    #[test]
    fn a_value_that_would_take_exponential_time_is_given_up_on() {
        let branch = |tag: &str| json!({"items": {"$ref": "#/$defs/0"}, "description": tag});
        let checker =
            Checker::new(&chain(1, |_| json!({"type": "array", "anyOf": [branch("a"), branch("b")]}))).unwrap();
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(checker.faults(&nested(3)).unwrap().len(), 1);
        assert_eq!(checker.faults(&nested(60)), None);
    }
}
