//! Keeps the compiled form of the rules that recent requests have brought.

use std::sync::Arc;

use moka::policy::EvictionPolicy;
use tokio::{sync::Mutex, task::block_in_place};

use super::request::Operation;

const MAX_BYTES: u64 = 128 << 20;

pub struct Cache {
    operations: moka::future::Cache<String, Arc<Operation>>,
    /// Operations are compiled one at a time, so that a burst of new ones leaves the other cores to the requests.
    compiling: Mutex<()>,
}

impl Default for Cache {
    fn default() -> Self {
        let operations = moka::future::Cache::builder()
            .max_capacity(MAX_BYTES)
            .weigher(|_, operation: &Arc<Operation>| operation.bytes.try_into().unwrap_or(u32::MAX))
            // The default policy would turn away the rules of an edited route in favour of those that it had before.
            .eviction_policy(EvictionPolicy::lru());
        Self { operations: operations.build(), compiling: Mutex::default() }
    }
}

impl Cache {
    pub async fn get(&self, rules: &str) -> Result<Arc<Operation>, String> {
        let compile = async {
            let _turn = self.compiling.lock().await;
            block_in_place(|| Operation::new(rules)).map(Arc::new)
        };
        self.operations.try_get_with_by_ref(rules, compile).await.map_err(Arc::unwrap_or_clone)
    }
}
