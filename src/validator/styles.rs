//! Reads a parameter or a form field by its `style` and `explode`.

use std::{collections::BTreeMap, ops::Bound};

use super::{
    text::{Escapes, Pairs, Text, grouped},
    values::{REPEATED, Read, Reader},
};
use crate::{
    ir::request_rules::{Encoding, Style},
    json_schema::{Json, Shape, Type},
};

const MAX_BRACKETS: usize = 8;
const STEPS_PER_PAIR: usize = 16;

impl<'a> Reader<'a> {
    /// Reads a path segment or a header.
    pub fn styled_text(&mut self, name: &str, encoding: Encoding, shape: &Shape<'a>, text: Text) -> Read {
        // Many clients percent-encode the semicolons of a `matrix` parameter together with its value.
        let decoded = text.decoded();
        match encoding.style {
            Style::Label => {
                self.delimited(encoding, shape, text.with(text.raw.strip_prefix('.').ok_or("must start with `.`")?))
            }
            Style::Matrix => {
                let text = if text.raw.starts_with(';') { text } else { Text::plain(&decoded) };
                let pairs = text.with(text.raw.strip_prefix(';').ok_or("must start with `;`")?).pairs(';');
                Ok(self
                    .styled_pairs(name, encoding, shape, &pairs, &|_| false)?
                    .ok_or("must be written as `;name=value`")?)
            }
            _ => self.delimited(encoding, shape, text),
        }
    }

    /// Reads a value from a query, cookies or a form, and returns `None` if it is absent. An exploded object skips the
    /// names for which `is_taken` is true.
    pub fn styled_pairs(
        &mut self,
        name: &str,
        encoding: Encoding,
        shape: &Shape<'a>,
        pairs: &Pairs,
        is_taken: &dyn Fn(&str) -> bool,
    ) -> Read<Option<Json>> {
        if encoding.style == Style::DeepObject {
            return self.deep_object(name, shape, pairs);
        }
        let own = pairs.get(name);
        let may_be_whole = own.is_some() && (shape.allows_scalar() || shape.allows(Type::Array));
        if encoding.explodes && shape.allows(Type::Object) && !may_be_whole {
            let fields = self.properties_among(shape, pairs, is_taken)?;
            if !fields.is_empty() {
                return self.object_of(shape, fields, Self::repeated).map(Some);
            }
        }
        match own.map(Vec::as_slice) {
            None => Ok(None),
            Some(texts) if encoding.explodes => self.repeated(shape, texts).map(Some),
            Some([text]) => self.delimited(encoding, shape, *text).map(Some),
            Some(_) => Err(REPEATED.into()),
        }
    }

    /// Returns the pairs that belong to an exploded object.
    pub fn properties_among<'p, 't>(
        &mut self,
        shape: &Shape<'a>,
        pairs: &'p Pairs<'t>,
        is_taken: &dyn Fn(&str) -> bool,
    ) -> Read<Vec<(&'p str, &'p [Text<'t>])>> {
        self.spend(shape.steps())?;
        let (is_free_form, mut fields) = (shape.is_free_form(&self.checker), Vec::new());
        for (name, texts) in pairs {
            self.spend(4 + name.len() / 16)?;
            if !is_taken(name) && (is_free_form || shape.declares(name, &mut self.checker)?) {
                fields.push((&**name, &texts[..]));
            }
        }
        Ok(fields)
    }

    fn delimited(&mut self, Encoding { style, explodes }: Encoding, shape: &Shape<'a>, text: Text) -> Read {
        let separators: &[char] = match style {
            Style::Json => return self.json(&text.bytes()),
            Style::Label if explodes => &['.'],
            // OpenAPI 3.0.3 shows dots here, and RFC 6570 and later versions show commas.
            Style::Label => &[',', '.'],
            Style::SpaceDelimited => &[' '],
            Style::PipeDelimited => &['|'],
            Style::TabDelimited => &['\t'],
            _ => &[','],
        };
        self.spend(text.raw.len())?;
        let (decoded, mut readings) = (text.decoded(), Vec::new());
        for &separator in separators.iter().filter(|_| shape.allows(Type::Array) || shape.allows(Type::Object)) {
            // These separators cannot be sent unencoded.
            let is_always_encoded = matches!(separator, ' ' | '|' | '\t');
            // Many clients percent-encode every comma, even the separators. If the text has literal commas too, only
            // those are separators.
            let may_be_encoded = is_always_encoded || (!text.raw.contains(separator) && decoded != text.raw);
            for whole in [(!is_always_encoded).then_some(text), may_be_encoded.then(|| Text::plain(&decoded))]
                .into_iter()
                .flatten()
            {
                // A header's list may have spaces after its commas.
                let is_header = style == Style::Simple && text.escapes == Escapes::None;
                let parts = || whole.split(separator).map(|it| if is_header { it.with(it.raw.trim()) } else { it });
                if shape.allows(Type::Array) {
                    readings.push(self.list(shape, parts()));
                }
                if shape.allows(Type::Object) {
                    readings.push(self.listed_properties(shape, parts(), explodes));
                }
            }
        }
        if readings.is_empty() || shape.allows_scalar() || (decoded.is_empty() && shape.allows(Type::Null)) {
            readings.push(self.scalar(shape, &decoded));
        }
        self.choose(shape, readings)
    }

    fn listed_properties<'t>(
        &mut self,
        shape: &Shape<'a>,
        mut parts: impl Iterator<Item = Text<'t>>,
        explodes: bool,
    ) -> Read {
        let mut pairs = Vec::new();
        while let Some(part) = parts.next() {
            self.spend(STEPS_PER_PAIR)?;
            pairs.push(match explodes {
                true if part.raw.contains('=') => part.as_pair(),
                true => return Err("must be a list of `name=value`".into()),
                false => (part, parts.next().ok_or("must be a list of names, each with its value")?),
            });
        }
        self.object(shape, &grouped(pairs))
    }

    fn deep_object(&mut self, name: &str, shape: &Shape<'a>, pairs: &Pairs) -> Read<Option<Json>> {
        let opening = format!("{name}[");
        let within = pairs.range::<str, _>((Bound::Included(&*opening), Bound::Unbounded));
        let within = within.take_while(|(key, _)| key.starts_with(&opening)).chain(pairs.get_key_value(name));
        let entries: Vec<_> = within.map(|(key, texts)| (&key[name.len()..], &texts[..])).collect();
        (!entries.is_empty()).then(|| self.bracketed(shape, entries, 0)).transpose()
    }

    /// Reads one level of a `deepObject`. Each entry is the rest of a key, such as `[a][b]`, with its values.
    fn bracketed(&mut self, shape: &Shape<'a>, entries: Vec<(&str, &[Text])>, depth: usize) -> Read {
        self.spend(STEPS_PER_PAIR * entries.len())?;
        if entries.iter().all(|(rest, _)| rest.is_empty() || *rest == "[]") {
            return self
                .repeated(shape, &entries.into_iter().flat_map(|(_, texts)| texts).copied().collect::<Vec<_>>());
        }
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (rest, texts) in entries {
            let split = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|_| depth < MAX_BRACKETS);
            let (key, rest) = split.ok_or("must be written as `name[key]=value`")?;
            // Sorting by length first puts the indexes of a list in numeric order.
            by_key.entry((key.len(), key)).or_default().push((rest, texts));
        }
        let inner = |reader: &mut Self, shape: &Shape<'a>, entries| reader.bracketed(shape, entries, depth + 1);
        let has_indexes = by_key.keys().all(|(_, key)| key.bytes().all(|byte| byte.is_ascii_digit()));
        if shape.allows(Type::Array) && (has_indexes || !shape.allows(Type::Object)) {
            self.list_of(shape, by_key.into_values(), inner)
        } else {
            self.object_of(shape, by_key.into_iter().map(|((_, key), entries)| (key, entries)), inner)
        }
    }
}
