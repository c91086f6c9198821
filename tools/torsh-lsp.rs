//! The command `torsh-lsp`.

use std::alloc::System;
use torsh_opt::data::Heap;

#[global_allocator]
static HEAP: Heap<System> = Heap(System);

fn main() -> std::process::ExitCode {
    torsh_opt::cli::main(torsh_opt::cli::lsp)
}
