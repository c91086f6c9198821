//! The command `torsh-opt`.

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::opt)
}
