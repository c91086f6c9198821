//! The command `torsh-reduce`.

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::reduce)
}
