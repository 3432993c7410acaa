//! A stored turn: a line of JSON that outlines it, the system prompt if the turn changed that, and
//! its items with commas between them. Later turns parse only the outline, and copy the items.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::threads::Ties;
use crate::api::Api;
use crate::pipeline::transcript;
use crate::wire::Document;

#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub api: String,
    pub id: String,
    /// The turn that it follows. None is the one before it in the log.
    pub after: Option<String>,
    preamble_bytes: usize,
    pub items: usize,
    pub ties: Ties,
}

pub struct Turn {
    pub outline: Outline,
    /// As it is stored.
    pub entry: Bytes,
    preamble: Bytes,
    pub items: Bytes,
}

/// A turn that lacks only its reply.
pub struct Draft {
    pub api: Api,
    pub after: Option<String>,
    /// Empty if it has not changed.
    pub preamble: String,
    pub items: Vec<String>,
}

impl Turn {
    pub fn read(entry: Bytes) -> Option<Self> {
        let line = memchr::memchr(b'\n', &entry)?;
        let outline: Outline = serde_json::from_slice(&entry[..line]).ok()?;
        let mut items = entry.slice(line + 1..);
        let length = Some(outline.preamble_bytes).filter(|length| *length <= items.len())?;
        Some(Self { preamble: items.split_to(length), items, outline, entry })
    }

    pub fn preamble(&self) -> Option<Document> {
        (!self.preamble.is_empty()).then(|| Document::parse(self.preamble.clone()).ok())?
    }
}

impl Draft {
    pub fn finish(mut self, id: &str, reply: Vec<String>) -> Bytes {
        self.items.extend(reply);
        let list = Bytes::from(transcript::list(&self.items));
        let ties = |list: Document| Ties::of(&list.root().values().collect::<Vec<_>>());
        let outline = Outline {
            api: self.api.name().to_owned(),
            id: id.to_owned(),
            after: self.after,
            preamble_bytes: self.preamble.len(),
            items: self.items.len(),
            ties: Document::parse(list.clone()).map(ties).unwrap_or_default(),
        };
        let head = format!("{}\n{}", serde_json::json!(outline), self.preamble);
        [head.as_bytes(), &list[1..list.len() - 1]].concat().into()
    }
}
