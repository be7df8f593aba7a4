//! Access log formats that every supported Envoy accepts. Envoy would reject the whole listener over an invalid format.

mod operators;

use std::str::FromStr;

use crate::common::{
    Invalid, invalid,
    text::{closest, quoted},
};

const MAX_FORMAT_LEN: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogFormat(String);

impl LogFormat {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for LogFormat {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_FORMAT_LEN {
            return invalid!("the format is too long; keep it within 16384 bytes");
        }
        let mut rest = text;
        while let Some((_, after)) = rest.split_once('%') {
            rest = match after.strip_prefix('%') {
                Some(after_escape) => after_escape,
                None => skip_operator(after)?,
            };
        }
        Ok(Self(text.to_owned()))
    }
}

/// Checks the `NAME(ARGUMENT):LENGTH%` that starts `text`, and returns what follows it.
fn skip_operator(text: &str) -> Result<&str, Invalid> {
    let unclosed = || {
        Invalid(format!(
            "{} is not a complete operator; write `%NAME%` or `%NAME(argument)%`, or `%%` for a percent sign",
            quoted(&format!("%{text}"))
        ))
    };
    let (name, mut rest) = split_while(text, |c| c.is_ascii_alphanumeric() || c == '_');
    let mut argument = "";
    if let Some(inside) = rest.strip_prefix('(') {
        (argument, rest) = inside.split_once(')').ok_or_else(unclosed)?;
    }
    let mut has_length = false;
    if let Some(after_colon) = rest.strip_prefix(':') {
        let length;
        (length, rest) = split_while(after_colon, |c| c.is_ascii_digit());
        length.parse::<u32>().map_err(|_| unclosed())?;
        has_length = true;
    }
    let rest = rest.strip_prefix('%').ok_or_else(unclosed)?;

    let Some(syntax) = operators::syntax_of(name) else {
        return match closest(name, operators::names()) {
            Some(known) => invalid!("{} is not a supported operator; did you mean `{known}`?", quoted(name)),
            None => invalid!("{} is not a supported operator; use one that docs/resources.md lists", quoted(name)),
        };
    };
    if argument.contains(char::is_control) || !(syntax.accepts)(argument) {
        return invalid!("operator `{name}` cannot take {}; give it {}", quoted(argument), syntax.expects);
    }
    if has_length && !syntax.takes_length {
        return invalid!("operator `{name}` takes no length; remove the `:` and its number");
    }
    Ok(rest)
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_that_envoy_rejects_are_refused_with_their_cause() {
        for (format, cause) in [
            ("100%", "not a complete operator"),
            ("%REQ(x)", "not a complete operator"),
            ("%REQ(x):%", "not a complete operator"),
            ("%RESPONCE_CODE%", "did you mean `RESPONSE_CODE`"),
            ("%duration%", "did you mean `DURATION`"),
            ("%REQ%", "a header name"),
            ("%REQ(a?b?c)%", "a header name"),
            ("%DURATION(ms)%", "no argument"),
            ("%DURATION:3%", "takes no length"),
            ("%START_TIME(%-5n)%", "time format"),
        ] {
            let message = format.parse::<LogFormat>().unwrap_err().0;
            assert!(message.contains(cause), "{format}: {message}");
        }
    }

    #[test]
    fn percent_signs_inside_an_argument_or_doubled_are_text() {
        let format = "100%% %START_TIME(%Y-%m-%d)%%REQ(:PATH):10%\n";
        assert_eq!(format.parse::<LogFormat>().unwrap().as_str(), format);
    }
}
