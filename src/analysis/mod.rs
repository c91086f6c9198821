//! Questions about the IR. Nothing here changes it.

mod constants;
mod contents;
mod cost;
mod dead_stores;
pub mod dependence;
mod effects;
mod facts;
mod history;
mod interval;
mod needed;
mod prove;
mod region;
mod variance;
mod visit;

pub use constants::ConstantPart;
pub use contents::{Contents, Stored};
pub use cost::{Cost, op_cycles};
pub use dead_stores::DeadStores;
pub use dependence::{Dependence, Dependences};
pub use effects::{Effects, may_fail};
pub use facts::{Condition, Facts};
pub use interval::Interval;
pub use needed::Needed;
pub use region::{Region, Touch, lane_run};
pub use variance::{Stride, Variance};
pub use visit::StmtId;
