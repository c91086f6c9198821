//! The loop passes. Each is a step at one loop, which `sweep.rs` takes at every loop or at those
//! that options name.

pub(super) mod find_parallel;
pub(super) mod fission;
pub(super) mod fuse_loops;
pub(super) mod interchange;
pub(super) mod peel;
pub(super) mod report;
pub(super) mod restructure;
pub(super) mod schedule;
pub(super) mod skew;
pub(super) mod sweep;
pub(super) mod unroll;
pub(super) mod unroll_jam;
pub(super) mod unswitch;

mod estimate;
mod optimizer;

pub(super) use optimizer::FAMILY;
pub use optimizer::{LoopChange, LoopOptimization, LoopOptimizer};
