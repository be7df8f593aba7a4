//! Request text in its raw form. It is decoded only after it has been split, since an encoded delimiter is data.

use std::{borrow::Cow, collections::BTreeMap};

use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    None,
    Percent,
    /// Percent escapes are decoded and `+` means a space, as in a query or a form.
    Form,
}

#[derive(Clone, Copy)]
pub struct Text<'t> {
    pub raw: &'t str,
    pub escapes: Escapes,
}

/// The values of each name, in the order of their arrival.
pub type Pairs<'t> = BTreeMap<Cow<'t, str>, Vec<Text<'t>>>;

impl<'t> Text<'t> {
    pub fn plain(raw: &'t str) -> Self {
        Self { raw, escapes: Escapes::None }
    }

    pub fn with(self, raw: &'t str) -> Self {
        Self { raw, ..self }
    }

    pub fn bytes(self) -> Cow<'t, [u8]> {
        match self.escapes {
            Escapes::None => self.raw.as_bytes().into(),
            Escapes::Form if self.raw.contains('+') => percent_decode_str(&self.raw.replace('+', " ")).collect(),
            _ => percent_decode_str(self.raw).into(),
        }
    }

    pub fn decoded(self) -> Cow<'t, str> {
        match self.bytes() {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    /// Splits the text without decoding it. Empty text has no parts.
    pub fn split(self, separator: char) -> impl Iterator<Item = Self> {
        self.raw.split(separator).filter(move |_| !self.raw.is_empty()).map(move |raw| self.with(raw))
    }

    /// Splits `name=value`. A name without `=` has an empty value.
    pub fn as_pair(self) -> (Self, Self) {
        let (name, value) = self.raw.split_once('=').unwrap_or((self.raw, ""));
        (self.with(name), self.with(value))
    }

    pub fn pairs(self, separator: char) -> Pairs<'t> {
        grouped(self.split(separator).filter(|it| !it.raw.is_empty()).map(Self::as_pair))
    }
}

pub fn grouped<'t>(pairs: impl IntoIterator<Item = (Text<'t>, Text<'t>)>) -> Pairs<'t> {
    let mut grouped = Pairs::new();
    for (name, value) in pairs {
        grouped.entry(name.decoded()).or_insert_with(|| Vec::with_capacity(1)).push(value);
    }
    grouped
}

pub fn cookies(header: &str) -> Pairs<'_> {
    let pairs = header.split(';').filter_map(|cookie| cookie.split_once('='));
    grouped(pairs.map(|(name, value)| {
        (Text::plain(name.trim()), Text { raw: value.trim().trim_matches('"'), escapes: Escapes::Percent })
    }))
}
