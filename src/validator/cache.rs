//! The compiled form of the rules that recent requests have brought.

use std::{collections::HashMap, mem, sync::Arc};

use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::request::Operation;

const MAX_GENERATION_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Cache {
    generations: Mutex<Generations>,
    /// A burst of requests for a new operation must not compile it once for each.
    compiling: tokio::sync::Mutex<()>,
}

/// When the young one is full it replaces the old one, so rules that no request brought meanwhile go.
#[derive(Default)]
struct Generations {
    young: HashMap<String, Arc<Operation>>,
    old: HashMap<String, Arc<Operation>>,
    young_bytes: usize,
}

impl Generations {
    fn get(&mut self, rules: &str) -> Option<Arc<Operation>> {
        self.young
            .get(rules)
            .cloned()
            .or_else(|| self.old.remove_entry(rules).map(|(rules, it)| self.insert(rules, it)))
    }

    fn insert(&mut self, rules: String, operation: Arc<Operation>) -> Arc<Operation> {
        if self.young_bytes + operation.bytes > MAX_GENERATION_BYTES {
            (self.old, self.young_bytes) = (mem::take(&mut self.young), 0);
        }
        self.young_bytes += operation.bytes;
        self.young.insert(rules, operation.clone());
        operation
    }
}

impl Cache {
    pub async fn get(&self, rules: String) -> Result<Arc<Operation>, String> {
        let known = || self.generations.lock().get(&rules);
        if let Some(operation) = known() {
            return Ok(operation);
        }
        let _turn = self.compiling.lock().await;
        if let Some(operation) = known() {
            return Ok(operation);
        }
        let operation = block_in_place(|| Operation::new(&rules))?;
        Ok(self.generations.lock().insert(rules, operation.into()))
    }
}
