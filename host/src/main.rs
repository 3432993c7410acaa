use std::process::ExitCode;

fn main() -> ExitCode {
    agentrouter::cli::run()
}
