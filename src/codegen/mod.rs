//! Translates lowered modules to machine code. This is the only user of LLVM.

mod cpu;

pub use cpu::{check_runs_here, target_for};
