//! Reads the passwords and the API keys of a Secret. No message here may quote a password, a hash or a key.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use crate::{
    common::text::quoted,
    ir::{
        SecretBytes,
        credential_table::{CredentialTable, MAX_BCRYPT_COST, key_digest},
    },
};

const MAX_CLIENTS: usize = 10_000;
const MAX_NAME_LEN: usize = 253;
const MAX_KEY_LEN: usize = 4096;

static HASH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let apr1 = r"\$apr1\$[!-#%-9;-~]{1,8}\$[./0-9A-Za-z]{22}";
    let bcrypt = r"\$2[aby]\$([0-9]{2})\$[./0-9A-Za-z]{53}";
    Regex::new(&format!(r"^(?:{apr1}|{bcrypt}|\{{SHA\}}[+/0-9A-Za-z]{{27}}=)$")).ok()
});

/// Reads a file as `htpasswd` writes it. The error is a sentence with the cause and the remedy.
pub fn passwords(file: &str) -> Result<SecretBytes, String> {
    let mut users = BTreeMap::new();
    let lines = (1..).zip(file.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let fault = |problem: &str| format!("line {number} of its entry `auth` {problem}");
        // nginx allows a comment as a third field.
        let mut fields = line.split(':');
        let (Some(user), Some(hash)) = (fields.next().filter(|it| is_name(it)), fields.next()) else {
            return Err(fault("is not `USER:HASH`; write it with `htpasswd -nB USER`"));
        };
        let Some(found) = HASH.as_ref().and_then(|it| it.captures(hash)) else {
            return Err(fault(
                "has no whole apr1, bcrypt or SHA hash; write it with `htpasswd -nB USER`, and keep the shell from \
                 expanding its `$`",
            ));
        };
        if found.get(1).and_then(|it| it.as_str().parse().ok()).is_some_and(|it| !(4..=MAX_BCRYPT_COST).contains(&it)) {
            return Err(fault(&format!(
                "has a bcrypt cost outside 4 to {MAX_BCRYPT_COST}; write it with `htpasswd -nB -C 10 USER`"
            )));
        }
        if users.insert(user.to_owned(), hash.to_owned()).is_some_and(|other| other != hash) {
            return Err(fault("repeats an earlier user with another hash; keep one of the two lines"));
        }
        check_count(users.len())?;
    }
    if users.is_empty() {
        return Err("its entry `auth` has no user; add one with `htpasswd -nB USER`".to_owned());
    }
    Ok(CredentialTable::Passwords(users).encode())
}

/// Takes the name and the key of each client. The error is a sentence with the cause and the remedy.
pub fn api_keys(entries: Vec<(&str, String)>) -> Result<SecretBytes, String> {
    check_count(entries.len())?;
    let mut clients = BTreeMap::new();
    for (client, key) in entries {
        // `echo key | base64` encodes a newline, which no header can hold.
        let key = key.trim_start_matches('\u{feff}').trim();
        if !is_name(client) {
            return Err(format!("{} cannot name a client; use up to {MAX_NAME_LEN} characters", quoted(client)));
        }
        if !(1..=MAX_KEY_LEN).contains(&key.len()) || !key.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(format!(
                "its entry {} is not a key; write 1 to {MAX_KEY_LEN} ASCII characters without a space",
                quoted(client)
            ));
        }
        if let Some(other) = clients.insert(key_digest(key.as_bytes()), client.to_owned()) {
            return Err(format!(
                "its entries {} and {} have the same key; give each its own",
                quoted(&other),
                quoted(client)
            ));
        }
    }
    if clients.is_empty() {
        return Err("it has no entry; add one for each client, with the key as its value".to_owned());
    }
    Ok(CredentialTable::ApiKeys(clients).encode())
}

/// A name is passed on in a header.
fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&text.len()) && !text.contains(char::is_control)
}

fn check_count(count: usize) -> Result<(), String> {
    if count > MAX_CLIENTS {
        return Err(format!("it has more than {MAX_CLIENTS} clients; use `jwt`, `oidc` or `forwardAuth` for so many"));
    }
    Ok(())
}
