//! What goes wrong with each request. Its client and the mocks all work it out from its number.

use fastrand::Rng;

use super::*;
use crate::client_apis::clients::{SPEAKERS, Speaker};

/// One request in this many has a reply too large for the sockets, and a client that stops reading.
const STALLS_EVERY: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conduct {
    Stays,
    TrapsRouter,
    TrapsAdapter,
    LeavesInHead,
    LeavesInBody,
    LeavesWaiting { after_ms: u64 },
    LeavesMidStream,
    StopsReading,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Trickle,
    Throttle,
    Refuse,
    Reset(Point),
    Hang(Point),
    Garbage(Point),
    EndEarly(Point),
    Report(Point),
}

#[derive(Debug, Clone, Copy)]
pub enum Dialect {
    Api(Api),
    Speaker(Speaker),
}

#[derive(Debug)]
pub struct Plan {
    pub number: u64,
    pub dialect: Dialect,
    /// A token in the prompt, which the filter masks and the answer repeats.
    pub secret: String,
    pub is_streamed: bool,
    pub is_http2: bool,
    pub conduct: Conduct,
    pub usage: Usage,
    /// At each of the flaky models.
    troubles: [Option<Trouble>; FLAKY.len()],
}

impl Conduct {
    pub fn stays(self) -> bool {
        matches!(self, Self::Stays | Self::TrapsRouter | Self::TrapsAdapter)
    }
}

impl Trouble {
    fn draw(rng: &mut Rng) -> Option<Self> {
        let in_body = rng.choice([Point::BeforeOutput, Point::AfterOutput]).unwrap();
        let anywhere = if rng.u8(..3) == 0 { Point::Head } else { in_body };
        Some(match rng.u8(..100) {
            0 if rng.bool() => Self::Hang(anywhere),
            1..5 => Self::Reset(anywhere),
            5..9 => Self::Garbage(in_body),
            9..13 => Self::EndEarly(in_body),
            13..17 => Self::Report(in_body),
            17..19 => Self::Throttle,
            19..22 => Self::Refuse,
            22..32 => Self::Trickle,
            _ => return None,
        })
    }

    fn point(self) -> Option<Point> {
        match self {
            Self::Trickle | Self::Throttle | Self::Refuse => None,
            Self::Reset(point)
            | Self::Hang(point)
            | Self::Garbage(point)
            | Self::EndEarly(point)
            | Self::Report(point) => Some(point),
        }
    }

    fn spoil(self, turn: Turn) -> Turn {
        match self {
            Self::Trickle => turn.split_at((7..2000).step_by(131)),
            Self::Throttle => Turn::error(429).header("retry-after-ms", "10"),
            Self::Refuse => Turn::error(503),
            Self::Reset(point) => turn.at(point, Fault::Cut),
            Self::Hang(point) => turn.at(point, Fault::Hang).uncounted(),
            Self::Garbage(point) => {
                turn.at(point, Fault::Bytes("data: {\"cho\u{1}<html>\n\n".into())).uncounted()
            }
            Self::EndEarly(point) => turn.at(point, Fault::Close),
            Self::Report(point) => turn.at(point, Fault::Error(500)),
        }
    }
}

impl Plan {
    pub fn new(seed: u64, number: u64) -> Self {
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number).fork();
        let conduct = match rng.u8(..100) {
            _ if number % STALLS_EVERY == 7 => Conduct::StopsReading,
            0 => Conduct::TrapsRouter,
            1..7 => Conduct::TrapsAdapter,
            7..9 => Conduct::LeavesInHead,
            9..11 => Conduct::LeavesInBody,
            11..16 => Conduct::LeavesWaiting { after_ms: rng.u64(..40) },
            16..21 => Conduct::LeavesMidStream,
            _ => Conduct::Stays,
        };
        let needs_stream = matches!(conduct, Conduct::LeavesMidStream | Conduct::StopsReading);
        let dialects = [&Api::ALL.map(Dialect::Api)[..], &SPEAKERS.map(Dialect::Speaker)].concat();
        Self {
            number,
            dialect: rng.choice(dialects).unwrap(),
            secret: SECRET_PREFIX.chars().chain((0..36).map(|_| rng.alphanumeric())).collect(),
            is_streamed: rng.bool() || needs_stream,
            is_http2: rng.u8(..4) == 0,
            conduct,
            usage: Usage::new(rng.u64(1..900), rng.u64(1..90)),
            troubles: FLAKY.map(|_| Trouble::draw(rng)),
        }
    }

    /// Every word but the one at which the test adapter traps is this request's alone.
    pub fn text(&self, secret: &str) -> String {
        format!("{0}a {0}翻 now {0}😀 {secret} {0}z", self.number)
    }

    pub fn trouble_at(&self, model: &str) -> Option<Trouble> {
        self.troubles[FLAKY.iter().position(|(name, ..)| *name == model)?]
    }

    pub fn traps_at(&self, model: &str) -> bool {
        self.conduct == Conduct::TrapsAdapter && model == PLUGGED
    }

    /// Whether a stream from this model fails once it is too late for another.
    pub fn breaks_off_at(&self, model: &str) -> bool {
        self.trouble_at(model).and_then(Trouble::point) == Some(Point::AfterOutput)
            || self.traps_at(model)
    }

    /// `secret` is as the model read it.
    pub fn turn_at(&self, model: &str, secret: &str) -> Turn {
        let turn = match self.conduct {
            Conduct::StopsReading => Turn::text(&("x".repeat(64 << 10) + " ").repeat(96)),
            // The pause keeps it in flight long enough to be counted, left or trapped in.
            _ => Turn::text(&self.text(secret)).at(Point::AfterOutput, Fault::DelayMs(5)),
        };
        let turn = turn.usage(self.usage);
        let turn =
            self.trouble_at(model).into_iter().fold(turn, |turn, trouble| trouble.spoil(turn));
        if self.conduct.stays() && !self.traps_at(model) { turn } else { turn.uncounted() }
    }
}
