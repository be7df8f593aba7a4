//! Helpers for messages that people read.

const MAX_QUOTED_CHARS: usize = 80;

/// Puts a user's text in backticks, truncated and with control characters escaped, so that it cannot forge a log line
/// or drive a terminal.
pub fn quoted(text: &str) -> String {
    format!("`{}`", printable(text, MAX_QUOTED_CHARS))
}

/// Splits an authority into host and port. The port keeps its colon, and is empty if there is none. An IPv6 address
/// must be in brackets.
pub fn split_port(authority: &str) -> (&str, &str) {
    authority.split_at(authority.rfind(':').filter(|_| !authority.ends_with(']')).unwrap_or(authority.len()))
}

/// Escapes the control characters in a whole line that contains user input, without truncating it.
pub fn on_one_line(text: &str) -> String {
    printable(text, usize::MAX)
}

pub fn printable(text: &str, max_chars: usize) -> String {
    let mut shown = String::new();
    let mut chars = text.chars();
    for c in chars.by_ref().take(max_chars) {
        // Escaping makes invisible characters, such as a no-break space, visible too.
        if c.is_ascii_graphic() { shown.push(c) } else { shown.extend(c.escape_debug()) }
    }
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}

/// Returns the known word of which `written` is most likely a misspelling.
pub fn closest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Letter case and word separators are the most common mistakes, so they do not count as edits.
    let fold = |word: &str| word.replace(['_', '-'], "").to_lowercase();
    if written.len() > MAX_QUOTED_CHARS {
        return None;
    }
    let written = fold(written);
    let allowed_edits = (written.len() / 4).clamp(1, 3);
    known
        .into_iter()
        .map(|word| (fold(word), word))
        .filter(|(folded, _)| folded.chars().count().abs_diff(written.chars().count()) <= allowed_edits)
        .map(|(folded, word)| (strsim::osa_distance(&written, &folded), word))
        .filter(|(edits, _)| *edits <= allowed_edits)
        .min()
        .map(|(_, word)| word)
}

/// Returns the known name that differs least from `written`, however much that is.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().min_by_key(|name| strsim::osa_distance(written, name))
}

/// Formats a list as `` `a`, `b` or `c` ``. A long list is truncated, and ends with the number of items left out.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    const MAX_ITEMS: usize = 24;
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(MAX_ITEMS).map(|item| quoted(&item.to_string())).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
        None => "none".to_owned(),
    }
}

/// Formats a count with its noun, as in `1 route` and `2 routes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_defuses_control_characters_and_keeps_the_rest() {
        assert_eq!(quoted("a\n\u{1b}[31m\u{a0}é \\d\""), "`a\\n\\u{1b}[31m\\u{a0}é \\d\"`");
        assert!(quoted(&"x".repeat(500)).ends_with("x…`"));
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        let known = ["hosts", "auth", "request_timeout"];
        assert_eq!(closest("host", known), Some("hosts"));
        assert_eq!(closest("auht", known), Some("auth"));
        assert_eq!(closest("requestTimeout", known), Some("request_timeout"));
        assert_eq!(closest("colour", known), None);
    }
}
