//! ECMA-262 patterns, matched within a budget.
//!
//! `regress` implements ECMA-262 and judges the syntax, but its matching cannot be bounded. So a pattern is translated
//! for two libraries that can be. `fancy-regex` backtracks up to a limit, and is tried first because it compiles
//! small. If that gets expensive, the lazy DFA of `regex-automata` takes over, whose time is linear in the text.
//! It cannot run look-arounds and backreferences, so a pattern with those may exhaust the budget.

#[cfg(test)]
mod tests;
mod translate;

use std::{collections::HashMap, ptr, sync::OnceLock};

use fancy_regex::{Regex, RegexBuilder};
use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson,
};

use self::translate::{Translation, Unit};
use crate::common::{
    budget::{Budget, Exhausted},
    text::printable,
};

const MAX_PATTERN_BYTES: usize = 32 << 10;
const MAX_NFA_BYTES: usize = 1 << 20;
const MAX_DFAS_PER_REQUEST: usize = 16;
/// The limit on backtracking is fixed when a regex is built, so there is one for each limit. These many are kept.
const KEPT_LIMITS: usize = 4;
const STEPS_PER_BACKTRACK: usize = 2;
/// A step of compiling a document takes about as long as this many steps of checking a request.
const REQUEST_STEPS_PER_COMPILE_STEP: usize = 16;

pub struct Pattern {
    text: String,
    translation: Translation,
    is_ecma_262: bool,
    pub compile_steps: usize,
    kept: [OnceLock<Option<Regex>>; KEPT_LIMITS],
}

fn check_syntax(text: &str, has_unicode_flag: bool) -> Result<(), regress::Error> {
    let flags = regress::Flags { unicode: has_unicode_flag, no_opt: true, ..Default::default() };
    regress::Regex::with_flags(text, flags).map(drop)
}

/// An estimate of the work of compiling. A Unicode property stands for hundreds of ranges, group names are compared
/// with each other, and ignoring case visits every character of a class.
fn compile_steps(text: &str) -> usize {
    let count = |parts: &[&str]| parts.iter().map(|part| text.matches(part).count()).sum::<usize>();
    let ignores_case = text.split("(?").skip(1).any(|rest| rest.trim_start_matches(['m', 's']).starts_with('i'));
    let folded = if ignores_case { count(&["[", r"\p", r"\P"]) } else { 0 };
    64 + 8 * text.len() + 400 * count(&[r"\p", r"\P"]) + count(&["(?<"]).pow(2) + 1_000 * folded
}

pub fn is_ecma_262(text: &str, budget: &Budget) -> Result<bool, Exhausted> {
    budget.spend(if text.len() > MAX_PATTERN_BYTES { usize::MAX } else { 4 * compile_steps(text) })?;
    Ok(check_syntax(text, true).or_else(|_| check_syntax(text, false)).is_ok())
}

impl Pattern {
    /// The error gives the cause.
    pub fn new(text: &str, budget: &Budget) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("the pattern is longer than the limit of {} KiB", MAX_PATTERN_BYTES >> 10));
        }
        let compile_steps = compile_steps(text);
        budget.spend(compile_steps).map_err(|Exhausted| "the document has too many patterns")?;
        let (with_flag, without_flag) = (check_syntax(text, true), check_syntax(text, false));
        let explain = |cause: &str| match &without_flag {
            Err(error) if with_flag.is_err() => {
                format!("this is not an ECMA-262 pattern: {}", printable(&error.text, 99))
            }
            _ => format!("the pattern is not supported: {cause}"),
        };
        let is_ecma_262 = with_flag.is_ok() || without_flag.is_ok();
        let mut translation = Translation::new(text, Unit::CodePoint, is_ecma_262).map_err(explain);
        // Without the `u` flag, a pattern sees UTF-16. That is meant if the flag would break it, or if it names surrogates.
        let is_for_utf_16 = with_flag.is_err() || translation.as_ref().is_ok_and(|it| it.has_lone_surrogate);
        if is_for_utf_16 && without_flag.is_ok() && ![r"\p{", r"\P{", r"\u{"].iter().any(|it| text.contains(it)) {
            translation = Translation::new(text, Unit::Utf16, true).map_err(explain);
        }
        let pattern =
            Self { text: text.to_owned(), translation: translation?, is_ecma_262, compile_steps, kept: <_>::default() };
        pattern.build(0).map_err(|error| explain(&printable(&error.to_string(), 200)))?;
        Ok(pattern)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// An estimate of the memory that the pattern takes once it is in use.
    pub fn bytes(&self) -> usize {
        100 * self.compile_steps
    }

    pub fn warning(&self) -> Option<String> {
        match &self.translation.misleading {
            _ if !self.is_ecma_262 => {
                Some("this pattern is not ECMA-262, so it is read as Perl would read it; rewrite it".to_owned())
            }
            Some(part) => Some(format!("in ECMA-262, `{part}` has no special meaning and is plain text; rewrite it")),
            None => None,
        }
    }

    fn build(&self, backtrack_limit: usize) -> Result<Regex, fancy_regex::Error> {
        // The optimiser could remove the branches that make every repetition count as a backtrack.
        RegexBuilder::new(&self.translation.backtracking).optimize(false).backtrack_limit(backtrack_limit).build()
    }

    /// The result is `None` if the limit of this level is not enough.
    fn backtrack(&self, level: usize, text: &str, budget: &Budget) -> Result<Option<bool>, Exhausted> {
        let build = || self.build(backtrack_limit(level)).ok();
        let run = |regex: &Option<Regex>| regex.as_ref()?.is_match(text).ok();
        match self.kept.get(level) {
            Some(kept) => Ok(run(kept.get_or_init(build))),
            None => budget.spend(REQUEST_STEPS_PER_COMPILE_STEP * self.compile_steps).map(|()| run(&build())),
        }
    }
}

fn backtrack_limit(level: usize) -> usize {
    16 << (2 * level)
}

/// The state that matching keeps during one request. None outlives the request, so equal requests get equal answers.
#[derive(Default)]
pub struct Matcher {
    /// By the address of a pattern, the steps that backtracking has taken.
    spent: HashMap<usize, usize>,
    /// An entry is `None` if the pattern is too large for a DFA.
    dfas: HashMap<usize, Option<LazyDfa>>,
}

impl Matcher {
    pub fn is_match(&mut self, pattern: &Pattern, text: &str, budget: &Budget) -> Result<bool, Exhausted> {
        budget.spend(4 + text.len() / 4)?;
        let (text, key) = (&*pattern.translation.prepare(text), ptr::from_ref(pattern).addr());
        // A backreference may compare the whole text between two backtracks.
        let comparing = pattern.translation.backreference_steps * text.len() / 512;
        let mut level = (0..).find(|level| backtrack_limit(*level) >= text.len()).unwrap_or(0);
        loop {
            let steps = backtrack_limit(level).saturating_mul(STEPS_PER_BACKTRACK + comparing);
            let spent = self.spent.entry(key).or_default();
            *spent = spent.saturating_add(steps);
            let is_dfa_cheaper = *spent > 4_000 + REQUEST_STEPS_PER_COMPILE_STEP * pattern.compile_steps;
            if pattern.translation.is_regular
                && is_dfa_cheaper
                && let Some(dfa) = self.dfa(pattern, budget)?
            {
                return dfa.is_match(text, budget);
            }
            budget.spend(steps)?;
            match pattern.backtrack(level, text, budget)? {
                Some(is_match) => return Ok(is_match),
                None => level += 1,
            }
        }
    }

    /// From now on, the DFA matches this pattern if it can.
    #[cfg(any(test, fuzzing))]
    pub fn prefer_dfa(&mut self, pattern: &Pattern) {
        self.spent.insert(ptr::from_ref(pattern).addr(), usize::MAX);
    }

    fn dfa(&mut self, pattern: &Pattern, budget: &Budget) -> Result<Option<&mut LazyDfa>, Exhausted> {
        let key = ptr::from_ref(pattern).addr();
        if !self.dfas.contains_key(&key) {
            if self.dfas.len() == MAX_DFAS_PER_REQUEST {
                self.dfas.clear();
                self.spent.clear();
            }
            let dfa = LazyDfa::new(&pattern.translation.regular());
            let bytes = dfa.as_ref().map_or(MAX_NFA_BYTES, |it| it.dfa.get_nfa().memory_usage());
            budget.spend(REQUEST_STEPS_PER_COMPILE_STEP * pattern.compile_steps + bytes / 4)?;
            self.dfas.insert(key, dfa);
        }
        Ok(self.dfas.get_mut(&key).and_then(Option::as_mut))
    }
}

struct LazyDfa {
    dfa: DFA,
    cache: Cache,
    /// The size of the largest state so far, which is what finding a transition may cost.
    largest_state: usize,
}

impl LazyDfa {
    fn new(regex: &str) -> Option<Self> {
        let dfa = DFA::builder()
            .configure(DFA::config().cache_capacity(MAX_NFA_BYTES).skip_cache_capacity_check(true))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES)))
            .build(regex)
            .ok()?;
        Some(Self { cache: dfa.create_cache(), dfa, largest_state: 0 })
    }

    /// The DFA is stepped here, since the library's own search would build states without telling their cost.
    fn is_match(&mut self, text: &str, budget: &Budget) -> Result<bool, Exhausted> {
        let Self { dfa, cache, largest_state } = self;
        let row_bytes = 4 << dfa.byte_classes().stride2();
        let mut state = dfa.start_state_forward(cache, &Input::new(text)).map_err(|_| Exhausted)?;
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            let known = dfa.next_state_untagged(cache, state, byte);
            if known.is_unknown() {
                let before = cache.memory_usage();
                state = dfa.next_state(cache, state, byte).map_err(|_| Exhausted)?;
                *largest_state = cache.memory_usage().saturating_sub(before + row_bytes).max(*largest_state);
                budget.spend(8 + *largest_state / 4)?;
            } else {
                state = known;
            }
        }
        Ok(state.is_match() || dfa.next_eoi_state(cache, state).map_err(|_| Exhausted)?.is_match())
    }
}
