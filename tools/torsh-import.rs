//! The command `torsh-import`.

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::import)
}
