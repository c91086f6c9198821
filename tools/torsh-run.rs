//! The command `torsh-run`.

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::run)
}
