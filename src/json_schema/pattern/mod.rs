//! Matches ECMA-262 patterns within a budget.
//!
//! `regress` implements ECMA-262 and checks the syntax, but the cost of its matching cannot be bounded. So a pattern is
//! translated for two libraries whose cost can be. `fancy-regex` backtracks up to a limit, and is tried first because
//! its compiled form is small. If that gets expensive, the lazy DFA of `regex-automata` takes over, which runs in time
//! linear in the text. The DFA cannot run look-arounds or backreferences, so a pattern with those may exhaust the
//! budget.

#[cfg(test)]
mod tests;
mod translate;

use std::{collections::HashMap, ptr, sync::OnceLock};

use fancy_regex::{CompileError, Regex, RegexBuilder};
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
/// The automaton of a variable look-behind has states for every repeat that a count such as `{0,99999}` allows.
const MAX_LOOKBEHIND_BYTES: usize = 256 << 10;
const COMPILE_STEPS_PER_LOOKBEHIND: usize = 10_000;
/// Between two backtracks, a variable look-behind may scan the whole text. This is its cost for 512 bytes.
const LOOKBEHIND_SCAN_STEPS: usize = 16;
const MAX_DFAS_PER_REQUEST: usize = 16;
/// The backtrack limit is fixed when a regex is built, so each limit needs its own regex. A pattern caches the regexes
/// for this many of the lowest limits.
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

/// Estimates the work of compiling a pattern. A Unicode property expands to hundreds of ranges, group names are
/// compared with each other, and ignoring case visits every character of a class.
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
    /// Compiles a pattern. The error explains why it cannot be used.
    pub fn new(text: &str, budget: &Budget) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("the pattern is longer than the limit of {} KiB", MAX_PATTERN_BYTES >> 10));
        }
        let compile_steps = compile_steps(text);
        let spend = |steps| budget.spend(steps).map_err(|Exhausted| "the document has too many patterns");
        spend(compile_steps)?;
        let (with_flag, without_flag) = (check_syntax(text, true), check_syntax(text, false));
        let explain = |cause: &str| match &without_flag {
            Err(error) if with_flag.is_err() => {
                format!("the value is not an ECMA-262 pattern: {}", printable(&error.text, 99))
            }
            _ => format!("the pattern is not supported: {cause}"),
        };
        let is_ecma_262 = with_flag.is_ok() || without_flag.is_ok();
        let mut translation = Translation::new(text, Unit::CodePoint, is_ecma_262).map_err(explain);
        // Without the `u` flag, a pattern matches UTF-16 code units. The author is taken to mean that if the pattern is
        // invalid with the flag, or if it names a lone surrogate.
        let is_for_utf_16 = with_flag.is_err() || translation.as_ref().is_ok_and(|it| it.has_lone_surrogate);
        if is_for_utf_16 && without_flag.is_ok() && ![r"\p{", r"\P{", r"\u{"].iter().any(|it| text.contains(it)) {
            translation = Translation::new(text, Unit::Utf16, true).map_err(explain);
        }
        let translation = translation?;
        let for_lookbehinds = COMPILE_STEPS_PER_LOOKBEHIND * translation.variable_lookbehinds;
        spend(for_lookbehinds)?;
        let compile_steps = compile_steps + for_lookbehinds;
        let pattern = Self { text: text.to_owned(), translation, is_ecma_262, compile_steps, kept: <_>::default() };
        pattern.build(0).map_err(|error| match error {
            fancy_regex::Error::CompileError(error) if matches!(*error, CompileError::DfaBuildError(..)) => {
                explain("a look-behind in it is too large, so lower its counts")
            }
            error => explain(&printable(&error.to_string(), 200)),
        })?;
        Ok(pattern)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Estimates the memory that the pattern takes once it is in use.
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
        let mut builder = RegexBuilder::new(&self.translation.backtracking);
        if self.translation.variable_lookbehinds > 0 {
            builder.delegate_size_limit(MAX_LOOKBEHIND_BYTES);
        }
        // The optimiser could remove the branches that make every repetition count as a backtrack.
        builder.optimize(false).backtrack_limit(backtrack_limit).build()
    }

    /// Matches by backtracking. Returns `None` if the backtrack limit of this level is too low to decide.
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

/// The state that matching keeps during one request. Nothing in it outlives the request, so equal requests get equal
/// answers.
#[derive(Default)]
pub struct Matcher {
    /// This counts the steps that backtracking has taken for each pattern, keyed by the pattern's address.
    spent: HashMap<usize, usize>,
    /// An entry is `None` if the pattern is too large for a DFA.
    dfas: HashMap<usize, Option<LazyDfa>>,
}

impl Matcher {
    pub fn is_match(&mut self, pattern: &Pattern, text: &str, budget: &Budget) -> Result<bool, Exhausted> {
        budget.spend(4 + text.len() / 4)?;
        let (text, key) = (&*pattern.translation.prepare(text), ptr::from_ref(pattern).addr());
        // A backreference may compare the whole text between two backtracks.
        let scanning = LOOKBEHIND_SCAN_STEPS * pattern.translation.variable_lookbehinds.min(1);
        let comparing = (pattern.translation.backreference_steps + scanning) * text.len() / 512;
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

    /// Makes later matches of this pattern use the DFA if they can.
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
    /// This is the size of the largest state so far, which estimates the cost of computing a transition.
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

    /// Steps the DFA one byte at a time, because the library's own search would build states without reporting their
    /// cost.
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
