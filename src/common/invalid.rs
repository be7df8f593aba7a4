//! The error that parsing a user's text gives.

/// The message tells why a text is not a valid value. It gives the cause, and then the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Builds an [`Invalid`] result from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { Err($crate::common::Invalid(format!($($message)*))) };
}
pub(crate) use invalid;
