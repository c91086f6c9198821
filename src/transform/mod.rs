//! Mechanisms: rewrites and their legality. When to use them is for `passes` to decide.

mod accumulate;
mod band;
mod cut;
mod destination;
mod forward;
mod hoist;
mod inline;
mod lift;
mod mismatches;
mod promote;
mod prune;
mod rearrange;
mod rewrite;
mod scopes;
mod specialize;
mod stages;
mod stretch;
mod widen;

pub use accumulate::{Accumulation, accumulate};
pub use band::{Band, Level};
pub use cut::Cut;
pub use destination::Destination;
pub use forward::{Forwarder, check_indices};
pub use hoist::hoist;
pub use inline::{Inlinable, contents};
pub use lift::{Outcome, Refusal, form_stages, normalize_loops};
pub use mismatches::defer_mismatches;
pub use promote::promote_buffers;
pub use prune::{bypass_unchanged, remove_dead_code};
pub use rearrange::{Move, rearrange};
pub use rewrite::{Rewriter, Rule, rewrite};
pub use scopes::resolve_scopes;
pub use specialize::{
    checks_sizes, fix_parameters, pin_local_size_checks, pin_size_checks, specialize,
};
pub use stages::{element_at, lower_stages};
pub use stretch::{named_op, stretch};
pub use widen::{Obstacle, Replica, vector_obstacle, widen};
