//! The command `torsh-opt`.

// A large module is millions of small allocations, and this takes a fraction of the page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::opt)
}
