//! The ledger on SQLite and PostgreSQL, and the reports that read it.
