//! Translates an ECMA-262 pattern, with the extensions of its Annex B, to the syntax of `fancy-regex`.

use std::{borrow::Cow, fmt::Write};

/// This fragment matches the empty string and costs one backtrack. It is inserted in every alternative and repetition,
/// because `fancy-regex` counts only backtracks and could otherwise scan the text any number of times for free.
const COUNT: &str = "(?:(*FAIL)|)";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t-\r\x20\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
const LINE_END: &str = r"\n\r\x{2028}\x{2029}";
const ANYTHING: &str = r"\x{0}-\x{10FFFF}";
const BOUNDARY: &str = "(?:(?<=[0-9A-Za-z_])(?![0-9A-Za-z_])|(?<![0-9A-Za-z_])(?=[0-9A-Za-z_]))";
/// `fancy-regex` allows 64 levels of nesting, and the translation adds some of its own.
const MAX_NESTING: usize = 55;
/// In a look-behind, `fancy-regex` replaces each backreference with its group, so a chain of them grows exponentially.
const MAX_BACKREFERENCES_TO_EXPAND: usize = 8;
const MAX_COUNT: u64 = 1_000_000_000;
const SURROGATES: std::ops::RangeInclusive<u32> = 0xD800..=0xDFFF;
/// A Rust string cannot hold a surrogate, so surrogates are shifted up by this much. No UTF-16 code unit lies above
/// U+FFFF, so the shifted values collide with nothing.
const SURROGATE_SHIFT: u32 = 0x10_0000;

type Translated<T> = Result<T, &'static str>;

/// The unit that counts as one character, in both the pattern and the text.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    CodePoint,
    Utf16,
}

pub struct Translation {
    pub backtracking: String,
    unit: Unit,
    /// The pattern has no look-around and no backreference.
    pub is_regular: bool,
    pub has_lone_surrogate: bool,
    /// This weighs the cost of backreferences. It is 0 if there are none, and largest if they ignore case.
    pub backreference_steps: usize,
    /// The library builds an automaton for each look-behind that holds a quantifier or a backreference.
    pub variable_lookbehinds: usize,
    /// This holds a part of the pattern that is special in other dialects, but plain text in ECMA-262.
    pub misleading: Option<String>,
}

impl Translation {
    /// Translates a pattern. One that is not ECMA-262 may use inline flags, `\A`, `\z`, POSIX classes and possessive
    /// quantifiers.
    pub fn new(pattern: &str, unit: Unit, is_ecma_262: bool) -> Translated<Self> {
        let input: Vec<_> = match unit {
            Unit::CodePoint => pattern.chars().map(u32::from).collect(),
            Unit::Utf16 => pattern.encode_utf16().map(u32::from).collect(),
        };
        let translate = |all_groups, captures| {
            let out = Self {
                backtracking: String::new(),
                unit,
                is_regular: true,
                has_lone_surrogate: false,
                backreference_steps: 0,
                variable_lookbehinds: 0,
                misleading: None,
            };
            let (groups, open, quantifiers, backreferences) = Default::default();
            let mut parser = Parser {
                rest: &input,
                out,
                is_ecma_262,
                all_groups,
                captures,
                groups,
                open,
                quantifiers,
                backreferences,
            };
            parser.disjunction(Flags::default(), 0)?;
            if parser.rest.is_empty() {
                Ok((parser.out, parser.groups))
            } else {
                Err("a closing parenthesis has no opening one")
            }
        };
        // What `\1` and `\k` mean depends on the groups of the whole pattern, so a first pass finds the groups. They
        // capture only if the pattern has a backreference.
        let (_, groups) = translate(Vec::new(), false)?;
        let (translation, _) = translate(groups.clone(), false)?;
        if translation.backreference_steps == 0 { Ok(translation) } else { Ok(translate(groups, true)?.0) }
    }

    /// Returns the pattern in the syntax of `regex-automata`. The pattern must [be regular](Self::is_regular).
    pub fn regular(&self) -> String {
        self.backtracking.replace(COUNT, "").replace(BOUNDARY, r"(?-u:\b)")
    }

    /// Converts the text to the units that the translated pattern expects.
    pub fn prepare<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.unit == Unit::CodePoint || text.is_ascii() {
            return text.into();
        }
        let shifted = |unit| if SURROGATES.contains(&unit) { unit + SURROGATE_SHIFT } else { unit };
        text.encode_utf16().filter_map(|unit| char::from_u32(shifted(unit.into()))).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
}

/// A member of a character class.
enum Member {
    Char(u32),
    /// The set is written in a form that is valid inside brackets.
    Set(String),
}

struct Parser<'a> {
    rest: &'a [u32],
    out: Translation,
    is_ecma_262: bool,
    /// These are the names of all the pattern's capturing groups. An unnamed group has an empty name.
    all_groups: Vec<String>,
    captures: bool,
    /// These are the names of the capturing groups that have been parsed so far.
    groups: Vec<String>,
    /// These are the numbers of the groups that are not closed yet.
    open: Vec<usize>,
    /// These count what has been parsed so far.
    quantifiers: usize,
    backreferences: usize,
}

fn as_char(unit: u32) -> char {
    char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)
}

impl Parser<'_> {
    fn peek(&self) -> Option<char> {
        self.rest.first().copied().map(as_char)
    }

    fn next(&mut self) -> Translated<u32> {
        self.rest.split_off_first().copied().ok_or("the pattern ends too early")
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.rest.iter().copied().take(text.len()).eq(text.bytes().map(u32::from));
        self.rest = &self.rest[if is_next { text.len() } else { 0 }..];
        is_next
    }

    fn take_while(&mut self, most: usize, is_wanted: impl Fn(char) -> bool) -> String {
        let taken: String = self.rest.iter().copied().map(as_char).take(most).take_while(|c| is_wanted(*c)).collect();
        self.rest = &self.rest[taken.chars().count()..];
        taken
    }

    /// Runs `parse`, and consumes no input if it returns `None`.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.rest;
        parse(self).or_else(|| {
            self.rest = before;
            None
        })
    }

    fn decimal(&mut self) -> Option<u64> {
        let digits = self.take_while(usize::MAX, |c| c.is_ascii_digit());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(MAX_COUNT).min(MAX_COUNT))
    }

    fn hex(&mut self, len: usize) -> Option<u32> {
        self.attempt(|this| {
            let digits = this.take_while(len, |c| c.is_ascii_hexdigit());
            u32::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == len)
        })
    }

    fn name(&mut self, end: char) -> Option<String> {
        let name = self.take_while(256, |c| c != end);
        self.take(end.encode_utf8(&mut [0; 4])).then_some(name)
    }

    fn disjunction(&mut self, mut flags: Flags, nesting: usize) -> Translated<()> {
        if nesting > MAX_NESTING {
            return Err("its groups are nested more than 55 deep");
        }
        self.out.backtracking.push_str(COUNT);
        while self.peek().is_some_and(|next| next != ')') {
            if self.take("|") {
                self.out.backtracking.extend(["|", COUNT]);
            } else if let Some(changed) = self.attempt(|this| this.modifiers(flags, ")")) {
                flags = changed;
            } else {
                self.term(flags, nesting)?;
            }
        }
        Ok(())
    }

    /// Reads inline flags such as `(?i-s`, followed by `end`.
    fn modifiers(&mut self, mut flags: Flags, end: &str) -> Option<Flags> {
        let mut is_on = self.take("(?").then_some(true)?;
        for letter in self.take_while(8, |c| "imsu-".contains(c)).chars() {
            match letter {
                'i' => flags.ignore_case = is_on,
                'm' => flags.multiline = is_on,
                's' => flags.dot_all = is_on,
                '-' => is_on = false,
                _ => {}
            }
        }
        self.take(end).then_some(flags)
    }

    fn term(&mut self, flags: Flags, nesting: usize) -> Translated<()> {
        if let Some(assertion) = self.assertion(flags) {
            self.out.backtracking.push_str(&assertion);
            return Ok(());
        }
        if self.quantifier()?.is_some() {
            return Err("a quantifier has nothing to repeat");
        }
        let start = self.out.backtracking.len();
        let is_counted_group = if self.peek() == Some('(') { self.group(flags, nesting)? } else { self.atom(flags)? };
        let Some(quantifier) = self.quantifier()? else { return Ok(()) };
        self.quantifiers += 1;
        if !is_counted_group {
            self.out.backtracking.insert_str(start, "(?:");
            self.out.backtracking.extend([COUNT, ")"]);
        }
        self.out.backtracking.push_str(&quantifier);
        if self.take("?") {
            self.out.backtracking.push('?');
        } else if self.take("+") {
            self.out.is_regular = false;
            self.out.backtracking.push('+');
        }
        Ok(())
    }

    fn assertion(&mut self, flags: Flags) -> Option<String> {
        let mut irregular = true;
        let assertion = if self.take("^") {
            irregular = flags.multiline;
            if flags.multiline { format!("(?<![^{LINE_END}])") } else { "^".to_owned() }
        } else if self.take("$") {
            irregular = flags.multiline;
            if flags.multiline { format!("(?![^{LINE_END}])") } else { "$".to_owned() }
        } else if self.take(r"\b") {
            irregular = false;
            BOUNDARY.to_owned()
        } else if self.take(r"\B") {
            format!("(?!{BOUNDARY})")
        } else if !self.is_ecma_262 && self.take(r"\A") {
            "^".to_owned()
        } else if !self.is_ecma_262 && (self.take(r"\z") || self.take(r"\Z")) {
            "$".to_owned()
        } else {
            return None;
        };
        self.out.is_regular &= !irregular;
        Some(assertion)
    }

    /// Reads a quantifier, if one follows. A brace that does not start a valid count is plain text.
    fn quantifier(&mut self) -> Translated<Option<String>> {
        if let Some(simple) = ["*", "+", "?"].into_iter().find(|it| self.take(it)) {
            return Ok(Some(simple.to_owned()));
        }
        let counts = self.attempt(|this| {
            let min = this.take("{").then(|| this.decimal())??;
            let max = if this.take(",") { this.decimal() } else { Some(min) };
            this.take("}").then_some((min, max))
        });
        match counts {
            Some((min, Some(max))) if min > max => Err("the counts of a quantifier are out of order"),
            Some((min, Some(max))) => Ok(Some(format!("{{{min},{max}}}"))),
            Some((min, None)) => Ok(Some(format!("{{{min},}}"))),
            None => Ok(None),
        }
    }

    /// Translates a group. Returns whether a quantifier may follow it directly, without a wrapper that counts
    /// backtracks.
    fn group(&mut self, mut flags: Flags, nesting: usize) -> Translated<bool> {
        let special = ["(?=", "(?!", "(?<=", "(?<!", "(?>"].into_iter().find(|it| self.take(it));
        let (open_before, quantifiers_before, backreferences_before) =
            (self.open.len(), self.quantifiers, self.backreferences);
        let opening = if let Some(opening) = special {
            self.out.is_regular = false;
            opening
        } else if let Some(changed) = self.attempt(|this| this.modifiers(flags, ":")) {
            flags = changed;
            "(?:"
        } else {
            let name =
                if self.take("(?<") || self.take("(?P<") { self.name('>') } else { self.take("(").then(String::new) };
            self.groups.push(name.ok_or("a group's name is not closed")?);
            self.open.push(self.groups.len());
            if self.captures { "(" } else { "(?:" }
        };
        self.out.backtracking.push_str(opening);
        self.disjunction(flags, nesting + 1)?;
        self.open.truncate(open_before);
        if matches!(special, Some("(?<=" | "(?<!")) {
            let has_backreference = self.backreferences > backreferences_before;
            if has_backreference && self.backreferences > MAX_BACKREFERENCES_TO_EXPAND {
                return Err("a look-behind in it depends on more than 8 backreferences, so use fewer");
            }
            self.out.variable_lookbehinds += usize::from(has_backreference || self.quantifiers > quantifiers_before);
        }
        self.out.backtracking.push(')');
        if self.take(")") { Ok(special.is_none()) } else { Err("a parenthesis is not closed") }
    }

    /// Translates an atom. Returns whether a quantifier may follow it directly, without a wrapper that counts
    /// backtracks.
    fn atom(&mut self, flags: Flags) -> Translated<bool> {
        let (atom, is_literal) = if let Some(numbers) = self.attempt(Self::backreference) {
            self.out.is_regular = false;
            self.backreferences += 1;
            self.out.backreference_steps = self.out.backreference_steps.max(if flags.ignore_case { 512 } else { 1 });
            // A group that has captured nothing matches the empty text.
            let closed = numbers.into_iter().filter(|it| *it <= self.groups.len() && !self.open.contains(it));
            (closed.map(|number| format!(r"(?({number})\k<{number}>|)")).collect(), false)
        } else if self.take(".") {
            (if flags.dot_all { format!("[{ANYTHING}]") } else { format!("[^{LINE_END}]") }, false)
        } else if self.take("[") {
            (self.class()?, false)
        } else {
            match self.member(false)? {
                Member::Char(c) if !SURROGATES.contains(&c) => (format!(r"\x{{{c:X}}}"), true),
                Member::Char(c) => (bracketed(&self.range(c, c), false), false),
                Member::Set(set) => (format!("[{set}]"), false),
            }
        };
        // Case folding is slow on a large set, so it is applied only to atoms that may name letters explicitly.
        let folds = flags.ignore_case && (is_literal || atom.contains(['p', 'P', 'k']) || atom.contains("x{"));
        let opening = if folds { "(?i:" } else { "(?:" };
        match (is_literal, folds) {
            (true, false) => self.out.backtracking.push_str(&atom),
            (true, true) => self.out.backtracking.extend([opening, &atom, ")"]),
            (false, _) => self.out.backtracking.extend([opening, &atom, COUNT, ")"]),
        }
        Ok(!is_literal)
    }

    /// Reads a backreference, and returns the numbers of the groups that it refers to. There may be several, because
    /// groups in different alternatives may share a name.
    fn backreference(&mut self) -> Option<Vec<usize>> {
        let numbers: Vec<_> = if self.take(r"\k<") {
            let name = self.name('>').filter(|name| !name.is_empty())?;
            (1..).zip(&self.all_groups).filter(|(_, it)| **it == name).map(|(number, _)| number).collect()
        } else {
            let number = (self.take(r"\") && self.peek() != Some('0')).then(|| self.decimal())??;
            Some(number as usize).into_iter().filter(|number| *number <= self.all_groups.len()).collect()
        };
        (!numbers.is_empty()).then_some(numbers)
    }

    fn class(&mut self) -> Translated<String> {
        let (is_negated, mut members) = (self.take("^"), String::new());
        while !self.take("]") {
            let first = self.member(true)?;
            let is_range = self.rest.get(1).is_some_and(|after| *after != u32::from(']')) && self.take("-");
            let listed = match (first, is_range.then(|| self.member(true)).transpose()?) {
                (Member::Char(low), Some(Member::Char(high))) if low > high => return Err("a range is out of order"),
                (Member::Char(low), Some(Member::Char(high))) => {
                    members += &self.range(low, high);
                    continue;
                }
                // Next to a set, as in `[\w-.]`, the hyphen is a literal member.
                (first, Some(last)) => vec![first, Member::Char('-'.into()), last],
                (first, None) => vec![first],
            };
            for member in listed {
                members += &match member {
                    Member::Char(c) => self.range(c, c),
                    Member::Set(set) => set,
                };
            }
        }
        Ok(bracketed(&members, is_negated))
    }

    fn range(&mut self, low: u32, high: u32) -> String {
        self.out.has_lone_surrogate |= SURROGATES.contains(&low) || SURROGATES.contains(&high);
        let mut text = String::new();
        let surrogates = (self.out.unit == Unit::Utf16).then_some((0xD800, 0xDFFF, SURROGATE_SHIFT));
        for (first, last, shift) in [(0, 0xD7FF, 0), (0xE000, 0x10_FFFF, 0)].into_iter().chain(surrogates) {
            if low.max(first) <= high.min(last) {
                _ = write!(text, r"\x{{{:X}}}-\x{{{:X}}}", low.max(first) + shift, high.min(last) + shift);
            }
        }
        text
    }

    fn member(&mut self, is_in_class: bool) -> Translated<Member> {
        if is_in_class && let Some(name) = self.attempt(Self::posix_class) {
            return Ok(Member::Set(format!("[:{name}:]")));
        }
        let first = self.next()?;
        if first != u32::from('\\') {
            return Ok(Member::Char(first));
        }
        if let Some(member) = self.attempt(|this| this.escape(is_in_class)) {
            return Ok(member);
        }
        // `\c` without a letter is a backslash, and any other escaped character stands for itself.
        let escaped = if self.peek() == Some('c') { first } else { self.next()? };
        if as_char(escaped).is_ascii_alphabetic() {
            self.out.misleading = Some(format!(r"\{}", as_char(escaped)));
        }
        Ok(Member::Char(escaped))
    }

    fn posix_class(&mut self) -> Option<String> {
        let name =
            self.take("[:").then(|| self.take_while(6, |c| c.is_ascii_lowercase())).filter(|_| self.take(":]"))?;
        self.out.misleading = Some(format!("[:{name}:]"));
        (!self.is_ecma_262).then_some(name)
    }

    /// Reads what follows a backslash, if it has a special meaning.
    fn escape(&mut self, is_in_class: bool) -> Option<Member> {
        let letter = as_char(self.next().ok()?);
        let set =
            |members: &str| Member::Set(if letter.is_uppercase() { format!("[^{members}]") } else { members.into() });
        Some(Member::Char(match letter {
            'd' | 'D' => return Some(set("0-9")),
            'w' | 'W' => return Some(set(WORD)),
            's' | 'S' => return Some(set(SPACE)),
            'p' | 'P' => return Some(set(&property(&self.take("{").then(|| self.name('}'))??)?)),
            'b' => 8,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            'c' => {
                let is_control = |c: char| c.is_ascii_alphabetic() || (is_in_class && (c.is_ascii_digit() || c == '_'));
                u32::from(self.take_while(1, is_control).chars().next()?) % 32
            }
            '0'..='7' => {
                let more = self.take_while(if letter < '4' { 2 } else { 1 }, |c| c.is_digit(8));
                u32::from_str_radix(&format!("{letter}{more}"), 8).ok()?
            }
            'x' => self.hex(2)?,
            'u' if self.out.unit == Unit::Utf16 => self.hex(4)?,
            'u' if self.take("{") => {
                let digits = self.name('}').filter(|it| !it.starts_with('+'))?;
                u32::from_str_radix(&digits, 16).ok().filter(|it| *it <= char::MAX.into())?
            }
            'u' => {
                let first = self.hex(4)?;
                let pair = self.attempt(|this| {
                    let second = this.take(r"\u").then(|| this.hex(4))??;
                    char::decode_utf16([first as u16, second as u16]).next()?.ok().filter(|c| c.len_utf16() == 2)
                });
                pair.map_or(first, u32::from)
            }
            _ => return None,
        }))
    }
}

fn bracketed(members: &str, is_negated: bool) -> String {
    let negation = if is_negated != members.is_empty() { "^" } else { "" };
    format!("[{negation}{}]", if members.is_empty() { ANYTHING } else { members })
}

/// Translates a Unicode property to class members. Real documents also use Java's names, such as `Print`.
fn property(name: &str) -> Option<String> {
    match name {
        "Print" | "Graph" | "Alnum" | "Blank" | "XDigit" => Some(format!("[:{}:]", name.to_ascii_lowercase())),
        // No text holds a surrogate, and the library has no table for them.
        _ if matches!(name.rsplit('=').next(), Some("Cs" | "Surrogate")) => Some(bracketed("", false)),
        _ if name.chars().all(|c| c.is_ascii_alphanumeric() || "_=".contains(c)) => {
            Some(format!(r"\p{{{name}}}")).filter(|class| regex_syntax::parse(class).is_ok())
        }
        _ => None,
    }
}
