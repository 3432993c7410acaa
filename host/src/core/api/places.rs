//! Finds the values at many places in a JSON text, in one pass. `docs/dialects.md` has the syntax
//! of a place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer};
use smallvec::SmallVec;

use crate::wire::{self, Cursor, unescape};

/// A place is a branch of a tree for each combination of its `a|b` steps, so their number is limited.
const MAX_BRANCHES: usize = 256;
const MAX_STEPS: usize = 16;

/// Places, each with a mark that says what its values mean.
pub struct Places<M> {
    root: Node<M>,
    /// Each mark, with the quoted names of its place's last named step.
    marks: Vec<(M, Vec<String>)>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Place {
    steps: Vec<Choice>,
    filters: Vec<Filter>,
    /// What the value must be. Without this, any value that is not empty counts.
    value: Option<Choice>,
}

/// A value that was found.
pub struct Found<'p, 'j, M> {
    pub mark: M,
    /// The position of its place among those with the same mark.
    pub nth: usize,
    /// A slice of the text that was searched.
    pub json: &'j str,
    filters: &'p [Filter],
}

/// In the order in which the values end.
pub type AllFound<'p, 'j, M> = SmallVec<[Found<'p, 'j, M>; 8]>;

/// Any of some words, or anything but those.
#[derive(Clone)]
struct Choice {
    words: Vec<String>,
    is_negated: bool,
}

/// A condition on a member of the object that is `depth` steps down.
#[derive(Clone)]
struct Filter {
    depth: usize,
    member: String,
    value: Choice,
}

#[derive(Clone)]
struct Node<M> {
    members: Vec<(String, Self)>,
    /// For elements, and for the members that are not named above.
    others: Option<Box<Self>>,
    has_filters: bool,
    ends: Vec<(M, usize, Place)>,
}

impl<M> Default for Places<M> {
    fn default() -> Self {
        Self { root: Node::new(), marks: Vec::new() }
    }
}

impl<'de, M: Deserialize<'de> + Ord + Copy> Deserialize<'de> for Places<M> {
    /// The marks are read as strings first, since an error's path can name only such keys.
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut marked = BTreeMap::new();
        for (name, places) in BTreeMap::<String, Vec<Place>>::deserialize(json)? {
            marked.insert(M::deserialize(StringDeserializer::<D::Error>::new(name))?, places);
        }
        Ok(Self::from(marked))
    }
}

impl<M: Copy> From<BTreeMap<M, Vec<Place>>> for Places<M> {
    fn from(marked: BTreeMap<M, Vec<Place>>) -> Self {
        let mut all = Self::default();
        for (mark, places) in marked {
            for (nth, place) in places.into_iter().enumerate() {
                all.marks.push((mark, place.names().map(|name| format!("\"{name}\"")).collect()));
                all.root.insert(0, &(mark, nth, place));
            }
        }
        all
    }
}

impl<M: Copy + PartialEq> Places<M> {
    pub fn has(&self, mark: M) -> bool {
        self.marks.iter().any(|(known, _)| *known == mark)
    }

    /// Texts of which JSON must have one to hold a value with a `wanted` mark. Searching for them
    /// is quicker than reading it.
    pub fn clues(&self, wanted: impl Fn(M) -> bool) -> BTreeSet<&str> {
        let marks = self.marks.iter().filter(|(mark, _)| wanted(*mark));
        marks.flat_map(|(_, names)| names).map(String::as_str).collect()
    }

    /// `None` unless `json` is a valid JSON object.
    pub fn find<'j>(&self, json: &'j str) -> Option<AllFound<'_, 'j, M>> {
        let (mut cursor, mut found) = (Cursor::new(json), AllFound::new());
        let whole = self.root.read(0, &mut cursor, &mut found)?;
        (whole.starts_with('{') && cursor.is_at_end()).then_some(found)
    }

    /// The values that have one mark.
    pub fn marked<'j>(&self, json: &'j str, mark: M) -> impl Iterator<Item = &'j str> {
        let found = self.find(json).into_iter().flatten();
        found.filter(move |found| found.mark == mark).map(|found| found.json)
    }
}

impl<M> Node<M> {
    fn new() -> Self {
        Self { members: Vec::new(), others: None, has_filters: false, ends: Vec::new() }
    }
}

impl<M: Copy> Node<M> {
    fn insert(&mut self, depth: usize, end @ (_, _, place): &(M, usize, Place)) {
        let filter = place.filters.iter().find(|filter| filter.depth == depth);
        self.has_filters |= filter.is_some();
        let step = place.steps.get(depth);
        let names = step.iter().flat_map(|step| &step.words).chain(filter.map(|it| &it.member));
        for name in names {
            if self.members.iter().all(|(known, _)| known != name) {
                // The member was one of the others until now, and keeps their places.
                let node = self.others.as_deref().cloned().unwrap_or_else(Self::new);
                self.members.push((name.clone(), node));
            }
        }
        let Some(step) = step else { return self.ends.push(end.clone()) };
        for (name, node) in &mut self.members {
            if step.words.contains(name) != step.is_negated {
                node.insert(depth + 1, end);
            }
        }
        if step.is_negated {
            self.others.get_or_insert_with(|| Box::new(Self::new())).insert(depth + 1, end);
        }
    }

    fn read<'p, 'j>(
        &'p self,
        depth: usize,
        cursor: &mut Cursor<'j>,
        found: &mut AllFound<'p, 'j, M>,
    ) -> Option<&'j str> {
        let (first, mut members) = (found.len(), SmallVec::<[(&str, &str); 4]>::new());
        let json = match self.members.is_empty() && self.others.is_none() {
            true => cursor.skip()?,
            false => cursor.enter(|cursor, name| {
                match (self.members.iter().find(|(known, _)| known == name), &self.others) {
                    (Some((name, node)), _) => {
                        let value = node.read(depth + 1, cursor, found)?;
                        if self.has_filters {
                            members.push((name, value));
                        }
                    }
                    (None, Some(node)) => _ = node.read(depth + 1, cursor, found)?,
                    (None, None) => _ = cursor.skip()?,
                }
                Some(())
            })?,
        };
        for &(mark, nth, ref place) in self.ends.iter().filter(|end| end.2.accepts(json)) {
            found.push(Found { mark, nth, json, filters: &place.filters });
        }
        if self.has_filters {
            // The member that a filter tests may follow the value, so filters apply only now.
            let holds = |filter: &Filter| {
                let member = members.iter().rfind(|(name, _)| *name == filter.member);
                filter.value.allows(member.map_or("null", |(_, value)| value))
            };
            let mut kept = first;
            for position in first..found.len() {
                if found[position].filters.iter().filter(|it| it.depth == depth).all(holds) {
                    found.swap(kept, position);
                    kept += 1;
                }
            }
            found.truncate(kept);
        }
        Some(json)
    }
}

/// A value in a document, with its JSON pointer and the object or list that holds it.
pub struct Located<'a> {
    pub value: wire::Node<'a>,
    pub parent: wire::Node<'a>,
    pub pointer: String,
}

impl Place {
    /// The names in the last step that has any.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let named = self.steps.iter().rfind(|step| !step.is_negated);
        named.into_iter().flat_map(|step| &step.words).map(String::as_str)
    }

    /// The names in the first step.
    pub(super) fn first_names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().take(1).flat_map(|step| &step.words).map(String::as_str)
    }

    /// The values in a document that is checked already. Only the parts on the way are read.
    pub fn locate<'a>(&self, root: wire::Node<'a>) -> Vec<Located<'a>> {
        let mut found = Vec::new();
        self.descend(root, root, &mut Vec::new(), &mut found);
        found
    }

    /// `path` has the quoted key and the position of each step so far.
    fn descend<'a>(
        &self,
        value: wire::Node<'a>,
        parent: wire::Node<'a>,
        path: &mut Vec<(&'a str, usize)>,
        found: &mut Vec<Located<'a>>,
    ) {
        let mut filters = self.filters.iter().filter(|it| it.depth == path.len());
        if !filters.all(|it| it.value.allows(value.get(&it.member).map_or("null", wire::Node::raw)))
        {
            return;
        }
        let name =
            |key, position: usize| unescape(key).unwrap_or_else(|| position.to_string().into());
        let Some(step) = self.steps.get(path.len()) else {
            if self.accepts(value.raw()) {
                let steps = path.iter().map(|(key, position)| name(key, *position));
                let pointer = steps.fold(String::new(), |pointer, step| pointer + "/" + &step);
                found.push(Located { value, parent, pointer });
            }
            return;
        };
        for (position, (key, child)) in value.entries().enumerate() {
            let own = (!step.words.is_empty()).then(|| name(key, position));
            if own.is_some_and(|own| step.words.iter().any(|word| *word == own)) != step.is_negated
            {
                path.push((key, position));
                self.descend(child, value, path, found);
                path.pop();
            }
        }
    }

    fn accepts(&self, json: &str) -> bool {
        match &self.value {
            Some(value) if !value.is_negated => json != "null" && value.allows(json),
            value => !is_empty(json) && value.as_ref().is_none_or(|value| value.allows(json)),
        }
    }
}

fn is_empty(json: &str) -> bool {
    match json.as_bytes() {
        [b'[' | b'{', inside @ .., _] => inside.trim_ascii_start().is_empty(),
        _ => matches!(json, "null" | "false" | "\"\""),
    }
}

impl Choice {
    fn new(words: &str, is_negated: bool) -> Self {
        Self { words: words.split('|').map(str::to_owned).collect(), is_negated }
    }

    /// A word that starts with `*` stands for any text that ends as it does.
    fn allows(&self, json: &str) -> bool {
        let text = unescape(json).unwrap_or(json.into());
        let is_text = |word: &String| match word.strip_prefix('*') {
            Some(ending) => text.ends_with(ending),
            None => *word == text,
        };
        self.words.iter().any(is_text) != self.is_negated
    }
}

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            let (name, words) = (r"[^\[\]=!|*\s]+", r"[^\[\]=]+");
            let step = format!(r"\*|(?<but>!)?(?<names>{name}(\|{name})*)");
            let filter = format!(r"\[(?<member>{name})(?<unless>!)?=(?<among>{words})\]");
            Regex::new(&format!(r"^(?<step>{step})?({filter})?((?<not>!)?=(?<values>{words}))?$"))
                .expect("a valid regex")
        });
        let mut place = Self { steps: Vec::new(), filters: Vec::new(), value: None };
        for (depth, step) in text.split('/').enumerate() {
            let parts = STEP.captures(step).filter(|parts| {
                parts.name("step").is_some() == (depth > 0) && place.value.is_none()
            });
            let parts = parts.ok_or_else(|| {
                format!("`{text}` is not a place, such as `/choices/*[type=text]/delta|message`")
            })?;
            let choice = |words, negation| {
                Some(Choice::new(parts.name(words)?.as_str(), parts.name(negation).is_some()))
            };
            if depth > 0 {
                let any = Choice { words: Vec::new(), is_negated: true };
                place.steps.push(choice("names", "but").unwrap_or(any));
            }
            if let Some(value) = choice("among", "unless") {
                place.filters.push(Filter { depth, member: parts["member"].to_owned(), value });
            }
            place.value = choice("values", "not");
        }
        let widths = place.steps.iter().map(|step| step.words.len().max(1));
        if place.steps.len() > MAX_STEPS || widths.fold(1, usize::saturating_mul) > MAX_BRANCHES {
            return Err(format!("`{text}` has over {MAX_STEPS} steps or {MAX_BRANCHES} branches"));
        }
        Ok(place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(places: &[&str], json: &str) -> Option<Vec<String>> {
        let places = places.iter().map(|place| place.to_string().try_into().unwrap()).collect();
        let places = Places::from(BTreeMap::from([((), places)]));
        let found = places.find(json)?;
        Some(found.iter().map(|found| format!("{}:{}", found.nth, found.json)).collect())
    }

    #[test]
    fn places_that_overlap_all_find_their_values_in_either_order() {
        let json = r#"{"d":{"role":"a","\u0074ext":"b","more":[1],"none":[ ],"no":null}}"#;
        assert_eq!(
            find(&["/d/!role", "/d/text"], json).unwrap(),
            [r#"0:"b""#, r#"1:"b""#, "0:[1]"]
        );
        assert_eq!(
            find(&["/d/text", "/d/!role"], json).unwrap(),
            [r#"0:"b""#, r#"1:"b""#, "1:[1]"]
        );
    }

    #[test]
    fn a_filter_holds_wherever_its_member_is() {
        let json = r#"{"c":[{"t":1,"type":"x"},{"type":"a_\u0063all","t":2},{"t":3}],"done":true}"#;
        assert_eq!(find(&["/c/*[type=x|*_call]/t"], json).unwrap(), ["0:1", "0:2"]);
        assert_eq!(find(&["[done=true]/c/*[type!=x]/t!=2"], json).unwrap(), ["0:3"]);
        assert_eq!(find(&["[done=false]/c/*/t", "/done=true"], json).unwrap(), ["1:true"]);
    }

    #[test]
    fn only_a_whole_valid_object_is_read() {
        for json in ["", "[]", "{", r#"{"a":1,}"#, r#"{"a":[1,]}"#, r#"{"b":tru}"#, "{}x", "7"] {
            assert_eq!(find(&["/a/*"], json), None, "{json}");
        }
    }

    #[test]
    fn a_malformed_place_is_refused() {
        for text in ["a", "/", "/a//b", "/a=1/b", "/a[b]", "/a|", "/a|*", &"/a|b".repeat(9)] {
            assert!(Place::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
