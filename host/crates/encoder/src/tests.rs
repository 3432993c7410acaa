//! Compares this encoder with candle's implementation of BERT, on a small model of random weights.
//!
//! The expected embeddings are from the `BertModel` of candle-transformers 0.11.1. They are kept as a
//! fixture because candle takes minutes to compile. None of the model's sizes is a multiple of the
//! matrix's panels, and the last two texts are longer than the model reads.

use std::path::Path;

use super::Encoder;

#[test]
fn embeddings_agree_with_another_implementation_at_every_length() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let encoder = Encoder::of_folder(&fixtures.join("model")).unwrap();
    let cases = std::fs::read_to_string(fixtures.join("embeddings.jsonl")).unwrap();
    assert_eq!(cases.lines().count(), 21);
    for case in cases.lines() {
        let (text, theirs): (String, Vec<f32>) = serde_json::from_str(case).unwrap();
        let ours = encoder.embed(&text).unwrap();
        assert_eq!(ours.len(), theirs.len());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-4), "{text}");
    }
}
