//! The request headers that a backend may trust, because Envoy removes any copy that a client supplies.

use super::{Regex, Token};

/// CGI, WSGI and PHP servers turn some or all of these punctuation marks into `_`, so they take different spellings of
/// a header name for the same header.
const ANY_MARK: &str = "[!-/^-`|~]";
const MARK_BUT_DASH: &str = "[!-,./^-`|~]";

/// Returns a regex for the lower-case spellings of a header's name, or `None` if it has only one.
pub fn any_spelling(name: &Token) -> Option<Regex> {
    let name = name.as_str().to_ascii_lowercase();
    let words: Vec<_> = name.split(|it: char| !it.is_ascii_alphanumeric()).collect();
    (words.len() > 1).then(|| words.join(ANY_MARK).parse().ok())?
}

/// The headers that pass through Envoy, because a trusted proxy in front of the fleet sets them.
#[derive(Clone, Copy)]
pub struct TrustedHeaders {
    /// This flag covers `Forwarded`, `X-Forwarded-*` and `X-Real-IP`.
    pub of_proxies: bool,
    /// Clients can also reach Envoy directly, so of those only `X-Forwarded-For` and `X-Forwarded-Proto` pass.
    pub has_direct_clients: bool,
    pub current_user: bool,
}

impl TrustedHeaders {
    /// Returns the lower-case header name that is removed from each request, besides the names that match
    /// [`Self::removed_patterns`].
    pub fn removed_name(self) -> Option<&'static str> {
        (!self.of_proxies || self.has_direct_clients).then_some("forwarded")
    }

    /// Returns regexes for the lower-case header names that are removed from each request. A trusted header passes only
    /// if it is spelt with dashes.
    ///
    /// Each regex runs on every request, so there is only one unless a header is trusted. Each stays below Envoy's
    /// default limit on program size, and is anchored so that RE2 rejects most names at their first letter.
    pub fn removed_patterns(self) -> Vec<String> {
        let (any, other) = (ANY_MARK, MARK_BUT_DASH);
        let (mut prefixes, mut names) = (vec!["envoy", "fleetgate"], vec![format!("request{any}id")]);
        let mut misspelt = Vec::new();
        if self.of_proxies {
            misspelt.push(format!("^x{other}(?:forwarded{any}.*|real{any}ip)"));
            misspelt.push(format!("^x-(?:forwarded(?:-.*)?{other}.*|real{other}ip)"));
            // RE2 has no look-ahead, so this lists each way in which a name can depart from `for` and `proto`.
            let others =
                "[!-eg-oq-~]|f[!-np-~]|fo[!-qs-~]|for[!-~]|p[!-qs-~]|pr[!-np-~]|pro[!-su-~]|prot[!-np-~]|proto[!-~]";
            misspelt.extend(self.has_direct_clients.then(|| format!("^x-(?:real-ip|forwarded-(?:{others}).*)")));
        } else {
            prefixes.push("forwarded");
            names.push(format!("real{any}ip"));
        }
        if self.current_user {
            misspelt.push(format!("^x(?:{other}current{any}|-current{other})user"));
        } else {
            names.push(format!("current{any}user"));
        }
        let untrusted = format!("^x{any}(?:(?:{}){any}.*|{})", prefixes.join("|"), names.join("|"));
        [untrusted].into_iter().chain(misspelt).collect()
    }
}
