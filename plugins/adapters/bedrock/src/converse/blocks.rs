//! Writes content as Converse's blocks.

use agentrouter_sdk::json::{Json, RawValue, Text};
use agentrouter_sdk::openai::CallIds;
use agentrouter_sdk::pivot::{Content, Part, Source};
use agentrouter_sdk::{Failure, ToolNames, object};
use serde_json::Value;

use super::facts::{Abilities, Facts, Place};

/// The limit for tools' names and calls' ids.
pub const MAX_NAME: usize = 64;
const MAX_CACHE_POINTS: usize = 4;

/// Converse's name for each media type that it takes.
const IMAGES: &[(&str, &str)] = &[
    ("image/png", "png"),
    ("image/jpeg", "jpeg"),
    ("image/jpg", "jpeg"),
    ("image/gif", "gif"),
    ("image/webp", "webp"),
];
const DOCUMENTS: &[(&str, &str)] = &[
    ("application/pdf", "pdf"),
    ("text/plain", "txt"),
    ("text/markdown", "md"),
    ("text/html", "html"),
    ("text/csv", "csv"),
    ("application/msword", "doc"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"),
    ("application/vnd.ms-excel", "xls"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
];

/// Writes the blocks of one request.
pub struct Writer<'m> {
    pub model: &'m Abilities,
    pub call_ids: CallIds,
    pub names: ToolNames,
    pub lost_cache_mark: bool,
    cache_points: usize,
    documents: usize,
}

impl<'m> Writer<'m> {
    pub fn new(facts: &'m Facts) -> Self {
        let (model, call_ids, names) = (&facts.converse, facts.call_ids, ToolNames::default());
        Self { model, call_ids, names, lost_cache_mark: false, cache_points: 0, documents: 0 }
    }

    /// Blank texts are left out, since Converse refuses them. It also refuses a document with no
    /// text beside it, and a cache point right after one. So a text always follows a document,
    /// marked or not, and takes its mark.
    pub fn parts<'a>(
        &mut self,
        parts: Vec<Part<'a>>,
        place: Place,
    ) -> Result<Vec<Json<'a>>, Failure> {
        let mut blocks = Vec::with_capacity(parts.len());
        let (mut awaits_text, mut mark) = (false, None);
        for Part { content, cache_control, .. } in parts {
            blocks.push(match content {
                Content::Text(text) if text.is_blank() => continue,
                Content::Text(text) => {
                    awaits_text = false;
                    object! { "text": text }
                }
                _ if place == Place::System => {
                    return Err(Failure::unsupported("images or files in a system message"));
                }
                Content::Image { url, .. } => object! { "image": media(&url, IMAGES)? },
                Content::File { url, filename } => {
                    let mut document = media(&url, DOCUMENTS)?;
                    document.insert("name", self.document_name(filename));
                    awaits_text = true;
                    object! { "document": document }
                }
            });
            mark = cache_control.or(mark);
            if !awaits_text {
                blocks.extend(self.cache_point(mark.take(), place));
            }
        }
        if awaits_text {
            blocks.push(object! { "text": "(attached)" });
            blocks.extend(self.cache_point(mark, place));
        }
        Ok(blocks)
    }

    /// The block that follows whatever had the cache mark.
    pub fn cache_point(&mut self, mark: Option<&RawValue>, place: Place) -> Option<Json<'static>> {
        let mark: Value = serde_json::from_str(mark?.get()).ok()?;
        if !self.model.cache_points.contains(&place) || self.cache_points == MAX_CACHE_POINTS {
            self.lost_cache_mark = true;
            return None;
        }
        self.cache_points += 1;
        let ttl = (self.model.cache_ttl && mark["ttl"] == "1h").then_some("1h");
        Some(object! { "cachePoint": object! { "type": "default", "ttl": ttl } })
    }

    /// Names must differ, and may hold little but letters, digits and single spaces.
    fn document_name(&mut self, filename: Option<Text>) -> String {
        self.documents += 1;
        let filename = filename.as_ref().map_or("document".into(), Text::decode);
        let words =
            filename.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        format!("{:.150}({})", words.collect::<Vec<_>>().join(" "), self.documents)
    }
}

fn media(url: &Text, formats: &[(&str, &'static str)]) -> Result<Json<'static>, Failure> {
    let url = url.decode();
    let Source::Inline { media_type, base64 } = Source::of(&url) else {
        return Err(Failure::unsupported("images or files by URL"));
    };
    let bare = media_type.split(';').next().unwrap_or_default();
    let known = formats.iter().find(|(known, _)| known.eq_ignore_ascii_case(bare));
    let (_, format) = known
        .ok_or_else(|| Failure::unsupported(format_args!("an attachment of type `{bare}`")))?;
    Ok(object! { "format": *format, "source": object! { "bytes": base64.to_owned() } })
}
