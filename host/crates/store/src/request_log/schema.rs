//! The request log's tables.
//!
//! | Table | A row holds |
//! |---|---|
//! | `request_tail` | the frames of one write, until there are enough for a batch |
//! | `request_batches` | when a batch's first request began. Its id says when its last one ended |
//! | `request_records` | a batch's frames, compressed |
//! | `request_terms` | one bucket of a batch's index |
//! | `request_captures` | a captured reply, and the hashes that lead to the parts of its request |
//! | `request_parts` | one message or other part, compressed, and when a capture last used it |
//! | `request_sizes` | how many bytes one gateway stored in the while before a time |

use crate::sql::{Migration, Schema};

/// `by_bucket` keeps the rows of one bucket together, since a search reads that bucket of every batch.
macro_rules! tables {
    (id: $id:literal, bytes: $bytes:literal, by_bucket: $by_bucket:literal) => {
        concat!(
            "CREATE TABLE request_tail (id ",
            $id,
            " PRIMARY KEY, frames ",
            $bytes,
            " NOT NULL);
            CREATE TABLE request_batches (id ",
            $id,
            " PRIMARY KEY, began BIGINT NOT NULL);
            CREATE TABLE request_records (batch ",
            $id,
            " PRIMARY KEY, frames ",
            $bytes,
            " NOT NULL);
            CREATE TABLE request_terms (
                bucket BIGINT NOT NULL, batch BIGINT NOT NULL, fingerprints ",
            $bytes,
            " NOT NULL,
                PRIMARY KEY (bucket, batch)
            ) ",
            $by_bucket,
            ";
            CREATE TABLE request_captures (
                id TEXT PRIMARY KEY, stored BIGINT NOT NULL, content ",
            $bytes,
            " NOT NULL
            );
            CREATE INDEX request_captures_by_time ON request_captures (stored);
            CREATE TABLE request_parts (
                hash ",
            $bytes,
            " PRIMARY KEY, used BIGINT NOT NULL, content ",
            $bytes,
            " NOT NULL
            );
            CREATE INDEX request_parts_by_time ON request_parts (used);
            CREATE TABLE request_sizes (stored BIGINT NOT NULL, bytes BIGINT NOT NULL);
            CREATE INDEX request_sizes_by_time ON request_sizes (stored);"
        )
    };
}

pub static SCHEMA: Schema = Schema {
    name: "requests",
    migrations: &[Migration {
        sqlite: tables!(id: "INTEGER", bytes: "BLOB", by_bucket: "WITHOUT ROWID"),
        postgres: tables!(id: "BIGINT", bytes: "BYTEA", by_bucket: "PARTITION BY LIST (bucket);
            DO $$ BEGIN FOR n IN 0..31 LOOP
                EXECUTE format('CREATE TABLE request_terms_%s PARTITION OF request_terms FOR VALUES IN (%s)', n, n);
            END LOOP; END $$"),
    }],
};
