//! Compiles the JSON form of a schema, and reports the keywords whose values are invalid.

use std::{
    cmp::Ordering::{Greater, Less},
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Assertion, Definitions, Json, Keyword, Number, Properties, Schema, SchemaId, Type, assertion::Enum,
    pattern::Pattern,
};
use crate::common::{
    budget::Budget,
    text::{listed, printable},
};

/// The patterns of one schema may take this many steps to compile.
pub const MAX_PATTERN_STEPS: usize = 500_000;
const BYTES_PER_KEYWORD: usize = 128;

#[derive(Debug)]
pub struct Problem {
    /// This is the JSON pointer of the keyword, relative to the schema or definition that was being compiled.
    pub pointer: String,
    pub message: String,
}

type Compiled<T> = Result<T, Problem>;

pub struct Compiler<'a> {
    schema: Schema,
    definitions: HashMap<String, SchemaId>,
    patterns: HashMap<String, Compiled<Arc<Pattern>>>,
    /// These are the patterns that the definition under [`Self::check`] uses.
    used_patterns: Vec<Arc<Pattern>>,
    /// Patterns cost more than their length suggests, so they are charged to this budget.
    budget: &'a Budget,
    /// These keys lead to the keyword that is being compiled.
    path: Vec<String>,
    pub warnings: Vec<Problem>,
}

impl<'a> Compiler<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        let (definitions, patterns, used_patterns, path, warnings) = Default::default();
        Self { schema: Schema::default(), definitions, patterns, used_patterns, budget, path, warnings }
    }

    /// Compiles a whole schema with its `$defs`, and returns it with the id of its root.
    pub fn compile(mut self, root: &Value) -> Compiled<(Schema, SchemaId)> {
        self.add_definitions(&root["$defs"])?;
        let root = self.subschema(root)?;
        Ok((self.schema, root))
    }

    /// Compiles the value of a `$defs` on its own.
    pub fn compile_definitions(mut self, definitions: &Value) -> Compiled<Definitions> {
        self.add_definitions(definitions)?;
        Ok(Definitions { schema: self.schema, ids: self.definitions })
    }

    /// Compiles a schema whose references lead to `definitions`, and returns it with the id of its root.
    pub fn compile_with(mut self, root: &Value, definitions: Arc<Definitions>) -> Compiled<(Schema, SchemaId)> {
        self.schema.shared = Some(definitions);
        let root = self.subschema(root)?;
        Ok((self.schema, root))
    }

    fn add_definitions(&mut self, definitions: &Value) -> Compiled<()> {
        for (name, definition) in definitions.as_object().into_iter().flatten() {
            let id = self.definition(&format!("#/$defs/{name}"));
            self.schema.keywords[id.0] = self.keywords(definition)?;
        }
        Ok(())
    }

    /// Checks that one definition compiles, without following its references, and returns the patterns that it uses.
    pub fn check(&mut self, definition: &Value) -> Compiled<Vec<Arc<Pattern>>> {
        self.path.clear();
        self.used_patterns.clear();
        self.definitions = HashMap::new();
        self.schema = Schema::default();
        self.keywords(definition).map(|_| std::mem::take(&mut self.used_patterns))
    }

    fn problem(&self, message: impl Into<String>) -> Problem {
        let pointer: String =
            self.path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
        _ = self.budget.spend(pointer.len());
        Problem { pointer, message: message.into() }
    }

    fn must_be<T>(&self, expected: &str, value: Option<T>) -> Compiled<T> {
        value.ok_or_else(|| self.problem(format!("this must be {expected}")))
    }

    fn within<T>(&mut self, key: &str, compile: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<T> {
        self.path.push(key.to_owned());
        let compiled = compile(self)?;
        self.path.pop();
        Ok(compiled)
    }

    /// Compiles the value of one keyword, if the schema has it.
    fn field<T>(
        &mut self,
        schema: &Map<String, Value>,
        key: &str,
        compile: impl FnOnce(&mut Self, &Value) -> Compiled<T>,
    ) -> Compiled<Option<T>> {
        schema.get(key).map(|value| self.within(key, |this| compile(this, value))).transpose()
    }

    fn push(&mut self, keywords: Box<[Keyword]>) -> SchemaId {
        self.schema.bytes += BYTES_PER_KEYWORD * keywords.len().max(1);
        self.schema.keywords.push(keywords);
        SchemaId(self.schema.shared_keywords().len() + self.schema.keywords.len() - 1)
    }

    fn definition(&mut self, reference: &str) -> SchemaId {
        let shared = self.schema.shared.as_ref().and_then(|it| it.ids.get(reference));
        shared.or(self.definitions.get(reference)).copied().unwrap_or_else(|| {
            let id = self.push([Keyword::False].into());
            self.definitions.insert(reference.to_owned(), id);
            id
        })
    }

    fn subschema(&mut self, written: &Value) -> Compiled<SchemaId> {
        let keywords = self.keywords(written)?;
        Ok(self.push(keywords))
    }

    fn list(&mut self, written: &Value) -> Compiled<Box<[SchemaId]>> {
        let items = self.must_be("a list of one or more schemas", written.as_array().filter(|it| !it.is_empty()))?;
        items.iter().enumerate().map(|(index, it)| self.within(&index.to_string(), |this| this.subschema(it))).collect()
    }

    fn named(&mut self, written: &Value) -> Compiled<BTreeMap<String, SchemaId>> {
        let entries = self.must_be("a mapping of names to schemas", written.as_object())?;
        entries.iter().map(|(name, it)| Ok((name.clone(), self.within(name, |this| this.subschema(it))?))).collect()
    }

    fn number(&mut self, written: &Value) -> Compiled<Number> {
        let number = if let Ok(Json::Number(number)) = Json::deserialize(written) { Some(number) } else { None };
        self.must_be("a number", number)
    }

    fn count(&mut self, written: &Value) -> Compiled<usize> {
        let count = written.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
        self.must_be("a whole number that is not negative", count.map(|it| it as usize))
    }

    fn pattern(&mut self, text: &str) -> Compiled<Arc<Pattern>> {
        if !self.patterns.contains_key(text) {
            let pattern = Pattern::new(text, self.budget).map(Arc::new).map_err(|message| self.problem(message));
            if let Ok(pattern) = &pattern {
                self.schema.bytes += pattern.bytes();
                let warning = pattern.warning().map(|message| self.problem(message));
                self.warnings.extend(warning);
            }
            self.patterns.insert(text.to_owned(), pattern);
        }
        let pattern = self.patterns[text].as_ref().cloned().map_err(|problem| self.problem(&problem.message))?;
        self.used_patterns.push(pattern.clone());
        Ok(pattern)
    }

    /// Compiles the keywords of one schema. The cheap ones come first, so that an alternative that does not match fails
    /// early.
    fn keywords(&mut self, written: &Value) -> Compiled<Box<[Keyword]>> {
        if let Value::Bool(is_valid) = written {
            return Ok((!is_valid).then_some(Keyword::False).into_iter().collect());
        }
        let schema = self.must_be("a schema, which is a mapping", written.as_object())?;
        let mut keywords: Vec<_> = self.assertions(schema)?.into_iter().map(Keyword::Assertion).collect();
        keywords.extend(schema.get("$ref").and_then(Value::as_str).map(|it| Keyword::Ref(self.definition(it))));
        keywords.extend(self.properties(schema)?.map(|it| Keyword::Properties(it.into())));

        let prefix = self.field(schema, "prefixItems", Self::list)?;
        let rest = self.field(schema, "items", Self::subschema)?;
        if prefix.is_some() || rest.is_some() {
            keywords.push(Keyword::Items { prefix: prefix.unwrap_or_default(), rest });
        }
        if let Some(contained) = self.field(schema, "contains", Self::subschema)? {
            let min = self.field(schema, "minContains", Self::count)?.unwrap_or(1);
            let max = self.field(schema, "maxContains", Self::count)?.unwrap_or(usize::MAX);
            keywords.push(Keyword::Contains { schema: contained, min, max });
        }
        keywords.extend(self.field(schema, "allOf", Self::list)?.map(Keyword::AllOf));
        keywords.extend(self.field(schema, "anyOf", Self::list)?.map(Keyword::AnyOf));
        keywords.extend(self.field(schema, "oneOf", Self::list)?.map(Keyword::OneOf));
        keywords.extend(self.field(schema, "not", Self::subschema)?.map(Keyword::Not));
        if let Some(condition) = self.field(schema, "if", Self::subschema)? {
            let then = self.field(schema, "then", Self::subschema)?;
            keywords.push(Keyword::If { condition, then, otherwise: self.field(schema, "else", Self::subschema)? });
        }
        keywords.extend(self.field(schema, "dependentSchemas", Self::named)?.map(Keyword::DependentSchemas));
        keywords.extend(self.field(schema, "propertyNames", Self::subschema)?.map(Keyword::PropertyNames));
        keywords.extend(self.field(schema, "unevaluatedItems", Self::subschema)?.map(Keyword::UnevaluatedItems));
        let unevaluated = self.field(schema, "unevaluatedProperties", Self::subschema)?;
        keywords.extend(unevaluated.map(Keyword::UnevaluatedProperties));
        Ok(keywords.into())
    }

    fn properties(&mut self, schema: &Map<String, Value>) -> Compiled<Option<Properties>> {
        let named = self.field(schema, "properties", Self::named)?;
        let patterns = self.field(schema, "patternProperties", |this, written| {
            let named = this.named(written)?.into_iter();
            named.map(|(text, id)| Ok((this.within(&text, |this| this.pattern(&text))?, id))).collect()
        })?;
        let additional = self.field(schema, "additionalProperties", Self::subschema)?;
        Ok((named.is_some() || patterns.is_some() || additional.is_some()).then(|| Properties {
            named: named.unwrap_or_default(),
            patterns: patterns.unwrap_or_default(),
            additional,
        }))
    }

    fn assertions(&mut self, schema: &Map<String, Value>) -> Compiled<Vec<Assertion>> {
        let mut assertions = Vec::new();
        // `type` comes first, since it is the likeliest to fail.
        let others = schema.iter().filter(|(key, _)| *key != "type");
        for (key, value) in schema.get_key_value("type").into_iter().chain(others) {
            self.within(key, |this| this.add_assertion(key, value, &mut assertions))?;
        }
        Ok(assertions)
    }

    fn add_assertion(&mut self, key: &str, value: &Value, assertions: &mut Vec<Assertion>) -> Compiled<()> {
        let beyond = if key.starts_with("min") || key == "exclusiveMinimum" { Less } else { Greater };
        let assertion = match key {
            "type" => Assertion::Type(self.types(value)?),
            "enum" => self.one_of_values(self.must_be("a list of values", value.as_array())?),
            "const" => self.one_of_values(std::slice::from_ref(value)),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                Assertion::Bound { limit: self.number(value)?, beyond, is_exclusive: key.starts_with("exclusive") }
            }
            "multipleOf" => {
                let divisor = Some(self.number(value)?).filter(|it| it.as_float() > 0.0);
                Assertion::MultipleOf(self.must_be("a number above 0", divisor)?)
            }
            "minLength" | "maxLength" => Assertion::Length { of: Type::String, limit: self.count(value)?, beyond },
            "minItems" | "maxItems" => Assertion::Length { of: Type::Array, limit: self.count(value)?, beyond },
            "minProperties" | "maxProperties" => {
                Assertion::Length { of: Type::Object, limit: self.count(value)?, beyond }
            }
            "pattern" => Assertion::Pattern(self.pattern(self.must_be("text", value.as_str())?)?),
            "format" => match Assertion::format(self.must_be("text", value.as_str())?) {
                Some(format) => format,
                None => return Ok(()),
            },
            "uniqueItems" if self.must_be("true or false", value.as_bool())? => Assertion::UniqueItems,
            "required" => return self.add_required(value, None, assertions),
            "dependentRequired" => {
                let mut entries = self.must_be("a mapping of names to lists", value.as_object())?.iter();
                return entries
                    .try_for_each(|(name, it)| self.add_required(it, Some(name.as_str().into()), assertions));
            }
            _ => return Ok(()),
        };
        assertions.push(assertion);
        Ok(())
    }

    fn add_required(&self, names: &Value, beside: Option<Arc<str>>, assertions: &mut Vec<Assertion>) -> Compiled<()> {
        for name in self.must_be("a list of names", names.as_array())? {
            let name = self.must_be("a list of names", name.as_str())?.into();
            assertions.push(Assertion::Required { name, beside: beside.clone() });
        }
        Ok(())
    }

    fn types(&self, written: &Value) -> Compiled<Box<[Type]>> {
        let names = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
        let types: Box<_> = Type::ALL.into_iter().filter(|it| names.iter().any(|name| name == it.as_str())).collect();
        if types.is_empty() || !names.iter().all(|name| types.iter().any(|it| name == it.as_str())) {
            return Err(self.problem(format!("this must be {}", listed(Type::ALL.map(Type::as_str), "or"))));
        }
        Ok(types)
    }

    fn one_of_values(&mut self, written: &[Value]) -> Assertion {
        const MAX_SHOWN_VALUES: usize = 8;
        let values: HashSet<_> = written.iter().filter_map(|value| Json::deserialize(value).ok()).collect();
        self.schema.bytes += 32 * values.iter().map(Json::steps).sum::<usize>();
        let types = Type::ALL.into_iter().filter(|it| values.iter().any(|value| it.has(value))).collect();
        let shown = written.iter().take(MAX_SHOWN_VALUES).map(|value| printable(&value.to_string(), 40));
        let more = (written.len() > MAX_SHOWN_VALUES).then(|| "…".to_owned());
        let shown = format!("[{}]", shown.chain(more).collect::<Vec<_>>().join(", "));
        Assertion::Enum(Enum { values, types, shown }.into())
    }
}
