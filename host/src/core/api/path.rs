//! The paths in a description: of URLs, and of members in a request.

use serde::Deserialize;

const MODEL: &str = "{model}";
/// A path that begins with this is served under `/v1` too, because clients move on to that.
const PREVIEW: &str = "/v1beta";

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Path {
    /// As the dialect wrote it.
    pub text: String,
    /// The unversioned path, up to the model's name if it holds one.
    start: String,
    /// What follows the model's name.
    end: Option<String>,
}

/// A path without its version and trailing slash. Clients differ on whether a base URL includes
/// `/v1`, so it often arrives twice or not at all.
pub fn unversioned(mut path: &str) -> &str {
    while let Some(rest) = ["/v1", "/"]
        .iter()
        .find_map(|prefix| path.strip_prefix(prefix).filter(|rest| rest.starts_with('/')))
    {
        path = rest;
    }
    path.trim_end_matches('/')
}

impl Path {
    /// If the unversioned `path` is this one: the model that it names, or an empty text.
    pub(super) fn model_in<'a>(&self, path: &'a str) -> Option<&'a str> {
        let stable = || path.strip_prefix(self.start.strip_prefix(PREVIEW)?);
        let rest = path.strip_prefix(&self.start).or_else(stable)?;
        match &self.end {
            Some(end) => rest.strip_suffix(end).filter(|model| !model.is_empty()),
            None => rest.is_empty().then_some(rest),
        }
    }

    pub(super) fn covers(&self, path: &str) -> bool {
        self.model_in(unversioned(path)).is_some()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.covers(&other.text) || other.covers(&self.text)
    }

    pub(super) fn names_model(&self) -> bool {
        self.end.is_some()
    }
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = unversioned(&text);
        let (start, end) = plain.split_once(MODEL).map_or((plain, None), |(a, b)| (a, Some(b)));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~:".contains(c);
        let mut letters = start.chars().chain(end.unwrap_or_default().chars());
        if !start.starts_with('/') || start.len() < 2 || !letters.all(is_plain) {
            return Err(format!("`{text}` is not a path, such as `/v1/models/{MODEL}:chat`"));
        }
        let path = Self { start: start.to_owned(), end: end.map(str::to_owned), text };
        match ["/healthz", "/readyz", "/v1/feedback", "/v1/usage"]
            .into_iter()
            .find(|own| path.covers(own))
        {
            Some(own) => Err(format!("`{own}` is the gateway's own path")),
            None => Ok(path),
        }
    }
}

/// A JSON pointer to a member of a request.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.starts_with('/') && text.len() > 1 {
            true => Ok(Self(text)),
            false => Err(format!("`{text}` is not a JSON pointer, such as `/model`")),
        }
    }
}

impl std::ops::Deref for Pointer {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_doubled_version_reaches_the_same_api() {
        let messages = Path::try_from("/v1/messages".to_owned()).unwrap();
        for path in
            ["/v1/messages", "/messages", "/v1/v1/messages", "/v1/messages/", "//v1//messages"]
        {
            assert!(messages.covers(path), "{path}");
        }
        for path in ["/v1messages", "/ai/v1/messages", "/v1/", "/", "*"] {
            assert!(!messages.covers(path), "{path}");
        }
    }
}
