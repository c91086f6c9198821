//! The command `torsh-opt`.

use torsh_opt::data::Heap;

/// A large module is millions of small allocations, which this serves from huge pages.
#[global_allocator]
static HEAP: Heap<mimalloc::MiMalloc> = Heap(mimalloc::MiMalloc);

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::opt)
}
