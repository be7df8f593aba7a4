//! This module defines the ways in which a command ends, which decide its exit status.

/// The outcome tells whether a command that ran to its end found a problem.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Fine,
    /// The command found a problem, and has already reported it.
    Faulty,
}

impl Outcome {
    pub fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::Faulty }
    }
}

/// A usage error reports flags that are valid alone but not together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
