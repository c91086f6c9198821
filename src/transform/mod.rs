//! Mechanisms: rewrites and their legality. When to use them is for `passes` to decide.

mod accumulate;
mod band;
mod forward;
mod hoist;
mod inline;
mod promote;
mod prune;
mod rewrite;
mod scopes;
mod specialize;
mod stages;
mod widen;

pub use accumulate::{Accumulation, accumulate};
pub use band::{Band, Level};
pub use forward::{Forwarder, check_indices};
pub use hoist::{Element, Hoisting, Place};
pub use inline::Inlinable;
pub use promote::{constant_offset, promote_buffers};
pub use prune::{bypass_unchanged, remove_dead_code};
pub use rewrite::{Rewriter, Rule, rewrite};
pub use scopes::resolve_scopes;
pub use specialize::{pin_local_size_checks, pin_size_checks, specialize};
pub use stages::{element_at, lower_stages};
pub use widen::{Obstacle, Replica, vector_obstacle, widen};
