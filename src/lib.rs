//! A CPU tensor compiler in the style of LLVM and MLIR.
//!
//! The modules are layers: each uses only those listed above it. `docs/architecture.md` maps them.

pub mod diag;

pub mod target;

pub mod ir;

pub mod syntax;

pub mod reducer;

pub mod prelude;

pub mod data;

pub mod analysis;

pub mod interp;

pub mod transform;

pub mod onnx;

pub mod codegen;

pub mod passes;

pub mod jit;

pub mod cli;

pub use analysis::DataFlowAnalyzer;
pub use analysis::layout::{MemoryLayoutOptimizer, OptimizedLayout};
pub use passes::Context;
pub use passes::stages::{
    AxisKind, AxisSpec, CarriedState, InputSpec, Lifting, Link, OpName, Reason, RecognizedStage,
    TensorOpSpec, Unlifted,
};
pub use passes::{CodeGenerationAnalyzer, LoopOptimizer};
pub use transform::{Fit, Refusal};
