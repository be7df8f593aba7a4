//! Parses the keys that Envoy can sign with, and checks whether a private key belongs to a certificate.

use eccoxide::curve::sec2::{p256r1, p384r1, p521r1};
use num_bigint::BigUint;
use ring::signature::{Ed25519KeyPair, KeyPair};
use x509_parser::asn1_rs::oid;

use super::{
    blocks::{self, Block},
    der::{self, Element, INTEGER, NULL, OCTET_STRING, OID, Reader, SEQUENCE, constructed},
    x509::PublicKeyInfo,
};

const RSA: &[u8] = &oid!(raw 1.2.840.113549.1.1.1);
const RSA_PSS: &[u8] = &oid!(raw 1.2.840.113549.1.1.10);
const DSA: &[u8] = &oid!(raw 1.2.840.10040.4.1);
const EC: &[u8] = &oid!(raw 1.2.840.10045.2.1);
const ED25519: &[u8] = &oid!(raw 1.3.101.112);
const ED448: &[u8] = &oid!(raw 1.3.101.113);

const MIN_RSA_BITS: u64 = 2048;
const MAX_RSA_BITS: u64 = 16384;
const MAX_RSA_EXPONENT_BITS: u64 = 33;

const MALFORMED: &str = "a malformed key; use an intact copy of the file";
const OTHER_CURVE: &str = "an ECDSA key on a curve that Envoy does not support; use P-256, P-384 or P-521";

/// Every error of this module completes "the certificate has …" or "the file holds …".
type Result<T> = std::result::Result<T, String>;

#[derive(PartialEq)]
pub enum PublicKey {
    Rsa {
        modulus: BigUint,
        exponent: BigUint,
    },
    /// The point is encoded as in SEC 1, and may be compressed.
    Ecdsa {
        curve: Curve,
        point: Vec<u8>,
    },
    Ed25519(Vec<u8>),
}

impl PublicKey {
    pub fn of_certificate(&PublicKeyInfo { algorithm, parameters, bits }: &PublicKeyInfo) -> Result<Self> {
        let key = bits.strip_prefix(&[0]).ok_or(MALFORMED)?;
        match (algorithm, parameters) {
            (RSA, Some(Element { tag: NULL, .. })) => {
                let numbers = Reader::inside(key, SEQUENCE).and_then(|fields| fields.all(Reader::unsigned));
                let Some([modulus, exponent]) = numbers.as_deref() else { return Err(MALFORMED.into()) };
                Self::rsa(BigUint::from_bytes_be(modulus), BigUint::from_bytes_be(exponent))
            }
            (EC, Some(Element { tag: SEQUENCE, .. })) => {
                Err("an ECDSA key with explicit curve parameters, which Envoy \
                does not support; convert the key with `openssl ec -param_enc named_curve`, and have it certified again"
                    .into())
            }
            (EC, Some(name)) => Ok(Self::Ecdsa { curve: Curve::of(name)?, point: key.to_vec() }),
            (ED25519, None) => Ok(Self::Ed25519(key.to_vec())),
            (RSA | EC | ED25519, _) => Err(MALFORMED.into()),
            _ => Err(unsupported(algorithm)),
        }
    }

    fn rsa(modulus: BigUint, exponent: BigUint) -> Result<Self> {
        let bits = modulus.bits();
        if !(MIN_RSA_BITS..=MAX_RSA_BITS).contains(&bits) {
            return Err(format!(
                "an RSA key of {bits} bits, which Envoy does not support; use {MIN_RSA_BITS} to {MAX_RSA_BITS} bits"
            ));
        }
        if !(2..=MAX_RSA_EXPONENT_BITS).contains(&exponent.bits()) || !exponent.bit(0) {
            return Err("an RSA key with a public exponent that Envoy does not support; use 65537".into());
        }
        Ok(Self::Rsa { modulus, exponent })
    }
}

fn unsupported(algorithm: &[u8]) -> String {
    let key = match algorithm {
        RSA_PSS => "an RSA-PSS key",
        DSA => "a DSA key",
        ED448 => "an Ed448 key",
        _ => "a key of a type",
    };
    format!("{key} that Envoy does not support; use RSA or ECDSA")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Curve {
    P256,
    P384,
    P521,
}

impl Curve {
    fn oid(self) -> &'static [u8] {
        match self {
            Self::P256 => &oid!(raw 1.2.840.10045.3.1.7),
            Self::P384 => &oid!(raw 1.3.132.0.34),
            Self::P521 => &oid!(raw 1.3.132.0.35),
        }
    }

    fn order(self) -> &'static [u8] {
        match self {
            Self::P256 => p256r1::Curve.group_order(),
            Self::P384 => p384r1::Curve.group_order(),
            Self::P521 => p521r1::Curve.group_order(),
        }
    }

    /// The parameters either name the curve or spell it out. A curve that is spelt out is recognised by its order.
    fn of(parameters: Element) -> Result<Self> {
        const FIELDS_BEFORE_ORDER: usize = 4;
        let mut fields = Reader(parameters.content);
        let order = (0..FIELDS_BEFORE_ORDER).try_for_each(|_| fields.any().map(drop)).and_then(|()| fields.unsigned());
        let is_meant = |curve: &Self| match parameters.tag {
            OID => parameters.content == curve.oid(),
            _ => order == Some(curve.order()),
        };
        Ok([Self::P256, Self::P384, Self::P521].into_iter().find(is_meant).ok_or(OTHER_CURVE)?)
    }

    /// Returns the uncompressed point of a private key, unless the key is out of range.
    fn public_point(self, scalar: &[u8]) -> Option<Vec<u8>> {
        macro_rules! on {
            ($curve:ident) => {{
                let point = $curve::Point::mul_base(&$curve::Scalar::from_slice(scalar)?).to_affine()?;
                let (x, y) = point.to_coordinate();
                Some([&[4][..], &x.to_bytes(), &y.to_bytes()].concat())
            }};
        }
        match self {
            Self::P256 => on!(p256r1),
            Self::P384 => on!(p384r1),
            Self::P521 => on!(p521r1),
        }
    }
}

pub struct PrivateKey {
    /// The public key is computed from the private key, because the copy in a key file may be absent or wrong.
    public: PublicKey,
    /// The key is re-encoded in one fixed format for its type, so that Envoy gets nothing that fleetgate did not check.
    pub pem: String,
}

impl PrivateKey {
    pub fn read(block: &Block) -> Result<Self> {
        if block.is_encrypted() {
            return Err("an encrypted key; decrypt it with `openssl pkey`".into());
        }
        let der = block.der().map_err(|problem| format!("a key that {problem}"))?;
        match &*block.label {
            // Some tools put PKCS#8 under the label of the key's own type, and Envoy reads that too.
            "RSA PRIVATE KEY" | "EC PRIVATE KEY" if is_pkcs8(&der) => Self::from_pkcs8(&der),
            "PRIVATE KEY" => Self::from_pkcs8(&der),
            "RSA PRIVATE KEY" => Self::from_pkcs1(&der),
            "EC PRIVATE KEY" => Self::from_sec1(&der, None),
            "DSA PRIVATE KEY" => Err(unsupported(DSA)),
            "OPENSSH PRIVATE KEY" => Err("a key in OpenSSH's format; convert it with `ssh-keygen -p -m PKCS8`".into()),
            _ => Err("a key in an unknown format; convert it to PKCS#8".into()),
        }
    }

    pub fn belongs_to(&self, certified: &PublicKey) -> bool {
        let PublicKey::Ecdsa { curve, point } = &self.public else { return self.public == *certified };
        let (x, y) = point[1..].split_at(point.len() / 2);
        let compressed = [&[2 | y[y.len() - 1] & 1], x].concat();
        self.public == *certified || *certified == PublicKey::Ecdsa { curve: *curve, point: compressed }
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self> {
        let mut fields = Reader(der).enter(SEQUENCE).ok_or(MALFORMED)?;
        let (algorithm, parameters) = fields.unsigned().and_then(|_| fields.algorithm()).ok_or(MALFORMED)?;
        let key = fields.read(OCTET_STRING).ok_or(MALFORMED)?;
        match algorithm {
            RSA => Self::from_pkcs1(key),
            EC => Self::from_sec1(key, parameters),
            ED25519 => Self::from_ed25519(key).ok_or_else(|| MALFORMED.into()),
            _ => Err(unsupported(algorithm)),
        }
    }

    /// Like BoringSSL, this checks that the numbers fit together, and not that the factors are prime.
    fn from_pkcs1(der: &[u8]) -> Result<Self> {
        let mut fields = Reader(der).enter(SEQUENCE).ok_or(MALFORMED)?;
        let encoded = der::write(SEQUENCE, fields.0);
        match fields.unsigned() {
            Some([]) => {}
            Some([1]) => {
                return Err("an RSA key with more than two primes, which Envoy does not support; use two".into());
            }
            _ => return Err(MALFORMED.into()),
        }
        let numbers = fields.all(|fields| fields.unsigned().map(BigUint::from_bytes_be));
        let Some([n, e, d, p, q, dp, dq, q_inverse]) = numbers.as_deref() else { return Err(MALFORMED.into()) };
        let public = PublicKey::rsa(n.clone(), e.clone())?;
        let one = BigUint::from(1u8);
        let is_inverse = |a: &BigUint, b: &BigUint, modulus: &BigUint| a < modulus && a * b % modulus == one;
        let fits = |prime: &BigUint, exponent| {
            let order = prime - &one;
            is_inverse(exponent, e, &order) && d * e % &order == one
        };
        // The sizes are compared first, which bounds the time that the arithmetic takes.
        let is_sound = [d, p, q].iter().all(|number| *number < n)
            && p * q == *n
            && fits(p, dp)
            && fits(q, dq)
            && is_inverse(q_inverse, q, p)
            && n.bit(0);
        if !is_sound {
            return Err("an RSA key whose numbers do not fit together; use an intact copy of the file".into());
        }
        Ok(Self { public, pem: blocks::write("RSA PRIVATE KEY", &encoded) })
    }

    fn from_sec1(der: &[u8], outer_parameters: Option<Element>) -> Result<Self> {
        let mut fields = Reader(der).enter(SEQUENCE).ok_or(MALFORMED)?;
        let scalar = fields.unsigned().and_then(|_| fields.read(OCTET_STRING)).ok_or(MALFORMED)?;
        let own_parameters = fields.optional(constructed(0)).flatten().and_then(|content| Reader(content).any());
        let curve = Curve::of(outer_parameters.or(own_parameters).ok_or(MALFORMED)?)?;
        // Some tools drop the leading zeros of the number, and others add one.
        let significant = &scalar[scalar.iter().take_while(|byte| **byte == 0).count()..];
        let padding = vec![0; curve.order().len().saturating_sub(significant.len())];
        let scalar = [&padding, significant].concat();
        let point = curve.public_point(&scalar).ok_or(MALFORMED)?;
        let fields = [
            der::write(INTEGER, &[1]),
            der::write(OCTET_STRING, &scalar),
            der::write(constructed(0), &der::write(OID, curve.oid())),
        ];
        let pem = blocks::write("EC PRIVATE KEY", &der::write(SEQUENCE, &fields.concat()));
        Ok(Self { public: PublicKey::Ecdsa { curve, point }, pem })
    }

    fn from_ed25519(der: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(Reader::inside(der, OCTET_STRING)?.0).ok()?;
        let fields =
            [der::write(INTEGER, &[0]), der::write(SEQUENCE, &der::write(OID, ED25519)), der::write(OCTET_STRING, der)];
        let pem = blocks::write("PRIVATE KEY", &der::write(SEQUENCE, &fields.concat()));
        Some(Self { public: PublicKey::Ed25519(pair.public_key().as_ref().to_vec()), pem })
    }
}

/// PKCS#8 is the only format in which an algorithm follows the version.
fn is_pkcs8(der: &[u8]) -> bool {
    Reader(der).enter(SEQUENCE).is_some_and(|mut fields| fields.unsigned().is_some() && fields.is_at(SEQUENCE))
}
