//! The ways in which a command ends, which decide its exit status.

/// What a command that ran to its end found.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Fine,
    /// It has already said what is wrong.
    Faulty,
}

impl Outcome {
    pub fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::Faulty }
    }
}

/// Flags that are valid alone but not together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
