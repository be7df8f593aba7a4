use std::thread;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::*;
use crate::{
    common::budget::{Budget, Exhausted},
    common::parallel::STACK_BYTES,
};

/// Returns the number of faults, and the steps that it took to find them.
fn check(schema: &Value, value: &str) -> Result<(usize, usize), Exhausted> {
    const STEPS: usize = 10_000_000;
    let (schema, root) = Compiler::new(&Budget::new(MAX_PATTERN_STEPS)).compile(schema).unwrap();
    let (value, budget) = (Json::parse(value.as_bytes()).unwrap(), Budget::new(STEPS));
    let faults = Checker::new(&schema, &budget).faults(root, &value)?;
    Ok((faults.len(), STEPS - budget.left()))
}

fn values() -> impl Strategy<Value = Value> {
    let scalars = json!([null, true, 0, 1, 1.0, -1, 2.5, 6, u64::MAX, "", "a", "ab", "é", "2024-02-30"]);
    select(scalars.as_array().unwrap().clone()).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((select(&["a", "b", "ab"][..]), inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

fn schemas() -> impl Strategy<Value = Value> {
    let assertions = json!([
        true, false, {"type": "integer"}, {"type": ["string", "null"]}, {"type": "object"}, {"type": "array"},
        {"enum": [1, "a", [], {"a": 1}]}, {"const": 0}, {"minimum": 1}, {"exclusiveMaximum": 2.5}, {"multipleOf": 3},
        {"minLength": 2}, {"maxLength": 1}, {"pattern": "^a"}, {"format": "date"}, {"minItems": 2}, {"uniqueItems": true},
        {"maxProperties": 1}, {"required": ["a"]}, {"dependentRequired": {"a": ["b"]}}, {"$ref": "#/$defs/tree"}
    ]);
    select(assertions.as_array().unwrap().clone()).prop_recursive(3, 16, 3, |inner| {
        let keyword = (0..16usize, inner.clone(), inner).prop_map(|(index, a, b)| {
            let all = json!([
                {"allOf": [a, b]}, {"anyOf": [a, b]}, {"oneOf": [a, b]}, {"not": a}, {"if": a, "then": b},
                {"if": a, "else": b}, {"items": a}, {"prefixItems": [a, b]}, {"contains": a, "maxContains": 1},
                {"properties": {"a": a, "b": b}}, {"patternProperties": {"b$": a}}, {"additionalProperties": a},
                {"propertyNames": a}, {"dependentSchemas": {"a": a}}, {"unevaluatedProperties": a}, {"unevaluatedItems": a}
            ]);
            all[index].as_object().unwrap().clone()
        });
        vec(keyword, 1..4).prop_map(|keywords| keywords.into_iter().flatten().collect())
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(600))]
    #[test]
    fn results_agree_with_the_jsonschema_crate(schema in schemas(), values in vec(values(), 12)) {
        let tree = json!({"minProperties": 1, "properties": {"a": {"$ref": "#/$defs/tree"}}});
        let schema = json!({"allOf": [schema], "$defs": {"tree": tree}});
        let reference = jsonschema::draft202012::options().should_validate_formats(true).build(&schema).unwrap();
        for value in values {
            prop_assert_eq!(check(&schema, &value.to_string()).unwrap().0 == 0, reference.is_valid(&value), "{} on {}", schema, value);
        }
    }
}

#[test]
fn numbers_are_compared_as_they_were_written() {
    for (schema, value, faults) in [
        (json!({"multipleOf": 0.01}), "19.99", 0),
        (json!({"multipleOf": 0.01}), "19.991", 1),
        (json!({"multipleOf": 1e-300}), "1e300", 0),
        (json!({"maximum": i64::MAX}), "9223372036854775808", 1),
        (json!({"minimum": i64::MIN}), "-9223372036854775809", 1),
        (json!({"minimum": i64::MIN}), "-9223372036854775808", 0),
        (json!({"uniqueItems": true}), "[0, -0.0]", 1),
    ] {
        assert_eq!(check(&schema, value).unwrap().0, faults, "{schema} on {value}");
    }
}

fn chain(len: usize, link: impl Fn(Value) -> Value) -> Value {
    let links = (0..len).map(|n| (n.to_string(), link(json!({"$ref": format!("#/$defs/{}", n + 1)}))));
    json!({"$ref": "#/$defs/0", "$defs": links.chain([(len.to_string(), json!({"type": "string"}))]).collect::<Value>()})
}

#[test]
fn many_references_to_one_definition_cost_no_more_than_one() {
    for keyword in ["allOf", "anyOf"] {
        let (faults, steps) = check(&chain(40, |next| json!({keyword: vec![next; 9]})), "1").unwrap();
        assert!(faults > 0 && steps < 20_000, "{keyword}: {steps}");
    }
    let branch = |name| json!({"required": [name], "type": "object", "properties": {"c": {"$ref": "#/$defs/0"}}});
    let nested = format!("{}1{}", r#"{"x": 1, "y": 1, "c":"#.repeat(60), "}".repeat(60));
    let (faults, steps) = check(&chain(1, |_| json!({"anyOf": [branch("x"), branch("y")]})), &nested).unwrap();
    assert!(faults == 1 && steps < 20_000, "{steps}");
}

#[test]
fn a_subtype_may_include_the_parent_that_lists_it() {
    let subtype = |name| json!({"allOf": [{"$ref": "#/$defs/pet"}, {"required": [name]}]});
    let pet = json!({"required": ["name"], "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]});
    let schema = json!({"$ref": "#/$defs/pet", "$defs": {"pet": pet, "cat": subtype("lives"), "dog": subtype("bark")}});
    let values = [r#"{"name": 1, "lives": 9}"#, r#"{"lives": 9}"#, r#"{"name": 1}"#];
    assert_eq!(values.map(|value| check(&schema, value).unwrap().0), [0, 1, 1]);
}

#[test]
fn a_long_chain_of_references_exhausts_the_budget_before_the_stack() {
    let links: [fn(Value) -> Value; 3] =
        [|next| next, |next| json!({"not": next}), |next| json!({"anyOf": [next], "unevaluatedItems": true})];
    let checking = move || links.map(|link| check(&chain(5_000, link), "[1]"));
    assert_eq!(
        thread::Builder::new().stack_size(STACK_BYTES).spawn(checking).unwrap().join().unwrap(),
        [Err(Exhausted); 3]
    );
}
