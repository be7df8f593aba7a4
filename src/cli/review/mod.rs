//! This module holds what `check`, `diff` and `test` share. They often get only a part of a configuration, such as the
//! output of Helm, so they say what they could not judge.

mod annotations;
mod args;
mod edited_fields;
mod gap;
mod gaps;
mod input;
mod memory;
mod unfollowed_edits;
mod unseen_changes;

pub use self::{
    annotations::Annotation,
    args::{Format, NamespaceArg, ReviewArgs},
    gap::{Cause, Gap, incomplete_summary, section},
    gaps::{gaps, unresolved_references},
    input::{Input, read, require_readable},
    memory::ClusterMemory,
    unfollowed_edits::unfollowed_edits,
    unseen_changes::{changes_of_certificates, changes_of_content, changes_of_skipped, unchecked_content},
};
