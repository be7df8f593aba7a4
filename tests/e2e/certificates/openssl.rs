//! Makes keys and certificates with `openssl`, as most users do.

use std::{fs, process::Command};

use tempfile::TempDir;

pub const P256: &str = "EC -pkeyopt ec_paramgen_curve:P-256";
pub const RSA: &str = "RSA -pkeyopt rsa_keygen_bits:2048";

pub struct OpenSsl(TempDir);

impl OpenSsl {
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        // An empty configuration replaces the system's, which would add extensions to the certificates.
        fs::write(home.path().join("empty.cnf"), "").unwrap();
        Self(home)
    }

    /// In `arguments`, `$0` stands for a file with the first of `inputs`, and so on.
    #[track_caller]
    pub fn run_for_bytes(&self, arguments: &str, inputs: &[&str]) -> Vec<u8> {
        for (index, input) in inputs.iter().enumerate() {
            fs::write(self.0.path().join(format!("${index}")), input).unwrap();
        }
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(&self.0).env("OPENSSL_CONF", "empty.cnf");
        let output = command.output().unwrap();
        assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, inputs: &[&str]) -> String {
        String::from_utf8(self.run_for_bytes(arguments, inputs)).unwrap()
    }

    /// Generates a private key in PKCS#8.
    pub fn key(&self, algorithm: &str) -> String {
        self.run(&format!("genpkey -algorithm {algorithm}"), &[])
    }

    /// Returns a self-signed certificate for `a.test`.
    pub fn certify(&self, key: &str, options: &str) -> String {
        self.run(&format!("req -x509 -key $0 -subj /CN=a.test -addext subjectAltName=DNS:a.test {options}"), &[key])
    }

    /// Returns a certificate for `key`, signed with the issuer's certificate and key.
    pub fn issue(&self, key: &str, name: &str, (issuer, issuer_key): (&str, &str), options: &str) -> String {
        self.run(&format!("req -x509 -key $0 -CA $1 -CAkey $2 -subj /CN={name} {options}"), &[key, issuer, issuer_key])
    }
}
