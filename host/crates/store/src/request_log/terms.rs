//! The index of a batch. It says which terms, such as one key or one session, occur in the batch,
//! but not in which of its records.
//!
//! A term is stored as a four-byte fingerprint in one of [`BUCKETS`] rows, so a search for it reads
//! one short row of each batch. A false match only makes the search open a batch in vain.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::record::Head;

/// PostgreSQL's table has a partition for each.
pub const BUCKETS: usize = 32;
/// A request's id is indexed by this many digits, so that its start finds it.
const ID_DIGITS: usize = 6;
/// Each start of a name is a term, up to this many bytes.
const MAX_START_BYTES: usize = 64;

/// The numbers are part of the stored format.
#[derive(Clone, Copy)]
pub enum Field {
    Id = 1,
    /// The start of a name, or the whole id of a session or of a provider's request.
    Word = 2,
    Key = 3,
    Team = 4,
    Owner = 5,
    Model = 6,
    Status = 7,
    Troubled = 8,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term(u64);

impl Term {
    pub fn new(field: Field, value: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(value.as_ref(), field as u64))
    }

    /// None if `start` is too short to be in the index, or is no id.
    pub fn of_id(start: &str) -> Option<Self> {
        let digits = start.as_bytes().get(..ID_DIGITS)?;
        digits.iter().all(u8::is_ascii_hexdigit).then(|| Self::new(Field::Id, digits))
    }

    pub fn of_word(word: &str) -> Self {
        Self::new(Field::Word, &word.as_bytes()[..word.len().min(MAX_START_BYTES)])
    }

    pub fn of_status(status: u16) -> Self {
        Self::new(Field::Status, status.to_le_bytes())
    }

    /// The same term, as it occurs in a request that is troubled or has another status than 200.
    /// Most batches hold both a given key and some failure, but few hold a failure of that key.
    pub fn among_unusual(self) -> Self {
        Self(!self.0)
    }

    pub fn bucket(self) -> usize {
        self.0 as usize % BUCKETS
    }

    pub fn fingerprint(self) -> [u8; 4] {
        ((self.0 >> 32) as u32).to_le_bytes()
    }
}

/// Collects the terms of one batch.
#[derive(Default)]
pub struct Terms<'a> {
    terms: HashSet<Term>,
    /// The names whose starts are in `terms`, each with whether that is so among the unusual too.
    names: HashSet<(&'a str, bool)>,
}

impl<'a> Terms<'a> {
    pub fn add(&mut self, head: &Head<'a>) {
        let is_unusual = head.is_troubled || head.status != 200;
        let mut add = |term: Term| {
            self.terms.insert(term);
            self.terms.extend(is_unusual.then(|| term.among_unusual()));
        };
        let values = [
            (Field::Key, head.key),
            (Field::Team, head.team),
            (Field::Owner, head.owner),
            (Field::Model, head.model),
            (Field::Model, head.target),
            (Field::Troubled, head.is_troubled.then_some("")),
        ];
        let values = values.into_iter().filter_map(|(field, value)| Some(Term::new(field, value?)));
        values.for_each(&mut add);
        head.other_ids().map(Term::of_word).chain(Term::of_id(head.id)).for_each(&mut add);
        add(Term::of_status(head.status));
        for name in head.names().filter(|name| self.names.insert((*name, is_unusual))) {
            let starts = (1..=name.len().min(MAX_START_BYTES)).map(|end| &name.as_bytes()[..end]);
            starts.for_each(|start| add(Term::new(Field::Word, start)));
        }
    }

    /// The fingerprints of each bucket, run together.
    pub fn into_buckets(self) -> [Vec<u8>; BUCKETS] {
        let expected = 6 * self.terms.len() / BUCKETS;
        let mut buckets = std::array::from_fn(|_| Vec::with_capacity(expected));
        for term in self.terms {
            buckets[term.bucket()].extend_from_slice(&term.fingerprint());
        }
        buckets
    }
}
