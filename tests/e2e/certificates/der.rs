//! Edits DER, to make certificates and keys that OpenSSL refuses to write.

use base64::{Engine, prelude::BASE64_STANDARD};
use x509_parser::asn1_rs::{Any, FromDer};

pub fn element(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![low],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &length[..], content].concat()
}

pub fn sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    element(0x30, fields.concat())
}

/// Returns the full encoding of each child of a constructed element.
pub fn fields(der: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut fields) = (Any::from_der(der).unwrap().1.data, Vec::new());
    while let Ok((after, _)) = Any::from_der(rest) {
        fields.push(rest[..rest.len() - after.len()].to_vec());
        rest = after;
    }
    fields
}

/// Replaces the element at `path`, which holds a child's index for each level. An empty replacement removes the
/// element.
pub fn replace(der: &[u8], path: &[usize], replacement: &[u8]) -> Vec<u8> {
    let Some((index, deeper)) = path.split_first() else { return replacement.to_vec() };
    let mut fields = fields(der);
    fields[*index] = replace(&fields[*index], deeper, replacement);
    element(der[0], fields.concat())
}

pub fn from_pem(pem: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap()
}

pub fn to_pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
