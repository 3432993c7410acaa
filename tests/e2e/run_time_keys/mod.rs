//! Teams, and the keys that are made while the gateway runs.
