//! Finds the read-only properties, which a client does not send even if they are required. `readOnly` and `required`
//! are often in different schemas that describe the same value.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ptr,
    rc::Rc,
};

use serde_json::Value;

use super::{Document, entries, items};

pub type Names<'a> = BTreeSet<&'a str>;

const ALL_OF: &[&str] = &["allOf"];
const SAME_VALUE: &[&str] = &["allOf", "anyOf", "oneOf", "then", "else"];

pub struct ReadOnly<'a> {
    document: &'a Document,
    declared: HashMap<*const Value, Rc<Names<'a>>>,
    required: HashMap<*const Value, Rc<Names<'a>>>,
}

impl<'a> ReadOnly<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, declared: HashMap::new(), required: HashMap::new() }
    }

    /// Returns the properties that the schema, or one that it includes, marks as read-only.
    pub fn declared_in(&mut self, schema: &'a Value) -> Rc<Names<'a>> {
        let document = self.document;
        let is_marked = |property| parts(document, property, ALL_OF).iter().any(|it| it["readOnly"] == true);
        let find = || {
            let properties = parts(document, schema, ALL_OF).into_iter().flat_map(|it| entries(&it["properties"]));
            let properties = properties.take_while(|(name, _)| document.charge(1 + name.len() / 64).is_some());
            Rc::new(properties.filter(|(_, it)| is_marked(*it)).map(|(name, _)| name.as_str()).collect())
        };
        self.declared.entry(schema).or_insert_with(find).clone()
    }

    /// Returns those of `names` that the schema may require but does not itself mark as read-only.
    pub fn needed_by(&mut self, schema: &'a Value, names: &Names<'a>) -> Names<'a> {
        let document = self.document;
        if names.is_empty() || document.charge(steps_for(names)).is_none() {
            return Names::new();
        }
        let find = || {
            let listed = parts(document, schema, SAME_VALUE).into_iter().flat_map(|it| items(&it["required"]));
            let listed = listed.map(|name| name.as_str().unwrap_or_default());
            Rc::new(listed.take_while(|name| document.charge(1 + name.len() / 64).is_some()).collect())
        };
        let required = self.required.entry(schema).or_insert_with(find).clone();
        let declared = self.declared_in(schema);
        names.iter().copied().filter(|name| required.contains(name) && !declared.contains(name)).collect()
    }
}

pub fn steps_for(names: &Names) -> usize {
    names.iter().map(|name| 1 + name.len() / 64).sum()
}

/// Returns the schema and every schema that it leads to through `$ref` and the given keywords.
fn parts<'a>(document: &'a Document, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let (mut parts, mut pending, mut seen) = (Vec::new(), vec![schema], HashSet::new());
    while let Some(part) = pending.pop().filter(|_| document.charge(3).is_some()) {
        if seen.insert(ptr::from_ref(part)) {
            pending.extend(part["$ref"].as_str().and_then(|it| document.target(it).ok()).map(|(target, _)| target));
            for inner in keywords.iter().filter_map(|keyword| part.get(keyword)) {
                pending.extend(items(inner).chain(inner.is_object().then_some(inner)));
            }
            parts.push(part);
        }
    }
    parts
}
