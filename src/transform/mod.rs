//! Mechanisms: rewrites and their legality. When to use them is for `passes` to decide.

mod accumulate;
mod band;
mod counted;
mod cut;
mod destination;
mod fission;
mod forward;
mod fusion;
mod hoist;
mod inline;
mod lift;
mod mismatches;
mod naming;
mod peel;
mod promote;
mod prune;
mod rearrange;
mod reorder;
mod rewrite;
mod scopes;
mod specialize;
mod stages;
mod stretch;
mod unroll;
mod unswitch;
mod widen;

pub use accumulate::{Accumulation, accumulate};
pub use band::{Band, Level};
pub use counted::{check_unordered, copy_loop, normalize};
pub use cut::Cut;
pub use destination::Destination;
pub use fission::Fission;
pub use forward::{Forwarder, check_indices};
pub use fusion::{fuse_loops, previous_loop};
pub use hoist::hoist;
pub use inline::{Inlinable, contents};
pub use lift::{Kernel, Order, Outcome, Refusal, Scan, form_stages, normalize_loops};
pub use mismatches::defer_mismatches;
pub use naming::{Fit, Namer, Naming, name_stages};
pub use peel::{End, peel};
pub use promote::promote_buffers;
pub use prune::{bypass_unchanged, remove_dead_code};
pub use rearrange::{Move, rearrange};
pub use reorder::Reordering;
pub use rewrite::{Rewriter, Rule, rewrite};
pub use scopes::resolve_scopes;
pub use specialize::{
    checks_sizes, fix_parameters, pin_local_size_checks, pin_size_checks, specialize,
};
pub use stages::{element_at, lower_stages};
pub use stretch::{named_op, stretch};
pub use unroll::{constant_trips, unroll, unroll_and_jam};
pub use unswitch::{Invariant, unswitch};
pub use widen::{Obstacle, Replica, vector_obstacle, widen};
