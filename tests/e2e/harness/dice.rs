//! Makes random choices from a fixed seed, so that a failure repeats on every run.

use std::env;

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

pub struct Dice(TestRng);

impl Dice {
    /// `FUZZ_SEED` picks another seed.
    pub fn new() -> Self {
        let seed: u128 = env::var("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap());
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 2].concat()))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}
