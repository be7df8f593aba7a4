//! A limit on work whose amount depends on user input. Counting steps, unlike a timeout, gives the same result on every
//! machine.

use std::cell::Cell;

pub struct Budget(Cell<usize>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exhausted;

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(steps.into())
    }

    /// Once a call has failed, every later call fails too.
    pub fn spend(&self, steps: usize) -> Result<(), Exhausted> {
        self.0.set(self.0.get().saturating_sub(steps));
        if self.0.get() > 0 { Ok(()) } else { Err(Exhausted) }
    }

    pub fn left(&self) -> usize {
        self.0.get()
    }
}
