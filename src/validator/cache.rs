//! Keeps the compiled form of the rules and of the shared schemas that recent requests have brought.

use std::sync::Arc;

use moka::{future::Cache as Entries, policy::EvictionPolicy};
use tokio::{sync::Mutex, task::block_in_place};

use super::request::{Operation, compile_budget};
use crate::{
    common::sha256,
    ir::request_rules::RequestRules,
    json_schema::{Compiler, Definitions},
};

/// The operations may take this much memory, and so may the definitions.
const MAX_BYTES: u64 = 128 << 20;

#[derive(Clone, Debug)]
pub enum Miss {
    /// The rules name definitions that the request did not bring.
    NeedsDefinitions,
    Invalid(String),
}

pub struct Cache {
    /// Each operation comes with the digest of its definitions, if it shares them.
    operations: Entries<String, (Arc<Operation>, Option<Arc<str>>)>,
    definitions: Entries<Arc<str>, Arc<Definitions>>,
    /// Entries are compiled one at a time, so that a burst of new ones leaves the other cores to the requests.
    compiling: Mutex<()>,
}

impl Default for Cache {
    fn default() -> Self {
        let weight = |bytes: usize| bytes.try_into().unwrap_or(u32::MAX);
        // The default policy would turn away the rules of an edited route in favour of those that it had before.
        let operations = Entries::builder()
            .max_capacity(MAX_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, (operation, _): &(Arc<Operation>, Option<Arc<str>>)| weight(operation.bytes))
            .support_invalidation_closures()
            .build();
        let users = operations.clone();
        let definitions = Entries::builder()
            .max_capacity(MAX_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, it: &Arc<Definitions>| weight(it.bytes()))
            // An operation keeps its definitions in memory, so it must leave with them.
            .eviction_listener(move |digest: Arc<Arc<str>>, _, _| {
                _ = users.invalidate_entries_if(move |_, (_, used)| used.as_ref() == Some(&*digest));
            })
            .build();
        Self { operations, definitions, compiling: Mutex::default() }
    }
}

impl Cache {
    /// `brought` is the text of the definitions, if the request has it.
    pub async fn get(&self, text: &str, brought: Option<&str>) -> Result<Arc<Operation>, Miss> {
        // The definitions are stored first, since concurrent requests for one operation share the outcome of the first.
        let definitions = match brought {
            Some(brought) => Some(self.store_definitions(brought).await?),
            None => None,
        };
        let compiled =
            self.operations.try_get_with_by_ref(text, self.compile(text, None)).await.map_err(Arc::unwrap_or_clone);
        let (operation, digest) = match compiled {
            Err(Miss::NeedsDefinitions) if definitions.is_some() => self.compile(text, definitions).await?,
            other => other?,
        };
        if let Some(digest) = digest {
            // The lookup counts as a use, which keeps the definitions in the cache.
            self.definitions.get(&digest).await;
        }
        Ok(operation)
    }

    async fn store_definitions(&self, text: &str) -> Result<Arc<Definitions>, Miss> {
        let compile = self.in_turn(|| {
            let written = serde_json::from_str(text).map_err(|error| error.to_string())?;
            Compiler::new(&compile_budget(text.len())).compile_definitions(&written).map_err(|it| it.message)
        });
        self.definitions.try_get_with(sha256(text).into(), compile).await.map_err(Arc::unwrap_or_clone)
    }

    async fn compile(
        &self,
        text: &str,
        brought: Option<Arc<Definitions>>,
    ) -> Result<(Arc<Operation>, Option<Arc<str>>), Miss> {
        let rules: RequestRules =
            block_in_place(|| serde_json::from_str(text)).map_err(|it| Miss::Invalid(it.to_string()))?;
        let digest = rules.definitions.as_deref().map(Arc::from);
        let definitions = match &digest {
            Some(digest) => Some(self.definitions.get(digest).await.or(brought).ok_or(Miss::NeedsDefinitions)?),
            None => None,
        };
        Ok((self.in_turn(|| Operation::new(rules, text.len(), definitions)).await?, digest))
    }

    async fn in_turn<T>(&self, compile: impl FnOnce() -> Result<T, String>) -> Result<Arc<T>, Miss> {
        let _turn = self.compiling.lock().await;
        block_in_place(compile).map(Arc::new).map_err(Miss::Invalid)
    }
}
