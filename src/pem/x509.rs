//! Parses the certificates that BoringSSL parses, and no others. Like BoringSSL, the parser looks into an extension
//! only when asked to. See <https://www.rfc-editor.org/rfc/rfc5280#section-4.1>.

use jiff::Timestamp;
use x509_parser::asn1_rs::oid;

use super::der::{
    BIT_STRING, BOOLEAN, Element, INTEGER, OCTET_STRING, OID, Reader, SEQUENCE, SET, UTF8_STRING, constructed,
    primitive,
};

const COMMON_NAME: &[u8] = &oid!(raw 2.5.4.3);
const KEY_USAGE: &[u8] = &oid!(raw 2.5.29.15);
const SUBJECT_ALT_NAME: &[u8] = &oid!(raw 2.5.29.17);
const TLS_FEATURE: &[u8] = &oid!(raw 1.3.6.1.5.5.7.1.24);
/// This value of the TLS feature extension lists `status_request` alone. Envoy looks for no other value.
const MUST_STAPLE: &[u8] = &[SEQUENCE, 3, INTEGER, 1, 5];

pub const DNS_NAME: u8 = primitive(2);
pub const URI: u8 = primitive(6);
pub const IP_ADDRESS: u8 = primitive(7);

/// An OID, and the value of the attribute or extension that it names.
type Entry<'a> = (&'a [u8], &'a [u8]);

pub struct X509<'a> {
    pub expires: Timestamp,
    pub public_key: PublicKeyInfo<'a>,
    subject: Vec<Entry<'a>>,
    extensions: Vec<Entry<'a>>,
}

pub struct PublicKeyInfo<'a> {
    pub algorithm: &'a [u8],
    pub parameters: Option<Element<'a>>,
    /// This is the content of the bit string, which starts with the number of unused bits.
    pub bits: &'a [u8],
}

impl<'a> X509<'a> {
    /// The error names the part that is malformed.
    pub fn parse(der: &'a [u8]) -> Result<Self, &'static str> {
        const STRUCTURE: &str = "its DER encoding";
        let mut outer = Reader::inside(der, SEQUENCE).ok_or(STRUCTURE)?;
        let mut fields = outer.enter(SEQUENCE).ok_or(STRUCTURE)?;
        let version = read_version(&mut fields).ok_or("its version")?;
        fields.read(INTEGER).ok_or("its serial number")?;
        fields.algorithm().and(outer.algorithm()).ok_or("its signature algorithm")?;
        outer.read(BIT_STRING).and(outer.end()).ok_or("its signature")?;
        read_name(&mut fields).ok_or("its issuer")?;
        let expires = read_expiry(&mut fields).ok_or("its validity period")?;
        let subject = read_name(&mut fields).ok_or("its subject")?;
        let public_key = read_public_key(&mut fields).ok_or("its public key")?;
        if version >= 2 {
            skip_unique_ids(&mut fields).ok_or("a unique identifier")?;
        }
        let extensions = match fields.optional(constructed(3)).ok_or(STRUCTURE)? {
            Some(_) if version < 3 => return Err("its version, which must be 3 for a certificate with extensions,"),
            Some(list) => read_extensions(list).ok_or("its list of extensions")?,
            None => Vec::new(),
        };
        fields.end().ok_or(STRUCTURE)?;
        Ok(Self { expires, public_key, subject, extensions })
    }

    fn extensions(&self, oid: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        self.extensions.iter().filter(move |(id, _)| *id == oid).map(|(_, value)| *value)
    }

    pub fn common_name(&self) -> Option<&'a [u8]> {
        self.subject.iter().find(|(id, _)| *id == COMMON_NAME).map(|(_, value)| *value)
    }

    /// Returns the subject alternative names. BoringSSL finds none if the extension is malformed or repeated.
    pub fn alternative_names(&self) -> Vec<Element<'a>> {
        let [extension] = self.extensions(SUBJECT_ALT_NAME).collect::<Vec<_>>()[..] else { return Vec::new() };
        Reader::inside(extension, SEQUENCE).and_then(|names| names.all(read_general_name)).unwrap_or_default()
    }

    /// Tells whether the key usage is absent or includes `digitalSignature`. Returns `None` if the extension is
    /// malformed.
    pub fn allows_signatures(&self) -> Option<bool> {
        let Some(extension) = self.extensions(KEY_USAGE).next() else { return Some(true) };
        let Reader(bits) = Reader::inside(extension, BIT_STRING)?;
        Some(bits.get(1).is_some_and(|first| first & 0x80 != 0))
    }

    pub fn must_staple(&self) -> bool {
        self.extensions(TLS_FEATURE).next() == Some(MUST_STAPLE)
    }
}

/// Splits the content of a `TRUSTED CERTIFICATE` block, and returns the certificate if its trust settings are well
/// formed.
pub fn without_trust_settings(der: &[u8]) -> Option<&[u8]> {
    let mut rest = Reader(der);
    rest.read(SEQUENCE)?;
    if !rest.is_empty() {
        let mut settings = Reader::inside(rest.0, SEQUENCE)?;
        for purposes in [SEQUENCE, constructed(0)] {
            Reader(settings.optional(purposes)?.unwrap_or_default()).all(|list| list.read(OID))?;
        }
        settings.optional(UTF8_STRING).and(settings.optional(OCTET_STRING)).and(settings.end())?;
    }
    Some(&der[..der.len() - rest.0.len()])
}

fn read_version(fields: &mut Reader) -> Option<u8> {
    match fields.optional(constructed(0))? {
        None => Some(1),
        Some([INTEGER, 1, encoded @ 0..=2]) => Some(encoded + 1),
        Some(_) => None,
    }
}

fn read_name<'a>(fields: &mut Reader<'a>) -> Option<Vec<Entry<'a>>> {
    let read_attribute = |set: &mut Reader<'a>| {
        let mut attribute = set.enter(SEQUENCE)?;
        let (id, value) = (attribute.read(OID)?, attribute.any()?);
        attribute.end().map(|()| (id, value.content))
    };
    let sets =
        fields.enter(SEQUENCE)?.all(|name| name.enter(SET)?.all(read_attribute).filter(|set| !set.is_empty()))?;
    Some(sets.concat())
}

fn read_expiry(fields: &mut Reader) -> Option<Timestamp> {
    let times = fields.enter(SEQUENCE)?.all(|validity| validity.unchecked()?.time())?;
    if let [_, not_after] = times[..] { Some(not_after) } else { None }
}

fn read_public_key<'a>(fields: &mut Reader<'a>) -> Option<PublicKeyInfo<'a>> {
    let mut info = fields.enter(SEQUENCE)?;
    let ((algorithm, parameters), bits) = (info.algorithm()?, info.read(BIT_STRING)?);
    info.end().map(|()| PublicKeyInfo { algorithm, parameters, bits })
}

fn skip_unique_ids(fields: &mut Reader) -> Option<()> {
    for tag in [primitive(1), primitive(2)] {
        if fields.optional(tag)?.is_some_and(|content| !Element { tag: BIT_STRING, content }.is_valid()) {
            return None;
        }
    }
    Some(())
}

fn read_extensions(list: &[u8]) -> Option<Vec<Entry<'_>>> {
    Reader::inside(list, SEQUENCE)?.all(|list| {
        let mut extension = list.enter(SEQUENCE)?;
        let id = extension.read(OID)?;
        // Whether an extension is critical concerns the client that verifies the certificate, and not Envoy.
        if extension.is_at(BOOLEAN) {
            // In this field alone, BoringSSL accepts any byte as a boolean.
            extension.unchecked().filter(|critical| critical.content.len() == 1)?;
        }
        let value = extension.read(OCTET_STRING)?;
        extension.end().map(|()| (id, value))
    })
}

fn read_general_name<'a>(names: &mut Reader<'a>) -> Option<Element<'a>> {
    const OTHER_NAME: u8 = constructed(0);
    const EMAIL: u8 = primitive(1);
    const X400_ADDRESS: u8 = constructed(3);
    const DIRECTORY_NAME: u8 = constructed(4);
    const EDI_PARTY_NAME: u8 = constructed(5);
    const REGISTERED_ID: u8 = primitive(8);
    let name = names.unchecked()?;
    let mut fields = Reader(name.content);
    match name.tag {
        EMAIL | DNS_NAME | URI | IP_ADDRESS | X400_ADDRESS => {}
        OTHER_NAME => {
            fields.read(OID)?;
            let mut value = Reader::inside(fields.0, constructed(0))?;
            value.any().and(value.end())?;
        }
        DIRECTORY_NAME => read_name(&mut fields).and(fields.end())?,
        EDI_PARTY_NAME => fields.optional(constructed(0)).and(fields.read(constructed(1))).and(fields.end())?,
        REGISTERED_ID if (Element { tag: OID, ..name }).is_valid() => {}
        _ => return None,
    }
    Some(name)
}
