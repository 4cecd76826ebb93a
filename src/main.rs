//! The `cargo flaky` subcommand.

fn main() -> std::process::ExitCode {
    (cargo_flaky::cli::main(std::env::args_os()) as u8).into()
}
