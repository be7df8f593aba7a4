//! These tests cover the order of a certificate chain, and the ways in which people save PEM files.

use super::{
    der::{from_pem, to_pem},
    openssl::{OpenSsl, P256},
    *,
};

pub type Saving = (&'static str, fn(&str) -> Vec<u8>, Expected);

/// Each entry is a way to save a PEM file, and applies to certificates and keys alike.
pub const SAVINGS: [Saving; 18] = [
    ("with CRLF", |pem| pem.replace('\n', "\r\n").into(), Accepted),
    ("with CR", |pem| pem.replace('\n', "\r").into(), Rewritten),
    ("without the last line end", |pem| pem.trim_end().into(), Accepted),
    ("with spaces at the line ends", |pem| pem.replace('\n', " \t\n").into(), Accepted),
    ("with blank lines between its lines", |pem| pem.replace('\n', "\n\n").into(), Rewritten),
    ("with text around", |pem| format!("Bag Attributes\n    name: café\n{pem}\n# the end").into(), Accepted),
    ("after text in Latin-1", |pem| [b"caf\xe9\n", pem.as_bytes()].concat(), Accepted),
    ("with a byte order mark", |pem| format!("\u{feff}{pem}").into(), Rewritten),
    ("in UTF-16", |pem| format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(), Rewritten),
    ("indented", |pem| format!("  {}", pem.replace('\n', "\n  ")).into(), Rewritten),
    ("folded into one line", |pem| pem.replace('\n', " ").into(), Rewritten),
    ("with escaped line breaks", |pem| pem.replace('\n', "\\n").into(), Refused("real line breaks")),
    ("cut short", |pem| pem[..pem.len() - 60].into(), Refused("no matching END line")),
    ("with a stray character", |pem| pem.replacen("\nM", "\n!M", 1).into(), Refused("not valid base64")),
    ("with too few dashes", |pem| pem.replace("-----", "----").into(), Refused("malformed BEGIN line")),
    ("in base64 twice", |pem| BASE64_STANDARD.encode(pem).into(), Refused("once too often")),
    ("in DER", from_pem, Refused("binary DER")),
    ("without BEGIN and END", |pem| BASE64_STANDARD.encode(from_pem(pem)).into(), Refused("without the BEGIN")),
];

#[test]
fn chains_and_files_are_accepted_whenever_envoy_serves_them() {
    let openssl = OpenSsl::new();
    let [root_key, middle_key, key] = [(); 3].map(|()| openssl.key(P256));
    let root = openssl.certify(&root_key, "");
    let middle = openssl.issue(&middle_key, "middle", (&root, &root_key), "-addext basicConstraints=CA:TRUE");
    let leaf = openssl.issue(&key, "leaf", (&middle, &middle_key), "");
    let unrelated = Authority::new("unrelated").pem();
    let run = |arguments: &str| openssl.run_for_bytes(arguments, &[&leaf, &key]);
    let trusted = String::from_utf8(run("x509 -in $0 -addtrust serverAuth -setalias a")).unwrap();
    let mut cases = Vec::new();

    for (name, parts, expected) in [
        ("the leaf alone", vec![&leaf], Accepted),
        ("leaf, middle, root", vec![&leaf, &middle, &root], Accepted),
        ("leaf, root, middle", vec![&leaf, &root, &middle], Accepted),
        ("leaf, root", vec![&leaf, &root], Accepted),
        ("the leaf twice", vec![&leaf, &leaf, &middle], Accepted),
        ("leaf, unrelated", vec![&leaf, &unrelated], Accepted),
        (
            "middle, leaf, root",
            vec![&middle, &leaf, &root],
            Refused("order, since `tls.key` belongs to its certificate number 2"),
        ),
        (
            "root, middle, leaf",
            vec![&root, &middle, &leaf],
            Refused("order, since `tls.key` belongs to its certificate number 3"),
        ),
        ("no leaf", vec![&middle, &root], Refused("does not match")),
        ("a leaf with trust settings", vec![&trusted, &middle], Accepted),
        ("key, leaf, middle", vec![&key, &leaf, &middle], Accepted),
        ("leaf, key, middle", vec![&leaf, &key, &middle], Accepted),
    ] {
        let file: String = parts.into_iter().cloned().collect();
        cases.push(case(name, &file, &key, expected));
        cases.push(case(&format!("{name}, in one file with the key"), file.clone() + &key, file + &key, expected));
    }

    for (name, save, expected) in SAVINGS {
        cases.push(case(&format!("a certificate {name}"), save(&leaf), &key, expected));
        cases.push(case(&format!("a key {name}"), &leaf, save(&key), expected));
    }
    let unwrapped = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(from_pem(&leaf))
    );
    let commented_out: String = root.lines().map(|line| format!("# {line}\n")).collect();
    let cut_short = leaf.clone() + &middle[..200];
    let encrypted = run("pkey -in $1 -aes256 -passout pass:secret");
    let serials = (1..).map(|bytes| openssl.certify(&key, &format!("-set_serial 0x{}", "11".repeat(bytes))));
    let padded = serials.take(20).find(|pem| pem.contains('=')).unwrap();
    let parameters = openssl.run("ecparam -name prime256v1", &[]);
    cases.extend([
        case("base64 on one line", unwrapped, &key, Accepted),
        case("the old label", leaf.replace("CERTIFICATE", "X509 CERTIFICATE"), &key, Accepted),
        case("a certificate that is commented out", commented_out + &leaf, &key, Accepted),
        case("parameters after the chain", leaf.clone() + &parameters, &key, Accepted),
        case("files joined without a line end", leaf.trim_end().to_owned() + &middle, &key, Rewritten),
        case("an issuer that is cut short", cut_short, &key, Refused("number 2, that has no matching END")),
        case(
            "an issuer that is no certificate",
            leaf.clone() + &to_pem("CERTIFICATE", b"no"),
            &key,
            Refused("number 2"),
        ),
        case("the right key before another", &leaf, key.clone() + &root_key, Accepted),
        case("an encrypted key before the plain one", &leaf, [encrypted, key.clone().into()].concat(), Rewritten),
        case("base64 without padding", padded.replace('=', ""), &key, Rewritten),
        case("another key before the right one", &leaf, root_key.clone() + &key, Refused("does not match")),
        case("swapped entries", &key, &leaf, Refused("swapped")),
        case("the certificate as the key", &leaf, &leaf, Refused("swapped")),
        case("a request", run("req -new -key $1 -subj /CN=a"), &key, Refused("certificate request")),
        case("PKCS#7", run("crl2pkcs7 -nocrl -certfile $0"), &key, Refused("PKCS#7")),
        case("PKCS#12", run("pkcs12 -export -in $0 -inkey $1 -passout pass:"), &key, Refused("PKCS#12")),
        case("a public key", &leaf, run("pkey -in $1 -pubout"), Refused("but a public key")),
        case("a key of OpenSSH", &leaf, to_pem("OPENSSH PRIVATE KEY", b"openssh-key-v1"), Refused("OpenSSH")),
        case("an empty chain", "\n", &key, Refused("`tls.crt` is empty")),
        case("an empty key", &leaf, "\n", Refused("`tls.key` is empty")),
        case("a file name", "/etc/ssl/a.crt", &key, Refused("no PEM certificate")),
    ]);
    assert_served_as_by_envoy(&cases);
}

/// Given such a file unchanged, Envoy would skip the second certificate or reject the file, and clients would lack the
/// issuer.
#[test]
fn concatenated_pem_files_keep_their_issuer_certificate() {
    let (ca, port) = (Authority::new("ca"), free_port());
    let joints = [("marked", "\n\u{feff}"), ("glued", ""), ("indented", "\n  ")];
    let secrets = joints.map(|(name, joint)| {
        let leaf = ca.issue(&[&format!("{name}.test")]);
        Leaf { certificate: [leaf.certificate.trim_end(), joint, &ca.pem()].concat(), ..leaf }.secret(name)
    });
    let fleet = fleet("edge", port, &tls(&joints.map(|(name, _)| name), ""));
    let gate = Gate::start(&[("all.yaml", &(fleet + &secrets.concat()))]);
    let _envoy = gate.envoy("edge.default", port, Protocol::Delta);
    for (name, _) in joints {
        assert_eq!(envoys::chain_at(port, &format!("{name}.test")).unwrap()[1..], [from_pem(&ca.pem()).into()]);
    }
}
