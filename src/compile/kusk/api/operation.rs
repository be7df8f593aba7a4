//! One operation of an OpenAPI document.

use serde_json::Value;

use crate::{
    ir::Accepts,
    openapi::{self, Document, Node},
};

/// An operation, with the path item that it belongs to.
pub struct Operation<'a, 'i> {
    pub document: &'a Document,
    pub item: &'i Node<'a>,
    pub method: &'a str,
    pub node: Node<'a>,
}

impl<'a> Operation<'a, '_> {
    /// Returns the path item's parameters and then the operation's, so that the operation's override them.
    pub fn parameters(&self) -> impl Iterator<Item = Node<'a>> {
        self.item.items("parameters").chain(self.node.items("parameters"))
    }

    pub fn accepts(&self, name: &str) -> Accepts {
        let declared = [self.item, &self.node].into_iter().flat_map(|it| openapi::items(&it.value["parameters"]));
        let declared = declared.map_while(|it| self.document.charge(1).map(|()| self.document.peek(it)));
        let parameter = declared.filter(|it| it["in"] == "path" && it["name"] == name).last().unwrap_or(&Value::Null);
        let schema = self.document.peek(&parameter["schema"]);
        let schema = if schema["allOf"][1].is_null() && schema["type"].is_null() {
            schema["allOf"].get(0).map_or(schema, |it| self.document.peek(it))
        } else {
            schema
        };
        let as_text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        };
        let listed =
            openapi::items(&schema["enum"]).take_while(|it| self.document.charge(2 * openapi::weight(it)).is_some());
        let values: Vec<_> = listed.filter_map(as_text).collect();
        match schema["type"].as_str() {
            _ if parameter["style"].as_str().is_some_and(|style| style != "simple") => Accepts::Anything,
            _ if !values.is_empty() => Accepts::OneOf(values),
            Some("integer") => Accepts::Integer,
            Some("number") => Accepts::Number,
            _ => Accepts::Anything,
        }
    }
}
