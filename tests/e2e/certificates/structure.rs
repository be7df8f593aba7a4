//! These tests cover a certificate's version, names and dates, and corrupt DER.

use super::{
    der::{element, fields, from_pem, replace, sequence, to_pem},
    openssl::{OpenSsl, P256},
    *,
};

// These constants are the paths of the fields in a version 3 certificate, as `der::replace` takes them.
const VERSION: &[usize] = &[0, 0];
const SERIAL: &[usize] = &[0, 1];
const ISSUER: &[usize] = &[0, 3];
const NOT_BEFORE: &[usize] = &[0, 4, 0];
const NOT_AFTER: &[usize] = &[0, 4, 1];
const SUBJECT: &[usize] = &[0, 5];
const EXTENSIONS: &[usize] = &[0, 7];

const NAMELESS: Expected = Refused("neither a common name nor");

fn attribute(oid: u8, value: Vec<u8>) -> Vec<u8> {
    sequence(&[element(6, [0x55, 4, oid]), value])
}

fn common_name(tag: u8, text: impl AsRef<[u8]>) -> Vec<u8> {
    sequence(&[element(0x31, attribute(3, element(tag, text)))])
}

fn extension(oid: u8, critical: &[u8], value: Vec<u8>) -> Vec<u8> {
    sequence(&[element(6, [0x55, 0x1d, oid]), critical.to_vec(), element(4, value)])
}

fn alternative_names(names: &[Vec<u8>]) -> Vec<u8> {
    extension(17, &[], sequence(names))
}

fn list(extensions: &[Vec<u8>]) -> Vec<u8> {
    element(0xa3, sequence(extensions))
}

#[test]
fn versions_names_and_dates_are_accepted_exactly_when_envoy_serves_them() {
    let openssl = OpenSsl::new();
    let key = openssl.key(P256);
    let base = from_pem(&openssl.certify(&key, ""));
    let mut cases = Vec::new();
    let mut add = |name: &str, edits: &[(&[usize], Vec<u8>)], expected| {
        let edited = edits.iter().fold(base.clone(), |der, (path, replacement)| replace(&der, path, replacement));
        cases.push(case(name, to_pem("CERTIFICATE", &edited), &key, expected));
    };

    let version = |number: u8| (VERSION, element(0xa0, [2, 1, number - 1]));
    add("version 1", &[(EXTENSIONS, vec![]), (VERSION, vec![])], Accepted);
    add("version 1, written out", &[(EXTENSIONS, vec![]), version(1)], Accepted);
    add("version 1 with extensions", &[(VERSION, vec![])], Refused("must be 3"));
    add("version 2 with unique ids", &[(EXTENSIONS, vec![0x81, 2, 0, 1, 0x82, 2, 0, 2]), version(2)], Accepted);
    add("version 2 with extensions", &[version(2)], Refused("must be 3"));
    add("version 3 without extensions", &[(EXTENSIONS, vec![])], Accepted);
    add("version 3 with an empty list of extensions", &[(EXTENSIONS, list(&[]))], Accepted);
    add("version 4", &[version(4)], Refused("its version"));

    for (serial, expected) in [
        (&[0][..], Accepted),
        (&[0xff], Accepted),
        (&[1; 40], Accepted),
        (&[0, 1], Refused("serial")),
        (&[], Refused("serial")),
    ] {
        add(&format!("serial number {serial:?}"), &[(SERIAL, element(2, serial))], expected);
    }
    add("a length that is longer than need be", &[(SERIAL, vec![2, 0x81, 1, 1])], Refused("serial"));

    add("not yet valid", &[(NOT_BEFORE, element(0x17, "490101000000Z"))], Accepted);
    for (tag, time, expected) in [
        (0x17, "990101000000Z", Accepted),
        (0x17, "400101000000+0100", Accepted),
        (0x17, "4001010000Z", Refused("validity")),
        (0x17, "400230000000Z", Refused("validity")),
        (0x17, "400101000060Z", Refused("validity")),
        (0x18, "19500101000000Z", Accepted),
        (0x18, "99991231235959Z", Accepted),
        (0x18, "20400101000000.5Z", Refused("validity")),
        (0x18, "20400101000000+0100", Refused("validity")),
    ] {
        add(&format!("expiry at {time}"), &[(NOT_AFTER, element(tag, time))], expected);
    }

    add("an empty issuer", &[(ISSUER, sequence(&[]))], Accepted);
    add("an empty common name", &[(SUBJECT, common_name(0x0c, ""))], Refused("common name is empty"));
    add("a common name in Latin-1", &[(SUBJECT, common_name(0x14, b"caf\xe9"))], Accepted);
    add("a common name in UTF-16", &[(SUBJECT, common_name(0x1e, b"\0a\0\xe9"))], Accepted);
    add("a common name in broken UTF-8", &[(SUBJECT, common_name(0x0c, b"caf\xe9"))], Refused("its subject"));
    add("a printable common name with a star", &[(SUBJECT, common_name(0x13, "*.a_b.test"))], Accepted);
    for tag in (0..0x1f).chain([0x28, 0x2b, 0x2c, 0x3d, 0x30, 0x31, 0x80, 0xa0]) {
        add(&format!("a common name with tag {tag}"), &[(SUBJECT, common_name(tag, b"\0\0\0a"))], AsEnvoy);
        add(&format!("an issuer with tag {tag}"), &[(ISSUER, common_name(tag, "a"))], AsEnvoy);
        let algorithm = sequence(&[element(6, [0x2a, 3]), element(tag, "a")]);
        add(&format!("signature parameters with tag {tag}"), &[(&[1], algorithm)], AsEnvoy);
    }
    add("an issuer that is a boolean", &[(ISSUER, common_name(1, [0xff]))], AsEnvoy);
    let unsorted = [attribute(10, element(0x0c, "zzzzzzzz")), attribute(3, element(0x0c, "a"))].concat();
    add("a subject with an unsorted set", &[(SUBJECT, sequence(&[element(0x31, unsorted)]))], Accepted);
    add("a subject with an empty set", &[(SUBJECT, sequence(&[element(0x31, [])]))], Refused("its subject"));

    let (dns, no_subject) = (element(0x82, "a.test"), (SUBJECT, sequence(&[])));
    let other_name = element(0xa0, [element(6, [0x2a, 3]), element(0xa0, element(0x0c, "a"))].concat());
    for (name, names, expected) in [
        ("a DNS name", vec![dns.clone()], Accepted),
        ("an IP address", vec![element(0x87, [127, 0, 0, 1])], Accepted),
        ("a URI", vec![element(0x86, "spiffe://a/b")], Accepted),
        ("an email address", vec![element(0x81, "a@a.test")], NAMELESS),
        ("no name", vec![], NAMELESS),
        (
            "names of every kind",
            vec![other_name, element(0xa4, common_name(0x0c, "a")), element(0x88, [0x2a]), dns.clone()],
            Accepted,
        ),
        ("an empty DNS name", vec![element(0x82, "")], Accepted),
        ("a DNS name that is not ASCII", vec![element(0x82, b"caf\xe9.test")], Accepted),
        ("a DNS name with a zero byte", vec![element(0x82, "a.test\0.b.test")], Accepted),
        ("an IP address of five bytes", vec![element(0x87, [1; 5]), dns.clone()], Accepted),
        ("a malformed name", vec![element(0x89, "a"), dns.clone()], NAMELESS),
    ] {
        let extensions = (EXTENSIONS, list(&[alternative_names(&names)]));
        add(&format!("{name} and a common name"), std::slice::from_ref(&extensions), Accepted);
        add(&format!("{name} and no subject"), &[extensions, no_subject.clone()], expected);
    }
    let twice = (EXTENSIONS, list(&vec![alternative_names(&[dns]); 2]));
    add("alternative names twice", std::slice::from_ref(&twice), Accepted);
    add("alternative names twice, and no subject", &[twice, no_subject], NAMELESS);
    let [signing, agreeing] = [[7, 0x80], [3, 0x08]].map(|bits| extension(15, &[], element(3, bits)));
    add("a good key usage before a bad one", &[(EXTENSIONS, list(&[signing.clone(), agreeing.clone()]))], Accepted);
    add("a bad key usage before a good one", &[(EXTENSIONS, list(&[agreeing, signing]))], Refused("digitalSignature"));
    for critical in [0, 1, 0xff] {
        let extensions = list(&[extension(19, &[1, 1, critical], sequence(&[]))]);
        add(&format!("an extension whose criticality is {critical}"), &[(EXTENSIONS, extensions)], AsEnvoy);
    }
    add("another signature algorithm outside", &[(&[1], sequence(&[element(6, [0x2a, 3])]))], Accepted);
    add(
        "a field after the signature",
        &[(&[2], [fields(&base)[2].clone(), vec![5, 0]].concat())],
        Refused("signature"),
    );
    assert_served_as_by_envoy(&cases);
    backends::assert_loaded_as_by_envoy(&cases);
}

#[test]
fn fleetgate_and_envoy_agree_on_a_certificate_with_any_one_byte_corrupted() {
    let openssl = OpenSsl::new();
    let key = openssl.key(P256);
    let intact = openssl.certify(&key, "-addext keyUsage=critical,digitalSignature -addext subjectKeyIdentifier=none");
    let der = from_pem(&intact);
    let mut cases = Vec::new();
    for index in 0..der.len() {
        for (place, before, mask) in [("first", "", 1 << (index % 8)), ("second", &*intact, 0x80 >> (index % 8))] {
            let mut damaged = der.clone();
            damaged[index] ^= mask;
            let name = format!(
                "{place} certificate with byte {index} of {:02x?} changed by {mask:#x}",
                &der[index.saturating_sub(4)..=index]
            );
            cases.push(case(&name, before.to_owned() + &to_pem("CERTIFICATE", &damaged), &key, AsEnvoy));
        }
    }
    assert_served_as_by_envoy(&cases);
}
