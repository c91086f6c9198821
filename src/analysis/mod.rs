//! Questions about the IR. Nothing here changes it.

mod available;
mod cells;
mod constants;
mod contents;
mod cost;
mod dataflow;
mod dead_stores;
pub mod dependence;
mod effects;
mod facts;
mod history;
mod interval;
mod invariance;
mod needed;
mod prove;
mod region;
mod size_params;
mod variance;
mod visit;

pub use available::Repeat;
pub use cells::{Cells, constant_offset};
pub use constants::ConstantPart;
pub use contents::{Contents, Stored};
pub use cost::{Cost, op_cycles};
pub use dataflow::*;
pub use dead_stores::DeadStores;
pub use dependence::{Dependence, Dependences};
pub use effects::{Effects, may_fail};
pub use facts::{Condition, Facts};
pub use interval::Interval;
pub use invariance::{Element, Hoisting, Place, location};
pub use needed::Needed;
pub use region::{Region, Touch};
pub use size_params::size_parameters;
pub use variance::{Stride, Variance};
pub use visit::StmtId;
