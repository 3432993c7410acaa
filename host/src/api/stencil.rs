//! Most events of a stream differ from the one before only in their text. Comparing one with a
//! stencil of that event shows all that parsing it would, at a fraction of the cost.

use std::ops::Range;

use smallvec::SmallVec;

use crate::request::estimate;
use crate::wire::{checked_string_end, range_in, string_literals};

/// An event with holes where the next may differ.
#[derive(Default)]
pub struct Stencil {
    json: String,
    /// In order.
    holes: SmallVec<[(Range<usize>, Hole); 4]>,
}

#[derive(Clone, Copy)]
enum Hole {
    Model,
    Generated,
    /// OpenAI's random padding, which hides the length of the text.
    Padding,
    SequenceNumber,
}

/// What an event has in the holes.
#[derive(Default)]
pub struct Filling<'a> {
    pub model: Option<&'a str>,
    pub tokens: u32,
}

impl Stencil {
    /// `json` is valid, and `delta` and the string `model` are slices of it.
    pub fn cut(&mut self, json: &str, delta: &str, model: Option<&str>) {
        let texts = estimate::generated(delta).map(|text| (text, Hole::Generated));
        let model = model.map(|model| (model, Hole::Model));
        let others = string_literals(json).filter_map(|key| {
            let value = json[key.end..].strip_prefix(':')?.trim_ascii_start();
            let hole = match &json[key] {
                "\"obfuscation\"" => Hole::Padding,
                "\"sequence_number\"" => Hole::SequenceNumber,
                _ => return None,
            };
            Some((&value[..hole.end(value.as_bytes(), 0)?], hole))
        });
        let holes = texts.chain(model).chain(others);
        self.holes = holes.map(|(value, hole)| (range_in(json, value), hole)).collect();
        self.holes.sort_unstable_by_key(|(range, _)| range.start);
        json.clone_into(&mut self.json);
    }

    /// None unless `json` is the same event but for valid values in the holes.
    pub fn fit<'a>(&self, json: &'a str) -> Option<Filling<'a>> {
        let (ours, theirs) = (self.json.as_bytes(), json.as_bytes());
        let (mut filling, mut compared, mut position) = (Filling::default(), 0, 0);
        for (range, hole) in &self.holes {
            let fixed = ours.get(compared..range.start)?;
            let start = theirs[position..].starts_with(fixed).then_some(position + fixed.len())?;
            (compared, position) = (range.end, hole.end(theirs, start)?);
            let value = json.get(start..position)?;
            match hole {
                Hole::Model => filling.model = Some(value),
                Hole::Generated => {
                    filling.tokens = filling.tokens.saturating_add(estimate::tokens_of(value))
                }
                Hole::Padding | Hole::SequenceNumber => {}
            }
        }
        (!ours.is_empty() && ours[compared..] == theirs[position..]).then_some(filling)
    }
}

impl Hole {
    /// The position after the value that starts at `start`, if it is of this kind.
    fn end(self, json: &[u8], start: usize) -> Option<usize> {
        match (self, json.get(start)?) {
            (Self::SequenceNumber, b'1'..=b'9') => {
                Some(start + json[start..].iter().take_while(|it| it.is_ascii_digit()).count())
            }
            (Self::Model | Self::Generated | Self::Padding, b'"') => {
                checked_string_end(json, start)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Api, Watcher};

    fn event(text: &str, number: &str, rest: &str) -> String {
        format!(r#"{{"model":"m","delta":{text},"sequence_number":{number},"obfuscation":{rest}}}"#)
    }

    #[test]
    fn a_watcher_sees_the_same_with_and_without_one() {
        let streams = [
            (
                Api::Chat,
                r#"{"choices":[{"delta":{"content":TEXT},"finish_reason":null}],"model":"m"}"#,
            ),
            (Api::Chat, r#"{"choices":[{"delta":{"content":TEXT},"finish_reason":"stop"}]}"#),
            (Api::Chat, r#"{"choices":[{"delta":{"content":TEXT}}],"model":7}"#),
            (Api::Chat, r#"{"choices":[{"delta":{"content":TEXT}}],"usage":{"prompt_tokens":3}}"#),
            (Api::Completions, r#"{"model":TEXT,"choices":[{"text":TEXT}]}"#),
            (Api::Messages, r#"{"type":"content_block_delta","delta":{"text":TEXT}}"#),
            (Api::Messages, r#"{"type":"content_block_delta","delta":{"signature":TEXT}}"#),
            (Api::Responses, r#"{"type":"a.delta","delta":TEXT,"sequence_number":1,"text":TEXT}"#),
        ];
        for (api, shape) in streams {
            let (mut watcher, mut tokens) = (Watcher::new(api), 0);
            for text in [r#""a""#, r#""b""#, r#""b""#, r#""翻\u8bd1 \"long\" text""#, r#""c""#] {
                let (json, mut fresh) = (shape.replace("TEXT", text), Watcher::new(api));
                let [ours, parsed] = [&mut watcher, &mut fresh].map(|watcher| {
                    let seen = watcher.read(&json).unwrap();
                    (
                        seen.model.map(|it| range_in(&json, it)),
                        seen.output,
                        seen.stops,
                        seen.signatures,
                    )
                });
                tokens += fresh.estimated_output;
                assert_eq!((ours, watcher.estimated_output), (parsed, tokens), "{json}");
            }
        }
    }

    #[test]
    fn only_valid_values_in_the_holes_fit() {
        let (mut stencil, first) = (Stencil::default(), event(r#""a""#, "1", r#""x""#));
        assert!(stencil.fit("").is_none());
        stencil.cut(&first, &first[21..24], Some(&first[9..12]));

        let next = event(r#""12345\n\"8""#, "23", r#""yz""#);
        let filling = stencil.fit(&next).unwrap();
        assert_eq!((filling.model, filling.tokens), (Some(r#""m""#), 2));
        for other in [
            event(r#""a","error":"b""#, "2", r#""x""#),
            event(r#""a""#, "2", r#""x","usage":{}"#),
            event(r#""a\""#, "2", r#""x""#),
            event(r#""\q""#, "2", r#""x""#),
            event("null", "2", r#""x""#),
            event(r#""a""#, "02", r#""x""#),
            next[..next.len() - 1].to_owned(),
        ] {
            assert!(stencil.fit(&other).is_none(), "{other}");
        }
    }
}
