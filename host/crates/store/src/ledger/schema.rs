//! The ledger's tables. A gateway always writes to its own file, so PostgreSQL has no need of the
//! tables that make those writes cheap and safe from a crash.
//!
//! `usage_parts` counts the requests of each run on each day. Where the count in PostgreSQL is lower
//! than the one in a file, that part has yet to be sent.

use crate::sql::{Migration, Schema};

pub static SCHEMA: Schema = Schema {
    name: "ledger",
    migrations: &[
        Migration::sqlite(VERSION_1),
        Migration::sqlite(VERSION_2),
        Migration::sqlite(VERSION_3),
        Migration { sqlite: VERSION_4, postgres: POSTGRES_4 },
    ],
};

const VERSION_1: &str = "
    CREATE TABLE usage (
        day TEXT NOT NULL,
        key TEXT NOT NULL,
        model TEXT NOT NULL,
        is_estimate INTEGER NOT NULL,
        run TEXT NOT NULL,
        requests INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cached_input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        nanodollars INTEGER NOT NULL,
        PRIMARY KEY (day, key, model, is_estimate, run)
    ) WITHOUT ROWID";

const VERSION_2: &str = "
    CREATE TABLE pending (run TEXT PRIMARY KEY, lines TEXT NOT NULL);
    CREATE VIEW all_usage AS
        SELECT * FROM usage UNION ALL
        SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, run, value ->> '$[4][0]',
            value ->> '$[4][1]', value ->> '$[4][2]', value ->> '$[4][3]', value ->> '$[4][4]'
        FROM pending, json_each(lines)";

const VERSION_3: &str = "
    DROP VIEW all_usage;
    ALTER TABLE usage RENAME TO usage_2;
    CREATE TABLE usage (
        day TEXT NOT NULL,
        key TEXT NOT NULL,
        model TEXT NOT NULL,
        is_estimate INTEGER NOT NULL,
        run TEXT NOT NULL,
        requests INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cached_input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        nanodollars INTEGER NOT NULL,
        is_unpriced INTEGER NOT NULL,
        key_id TEXT NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        saved_nanodollars INTEGER NOT NULL,
        missed_nanodollars INTEGER NOT NULL,
        renewals INTEGER NOT NULL,
        renewal_nanodollars INTEGER NOT NULL,
        PRIMARY KEY (day, key, model, is_estimate, run, is_unpriced, key_id)
    ) WITHOUT ROWID;
    INSERT INTO usage SELECT *, 0, '', 0, 0, 0, 0, 0 FROM usage_2;
    DROP TABLE usage_2;
    CREATE VIEW all_usage AS
        SELECT * FROM usage UNION ALL
        SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, run, value ->> '$[4][0]',
            value ->> '$[4][1]', value ->> '$[4][2]', value ->> '$[4][3]', value ->> '$[4][4]',
            ifnull(value ->> 5, 0), ifnull(value ->> 6, ''), ifnull(value ->> '$[4][5]', 0),
            ifnull(value ->> '$[4][6]', 0), ifnull(value ->> '$[4][7]', 0),
            ifnull(value ->> '$[4][8]', 0), ifnull(value ->> '$[4][9]', 0)
        FROM pending, json_each(lines);
    CREATE TABLE open_calls (run TEXT PRIMARY KEY, lines TEXT NOT NULL);
    CREATE TABLE carried_spending (
        period TEXT NOT NULL,
        since TEXT NOT NULL,
        key TEXT NOT NULL,
        key_id TEXT NOT NULL,
        source TEXT NOT NULL,
        nanodollars INTEGER NOT NULL,
        PRIMARY KEY (period, since, key, key_id, source)
    ) WITHOUT ROWID";

const VERSION_4: &str = "
    DROP VIEW all_usage;
    ALTER TABLE usage RENAME TO usage_3;
    CREATE TABLE usage (
        day TEXT NOT NULL,
        key TEXT NOT NULL,
        model TEXT NOT NULL,
        is_estimate INTEGER NOT NULL,
        run TEXT NOT NULL,
        requests INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cached_input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        nanodollars INTEGER NOT NULL,
        is_unpriced INTEGER NOT NULL,
        key_id TEXT NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        saved_nanodollars INTEGER NOT NULL,
        missed_nanodollars INTEGER NOT NULL,
        renewals INTEGER NOT NULL,
        renewal_nanodollars INTEGER NOT NULL,
        team TEXT NOT NULL,
        owner TEXT NOT NULL,
        PRIMARY KEY (day, run, key, model, is_estimate, is_unpriced, key_id, team, owner)
    ) WITHOUT ROWID;
    INSERT INTO usage SELECT *, '', '' FROM usage_3;
    DROP TABLE usage_3;
    CREATE VIEW all_usage AS
        SELECT * FROM usage UNION ALL
        SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, run, value ->> '$[4][0]',
            value ->> '$[4][1]', value ->> '$[4][2]', value ->> '$[4][3]', value ->> '$[4][4]',
            ifnull(value ->> 5, 0), ifnull(value ->> 6, ''), ifnull(value ->> '$[4][5]', 0),
            ifnull(value ->> '$[4][6]', 0), ifnull(value ->> '$[4][7]', 0),
            ifnull(value ->> '$[4][8]', 0), ifnull(value ->> '$[4][9]', 0),
            ifnull(value ->> 7, ''), ifnull(value ->> 8, '')
        FROM pending, json_each(lines);
    CREATE TABLE usage_parts (
        run TEXT NOT NULL,
        day TEXT NOT NULL,
        requests INTEGER NOT NULL,
        PRIMARY KEY (run, day)
    ) WITHOUT ROWID;
    INSERT INTO usage_parts SELECT run, day, sum(requests) FROM all_usage GROUP BY day, run;
    CREATE TABLE journals (run TEXT PRIMARY KEY, covered TEXT);
    CREATE TABLE flags (name TEXT PRIMARY KEY)";

/// `line` is a digest of a row's names, which may be longer than an index allows. The free space on
/// each page lets a running total be updated in place.
const POSTGRES_4: &str = r#"
    CREATE TABLE usage (
        requests BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL,
        cached_input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        nanodollars BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        saved_nanodollars BIGINT NOT NULL,
        missed_nanodollars BIGINT NOT NULL,
        renewals BIGINT NOT NULL,
        renewal_nanodollars BIGINT NOT NULL,
        is_estimate BIGINT NOT NULL,
        is_unpriced BIGINT NOT NULL,
        day TEXT COLLATE "C" NOT NULL,
        run TEXT COLLATE "C" NOT NULL,
        key TEXT COLLATE "C" NOT NULL,
        key_id TEXT COLLATE "C" NOT NULL,
        team TEXT COLLATE "C" NOT NULL,
        owner TEXT COLLATE "C" NOT NULL,
        model TEXT COLLATE "C" NOT NULL,
        line BYTEA NOT NULL,
        PRIMARY KEY (day, run, line)
    ) WITH (fillfactor = 90);
    CREATE TABLE usage_parts (
        run TEXT COLLATE "C" NOT NULL,
        day TEXT COLLATE "C" NOT NULL,
        requests BIGINT NOT NULL,
        PRIMARY KEY (day, run)
    );
    CREATE TABLE carried_spending (
        period TEXT NOT NULL,
        since TEXT COLLATE "C" NOT NULL,
        key TEXT NOT NULL,
        key_id TEXT NOT NULL,
        source TEXT NOT NULL,
        nanodollars BIGINT NOT NULL,
        line BYTEA NOT NULL,
        PRIMARY KEY (since, line)
    )"#;
