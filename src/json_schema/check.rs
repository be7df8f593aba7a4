//! Applies a schema to a value. Every step is charged to a budget, and so is all memory that is retained.

use std::{
    collections::{HashMap, HashSet},
    mem, ptr,
};

use super::{Json, Keyword, Properties, Schema, SchemaId, pattern::Matcher};
use crate::common::{
    budget::{Budget, Exhausted},
    text::printable,
};

pub const MAX_FAULTS: usize = 100;
/// At most this many schemas may be applied inside one another, which bounds the stack.
const MAX_NESTING: usize = 1_000;
/// A result that took fewer steps than this is cheaper to compute again than to cache.
const MIN_STEPS_TO_CACHE: usize = 64;
const MAX_SHOWN_CHARS: usize = 80;

type Checked = Result<bool, Exhausted>;

/// A schema, and the address of the value that it is applied to.
type Application = (SchemaId, usize);

pub struct Fault {
    /// The path consists of the property names and indexes that lead to the value, joined by dots.
    pub path: String,
    pub message: String,
}

enum Segment<'a> {
    Name(&'a str),
    Index(usize),
}

/// The state for checking the values of one request.
pub struct Checker<'a> {
    pub(super) schema: &'a Schema,
    pub budget: &'a Budget,
    pub(super) matcher: Matcher,
}

impl<'a> Checker<'a> {
    pub fn new(schema: &'a Schema, budget: &'a Budget) -> Self {
        Self { schema, budget, matcher: Matcher::default() }
    }

    pub fn is_valid(&mut self, schema: SchemaId, value: &Json) -> Checked {
        Walk::new(self).apply(schema, value)
    }

    /// Returns the faults of a value, or none if it is valid. There is at most one fault more than [`MAX_FAULTS`].
    pub fn faults(&mut self, schema: SchemaId, value: &Json) -> Result<Vec<Fault>, Exhausted> {
        let mut walk = Walk::new(self);
        if walk.apply(schema, value)? {
            return Ok(Vec::new());
        }
        walk.is_reporting = true;
        // The value is known to be invalid, so if the budget runs out, the faults that were found so far are enough.
        _ = walk.apply(schema, value);
        if walk.faults.is_empty() { Err(Exhausted) } else { Ok(walk.faults) }
    }
}

struct Walk<'a, 'v> {
    schema: &'a Schema,
    budget: &'a Budget,
    matcher: &'a mut Matcher,
    /// This caches the results of definitions, so that many references to one definition cost no more than one.
    known: HashMap<Application, bool>,
    /// These are the definitions that are being applied, outermost first.
    open: Vec<Application>,
    /// This is the lowest position in `open` whose definition was reached again recursively and assumed to hold.
    assumed: usize,
    nesting: usize,
    is_reporting: bool,
    reported: HashSet<Application>,
    path: Vec<Segment<'v>>,
    faults: Vec<Fault>,
}

impl<'a, 'v> Walk<'a, 'v> {
    fn new(checker: &'a mut Checker) -> Self {
        Self::at_nesting(checker.schema, checker.budget, &mut checker.matcher, 0)
    }

    fn at_nesting(schema: &'a Schema, budget: &'a Budget, matcher: &'a mut Matcher, nesting: usize) -> Self {
        let (known, open, reported, path, faults) = Default::default();
        let (assumed, is_reporting) = (usize::MAX, false);
        Self { schema, budget, matcher, known, open, assumed, nesting, is_reporting, reported, path, faults }
    }

    /// Returns `holds`. If it is false and faults are being reported, this also records the message.
    fn require(&mut self, holds: bool, message: impl FnOnce() -> String) -> Checked {
        if !holds && self.is_reporting {
            let shown = self.path.iter().map(|segment| match segment {
                Segment::Name(name) => name.chars().take(MAX_SHOWN_CHARS).collect(),
                Segment::Index(index) => index.to_string(),
            });
            self.faults.push(Fault { path: shown.collect::<Vec<_>>().join("."), message: message() });
            self.is_reporting = self.faults.len() <= MAX_FAULTS;
        }
        Ok(holds)
    }

    /// Checks each item. It stops at the first failure, unless faults are being reported.
    fn all<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(&mut Self, T) -> Checked,
    ) -> Checked {
        let mut is_valid = true;
        for item in items {
            self.budget.spend(1)?;
            is_valid &= check(self, item)?;
            if !is_valid && !self.is_reporting {
                break;
            }
        }
        Ok(is_valid)
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Exhausted>) -> Result<T, Exhausted> {
        self.budget.spend(if self.nesting < MAX_NESTING { 1 } else { usize::MAX })?;
        self.nesting += 1;
        let result = work(self);
        self.nesting -= 1;
        result
    }

    fn apply(&mut self, id: SchemaId, value: &'v Json) -> Checked {
        let keywords = &self.schema[id];
        self.nested(|walk| walk.all(keywords, |walk, keyword| walk.keyword(id, keyword, value)))
    }

    /// Applies a schema whose failure is no fault in itself, such as one alternative of several.
    fn fits(&mut self, id: SchemaId, value: &'v Json) -> Checked {
        let was_reporting = mem::take(&mut self.is_reporting);
        let fits = self.apply(id, value);
        self.is_reporting = was_reporting;
        fits
    }

    fn child(&mut self, segment: Segment<'v>, id: SchemaId, value: &'v Json) -> Checked {
        self.path.push(segment);
        let is_valid = self.apply(id, value);
        self.path.pop();
        is_valid
    }

    fn keyword(&mut self, id: SchemaId, keyword: &'a Keyword, value: &'v Json) -> Checked {
        match (keyword, value) {
            (Keyword::False, _) => self.require(false, || "no value is allowed here".to_owned()),
            (_, Json::Opaque(_)) => Ok(true),
            (Keyword::Assertion(assertion), _) => {
                let holds = assertion.holds(value, self.budget, self.matcher)?;
                self.require(holds, || assertion.message())
            }
            (Keyword::Ref(definition), _) => self.definition(*definition, value),
            (Keyword::Properties(properties), Json::Object(fields)) => self.properties(properties, value, fields),
            (Keyword::Items { prefix, rest }, Json::Array(items)) => {
                let schemas = prefix.iter().chain(rest.iter().cycle());
                self.all(schemas.zip(items).enumerate(), |walk, (at, (id, it))| walk.child(Segment::Index(at), *id, it))
            }
            (Keyword::AllOf(parts), _) => self.all(parts, |walk, part| walk.apply(*part, value)),
            (Keyword::AnyOf(alternatives), _) => self.alternatives(alternatives, value, false),
            (Keyword::OneOf(alternatives), _) => self.alternatives(alternatives, value, true),
            (Keyword::If { condition, then, otherwise }, _) => {
                let branch = if self.fits(*condition, value)? { then } else { otherwise };
                branch.map_or(Ok(true), |branch| self.apply(branch, value))
            }
            _ => self.rare_keyword(id, keyword, value),
        }
    }

    /// Applies the less common keywords. They have their own function so that the common ones recurse with small stack
    /// frames.
    fn rare_keyword(&mut self, id: SchemaId, keyword: &'a Keyword, value: &'v Json) -> Checked {
        match (keyword, value) {
            (Keyword::Not(forbidden), _) => {
                let fits = self.fits(*forbidden, value)?;
                self.require(!fits, || "value fits the schema under `not`".to_owned())
            }
            (Keyword::Contains { schema, min, max }, Json::Array(items)) => {
                let count = items.iter().try_fold(0, |count, it| Ok(count + usize::from(self.fits(*schema, it)?)))?;
                let amount = if count < *min { "few" } else { "many" };
                self.require((*min..=*max).contains(&count), || format!("too {amount} items fit `contains`"))
            }
            (Keyword::DependentSchemas(dependent), Json::Object(_)) => self.all(dependent, |walk, (name, schema)| {
                walk.budget.spend(name.len() / 64)?;
                value.field(name).map_or(Ok(true), |_| walk.apply(*schema, value))
            }),
            (Keyword::PropertyNames(schema), Json::Object(fields)) => self.all(fields, |walk, (name, _)| {
                walk.budget.spend(8 + name.len() / 64)?;
                // The name is a temporary value, whose address must not be remembered.
                let as_value = Json::String(name.clone());
                let fits =
                    Walk::at_nesting(walk.schema, walk.budget, walk.matcher, walk.nesting).apply(*schema, &as_value)?;
                walk.require(fits, || format!("the name '{}' is not allowed", printable(name, MAX_SHOWN_CHARS)))
            }),
            (Keyword::UnevaluatedProperties(schema), Json::Object(fields)) => {
                let rest = fields.iter().zip(self.evaluated(id, value, fields.len())?).filter(|(_, is_done)| !is_done);
                self.all(rest, |walk, ((name, value), _)| walk.undeclared(name, *schema, value))
            }
            (Keyword::UnevaluatedItems(schema), Json::Array(items)) => {
                let rest = items.iter().enumerate().zip(self.evaluated(id, value, items.len())?).filter(|it| !it.1);
                self.all(rest, |walk, ((index, item), _)| walk.child(Segment::Index(index), *schema, item))
            }
            _ => Ok(true),
        }
    }

    fn definition(&mut self, id: SchemaId, value: &'v Json) -> Checked {
        let application = (id, ptr::from_ref(value).addr());
        // A subtype often includes its parent, which lists the subtypes. Applying a definition to the same value again
        // adds no constraint, so it is assumed to hold.
        self.budget.spend(1 + self.open.len() / 32)?;
        let on_this_value = self.open.iter().enumerate().rev().take_while(|(_, open)| open.1 == application.1);
        if let Some((position, _)) = on_this_value.into_iter().find(|(_, open)| open.0 == id) {
            self.assumed = self.assumed.min(position);
            return Ok(true);
        }
        match self.known.get(&application) {
            Some(false) if self.is_reporting && !self.reported.contains(&application) => {}
            Some(is_valid) => return Ok(*is_valid),
            None => {}
        }
        let (steps_before, assumed_before) = (self.budget.left(), mem::replace(&mut self.assumed, usize::MAX));
        self.open.push(application);
        let is_valid = self.apply(id, value)?;
        self.open.pop();
        // A result that depends on an assumption about an enclosing definition may not hold elsewhere, so it is not
        // cached.
        let is_final = self.assumed >= self.open.len();
        self.assumed = assumed_before.min(if is_final { usize::MAX } else { self.assumed });
        let was_reported = !is_valid && self.is_reporting;
        if is_final && (was_reported || steps_before - self.budget.left() >= MIN_STEPS_TO_CACHE) {
            self.budget.spend(MIN_STEPS_TO_CACHE / 2)?;
            self.known.insert(application, is_valid);
            self.reported.extend(was_reported.then_some(application));
        }
        Ok(is_valid)
    }

    fn alternatives(&mut self, alternatives: &[SchemaId], value: &'v Json, is_exclusive: bool) -> Checked {
        let mut count = 0;
        for alternative in alternatives {
            count += usize::from(self.fits(*alternative, value)?);
            if count > usize::from(is_exclusive) {
                break;
            }
        }
        self.require(count == 1, || {
            let amount = if count == 0 { "not valid under any" } else { "valid under more than one" };
            let keyword = if is_exclusive { "oneOf" } else { "anyOf" };
            format!("value is {amount} of the schemas listed in the '{keyword}' keyword")
        })
    }

    fn properties(&mut self, properties: &'a Properties, object: &'v Json, fields: &'v [(Box<str>, Json)]) -> Checked {
        let Properties { named, patterns, additional } = properties;
        if patterns.is_empty() && additional.is_none() && named.len() < fields.len() / 4 {
            return self.all(named, |walk, (name, id)| {
                walk.budget.spend(1 + name.len() / 64)?;
                object.field(name).map_or(Ok(true), |(name, value)| walk.child(Segment::Name(name), *id, value))
            });
        }
        self.all(fields, |walk, (name, value)| {
            let declared = properties.declared(name, walk.budget, walk.matcher)?;
            match additional.filter(|_| declared.is_empty()) {
                Some(additional) => walk.undeclared(name, additional, value),
                None => walk.all(declared, |walk, id| walk.child(Segment::Name(name), id, value)),
            }
        })
    }

    fn undeclared(&mut self, name: &'v str, id: SchemaId, value: &'v Json) -> Checked {
        if !matches!(self.schema[id], [Keyword::False]) {
            return self.child(Segment::Name(name), id, value);
        }
        let shown = || printable(name, MAX_SHOWN_CHARS);
        self.require(false, || format!("Additional properties are not allowed ('{}' was unexpected)", shown()))
    }

    /// Tells for each property or item whether the schema, or a subschema that the value fits, has a rule for it.
    fn evaluated(&mut self, root: SchemaId, value: &'v Json, len: usize) -> Result<Vec<bool>, Exhausted> {
        let (mut evaluated, mut seen, mut pending) = (vec![false; len], HashSet::new(), vec![root]);
        let schema = self.schema;
        while let Some(id) = pending.pop() {
            self.budget.spend(4)?;
            for keyword in if seen.insert(id) { &schema[id] } else { &[] } {
                self.budget.spend(1 + len / 64)?;
                match (keyword, value) {
                    (Keyword::UnevaluatedProperties(_), Json::Object(_))
                    | (Keyword::UnevaluatedItems(_), Json::Array(_))
                        if id != root =>
                    {
                        evaluated.fill(true)
                    }
                    (Keyword::Properties(properties), Json::Object(fields)) => {
                        for ((name, _), is_evaluated) in fields.iter().zip(&mut evaluated) {
                            *is_evaluated |= !properties.declared(name, self.budget, self.matcher)?.is_empty()
                                || properties.additional.is_some();
                        }
                    }
                    (Keyword::Items { prefix, rest }, Json::Array(_)) => {
                        evaluated[..if rest.is_some() { len } else { prefix.len().min(len) }].fill(true)
                    }
                    (Keyword::Contains { schema, .. }, Json::Array(items)) => {
                        for (item, is_evaluated) in items.iter().zip(&mut evaluated) {
                            *is_evaluated |= self.fits(*schema, item)?;
                        }
                    }
                    _ => self.add_applied(keyword, value, &mut pending)?,
                }
            }
        }
        Ok(evaluated)
    }

    /// Adds to `applied` the subschemas of a keyword that apply to the same value.
    fn add_applied(
        &mut self,
        keyword: &Keyword,
        value: &'v Json,
        applied: &mut Vec<SchemaId>,
    ) -> Result<(), Exhausted> {
        match keyword {
            Keyword::Ref(definition) => applied.push(*definition),
            Keyword::AllOf(parts) => applied.extend(parts),
            Keyword::AnyOf(alternatives) | Keyword::OneOf(alternatives) => {
                for alternative in alternatives {
                    applied.extend(self.fits(*alternative, value)?.then_some(alternative));
                }
            }
            Keyword::If { condition, then, .. } if self.fits(*condition, value)? => {
                applied.extend([*condition].into_iter().chain(*then))
            }
            Keyword::If { otherwise, .. } => applied.extend(otherwise),
            Keyword::DependentSchemas(dependent) => {
                for (name, id) in dependent {
                    self.budget.spend(1 + name.len() / 64)?;
                    applied.extend(value.field(name).map(|_| id));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Properties {
    /// Returns the schemas that `properties` and `patternProperties` have for a name.
    pub(super) fn declared(
        &self,
        name: &str,
        budget: &Budget,
        matcher: &mut Matcher,
    ) -> Result<Vec<SchemaId>, Exhausted> {
        budget.spend(2 + name.len() / 64)?;
        let mut declared = Vec::from_iter(self.named.get(name).copied());
        for (pattern, id) in &self.patterns {
            declared.extend(matcher.is_match(pattern, name, budget)?.then_some(id));
        }
        Ok(declared)
    }
}
