//! The request log, and what it captures.
