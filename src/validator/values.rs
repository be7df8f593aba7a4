//! Parses text into the types that a schema asks for. If the schema allows several readings, the first valid one is
//! taken.

use std::borrow::Cow;

use super::text::{Pairs, Text};
use crate::{
    common::budget::Exhausted,
    json_schema::{Checker, Json, Number, Shape, Type},
};

pub const REPEATED: &str = "is given more than once";

pub enum Unreadable {
    /// The cause completes the sentence "parameter `x` …", and quotes no value.
    Because(Cow<'static, str>),
    Exhausted,
}

pub type Read<T = Json> = Result<T, Unreadable>;

impl From<Exhausted> for Unreadable {
    fn from(_: Exhausted) -> Self {
        Self::Exhausted
    }
}

impl From<&'static str> for Unreadable {
    fn from(cause: &'static str) -> Self {
        Self::Because(cause.into())
    }
}

impl From<String> for Unreadable {
    fn from(cause: String) -> Self {
        Self::Because(cause.into())
    }
}

pub struct Reader<'a> {
    pub checker: Checker<'a>,
}

impl<'a> Reader<'a> {
    pub fn spend(&self, steps: usize) -> Result<(), Exhausted> {
        self.checker.budget.spend(steps)
    }

    /// Returns the first reading that the schema accepts. If there is none, returns the first that could be parsed, so
    /// that its faults are reported.
    pub fn choose(&mut self, shape: &Shape, mut readings: Vec<Read>) -> Read {
        self.spend(1)?;
        readings.sort_by_key(Result::is_err);
        let mut chosen = 0;
        for (index, value) in readings.iter().flatten().enumerate().filter(|_| readings.len() > 1) {
            if shape.accepts(value, &mut self.checker)? {
                chosen = index;
                break;
            }
        }
        readings.into_iter().nth(chosen).unwrap_or_else(|| Err("cannot be read".into()))
    }

    pub fn json(&self, text: &[u8]) -> Read {
        self.spend(8 + 2 * text.len())?;
        Ok(Json::parse(text)?)
    }

    /// Parses a scalar. Text that is not of a type that the schema allows stays a string, and so fails the schema.
    pub fn scalar(&mut self, shape: &Shape, text: &str) -> Read {
        self.spend(8 + text.len() / 8)?;
        let is_digits = || text.strip_prefix(['-', '+']).unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit());
        let is_number = shape.allows(Type::Number) || (shape.allows(Type::Integer) && is_digits());
        let typed = [
            is_number.then(|| Number::parse(text)).flatten().map(Json::Number),
            text.parse().ok().filter(|_| shape.allows(Type::Boolean)).map(Json::Boolean),
            (text.is_empty() && shape.allows(Type::Null)).then_some(Json::Null),
        ];
        let mut readings: Vec<_> = typed.into_iter().flatten().map(Ok).collect();
        if shape.allows(Type::Object) && text.trim_start().starts_with('{') {
            readings.push(self.json(text.as_bytes()));
        }
        if readings.is_empty() || shape.allows(Type::String) {
            readings.push(Ok(Json::String(text.into())));
        }
        self.choose(shape, readings)
    }

    pub fn list_of<T>(
        &mut self,
        shape: &Shape<'a>,
        items: impl IntoIterator<Item = T>,
        mut read: impl FnMut(&mut Self, &Shape<'a>, T) -> Read,
    ) -> Read {
        self.spend(shape.steps())?;
        let (prefix_len, mut item_shape, mut values) = (shape.prefix_len(), shape.item(0, &self.checker)?, Vec::new());
        for (index, item) in items.into_iter().enumerate() {
            if (1..=prefix_len).contains(&index) {
                item_shape = shape.item(index, &self.checker)?;
            }
            values.push(read(self, &item_shape, item)?);
        }
        Ok(Json::Array(values.into()))
    }

    pub fn list<'t>(&mut self, shape: &Shape<'a>, texts: impl IntoIterator<Item = Text<'t>>) -> Read {
        self.list_of(shape, texts, |reader, item, text| {
            // Swagger 2.0 has lists of lists, whose inner items are separated by commas.
            if item.allows(Type::Array) && !item.allows_scalar() {
                reader.list_of(item, text.split(','), |reader, inner, text| reader.scalar(inner, &text.decoded()))
            } else {
                reader.scalar(item, &text.decoded())
            }
        })
    }

    pub fn object_of<'n, T>(
        &mut self,
        shape: &Shape<'a>,
        fields: impl IntoIterator<Item = (&'n str, T)>,
        mut read: impl FnMut(&mut Self, &Shape<'a>, T) -> Read,
    ) -> Read {
        let mut values = Vec::new();
        for (name, field) in fields {
            self.spend(8 + name.len() / 8)?;
            let property = shape.property(name, &mut self.checker)?;
            values.push((name.into(), read(self, &property, field)?));
        }
        Ok(Json::object(values).ok_or(REPEATED)?)
    }

    pub fn object(&mut self, shape: &Shape<'a>, pairs: &Pairs) -> Read {
        self.object_of(shape, pairs.iter().map(|(name, texts)| (&**name, &texts[..])), Self::repeated)
    }

    /// Reads all the values that were given for one name.
    pub fn repeated(&mut self, shape: &Shape<'a>, texts: &[Text]) -> Read {
        let mut readings = Vec::new();
        if shape.allows(Type::Array) {
            readings.push(self.list(shape, texts.iter().copied()));
            readings.extend(matches!(texts, [Text { raw: "", .. }]).then(|| Ok(Json::Array([].into()))));
        }
        if readings.is_empty() || (texts.len() == 1 && shape.allows_other_than_array()) {
            readings.push(self.only(shape, texts, |reader, text| reader.scalar(shape, &text.decoded())));
        }
        self.choose(shape, readings)
    }

    /// Reads a name that should have a single value. A backend might use the first or the last of several values, so
    /// only an untyped value may be repeated, and then every occurrence must be valid.
    pub fn only<T>(&mut self, shape: &Shape, all: &[T], mut read: impl FnMut(&mut Self, &T) -> Read) -> Read {
        let Some((last, others)) = all.split_last().filter(|_| all.len() == 1 || shape.is_untyped()) else {
            return Err(REPEATED.into());
        };
        for other in others {
            let value = read(self, other)?;
            if !shape.accepts(&value, &mut self.checker)? {
                return Ok(value);
            }
        }
        read(self, last)
    }
}
