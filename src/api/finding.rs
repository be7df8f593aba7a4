//! This module defines the refusals and warnings about a resource, and the field paths that locate them.

use std::fmt;

use crate::common::{Invalid, text::printable};

const MAX_SHOWN_KEY_CHARS: usize = 120;

/// A field path locates a value in a resource, such as `spec.paths["/a"].get`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
}

impl FieldPath {
    pub fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn starts_with(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    /// Returns the ancestor with `len` segments, or `None` if this path is shorter.
    pub fn ancestor(&self, len: usize) -> Option<Self> {
        self.0.get(..len).map(|segments| Self(segments.to_vec()))
    }

    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.0.split_last().map(|(_, parent)| parent) == other.0.split_last().map(|(_, parent)| parent)
    }

    pub fn has_key(&self, keys: &[&str]) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Key(key) if keys.contains(&key.as_str())))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl From<&str> for FieldPath {
    /// Parses keys that are joined by dots.
    fn from(dotted: &str) -> Self {
        Self(dotted.split('.').map(|key| Segment::Key(key.to_owned())).collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| {
            (1..MAX_SHOWN_KEY_CHARS).contains(&key.len())
                && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if is_word(key) => write!(f, "{}{key}", if position == 0 { "" } else { "." })?,
                Segment::Key(key) => write!(f, "[\"{}\"]", printable(key, MAX_SHOWN_KEY_CHARS))?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// Reasons are ordered by priority. A resource that is refused for several reasons reports the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum Reason {
    DuplicateResource,
    NoFleet,
    AmbiguousFleet,
    FleetNotFound,
    NotAllowedByFleet,
    Invalid,
    DomainConflict,
    Unsupported,
    BackendNotAllowed,
    InvalidKind,
    BackendNotFound,
    UnsupportedProtocol,
    RefNotPermitted,
    SecretNotFound,
    InvalidSecret,
    ConfigMapNotFound,
    DiscoveryFailed,
    PolicyNotFound,
    RouteConflict,
    DuplicateDefault,
    TargetNotFound,
    Conflicted,
}

impl Reason {
    /// Tells whether the fault lies in an object that the resource refers to, rather than in the resource itself.
    pub fn is_about_a_reference(self) -> bool {
        matches!(
            self,
            Self::BackendNotAllowed
                | Self::InvalidKind
                | Self::BackendNotFound
                | Self::UnsupportedProtocol
                | Self::RefNotPermitted
                | Self::SecretNotFound
                | Self::InvalidSecret
                | Self::ConfigMapNotFound
                | Self::DiscoveryFailed
                | Self::PolicyNotFound
        )
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A refusal tells why a resource, or a part of it, is not served. The message gives the cause, then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub reason: Reason,
    pub field: FieldPath,
    pub message: String,
    /// For a misspelt field, this is the field that was probably meant. That field also counts as unreadable.
    pub meant: Option<FieldPath>,
    /// This is true if the field is unknown and resembles no known one, so any field may have been meant.
    pub is_unknown_field: bool,
    /// This reason is reported on Gateway API's kinds, whose conditions have their own set of reasons.
    pub gateway_reason: &'static str,
}

impl Refusal {
    pub fn new(reason: Reason, field: impl Into<FieldPath>, message: impl Into<String>) -> Self {
        Self {
            reason,
            field: field.into(),
            message: message.into(),
            meant: None,
            is_unknown_field: false,
            gateway_reason: "Invalid",
        }
    }

    /// Creates a refusal without a field. A caller that knows the field adds it with [`Self::at`].
    pub fn without_field(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(reason, FieldPath::default(), message)
    }

    pub fn for_gateway_api(
        gateway_reason: &'static str,
        reason: Reason,
        field: impl Into<FieldPath>,
        message: impl Into<String>,
    ) -> Self {
        Self::new(reason, field, message).with_gateway_reason(gateway_reason)
    }

    pub fn at(self, field: impl Into<FieldPath>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub fn with_gateway_reason(self, gateway_reason: &'static str) -> Self {
        Self { gateway_reason, ..self }
    }

    /// Adds a sentence to the message.
    pub fn with_note(self, note: &str) -> Self {
        let stop = if self.message.ends_with('?') { "" } else { "." };
        Self { message: format!("{}{stop} {note}", self.message), ..self }
    }
}

impl From<Invalid> for Refusal {
    fn from(Invalid(message): Invalid) -> Self {
        Self::without_field(Reason::Invalid, message)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub field: FieldPath,
    pub message: String,
    /// The warning says that no request reaches the rule at `field`.
    pub is_of_unreachable_rule: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
}

impl Findings {
    pub fn refuse(&mut self, reason: Reason, field: impl Into<FieldPath>, message: impl Into<String>) {
        self.refusals.push(Refusal::new(reason, field, message));
    }

    /// Records a refusal, and returns `None` in place of the value that could not be built.
    pub fn invalid<T>(&mut self, field: impl Into<FieldPath>, message: impl Into<String>) -> Option<T> {
        self.refuse(Reason::Invalid, field, message);
        None
    }

    /// Returns the parsed value, or records the parse error as a refusal of `field`.
    pub fn check<T>(&mut self, field: impl Into<FieldPath>, parsed: Result<T, Invalid>) -> Option<T> {
        parsed.map_or_else(|error| self.invalid(field, error.0), Some)
    }

    pub fn warn(&mut self, field: impl Into<FieldPath>, message: impl Into<String>) {
        self.warnings.push(Warning { field: field.into(), message: message.into(), is_of_unreachable_rule: false });
    }

    pub fn warn_of_unreachable_rule(&mut self, field: FieldPath, message: String) {
        self.warnings.push(Warning { field, message, is_of_unreachable_rule: true });
    }

    pub fn extend(&mut self, other: Self) {
        self.refusals.extend(other.refusals);
        self.warnings.extend(other.warnings);
    }

    pub fn is_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// Tells whether `field`, one of its descendants or one of its ancestors is refused or misspelt.
    pub fn affect(&self, field: impl Into<FieldPath>) -> bool {
        let field = field.into();
        let mut places = self.refusals.iter().flat_map(|refusal| refusal.meant.iter().chain([&refusal.field]));
        places.any(|place| place.starts_with(&field) || (!place.is_root() && field.starts_with(place)))
    }

    /// Sorts the findings, removes duplicates, and keeps at most `limit` refusals and `limit` warnings.
    pub fn tidy(&mut self, limit: usize) {
        self.refusals.sort();
        // Two Gateway API conditions may report one fault under different reasons, so `gateway_reason` is ignored.
        self.refusals.dedup_by(|a, b| (a.reason, &a.field, &a.message) == (b.reason, &b.field, &b.message));
        self.refusals.truncate(limit);
        self.refusals.shrink_to_fit();
        self.warnings.sort();
        self.warnings.dedup();
        self.warnings.truncate(limit);
        self.warnings.shrink_to_fit();
    }
}
