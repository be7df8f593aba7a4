//! Checks that a parsed regex uses only syntax that RE2 has too, and estimates an upper bound of RE2's program size.

use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, ClassUnicode, ClassUnicodeKind, Flag, Flags, FlagsItemKind, GroupKind,
    HexLiteralKind, Literal, LiteralKind, Repetition, RepetitionKind, RepetitionRange,
};

type Checked<T> = Result<T, &'static str>;

/// RE2 has this limit on a repeat count, and on the product of nested counts.
const MAX_REPEAT: u64 = 1000;

// These are the most instructions that each construct may cost. RE2 matches UTF-8 bytes, so "any character" costs
// several.
const PROGRAM_OVERHEAD: u64 = 8;
const ANY_CHARACTER: u64 = 16;
const ASCII_RANGE: u64 = 2;
const WIDE_RANGE: u64 = 32;
const UNICODE_CLASS: u64 = 2000;
/// Case folding makes some ASCII letters match non-ASCII characters too.
const CASE_FOLDING_FACTOR: u64 = 8;

const UNICODE_CLASSES: &str = "Any C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps \
    S Sc Sk Sm So Z Zl Zp Zs Arabic Armenian Bengali Common Cyrillic Devanagari Ethiopic Georgian Greek Gujarati \
    Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin Malayalam Myanmar Sinhala Tamil Telugu Thai Tibetan";

pub struct Shape {
    pub groups: u32,
    pub program_size: u64,
}

pub fn measure(ast: &Ast) -> Checked<Shape> {
    let mut walk = Walk::default();
    let size = walk.size(ast, 1)?;
    let factor = if walk.folds_case { CASE_FOLDING_FACTOR } else { 1 };
    Ok(Shape { groups: walk.groups, program_size: PROGRAM_OVERHEAD + size * factor })
}

#[derive(Default)]
struct Walk {
    groups: u32,
    folds_case: bool,
}

impl Walk {
    /// `repeats` is the product of the repeat counts around `ast`.
    fn size(&mut self, ast: &Ast, repeats: u64) -> Checked<u64> {
        match ast {
            Ast::Empty(_) => Ok(1),
            Ast::Flags(set) => self.flags(&set.flags).map(|()| 0),
            Ast::Literal(literal) => literal_size(literal),
            Ast::Dot(_) | Ast::ClassPerl(_) => Ok(ANY_CHARACTER),
            Ast::Assertion(assertion) => match assertion.kind {
                AssertionKind::StartLine
                | AssertionKind::EndLine
                | AssertionKind::StartText
                | AssertionKind::EndText
                | AssertionKind::WordBoundary
                | AssertionKind::NotWordBoundary => Ok(1),
                _ => Err(r"RE2 has no such word boundary; use `\b`"),
            },
            Ast::ClassUnicode(class) => unicode_class_size(class),
            Ast::ClassBracketed(class) => match &class.kind {
                ClassSet::Item(item) => Ok(class_item_size(item)? + if class.negated { ANY_CHARACTER } else { 0 }),
                ClassSet::BinaryOp(_) => {
                    Err("RE2 has no `&&`, `--` or `~~` in a class; list its members, or escape these")
                }
            },
            Ast::Repetition(repetition) => self.repetition_size(repetition, repeats),
            Ast::Group(group) => {
                match &group.kind {
                    GroupKind::NonCapturing(flags) => self.flags(flags)?,
                    GroupKind::CaptureName { name, .. }
                        if !name.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') =>
                    {
                        return Err("RE2 rejects this group name; use only letters, digits and `_`");
                    }
                    GroupKind::CaptureName { .. } | GroupKind::CaptureIndex(_) => self.groups += 1,
                }
                Ok(self.size(&group.ast, repeats)? + 2)
            }
            Ast::Alternation(options) => options.asts.iter().map(|ast| Ok(self.size(ast, repeats)? + 2)).sum(),
            Ast::Concat(parts) => parts.asts.iter().map(|ast| self.size(ast, repeats)).sum(),
        }
    }

    fn repetition_size(&mut self, repetition: &Repetition, repeats: u64) -> Checked<u64> {
        if matches!(*repetition.ast, Ast::Repetition(_)) {
            return Err("RE2 rejects a repeat of a repeat; remove one, or put the first in parentheses");
        }
        let count = match repetition.op.kind {
            RepetitionKind::Range(
                RepetitionRange::Exactly(count) | RepetitionRange::AtLeast(count) | RepetitionRange::Bounded(_, count),
            ) => u64::from(count.max(1)),
            _ => 1,
        };
        if count * repeats > MAX_REPEAT {
            return Err("RE2 allows at most 1000 repeats, nested counts multiplied; lower the count");
        }
        Ok((self.size(&repetition.ast, count * repeats)? + 3) * count)
    }

    fn flags(&mut self, flags: &Flags) -> Checked<()> {
        for item in &flags.items {
            match item.kind {
                FlagsItemKind::Flag(Flag::CaseInsensitive) => self.folds_case = true,
                FlagsItemKind::Negation
                | FlagsItemKind::Flag(Flag::MultiLine | Flag::DotMatchesNewLine | Flag::SwapGreed) => {}
                FlagsItemKind::Flag(_) => {
                    return Err("RE2 knows only the flags `i`, `m`, `s` and `U`; remove the other");
                }
            }
        }
        Ok(())
    }
}

fn literal_size(literal: &Literal) -> Checked<u64> {
    match &literal.kind {
        LiteralKind::HexFixed(kind) | LiteralKind::HexBrace(kind) if *kind != HexLiteralKind::X => {
            Err(r"RE2 has no `\u` or `\U`; write `\x{41}`")
        }
        _ => Ok(literal.c.len_utf8() as u64),
    }
}

fn class_item_size(item: &ClassSetItem) -> Checked<u64> {
    match item {
        ClassSetItem::Empty(_) => Ok(0),
        ClassSetItem::Literal(literal) => range_size(literal, literal),
        ClassSetItem::Range(range) => range_size(&range.start, &range.end),
        ClassSetItem::Ascii(_) | ClassSetItem::Perl(_) => Ok(ANY_CHARACTER),
        ClassSetItem::Unicode(class) => unicode_class_size(class),
        ClassSetItem::Bracketed(_) => Err(r"RE2 has no class within a class; merge them, or write `\[`"),
        ClassSetItem::Union(union) => union.items.iter().map(class_item_size).sum(),
    }
}

fn range_size(start: &Literal, end: &Literal) -> Checked<u64> {
    literal_size(start)?;
    Ok(if literal_size(end)? == 1 { ASCII_RANGE } else { WIDE_RANGE })
}

fn unicode_class_size(class: &ClassUnicode) -> Checked<u64> {
    let name = match &class.kind {
        ClassUnicodeKind::OneLetter(letter) => letter.to_string(),
        ClassUnicodeKind::Named(name) => name.clone(),
        ClassUnicodeKind::NamedValue { .. } => String::new(),
    };
    if UNICODE_CLASSES.split_whitespace().any(|known| known == name) {
        Ok(UNICODE_CLASS)
    } else {
        Err(r"this Unicode class is not supported; use a short category or a script, as in `\p{Lu}` or `\p{Greek}`")
    }
}
