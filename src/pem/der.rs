//! Reads DER as strictly as BoringSSL, the TLS library of Envoy, does.
//!
//! The X.509 parsers of Rust either accept encodings that BoringSSL refuses, or refuse certificates that it serves.

use jiff::{Timestamp, fmt::strtime, tz::Offset};
use x509_parser::asn1_rs::{Any, FromDer};

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const NULL: u8 = 0x05;
pub const OID: u8 = 0x06;
const ENUMERATED: u8 = 0x0a;
pub const UTF8_STRING: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const UNIVERSAL_STRING: u8 = 0x1c;
const BMP_STRING: u8 = 0x1e;
const EXTERNAL: u8 = 0x28;
const EMBEDDED_PDV: u8 = 0x2b;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;
const CHARACTER_STRING: u8 = 0x3d;
const CONSTRUCTED: u8 = 0x20;
const FIRST_OF_OTHER_CLASSES: u8 = 0x40;

/// Returns the tag of a primitive field that ASN.1 writes as `[number]`.
pub const fn primitive(number: u8) -> u8 {
    0x80 | number
}

/// Returns the tag of a constructed field that ASN.1 writes as `[number]`.
pub const fn constructed(number: u8) -> u8 {
    primitive(number) | CONSTRUCTED
}

#[derive(Clone, Copy, PartialEq)]
pub struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
}

/// A cursor over the elements that have not been read yet. Each method returns `None` if the next element is malformed
/// or of another type.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Reads the content of the one element that `der` consists of.
    pub fn inside(der: &'a [u8], tag: u8) -> Option<Self> {
        let mut outer = Self(der);
        let inner = outer.enter(tag)?;
        outer.end().map(|()| inner)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn end(&self) -> Option<()> {
        self.is_empty().then_some(())
    }

    pub fn is_at(&self, tag: u8) -> bool {
        self.0.first() == Some(&tag)
    }

    /// Reads the next element, whatever its content is.
    pub fn unchecked(&mut self) -> Option<Element<'a>> {
        let (rest, Any { data: content, .. }) = Any::from_der(self.0).ok()?;
        let (tag, header_len) = (self.0[0], self.0.len() - rest.len() - content.len());
        self.0 = rest;
        // DER allows only the shortest form of a length.
        (header_len == header(tag, content.len()).len()).then_some(Element { tag, content })
    }

    /// Reads the next element, whose content must suit its type.
    pub fn any(&mut self) -> Option<Element<'a>> {
        self.unchecked().filter(Element::is_valid)
    }

    pub fn read(&mut self, tag: u8) -> Option<&'a [u8]> {
        self.any().filter(|element| element.tag == tag).map(|element| element.content)
    }

    pub fn enter(&mut self, tag: u8) -> Option<Self> {
        self.read(tag).map(Self)
    }

    /// The inner `None` stands for a field that is left out.
    pub fn optional(&mut self, tag: u8) -> Option<Option<&'a [u8]>> {
        if self.is_at(tag) { self.read(tag).map(Some) } else { Some(None) }
    }

    /// Reads an integer that is not negative, and returns its big-endian bytes without leading zeros.
    pub fn unsigned(&mut self) -> Option<&'a [u8]> {
        self.read(INTEGER).filter(|bytes| bytes[0] < 0x80).map(|bytes| bytes.strip_prefix(&[0]).unwrap_or(bytes))
    }

    /// Reads an `AlgorithmIdentifier`, and returns its OID and its parameters.
    pub fn algorithm(&mut self) -> Option<(&'a [u8], Option<Element<'a>>)> {
        let mut fields = self.enter(SEQUENCE)?;
        let oid = fields.read(OID)?;
        let parameters = if fields.is_empty() { None } else { Some(fields.any()?) };
        fields.end().map(|()| (oid, parameters))
    }

    /// Reads items until nothing is left.
    pub fn all<T>(mut self, mut read_item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.is_empty()).then(|| read_item(&mut self))).collect()
    }
}

impl Element<'_> {
    pub fn is_valid(&self) -> bool {
        let content = self.content;
        match self.tag {
            BOOLEAN => matches!(content, [0 | 0xff]),
            INTEGER | ENUMERATED => !matches!(content, [] | [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..]),
            BIT_STRING => match content {
                [unused @ 0..8, .., last] => last & ((1 << unused) - 1) == 0,
                _ => content == [0],
            },
            NULL => content.is_empty(),
            OID => {
                content.last().is_some_and(|last| *last < 0x80)
                    && content.split_inclusive(|byte| *byte < 0x80).all(|arc| arc[0] != 0x80)
            }
            UTF8_STRING => str::from_utf8(content).is_ok_and(|text| text.chars().map(u32::from).all(is_character)),
            BMP_STRING => is_wide_text(content, 2),
            UNIVERSAL_STRING => is_wide_text(content, 4),
            UTC_TIME | GENERALIZED_TIME => self.time().is_some(),
            FIRST_OF_OTHER_CLASSES.. => true,
            // These universal types are always constructed, and no other ever is.
            tag if matches!(tag | CONSTRUCTED, SEQUENCE | SET | EXTERNAL | EMBEDDED_PDV | CHARACTER_STRING) => {
                tag & CONSTRUCTED != 0
            }
            tag => tag != 0 && tag & CONSTRUCTED == 0,
        }
    }

    pub fn time(&self) -> Option<Timestamp> {
        let text = str::from_utf8(self.content).ok()?;
        let text = match self.tag {
            UTC_TIME => format!("{}{text}", if text < "50" { "20" } else { "19" }),
            GENERALIZED_TIME if text.ends_with('Z') => text.to_owned(),
            _ => return None,
        };
        let (digits, zone) = text.split_at_checked("YYYYMMDDhhmmss".len())?;
        // The parser below would accept spaces and a leap second, which BoringSSL refuses.
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) || digits.ends_with("60") {
            return None;
        }
        let offset = match zone {
            "Z" => Offset::UTC,
            _ if zone.len() == "+hhmm".len() => strtime::parse("%z", zone).ok()?.offset()?,
            _ => return None,
        };
        let time = strtime::parse("%Y%m%d%H%M%S", digits).ok()?.to_datetime().ok()?;
        // A certificate that never expires ends on the last day of 9999, which is just beyond the last timestamp.
        Some(offset.to_timestamp(time).unwrap_or(Timestamp::MAX))
    }
}

/// BoringSSL refuses surrogates, and the code points that Unicode calls noncharacters.
fn is_character(code: u32) -> bool {
    char::from_u32(code).is_some() && code & 0xfffe != 0xfffe && !(0xfdd0..=0xfdef).contains(&code)
}

fn is_wide_text(bytes: &[u8], width: usize) -> bool {
    let code = |unit: &[u8]| unit.iter().fold(0, |code, byte| code << 8 | u32::from(*byte));
    bytes.len().is_multiple_of(width) && bytes.chunks(width).map(code).all(is_character)
}

fn header(tag: u8, len: usize) -> Vec<u8> {
    let bytes = len.to_be_bytes();
    let significant = &bytes[len.leading_zeros() as usize / 8..];
    if len < 0x80 { vec![tag, len as u8] } else { [&[tag, 0x80 | significant.len() as u8], significant].concat() }
}

pub fn write(tag: u8, content: &[u8]) -> Vec<u8> {
    [&header(tag, content.len()), content].concat()
}
