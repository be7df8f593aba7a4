//! This module finds the fields in which two forms of a resource differ. It returns no value, since any may be secret.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{
    Kind, Object,
    policy::REQUIRES_POLICY,
    yaml::{self, Dialect, Document},
};

/// A difference below this depth is reported at this depth.
const MAX_DEPTH: usize = 32;

/// A field is the keys that lead to it. The indexes of lists are left out.
pub type Field = Vec<String>;

pub fn edited_fields(old: &Object, new: &Object) -> BTreeSet<Field> {
    let mut found = BTreeSet::new();
    compare([&document(old), &document(new)], &mut Vec::new(), &mut found);
    found
}

/// Returns the parts of a manifest that fleetgate reads, other than its labels.
fn document(object: &Object) -> Value {
    let mut document = serde_json::from_str(&object.content).ok().filter(Value::is_object).unwrap_or(json!({}));
    if object.key().kind == Kind::Api
        && let Some(text) = document["spec"]["spec"].as_str()
        && let Ok(parsed) = yaml::parse::<Document>(text, Dialect::Kubectl)
    {
        document["spec"]["spec"] = parsed.into_iter().map(|it| it.value).collect();
    }
    document["metadata"] = json!({"annotations": object.annotations});
    document["metadata"]["annotations"][REQUIRES_POLICY] = json!(object.required_policies);
    document
}

fn compare(values: [&Value; 2], field: &mut Field, found: &mut BTreeSet<Field>) {
    match values {
        [old, new] if old == new => {}
        [Value::Object(old), Value::Object(new)] if field.len() < MAX_DEPTH => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                field.push(key.clone());
                compare(values.map(|it| &it[key]), field, found);
                field.pop();
            }
        }
        [Value::Array(old), Value::Array(new)] => {
            (0..old.len().max(new.len())).for_each(|index| compare(values.map(|it| &it[index]), field, found));
        }
        _ => _ = found.insert(field.clone()),
    }
}
