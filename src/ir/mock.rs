//! Answers that Envoy gives itself.

/// The first answer is the one that a request with no wishes gets. Never empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Mock(pub Vec<MockAnswer>);

#[derive(Debug, PartialEq, Eq)]
pub struct MockAnswer {
    pub status: u16,
    /// Empty for an answer without a body.
    pub media_type: String,
    /// What `Prefer: example=` calls it. May be empty.
    pub example: String,
    pub body: String,
}

impl Mock {
    pub fn text_len(&self) -> usize {
        self.0.iter().map(|it| 64 + it.media_type.len() + it.example.len() + it.body.len()).sum()
    }
}
