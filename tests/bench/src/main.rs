//! Measures what a request costs the gateway, beside nginx and other gateways in the same run.

mod access;
mod chart;
mod check;
mod content;
mod footprint;
mod gateways;
mod growth;
mod link;
mod load;
mod mock;
mod options;
mod process;
mod provider;
mod replies;
mod report;
mod requests;
mod rig;
mod routers;
mod rows;
mod statistics;
mod stored;
mod traffic;
mod training;
mod workflows;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::options::{Check, Options};
use crate::rig::Rig;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some((name, port)) = options.mock.as_ref().zip(options.mock_port) {
        return mock::serve(rows::named(name).context("no such row")?, port).await;
    }
    if options.list {
        options::names().for_each(|(name, group)| println!("{group:8}{name}"));
        return Ok(());
    }
    options.check_filters()?;
    let rig = Rig::new(&options)?;

    if let Some(folder) = &options.train {
        return rig.explained(training::run(&rig, &std::path::absolute(folder)?).await);
    }
    if let Some(duration) = options.hold {
        let (usual, others) = options.rows();
        let [row] = [usual, others].concat()[..] else { bail!("--hold needs exactly one row") };
        return rig.explained(traffic::hold(&rig, row, duration).await);
    }
    if let Some(folder) = &options.routers {
        report::print_method(&rig, options.usual_effort());
        let outcome = routers::report(&rig, &folder.canonicalize()?, options.usual_effort()).await;
        return rig.explained(outcome);
    }
    let failed = measure(&rig, &options).await?;
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

/// Goes on past what fails, and returns its names.
async fn measure(rig: &Rig, options: &Options) -> Result<Vec<&'static str>> {
    let (effort, brief) = (options.usual_effort(), options.brief_effort());
    let mut failed = Vec::new();
    let mut note = |name, outcome: Result<()>| {
        if let Err(error) = rig.explained(outcome) {
            eprintln!("{name} failed: {error:#}");
            failed.push(name);
        }
    };
    let (usual, others) = options.rows();
    let mut measured = Vec::new();
    if !usual.is_empty() {
        report::print_traffic_heading(rig, effort);
    }
    for &row in &usual {
        let outcome = traffic::measure(rig, row, effort, Some(row.fixed_rate)).await;
        let outcome = outcome.inspect(|figures| report::print_traffic(rig, row, figures));
        note(row.name, outcome.map(|figures| measured.push((row, figures))));
    }
    if let Some(file) = options.chart.as_ref().filter(|_| measured.len() == usual.len()) {
        note("the chart", chart::draw(&measured).and_then(|svg| Ok(std::fs::write(file, svg)?)));
    }
    if !others.is_empty() {
        report::print_brief_heading(rig, brief);
    }
    for row in others {
        let outcome = traffic::measure(rig, row, brief, None).await;
        note(row.name, outcome.map(|figures| report::print_brief(row, &figures)));
    }
    for (check, name) in options.checks() {
        let outcome = match check {
            Check::Workflows => workflows::report(rig, effort).await,
            Check::Footprint => footprint::report(rig, effort).await,
            Check::Tenfold => growth::tenfold::report(rig, brief).await,
            Check::Stalls => growth::stalls::report(rig, brief).await,
            Check::Crowds => growth::crowds::report(rig).await,
            Check::OpenStreams => growth::open_streams::report(rig).await,
            Check::Workers => growth::workers::report(rig, brief).await,
        };
        note(name, outcome);
    }
    Ok(failed)
}
