//! What a search asks for, and the best records that it has seen so far.

use std::collections::BTreeMap;

use memchr::memmem::Finder;

use super::record::{self, Head, Record};
use super::terms::{Field, Term};

/// A record's place in the log: when it ended, and then its id.
pub type Position = (i64, String);

/// A record must meet every condition that is given. Times are in Unix microseconds.
#[derive(Default, Clone)]
pub struct Query {
    pub limit: usize,
    pub id: Option<String>,
    /// The start of a request's id or of one of its names, or a session's or provider's whole id.
    pub find: Option<String>,
    pub key: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
    pub session: Option<String>,
    /// The target, or the model that answered or was tried last.
    pub model: Option<String>,
    pub status: Option<u16>,
    pub only_troubled: bool,
    /// The earliest and the latest time at which it may have begun.
    pub from: Option<i64>,
    pub to: Option<i64>,
    pub before: Option<Position>,
}

impl Query {
    fn admits(&self, head: &Head) -> bool {
        let is = |wanted: &Option<String>, value| wanted.is_none() || wanted.as_deref() == value;
        let is_found = |text: &str| {
            head.names().chain([head.id]).any(|name| name.starts_with(text))
                || head.other_ids().any(|id| id == text)
        };
        is(&self.id, Some(head.id))
            && is(&self.key, head.key)
            && is(&self.team, head.team)
            && is(&self.owner, head.owner)
            && is(&self.session, head.session)
            && (is(&self.model, head.model) || is(&self.model, head.target))
            && self.status.is_none_or(|status| status == head.status)
            && (head.is_troubled || !self.only_troubled)
            && self.from.is_none_or(|from| from <= head.began)
            && self.to.is_none_or(|to| head.began <= to)
            && self.before.as_ref().is_none_or(|it| (head.ended, head.id) < (it.0, it.1.as_str()))
            && self.find.as_deref().is_none_or(is_found)
    }

    /// A batch is worth opening if it has a term from each of these lists. The lists that rule out
    /// most batches come first.
    pub(super) fn terms(&self) -> Vec<Vec<Term>> {
        let one = |field, value: &Option<String>| Some(vec![Term::new(field, value.as_ref()?)]);
        let either = |text| Term::of_id(text).into_iter().chain([Term::of_word(text)]).collect();
        let lists = [
            self.id.as_deref().map(|id| Vec::from_iter(Term::of_id(id))),
            self.session.as_deref().map(|session| vec![Term::of_word(session)]),
            self.find.as_deref().map(either),
            one(Field::Owner, &self.owner),
            one(Field::Key, &self.key),
            one(Field::Team, &self.team),
            one(Field::Model, &self.model),
            self.status.map(|status| vec![Term::of_status(status)]),
            self.only_troubled.then(|| vec![Term::new(Field::Troubled, "")]),
        ];
        let mut lists: Vec<Vec<Term>> = lists.into_iter().flatten().collect();
        if self.only_troubled || self.status.is_some_and(|status| status != 200) {
            lists.iter_mut().flatten().for_each(|term| *term = term.among_unusual());
        }
        lists
    }

    /// No batch whose requests all began after this time can hold a match.
    pub(super) fn latest_start(&self) -> i64 {
        self.to.into_iter().chain(self.before.as_ref().map(|it| it.0)).min().unwrap_or(i64::MAX)
    }
}

/// The newest matches so far. A record that is seen twice counts once, so it does no harm that one
/// moves from memory to the database during a search, or that a write in doubt is repeated.
pub(super) struct Matches<'a> {
    pub query: &'a Query,
    /// A frame that lacks any of these texts need not be decoded.
    texts: Vec<Finder<'a>>,
    found: BTreeMap<Position, Record>,
}

impl<'a> Matches<'a> {
    pub fn new(query: &'a Query) -> Self {
        let Query { id, session, find, owner, key, team, model, .. } = query;
        let texts = [id, session, find, owner, key, team, model].into_iter().flatten();
        Self { query, texts: texts.map(Finder::new).collect(), found: BTreeMap::new() }
    }

    pub fn scan(&mut self, frames: &[u8]) {
        for frame in record::frames(frames) {
            if self.texts.iter().all(|text| text.find(frame.0).is_some())
                && let Some(head) = frame.head()
                && self.has_room_for(head.ended)
                && self.query.admits(&head)
            {
                self.found.insert((head.ended, head.id.to_owned()), frame.to_record());
                if self.found.len() > self.query.limit {
                    self.found.pop_first();
                }
            }
        }
    }

    /// Whether a match that ended at this time could still be among the results.
    pub fn has_room_for(&self, ended: i64) -> bool {
        let is_newer = |((oldest, _), _): (&Position, _)| ended >= *oldest;
        self.found.len() < self.query.limit
            || (self.query.id.is_none() && self.found.first_key_value().is_some_and(is_newer))
    }

    pub fn newest_first(self) -> Vec<Record> {
        self.found.into_values().rev().collect()
    }
}
