use agentrouter_config::Period;
use jiff::civil::date;
use rusqlite::Connection;

use super::*;
use crate::limits::{KeyId, Payer};
use crate::money::Usage;
use crate::period::today;

/// A file as version 1 left it. This text never changes, whatever migrations are added.
const VERSION_1: &str = "
    PRAGMA journal_mode = wal;
    CREATE TABLE usage (
        day TEXT NOT NULL, key TEXT NOT NULL, model TEXT NOT NULL, is_estimate INTEGER NOT NULL,
        run TEXT NOT NULL, requests INTEGER NOT NULL, input_tokens INTEGER NOT NULL,
        cached_input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        nanodollars INTEGER NOT NULL, PRIMARY KEY (day, key, model, is_estimate, run)
    ) WITHOUT ROWID;
    INSERT INTO usage VALUES
        ('2026-02-28', 'ci', 'coder', 0, 'a', 1, 10, 0, 1, 1000000000),
        ('2026-03-01', 'ci', 'coder', 0, 'a', 2, 20, 5, 2, 500000000),
        ('2026-03-02', 'ci', 'small', 1, 'a', 4, 40, 0, 4, 250000000),
        ('2026-03-02', 'ci', 'small', 0, 'b', 8, 80, 0, 8, 0),
        ('2026-03-02', '', 'small', 0, 'b', 16, 160, 0, 16, 7);
    PRAGMA user_version = 1;";

fn ledger_with(sql: &str) -> (tempfile::TempDir, Ledger, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::new(folder.path()).unwrap();
    let other = Connection::open(&ledger.path).unwrap();
    other.execute_batch(sql).unwrap();
    (folder, ledger, other)
}

fn record(ledger: &Ledger, key: &str) {
    let key = Some((&*key.to_owned().leak(), KeyId::of(&[0; 32])));
    let line = Line {
        day: today(),
        key,
        team: "",
        owner: "",
        model: "m",
        is_estimate: false,
        is_unpriced: false,
    };
    ledger.record(None, [Entry { line, usage: Usage::NONE, cost: 1, savings: Default::default() }]);
}

fn query(by: UsageBy) -> UsageQuery {
    UsageQuery { by: vec![by], ..UsageQuery::default() }
}

fn requests(ledger: &Ledger, by: UsageBy) -> String {
    let rows = ledger.report(&query(by)).unwrap();
    rows.iter().map(|row| format!("{}={} ", row.names[0].1, row.requests)).collect()
}

#[test]
fn a_version_1_file_opens_whole() {
    let (_folder, ledger, _) = ledger_with(VERSION_1);
    let expected = UsageRow {
        names: vec![("name", "ci".into())],
        requests: 15,
        input_tokens: 150,
        cached_input_tokens: 5,
        output_tokens: 15,
        cost_usd: Some(1.75),
        estimated_requests: 4,
        estimated_input_tokens: 40,
        estimated_output_tokens: 4,
        estimated_cost_usd: Some(0.25),
        unpriced_requests: 0,
        cache_write_tokens: 0,
        saved_usd: Some(0.0),
        missed_usd: Some(0.0),
        keep_warm_requests: 0,
        keep_warm_usd: Some(0.0),
    };
    assert_eq!(ledger.report(&query(UsageBy::Key)).unwrap()[1], expected);
    assert_eq!(requests(&ledger, UsageBy::Day), "2026-02-28=1 2026-03-01=2 2026-03-02=28 ");
    assert_eq!(requests(&ledger, UsageBy::Model), "coder=3 small=28 ");
    record(&ledger, "ci");
    assert_eq!(requests(&ledger, UsageBy::Key), "(no key)=16 ci=16 ");
}

#[test]
fn spending_is_of_this_day_and_month_and_of_other_runs() {
    let (_folder, ledger, _) = ledger_with(VERSION_1);
    let seen_by = |run| {
        let all = file::read(&ledger.path, |file| spending::read(file, run, date(2026, 3, 2)));
        let all = all.unwrap();
        all.iter().map(|spending| (spending.period, spending.cost)).collect::<Vec<_>>()
    };
    assert_eq!(seen_by("b"), [(Period::Day, 250_000_000), (Period::Month, 750_000_000)]);
    assert_eq!(seen_by("a"), []);
}

#[test]
fn a_file_that_another_gateway_upgrades_is_left_alone() {
    let (_folder, ledger, other) = ledger_with(VERSION_1);
    record(&ledger, "ci");
    assert!(ledger.flush());
    other.execute_batch("PRAGMA user_version = 99").unwrap();
    record(&ledger, "ci");
    assert!(!ledger.flush());
    assert!(format!("{:#}", ledger.check_version().unwrap_err()).contains("version 99"));
}

#[test]
fn a_full_disk_loses_nothing_and_counts_nothing_twice() {
    let (_folder, ledger, _) = ledger_with("PRAGMA journal_mode = wal");
    record(&ledger, "first");
    assert!(ledger.flush());
    // SQLite fails at this limit as it does on a full disk.
    let limit = |file: &Connection| file.pragma_update(None, "max_page_count", 5).unwrap();
    limit(ledger.writer.lock().connection.as_ref().unwrap());
    (0..1000).for_each(|key| record(&ledger, &format!("key {key}")));
    assert!(!ledger.flush());
    record(&ledger, "last");
    assert_eq!(requests(&ledger, UsageBy::Model), "m=1002 ");
}

#[test]
fn a_locked_file_loses_nothing() {
    let (_folder, ledger, other) = ledger_with(VERSION_1);
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    record(&ledger, "ci");
    assert!(!ledger.flush());
    other.execute_batch("COMMIT").unwrap();
    assert_eq!(requests(&ledger, UsageBy::Key), "(no key)=16 ci=16 ");
}

#[test]
fn many_keys_count_once_whether_their_run_goes_on_stops_or_is_killed() {
    let (folder, busy, file) = ledger_with(VERSION_1);
    let reader = Ledger::new(folder.path()).unwrap();
    let lists = || file.query_row("SELECT count(*) FROM pending", [], |row| row.get::<_, u32>(0));
    let work = |ledger: &Ledger, keys| {
        (0..keys).for_each(|key| record(ledger, &format!("\"key\" {key}")));
        assert!(ledger.flush());
        let spent = reader.read_spending(false).unwrap().into_iter();
        let spent = spent
            .filter(|it| it.period == Period::Day && it.payer == Payer::Name("\"key\" 0".into()));
        (lists().unwrap(), spent.map(|it| it.cost).sum::<i64>(), requests(&reader, UsageBy::Model))
    };
    let totals = |requests| format!("coder=3 m={requests} small=28 ");
    assert_eq!(work(&busy, 1000), (1, 1, totals(1000)));
    assert_eq!(work(&busy, 500), (1, 2, totals(1500)));
    assert_eq!(work(&busy, 1), (0, 3, totals(1501)));
    assert_eq!(work(&busy, 1000), (1, 4, totals(2501)));
    let next = Ledger::new(folder.path()).unwrap();
    drop(busy);
    assert_eq!(work(&next, 1000), (2, 5, totals(3501)));
    next.close();
    assert_eq!(work(&next, 0), (1, 5, totals(3501)));
}
