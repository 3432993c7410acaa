//! A set of tables, and the steps that build it.

use std::path::{Path, PathBuf};

/// Each schema has a version of its own. On PostgreSQL all of them share one database, so no two may
/// use the same name for a table or an index.
pub struct Schema {
    /// A plain word, which also names the SQLite file.
    pub name: &'static str,
    /// Step `n` takes the tables from version `n` to `n + 1`. Steps are only ever appended.
    pub migrations: &'static [Migration],
}

/// One step, as the statements for each engine.
pub struct Migration {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

/// The tables were written by a later release.
#[derive(Debug, thiserror::Error)]
#[error(
    "its format is version {found}, and this agentrouter knows only up to version {known}; \
     upgrade agentrouter, or set another `{setting}`"
)]
pub struct TooNew {
    pub(crate) found: usize,
    pub(crate) known: usize,
    pub(crate) setting: &'static str,
}

impl Schema {
    pub fn file(&self, data_dir: &Path) -> PathBuf {
        data_dir.join(format!("{}.sqlite", self.name))
    }
}

impl Migration {
    /// A step that reads the same on both engines.
    pub const fn both(statements: &'static str) -> Self {
        Self { sqlite: statements, postgres: statements }
    }

    /// A step with nothing to do on PostgreSQL.
    pub const fn sqlite(statements: &'static str) -> Self {
        Self { sqlite: statements, postgres: "" }
    }
}
