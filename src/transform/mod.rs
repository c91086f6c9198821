//! Mechanisms: rewrites and their legality. When to use them is for `passes` to decide.

mod accumulate;
mod band;
mod collapse;
mod counted;
mod cut;
mod destination;
mod fission;
mod forward;
mod fusion;
mod group;
mod hoist;
mod inline;
mod lift;
mod mismatches;
mod naming;
mod partition;
mod parts;
mod peel;
mod promote;
mod prune;
mod rearrange;
mod reorder;
mod rewrite;
mod scopes;
mod search;
mod spare;
mod specialize;
mod square;
mod stages;
mod stretch;
mod trapezoids;
mod unroll;
mod unswitch;
mod widen;
mod window;
mod winograd;

pub use accumulate::{Accumulation, accumulate};
pub use band::{Band, Level};
pub use collapse::collapse_axes;
pub use counted::{check_unordered, copy_loop, normalize};
pub use cut::Cut;
pub use destination::Destination;
pub use fission::Fission;
pub use forward::{Forwarder, check_indices};
pub use fusion::{fuse_loops, previous_loop};
pub use group::{Group, Member, Reach, Role, Usage};
pub use hoist::hoist;
pub use inline::{Inlinable, contents};
pub use lift::{Goal, Kernel, Order, Outcome, Refusal, Scan, form_stages, normalize_loops};
pub use mismatches::defer_mismatches;
pub use naming::{Fit, Namer, Naming, name_stages};
pub use partition::Partition;
pub use parts::{divisible_size, reduce_in_parts};
pub use peel::{End, peel};
pub use promote::promote_buffers;
pub use prune::{bypass_unchanged, remove_dead_code};
pub use rearrange::{Move, rearrange};
pub use reorder::Reordering;
pub use rewrite::{Rewriter, Rule, rewrite};
pub use scopes::resolve_scopes;
pub use search::narrow_search;
pub use spare::with_spare_iterations;
pub use specialize::{
    checks_sizes, fix_parameters, pin_local_size_checks, pin_size_checks, settle_sizes, specialize,
};
pub use square::square_off;
pub use stages::{element_at, lower_stages};
pub use stretch::{named_op, stretch};
pub use trapezoids::{Slope, Stencil, Tiling};
pub use unroll::{constant_trips, unroll, unroll_and_jam};
pub use unswitch::{Invariant, unswitch};
pub use widen::{
    BRAIDED_VECTORS, LONG_CHAIN, Obstacle, Replica, is_long_chain, vector_obstacle, widen,
};
pub use window::Window;
pub use winograd::{Convolution, TAPS, TILE_SIZES};
