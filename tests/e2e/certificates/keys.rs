//! These tests cover key types, sizes and encodings, and the key usages of each type.

use num_bigint::BigUint;

use super::{
    der::{element, fields, from_pem, replace, sequence, to_pem},
    openssl::{OpenSsl, P256, RSA},
    *,
};

const UNSUPPORTED_CURVE: Expected = Refused("on a curve that Envoy does not support");

#[test]
fn key_types_and_encodings_are_accepted_exactly_when_envoy_serves_them() {
    let openssl = OpenSsl::new();
    let curve = |name: &str| format!("EC -pkeyopt ec_paramgen_curve:{name}");
    let rsa = |bits: u16, more: &str| format!("RSA -pkeyopt rsa_keygen_bits:{bits} {more}");
    let mut cases = Vec::new();
    for (algorithm, expected) in [
        (rsa(1024, ""), Refused("1024 bits")),
        (rsa(2047, ""), Refused("2047 bits")),
        (rsa(2048, ""), Accepted),
        (rsa(2056, ""), Accepted),
        (rsa(3072, ""), Accepted),
        (rsa(2048, "-pkeyopt rsa_keygen_pubexp:3"), Accepted),
        (rsa(2048, "-pkeyopt rsa_keygen_pubexp:0x100000001"), Accepted),
        (rsa(2048, "-pkeyopt rsa_keygen_pubexp:0x200000001"), Refused("public exponent")),
        (rsa(2048, "-pkeyopt rsa_keygen_primes:3"), Refused("more than two primes")),
        ("RSA-PSS".to_owned(), Refused("RSA-PSS")),
        (curve("P-224"), UNSUPPORTED_CURVE),
        (curve("P-256"), Accepted),
        (curve("P-384"), Accepted),
        (curve("P-521"), Accepted),
        (curve("secp256k1"), UNSUPPORTED_CURVE),
        (curve("brainpoolP256r1"), UNSUPPORTED_CURVE),
        ("ED25519".to_owned(), Accepted),
        ("ED448".to_owned(), Refused("Ed448")),
    ] {
        let key = openssl.key(&algorithm);
        let certificate = openssl.certify(&key, "");
        let mut add = |conversion: &str, expected| {
            let converted = openssl.run(&format!("{conversion} -in $0"), &[&key]);
            cases.push(case(&format!("{algorithm}, by {conversion}"), &certificate, converted, expected));
        };
        add("pkey", expected);
        add("pkey -text", expected);
        add("pkey -aes256 -passout pass:secret", Refused("encrypted"));
        if algorithm.starts_with("RSA ") || algorithm.starts_with("EC ") {
            add("pkey -traditional", expected);
            add("pkey -traditional -aes256 -passout pass:secret", Refused("encrypted"));
        }
        if algorithm.starts_with("EC ") {
            ["ec -no_public", "ec -conv_form compressed", "pkey -ec_conv_form compressed"]
                .into_iter()
                .chain(["ec -param_enc explicit", "pkey -ec_param_enc explicit"])
                .for_each(|conversion| add(conversion, expected));
        }
    }
    let dsa = openssl.run("dsaparam -genkey -noout 1024", &[]);
    cases.push(case("DSA", openssl.certify(&dsa, ""), &dsa, Refused("DSA key")));
    cases.extend(ecdsa_cases(&openssl));
    cases.extend(rsa_cases(&openssl));
    assert_served_as_by_envoy(&cases);
    backends::assert_loaded_as_by_envoy(&cases);
}

fn ecdsa_cases(openssl: &OpenSsl) -> Vec<Case> {
    let mut cases = Vec::new();
    for curve in ["prime256v1", "secp384r1", "secp521r1"] {
        let [key, other] = [(); 2].map(|()| openssl.run(&format!("ecparam -genkey -name {curve}"), &[]));
        let convert = |key: &str, options: &str| openssl.run(&format!("ec -in $0 {options}"), &[key]);
        let certified_as = |options: &str| openssl.certify(&convert(&key, options), "");
        let (certificate, sec1) = (certified_as(""), from_pem(&convert(&key, "")));
        let with_number = |number: &[u8]| to_pem("EC PRIVATE KEY", &replace(&sec1, &[1], number));
        let without_point = openssl.run("pkcs8 -topk8 -nocrypt -in $0", &[&convert(&key, "-no_public")]);
        let padded = element(4, [&[0], &fields(&sec1)[1][2..]].concat());
        let mut add = |name: &str, certificate: &str, key: &str, expected| {
            cases.push(case(&format!("{curve} {name}"), certificate, key, expected));
        };
        add("after EC PARAMETERS", &certificate, &key, Accepted);
        add("in PKCS#8 without its point", &certificate, &without_point, Accepted);
        add("with a leading zero", &certificate, &with_number(&padded), Accepted);
        add("certified with a compressed point", &certified_as("-conv_form compressed"), &key, Accepted);
        add("certified with explicit parameters", &certified_as("-param_enc explicit"), &key, Refused("explicit"));
        add("with another key", &certificate, &other, Refused("does not match"));
        add(
            "with another key without its point",
            &certificate,
            &convert(&other, "-no_public"),
            Refused("does not match"),
        );
        let other_number = &fields(&from_pem(&convert(&other, "")))[1];
        add(
            "with the right point and another number",
            &certificate,
            &with_number(other_number),
            Refused("does not match"),
        );
        add("with the number zero", &certificate, &with_number(&element(4, [0; 32])), Refused("malformed key"));
        add("with too large a number", &certificate, &with_number(&element(4, [0xff; 66])), Refused("malformed key"));
        add(
            "in PKCS#8 under the label of SEC 1",
            &certificate,
            &without_point.replace("PRIVATE", "EC PRIVATE"),
            Accepted,
        );
    }
    cases
}

fn rsa_cases(openssl: &OpenSsl) -> Vec<Case> {
    let key = openssl.key(RSA);
    let (certificate, pkcs1) = (openssl.certify(&key, ""), from_pem(&openssl.run("pkey -traditional -in $0", &[&key])));
    let mut cases = vec![
        case("RSA with another key", &certificate, openssl.key(RSA), Refused("does not match")),
        case("RSA with an ECDSA key", &certificate, openssl.key(P256), Refused("does not match")),
        case("RSA in PKCS#8 under the label of PKCS#1", &certificate, key.replace("PRIVATE", "RSA PRIVATE"), Accepted),
    ];
    for (index, mut number) in fields(&pkcs1).into_iter().enumerate().skip(1) {
        *number.last_mut().unwrap() ^= 2;
        let damaged = to_pem("RSA PRIVATE KEY", &replace(&pkcs1, &[index], &number));
        cases.push(case(&format!("RSA with number {index} damaged"), &certificate, damaged, Refused("do not fit")));
    }
    // Large keys would take minutes to generate, so these are made of known primes of the form 2^exponent - offset.
    for (primes, expected) in [
        ([(2203, 1), (2281, 1)], Accepted),
        ([(4096, 2549), (4096, 8067)], Accepted),
        ([(4253, 1), (4423, 1)], AsEnvoy),
        ([(4423, 1), (9689, 1)], AsEnvoy),
        ([(9689, 1), (9941, 1)], Refused("19630 bits")),
    ] {
        let [p, q] = primes.map(|(exponent, offset): (u32, u32)| (BigUint::from(1u8) << exponent) - offset);
        let (public_key, key) = rsa_key_of(&p, &q);
        let info =
            replace(&fields(&fields(&from_pem(&certificate))[0])[6], &[1], &element(3, [vec![0], public_key].concat()));
        let certificate = to_pem("CERTIFICATE", &replace(&from_pem(&certificate), &[0, 6], &info));
        cases.push(case(
            &format!("RSA of {} bits", (p * q).bits()),
            certificate,
            to_pem("RSA PRIVATE KEY", &key),
            expected,
        ));
    }
    cases
}

/// Returns the public key and the private key, in PKCS#1.
fn rsa_key_of(p: &BigUint, q: &BigUint) -> (Vec<u8>, Vec<u8>) {
    let (n, e, orders) = (p * q, BigUint::from(65537u32), [p - 1u8, q - 1u8]);
    let d = e.modinv(&(&orders[0] * &orders[1])).unwrap();
    let [dp, dq] = orders.map(|order| &d % order);
    let numbers = [&BigUint::ZERO, &n, &e, &d, p, q, &dp, &dq, &q.modinv(p).unwrap()];
    let integers = numbers.map(|number| element(2, num_bigint::BigInt::from(number.clone()).to_signed_bytes_be()));
    (sequence(&integers[1..3]), sequence(&integers))
}

#[test]
fn usages_extensions_and_signatures_are_accepted_exactly_when_envoy_serves_them() {
    let openssl = OpenSsl::new();
    let mut cases = Vec::new();
    let keys = [RSA, P256, "ED25519"].map(|algorithm| (algorithm, openssl.key(algorithm)));
    for (algorithm, key) in &keys {
        let if_ecdsa = |cause| if *algorithm == P256 { Refused(cause) } else { Accepted };
        for (extension, expected) in [
            ("keyUsage=digitalSignature", Accepted),
            ("keyUsage=critical,digitalSignature,keyEncipherment,decipherOnly", Accepted),
            ("keyUsage=keyEncipherment", if_ecdsa("lacks `digitalSignature`")),
            ("keyUsage=critical,keyAgreement", if_ecdsa("lacks `digitalSignature`")),
            ("keyUsage=nonRepudiation", if_ecdsa("lacks `digitalSignature`")),
            ("keyUsage=keyCertSign,cRLSign", if_ecdsa("lacks `digitalSignature`")),
            ("keyUsage=DER:03:01:00", if_ecdsa("lacks `digitalSignature`")),
            ("keyUsage=DER:03:02:07:81", if_ecdsa("key usage extension is malformed")),
            ("keyUsage=DER:05:00", if_ecdsa("key usage extension is malformed")),
            ("extendedKeyUsage=serverAuth", Accepted),
            ("extendedKeyUsage=critical,clientAuth", Accepted),
            ("extendedKeyUsage=codeSigning,1.2.3.4", Accepted),
            ("extendedKeyUsage=DER:05:00", Accepted),
            ("basicConstraints=critical,CA:TRUE,pathlen:0", Accepted),
            ("basicConstraints=DER:05:00", Accepted),
            ("certificatePolicies=critical,1.2.3.4", Accepted),
            ("nameConstraints=critical,permitted;DNS:other.test", Accepted),
            ("crlDistributionPoints=critical,URI:http://a.test/crl", Accepted),
            ("1.2.3.4=critical,DER:05:00", Accepted),
            ("2.25.329800735698586629295641978511506172918=critical,DER:ff", Accepted),
            ("1.3.6.1.4.1.11129.2.4.3=critical,DER:05:00", Accepted),
            ("tlsfeature=status_request", Refused("OCSP stapling")),
            ("tlsfeature=critical,status_request", Refused("OCSP stapling")),
            ("tlsfeature=status_request_v2", Accepted),
            ("tlsfeature=status_request,status_request_v2", Accepted),
        ] {
            let certificate = openssl.certify(key, &format!("-addext {extension}"));
            cases.push(case(&format!("{algorithm} with {extension}"), certificate, key, expected));
        }
    }
    let [(_, rsa), (_, ecdsa), (_, ed25519)] = &keys;
    for (issuer_key, options) in [
        (rsa, "-md5"),
        (rsa, "-sha1"),
        (rsa, "-sha512"),
        (rsa, "-sha3-256"),
        (rsa, "-sigopt rsa_padding_mode:pss"),
        (ecdsa, "-sha1"),
        (ecdsa, "-sha384"),
        (ed25519, ""),
        (&openssl.key("ED448"), ""),
        (&openssl.key("RSA -pkeyopt rsa_keygen_bits:1024"), ""),
        (&openssl.key("EC -pkeyopt ec_paramgen_curve:secp256k1"), ""),
    ] {
        let (issuer, key) = (openssl.certify(issuer_key, ""), openssl.key(P256));
        let chain = openssl.issue(&key, "leaf", (&issuer, issuer_key), options) + &issuer;
        cases.push(case(&format!("signature {} with {options:?}", cases.len()), chain, key, Accepted));
    }
    assert_served_as_by_envoy(&cases);
    backends::assert_loaded_as_by_envoy(&cases);
}
