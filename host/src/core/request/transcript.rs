//! The items of a request's conversation, as its API describes them.

use std::sync::Arc;

use super::Request;
use crate::core::api::Role;
use crate::core::error::Result;
use crate::wire::{Node, range_in};

/// A shorter conversation costs little to decode whole.
const MIN_EXCERPTED_ITEMS: usize = 24;
/// The whole may have to be decoded too, so an excerpt must be no more than this part of it.
const EXCERPT_DIVISOR: usize = 4;

impl Request {
    /// The list of items, or the string that some APIs take in its place.
    pub fn transcript(&self) -> Option<Node<'_>> {
        self.pointer(&self.api.conversation()?.items).filter(|list| !list.is_null())
    }

    /// Each item, with its role.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = (Role, Node<'_>)> {
        let items = self.transcript().into_iter().flat_map(Node::values);
        items.filter_map(|item| Some((self.api.conversation()?.role(item), item)))
    }

    /// The request with nothing before its latest prompt, if that leaves out most of its items.
    pub(super) fn latest_turn(&self) -> Option<Arc<Self>> {
        let (conversation, list) = (self.api.conversation()?, self.transcript()?);
        let count =
            list.count().filter(|count| list.is_array() && *count >= MIN_EXCERPTED_ITEMS)?;
        let mut recent = self.items().rev().take(count / EXCERPT_DIVISOR);
        let (_, prompt) = recent.find(|(role, _)| *role == Role::Prompt)?;
        let turn = &list.raw()[range_in(list.raw(), prompt.raw()).start..list.raw().len() - 1];
        let apart = [&conversation.system, &conversation.tools].into_iter().flatten();
        let edits = apart.map(|pointer| (&**pointer, None));
        let edits: Vec<_> = edits.chain([(&*conversation.items, Some("[]"))]).collect();
        self.edited(&edits).ok()?.with_items(&[turn]).ok()
    }

    /// The request with other items in place of its own. Each piece is the JSON of any number of
    /// them, and is copied once and checked once.
    pub fn with_items(&self, pieces: &[impl AsRef<[u8]>]) -> Result<Arc<Self>> {
        let whole = self.json.as_ref().map_or("", |json| json.root().raw());
        let list = self.transcript().map_or(0..0, |list| range_in(whole, list.raw()));
        let pieces = pieces.iter().map(AsRef::as_ref).filter(|piece| !piece.is_empty());
        let mut parts = vec![&whole.as_bytes()[..list.start], b"["];
        parts.extend(pieces.flat_map(|piece| [b",", piece]).skip(1));
        parts.extend([b"]", &whole.as_bytes()[list.end..]]);
        self.derive(self.head.clone(), parts.concat())
    }
}

/// A JSON list of values that are JSON already.
pub fn json_list(values: &[impl AsRef<str>]) -> String {
    let values: Vec<&str> = values.iter().map(AsRef::as_ref).collect();
    format!("[{}]", values.join(","))
}
