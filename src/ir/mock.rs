//! Mock responses, which Envoy sends without calling an upstream.

/// The responses of a mocked operation. There is at least one, and a request that states no preference gets the first.
#[derive(Debug, PartialEq, Eq)]
pub struct Mock(pub Vec<MockAnswer>);

#[derive(Debug, PartialEq, Eq)]
pub struct MockAnswer {
    pub status: u16,
    /// The media type is empty if the response has no body.
    pub media_type: String,
    /// A client selects the response by this name, with `Prefer: example=`. The name may be empty.
    pub example: String,
    pub body: String,
}

impl Mock {
    pub fn text_len(&self) -> usize {
        self.0.iter().map(|it| 64 + it.media_type.len() + it.example.len() + it.body.len()).sum()
    }
}
