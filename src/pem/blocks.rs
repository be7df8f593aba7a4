//! Finds the PEM blocks of a file, however an editor or a shell has saved it.

use std::sync::LazyLock;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use regex::Regex;

use super::der::{self, Reader};

const DASHES: &str = "-----";

pub struct Block {
    pub label: String,
    /// The body is `None` if the block has no END line.
    body: Option<String>,
}

impl Block {
    pub fn is_certificate(&self) -> bool {
        matches!(&*self.label, "CERTIFICATE" | "X509 CERTIFICATE") || self.has_trust_settings()
    }

    /// OpenSSL can follow a certificate with the purposes for which it is trusted or rejected.
    pub fn has_trust_settings(&self) -> bool {
        self.label == "TRUSTED CERTIFICATE"
    }

    pub fn is_private_key(&self) -> bool {
        self.label.ends_with("PRIVATE KEY")
    }

    pub fn is_encrypted(&self) -> bool {
        self.label.starts_with("ENCRYPTED") || self.body.as_ref().is_some_and(|body| body.contains("4,ENCRYPTED"))
    }

    /// The error completes "the block …".
    pub fn der(&self) -> Result<Vec<u8>, &'static str> {
        let body = self.body.as_ref().ok_or("has no matching END line; copy the whole PEM block again")?;
        if body.contains("\\n") {
            return Err("has `\\n` in place of its line breaks; write real line breaks");
        }
        decode(body).ok_or("is not valid base64; copy the whole PEM block again")
    }
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&alphabet::STANDARD, lenient).decode(base64.split_whitespace().collect::<String>()).ok()
}

pub fn read(file: &[u8]) -> Vec<Block> {
    // A block that is commented out does not count. Joining files leaves byte order marks between their blocks.
    static BEGIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)^[ \t\u{feff}]*-----BEGIN ([A-Z0-9 ]{1,40})-----").expect("the pattern is valid")
    });
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let (mut blocks, mut rest) = (Vec::new(), &*text);
    while let Some(begin) = BEGIN.captures(rest) {
        let (label, after_begin) = (begin[1].to_owned(), &rest[begin.get_match().end()..]);
        let (body, from_end) = after_begin.split_at(after_begin.find(DASHES).unwrap_or(after_begin.len()));
        let after_end = from_end.strip_prefix(&format!("-----END {label}-----"));
        blocks.push(Block { label, body: after_end.map(|_| body.to_owned()) });
        rest = after_end.unwrap_or(from_end);
    }
    blocks
}

pub fn write(label: &str, der: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let lines: String = der.chunks(BYTES_PER_LINE).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

/// Says what a file holds in place of the `wanted` kind of block. The result completes "the file …".
pub fn describe_lack(file: &[u8], wanted: &str) -> String {
    let has_begin = |bytes: &[u8]| memchr::memmem::find(bytes, b"BEGIN ").is_some();
    let blocks = read(file);
    let block = blocks.iter().find(|block| block.label != "EC PARAMETERS").or(blocks.first());
    let found = match block.map(|block| (block, &*block.label)) {
        Some((block, _)) if block.is_private_key() => "a private key; check that the entries are not swapped",
        Some((block, _)) if block.is_certificate() => "a certificate; check that the entries are not swapped",
        Some((_, "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST")) => {
            "a certificate request; use the certificate that the authority issued for it"
        }
        Some((_, "PUBLIC KEY" | "RSA PUBLIC KEY")) => "a public key; use the right file",
        Some((_, "PKCS7" | "CMS")) => "a PKCS#7 bundle; convert it with `openssl pkcs7 -print_certs`",
        Some(_) => "PEM of another kind; use the right file",
        None if file.trim_ascii().is_empty() => return format!("is empty; put a PEM {wanted} in it"),
        None if has_begin(file) => "a malformed BEGIN line; start that line with `-----BEGIN`, and end it with `-----`",
        None if is_pkcs12(file) => "a PKCS#12 archive; convert it with `openssl pkcs12 -nodes`",
        None if Reader::inside(file, der::SEQUENCE).is_some() => {
            "binary DER; convert it with `openssl x509 -inform der` or `openssl pkey -inform der`"
        }
        None => match str::from_utf8(file).ok().and_then(decode) {
            Some(decoded) if has_begin(&decoded) => "PEM that is encoded in base64 once too often; decode it",
            Some(decoded) if Reader::inside(&decoded, der::SEQUENCE).is_some() => {
                "base64 without the BEGIN and END lines; add them"
            }
            _ => return format!("holds no PEM {wanted}; use a file with a `-----BEGIN` line"),
        },
    };
    format!("holds no PEM {wanted}, but {found}")
}

/// A PKCS#12 archive starts with its version, which is 3.
fn is_pkcs12(file: &[u8]) -> bool {
    Reader::inside(file, der::SEQUENCE).is_some_and(|mut fields| fields.unsigned() == Some(&[3]))
}
