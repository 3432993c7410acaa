//! What a prompt asks for, learned from the config's examples. [`Cascade`] decides; [`Intents`]
//! keeps it up to date.

mod cascade;
mod classify;
mod decisions;
mod excerpt;
mod feedback;
mod grams;
mod lexical;
mod linear;
mod prediction;
mod question;
mod review;
mod samples;
mod semantic;
#[cfg(test)]
mod tests;
mod trainer;
mod training_set;
mod vocabulary;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

pub use classify::offer_classification;
pub use feedback::{is_feedback, take_feedback};
pub use samples::{Sample, Status};
pub use training_set::{TrainingSet, read_text};

use self::cascade::Cascade;
use self::decisions::Decisions;
use self::samples::Samples;
use self::trainer::EncoderTrainer;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// The classifiers, their samples and their recent decisions, all of which outlive a reload.
pub struct Intents {
    pub samples: Samples,
    decisions: Decisions,
    cascade: ArcSwapOption<Cascade>,
    /// The examples from the config. The lock is held while learning, so that changes apply in
    /// order.
    configured: Mutex<Option<TrainingSet>>,
    trainer: Arc<Mutex<EncoderTrainer>>,
    /// This is never unset, because a reload must not take a gateway out of its load balancer.
    ready: AtomicBool,
}

impl Intents {
    pub fn new(data_dir: &Path) -> Arc<Self> {
        let samples = Samples::new(data_dir);
        Arc::new(Self {
            decisions: Decisions::new(samples.clone()),
            samples,
            cascade: ArcSwapOption::empty(),
            configured: Mutex::default(),
            trainer: Arc::new(Mutex::new(EncoderTrainer::new(data_dir.to_owned()))),
            ready: AtomicBool::new(false),
        })
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// Learns a config's examples. It returns once `builtin` is ready, and the encoder follows in
    /// the background.
    pub async fn adopt(self: &Arc<Self>, training_set: Option<TrainingSet>) -> Result<()> {
        let mut configured = self.configured.lock().await;
        self.learn(training_set.clone()).await?;
        *configured = training_set;
        Ok(())
    }

    /// Learns again after the accepted samples have changed.
    pub async fn relearn(self: &Arc<Self>) -> Result<()> {
        let configured = self.configured.lock().await;
        self.learn(configured.clone()).await
    }

    /// Learns every stage, for a command that does not serve.
    pub async fn learn_fully(&self, training_set: TrainingSet) -> Result<Arc<Cascade>> {
        let training_set = self.with_accepted(training_set).await?;
        let cascade = Arc::new(spawn_blocking(|| Cascade::learn(training_set)).await?);
        self.train(Arc::downgrade(&cascade)).await?;
        Ok(cascade)
    }

    async fn learn(self: &Arc<Self>, training_set: Option<TrainingSet>) -> Result<()> {
        let mut cascade = None;
        if let Some(training_set) = training_set {
            let training_set = self.with_accepted(training_set).await?;
            if self.cascade.load_full().is_some_and(|current| current.training_set == training_set)
            {
                return Ok(());
            }
            let learned = spawn_blocking(|| Cascade::learn(training_set)).await?;
            tracing::info!(examples = learned.examples(), "intents learned");
            cascade = Some(Arc::new(learned));
        }
        self.cascade.store(cascade.clone());
        if cascade.as_ref().is_none_or(|cascade| cascade.training_set.encoder.is_none()) {
            self.ready.store(true, Ordering::Relaxed);
        }
        // Without an encoder, this frees the one that an earlier config had.
        let cascade = cascade.as_ref().map(Arc::downgrade);
        let intents = self.clone();
        tokio::spawn(async move {
            match cascade {
                Some(cascade) => intents.keep_training(cascade).await,
                None => intents.trainer.lock().await.unload(),
            }
        });
        Ok(())
    }

    async fn with_accepted(&self, mut training_set: TrainingSet) -> Result<TrainingSet> {
        let accepted = self.samples.list(Some(Status::Accepted)).await?;
        training_set
            .correct(accepted.into_iter().filter_map(|sample| Some((sample.text, sample.intent?))));
        Ok(training_set)
    }

    async fn keep_training(self: Arc<Self>, cascade: Weak<Cascade>) {
        let mut wait = FIRST_RETRY;
        loop {
            let outcome = self.train(cascade.clone()).await;
            let Some(has_encoder) = cascade.upgrade().map(|now| now.semantic.get().is_some())
            else {
                return;
            };
            // The gateway is ready even after a failure, so that an outage of the model hub does
            // not keep traffic from it.
            self.ready.store(true, Ordering::Relaxed);
            let Err(error) = outcome else {
                if has_encoder {
                    tracing::info!("the intent encoder is ready");
                }
                return;
            };
            tracing::error!(retry_s = wait.as_secs(), "{error:#}; `builtin` serves meanwhile");
            tokio::time::sleep(wait).await;
            wait = LONGEST_RETRY.min(wait * 2);
        }
    }

    async fn train(&self, cascade: Weak<Cascade>) -> Result<()> {
        let mut trainer = self.trainer.clone().lock_owned().await;
        let trained = spawn_blocking(move || trainer.train(&cascade)).await?;
        trained.context("cannot load the intent encoder")
    }
}
