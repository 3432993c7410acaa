//! Prints the figures as Markdown, each row as soon as it is known.

use crate::Options;
use crate::footprint::{Footprint, OPEN_STREAMS, TARGET};
use crate::gateways::AGENTROUTER;
use crate::load::CONNECTIONS;
use crate::rig::Rig;
use crate::rows::Row;
use crate::traffic::Figures;

pub fn print_method(rig: &Rig, options: &Options) {
    println!(
        "{} workers each, {CONNECTIONS} connections, median of {} rounds of {:?}.",
        rig.workers, options.rounds, options.duration
    );
}

pub fn print_traffic_heading() {
    println!(
        "\n| workload | gateway | CPU µs per request | × nginx | target | requests/s \
         | added p50, ms | added p99, ms | at requests/s |"
    );
    println!("|---|---|--:|--:|---|--:|--:|--:|--:|");
}

pub fn print_traffic(row: &Row, gateways: &[Figures]) {
    for (index, figures) in gateways.iter().enumerate() {
        let Figures { gateway, cpu_micros, requests_per_second, .. } = figures;
        let title = if index == 0 { row.title } else { "" };
        let ratio = cpu_micros / gateways[0].cpu_micros;
        let target = match row.target.filter(|_| *gateway == AGENTROUTER.name) {
            Some(target) if ratio <= target => format!("{target} ×, met"),
            Some(target) => format!("{target} ×, missed"),
            None => String::new(),
        };
        println!(
            "| {title} | {gateway} | {cpu_micros:.1} | {ratio:.2} | {target} \
             | {requests_per_second:.0} | {:.2} | {:.2} | {} |",
            figures.added_p50_millis, figures.added_p99_millis, row.fixed_rate
        );
    }
}

pub fn print_footprints(footprints: &[Footprint]) {
    println!(
        "\n| gateway | RSS idle, MB | RSS with {OPEN_STREAMS} open streams, MB \
         | start to first reply, s |"
    );
    println!("|---|--:|--:|--:|");
    for footprint in footprints.iter().chain([&TARGET]) {
        let Footprint { name, idle_megabytes, streaming_megabytes, start_seconds } = footprint;
        println!(
            "| {name} | {idle_megabytes:.1} | {streaming_megabytes:.1} | {start_seconds:.3} |"
        );
    }
}
