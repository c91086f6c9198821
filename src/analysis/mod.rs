//! Questions about the IR. Nothing here changes it.

mod constants;
mod cost;
mod effects;
mod facts;
mod interval;
mod prove;
mod variance;

pub use constants::ConstantPart;
pub use cost::{Cost, op_cycles};
pub use effects::{Effects, may_fail};
pub use facts::{Condition, Facts};
pub use interval::Interval;
pub use variance::{Stride, Variance};
