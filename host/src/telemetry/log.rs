//! The log. A request only queues its fields; one thread scrubs, formats and writes them.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context as _;
use parking_lot::{Mutex, RwLock};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::log_queue::LogQueue;
use super::log_record::Record;
use super::rotation::LogFile;
use super::secrets::Secrets;
use crate::config::{self, LogFormat, LogLevel};

/// Seconds of a busy gateway's lines: enough to ride out a disk's stall.
const QUEUE_BYTES: usize = 16 << 20;
/// A stuck disk or pipe must not keep the process from exiting.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Installs the global subscriber. It logs events; spans are ignored.
pub fn start(config: &config::Log) -> anyhow::Result<Logger> {
    let output: Box<dyn Write + Send> = match &config.file {
        Some(path) => {
            let file = LogFile::open(path, config);
            Box::new(file.with_context(|| format!("cannot write the log file {}", path.display()))?)
        }
        None => Box::new(io::stderr()),
    };
    let logger =
        Logger::new(config, output, QUEUE_BYTES).context("cannot start the log's thread")?;
    tracing::subscriber::set_global_default(logger.subscriber())?;
    Ok(logger)
}

/// Dropping it writes out what is queued, and ends the log.
pub struct Logger {
    shared: Arc<Shared>,
    /// Disconnects when the writer has finished.
    finished: Mutex<mpsc::Receiver<()>>,
}

struct Shared {
    level: RwLock<LevelFilter>,
    secrets: Secrets,
    queue: LogQueue,
}

impl Logger {
    fn new(
        config: &config::Log,
        output: Box<dyn Write + Send>,
        queue_bytes: usize,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            level: RwLock::new(level_filter(config.level)),
            secrets: Secrets::default(),
            queue: LogQueue::new(queue_bytes),
        });
        let (running, finished) = mpsc::channel();
        let (writer, format) = (shared.clone(), config.format);
        std::thread::Builder::new().name("log".to_owned()).spawn(move || {
            writer.write_until_closed(output, format);
            drop(running);
        })?;
        Ok(Self { shared, finished: Mutex::new(finished) })
    }

    fn subscriber(&self) -> impl Subscriber + Send + Sync + use<> {
        tracing_subscriber::registry().with(Collector(self.shared.clone()))
    }

    pub fn set_level(&self, level: LogLevel) {
        *self.shared.level.write() = level_filter(level);
        // Each call site caches whether it is enabled, so logging never reads the level.
        tracing::callsite::rebuild_interest_cache();
    }

    pub fn set_secrets(&self, secrets: Vec<String>) {
        self.shared.secrets.add(secrets);
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        self.shared.queue.close();
        _ = self.finished.get_mut().recv_timeout(FLUSH_TIMEOUT);
    }
}

impl Shared {
    fn write_until_closed(&self, mut output: Box<dyn Write + Send>, format: LogFormat) {
        let mut lines = Vec::new();
        let mut lost = 0;
        let mut is_failing = false;
        loop {
            let batch = self.queue.take();
            lost += batch.dropped;
            let notice = (lost > 0).then(|| Record::of_lost_lines(lost));
            let scrubber = self.secrets.scrubber();
            lines.clear();
            for record in batch.records.iter().chain(&notice) {
                record.write(format, &scrubber, &mut lines);
            }
            let result = output.write_all(&lines).and_then(|()| output.flush());
            if let (Err(error), false) = (&result, is_failing) {
                _ = writeln!(io::stderr(), "cannot write the log: {error}");
            }
            is_failing = result.is_err();
            lost = if is_failing { lost + batch.records.len() as u64 } else { 0 };
            if batch.is_last {
                return;
            }
        }
    }
}

struct Collector(Arc<Shared>);

impl<S: Subscriber> Layer<S> for Collector {
    fn register_callsite(
        &self,
        metadata: &'static Metadata<'static>,
    ) -> tracing::subscriber::Interest {
        use tracing::subscriber::Interest;
        if self.wants(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.wants(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(*self.0.level.read())
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.queue.push(Record::of(event));
    }
}

impl Collector {
    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        let level = *self.0.level.read();
        let is_ours = metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"));
        !metadata.is_span()
            && *metadata.level() <= if is_ours { level } else { level.min(LevelFilter::WARN) }
    }
}

fn level_filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    }
}

#[cfg(test)]
mod tests {
    use tracing::{debug, info, warn};

    use super::*;

    /// Holding its lock stalls the writer, as a slow disk would.
    #[derive(Clone, Default)]
    struct Disk(Arc<Mutex<Vec<u8>>>);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn capture(
        format: LogFormat,
        queue_bytes: usize,
        run: impl FnOnce(&Logger, &Disk),
    ) -> Vec<String> {
        // The highest enabled level is global to the process.
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock();
        let disk = Disk::default();
        let config = config::Log { format, ..Default::default() };
        let logger = Logger::new(&config, Box::new(disk.clone()), queue_bytes).unwrap();
        tracing::subscriber::with_default(logger.subscriber(), || run(&logger, &disk));
        drop(logger);
        let written = String::from_utf8(disk.0.lock().clone()).unwrap();
        let after_time =
            |line: &str| line.split_once("Z ").map_or(line, |(_, rest)| rest).to_owned();
        written.lines().map(after_time).collect()
    }

    fn log_awkward_text(logger: &Logger, _: &Disk) {
        logger.set_secrets(vec!["old-key".to_owned()]);
        logger.set_secrets(vec!["pa\"ss".to_owned(), "200".to_owned()]);
        info!(model = "a\" b=\u{1b}\u{2028}", status = 200, key = ?"pa\"ss", rule = "r", "hi\r\nERROR old-key");
    }

    #[test]
    fn text_cannot_be_forged_and_holds_no_secret() {
        let expected = r#"INFO  hi\r\nERROR [hidden] model="a\" b=\u001b\u2028" status=200 key="\"[hidden]\"" rule=r"#;
        assert_eq!(capture(LogFormat::Text, QUEUE_BYTES, log_awkward_text), [expected]);
    }

    #[test]
    fn json_keeps_its_values_and_types() {
        let lines = capture(LogFormat::Json, QUEUE_BYTES, log_awkward_text);
        let mut line: serde_json::Map<_, _> = serde_json::from_str(&lines.concat()).unwrap();
        line.remove("timestamp").unwrap().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let expected = serde_json::json!({
            "level": "INFO", "message": "hi\r\nERROR [hidden]", "model": "a\" b=\u{1b}\u{2028}",
            "status": 200, "key": "\"[hidden]\"", "rule": "r",
        });
        assert_eq!(serde_json::Value::Object(line), expected);
    }

    #[test]
    fn the_level_changes_and_dependencies_stay_at_warn() {
        let lines = capture(LogFormat::Text, QUEUE_BYTES, |logger, _| {
            for level in [LogLevel::Info, LogLevel::Debug, LogLevel::Error] {
                logger.set_level(level);
                debug!("ours");
                info!(target: "hyper", "theirs");
                warn!(target: "hyper", "theirs");
            }
        });
        assert_eq!(lines, ["WARN  theirs", "DEBUG ours", "WARN  theirs"]);
    }

    #[test]
    fn a_stalled_disk_blocks_nobody_and_losses_are_counted() {
        let lines = capture(LogFormat::Text, 4096, |_, disk| {
            let _stalled = disk.0.lock();
            (0..1000).for_each(|_| info!("request"));
        });
        let written = lines.iter().filter(|line| *line == "INFO  request").count();
        let dropped: usize = lines
            .iter()
            .filter_map(|line| line.split_once("dropped=")?.1.parse::<usize>().ok())
            .sum();
        assert!(written > 0 && dropped > 0);
        assert_eq!(written + dropped, 1000);
    }

    #[test]
    fn an_unwritable_path_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error =
            start(&config::Log { file: Some(folder.path().to_owned()), ..Default::default() })
                .err()
                .unwrap();
        assert_eq!(
            error.to_string(),
            format!("cannot write the log file {}", folder.path().display())
        );
    }
}
