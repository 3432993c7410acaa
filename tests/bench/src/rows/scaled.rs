//! Workloads in two sizes, one ten times the other.

use super::usual::{BURSTS, LARGE, SMALL};
use super::wide::{HISTORY_1MB, HISTORY_1MB_MESSAGES, HISTORY_10MB, HISTORY_10MB_MESSAGES, row};
use super::{Answer, Api, Row, Setting};
use crate::access::Access;

pub struct Pair {
    pub base: Row,
    pub tenfold: Row,
}

const CHUNKS: Row = row!("chunks-2000", "2,000 chunks, relayed", BURSTS;
    answer: Answer::Text(2000), concurrency: 4);
const MORE_CHUNKS: Row =
    row!("chunks-20000", "20,000 chunks, relayed", CHUNKS; answer: Answer::Text(20_000));

pub const PAIRS: &[Pair] = &[
    Pair { base: HISTORY_1MB, tenfold: HISTORY_10MB },
    Pair { base: HISTORY_1MB_MESSAGES, tenfold: HISTORY_10MB_MESSAGES },
    Pair {
        base: row!("1mb-redact", "1 MB history, with `redact`", HISTORY_1MB;
            setting: Setting::Redacted),
        tenfold: row!("10mb-redact", "10 MB history, with `redact`", HISTORY_10MB;
            setting: Setting::Redacted),
    },
    Pair {
        base: row!("1mb-capture", "1 MB history, captured", HISTORY_1MB;
            setting: Setting::Captured),
        tenfold: row!("10mb-capture", "10 MB history, captured", HISTORY_10MB;
            setting: Setting::Captured),
    },
    Pair { base: CHUNKS, tenfold: MORE_CHUNKS },
    Pair {
        base: row!("chunks-2000-responses", "2,000 chunks, Responses to chat", CHUNKS;
            client: Api::Responses),
        tenfold: row!("chunks-20000-responses", "20,000 chunks, Responses to chat", MORE_CHUNKS;
            client: Api::Responses),
    },
    Pair {
        base: row!("words-100", "64 KB, 100 rules that seek a word", LARGE;
            setting: Setting::WordRules(100)),
        tenfold: row!("words-1000", "64 KB, 1,000 rules that seek a word", LARGE;
            setting: Setting::WordRules(1000)),
    },
    Pair {
        base: row!("patterns-100", "64 KB, 100 rules that seek a pattern", LARGE;
            setting: Setting::PatternRules(100)),
        tenfold: row!("patterns-1000", "64 KB, 1,000 rules that seek a pattern", LARGE;
            setting: Setting::PatternRules(1000)),
    },
    Pair {
        base: row!("models-100", "1 KB, 100 models in a group", SMALL;
            setting: Setting::Models(100)),
        tenfold: row!("models-1000", "1 KB, 1,000 models in a group", SMALL;
            setting: Setting::Models(1000)),
    },
    Pair {
        base: row!("keys-1000", "1 KB, 1,000 keys", SMALL; access: Access::Metered(1000)),
        tenfold: row!("keys-10000", "1 KB, 10,000 keys", SMALL; access: Access::Metered(10_000)),
    },
];
