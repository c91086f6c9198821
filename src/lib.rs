//! A CPU tensor compiler in the style of LLVM and MLIR.
//!
//! Open some [`Code`], take a [`Function`] of it, and call that on slices.
//!
//! ```
//! use torsh_opt::{Arg, Code, Settings};
//!
//! let code = Code::parse(
//!     "func @dense(%x: f32[B, I], %w: f32[I, O], %bias: f32) -> f32[B, O] {
//!        return relu(matmul(%x, %w) + %bias)
//!      }",
//! )?;
//! let dense = code.function(None, &Settings::default())?;
//!
//! let (x, w) = ([1.0f32, 2.0, 3.0, 4.0], [1.0f32, -1.0]);
//! let mut args = [Arg::new(&x, &[2, 2])?, Arg::new(&w, &[2, 1])?, Arg::scalar(1.5f32)];
//! let results = dense.call(&mut args)?;
//! assert_eq!(results[0].shape(), [2, 1]);
//! assert_eq!(results[0].as_slice::<f32>().unwrap(), [0.5, 0.5]);
//! # Ok::<(), torsh_opt::Error>(())
//! ```
//!
//! A `mut` parameter takes a mutable slice. An [`Error`] prints with its source line.
//!
//! ```
//! # use torsh_opt::{Arg, Code, ErrorKind, Settings};
//! let code = Code::parse("func @count(%bins: mut i32[N], %at: i64) { %bins[%at] += 1  return }")?;
//! let count = code.function(Some("count"), &Settings::default())?;
//!
//! let mut bins = [0i32; 3];
//! count.call(&mut [Arg::mutable(&mut bins, &[3])?, Arg::scalar(2i64)])?;
//! assert_eq!(bins, [0, 0, 1]);
//!
//! let error = count.call(&mut [Arg::mutable(&mut bins, &[3])?, Arg::scalar(3i64)]).unwrap_err();
//! assert_eq!(error.kind, ErrorKind::Run);
//! assert!(error.to_string().starts_with("<text>:1:44: error: index 3 is out of bounds"));
//! # Ok::<(), torsh_opt::Error>(())
//! ```
//!
//! Passes work on an [`ir::Module`], which prints, and which compiles as it stands.
//!
//! ```
//! # use torsh_opt::{Arg, Code, Settings, passes::Pipeline, syntax};
//! let code = Code::parse("func @main(%x: f32) -> f32 { return exp(%x) + exp(%x) }")?;
//! let (mut module, settings) = (code.module()?, Settings::default());
//! settings.run_passes(&Pipeline::parse("cse")?, &mut module, None, code.source(), &mut ())?;
//! assert_eq!(syntax::print(&module).matches("exp").count(), 1);
//!
//! let main = Code::from_module(&module)?.function(None, &settings)?;
//! assert_eq!(main.call(&mut [Arg::scalar(0.0f32)])?[0].as_slice::<f32>().unwrap(), [2.0]);
//! # Ok::<(), torsh_opt::Error>(())
//! ```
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

pub mod aot;

pub mod lsp;

pub mod cli;

pub use analysis::DataFlowAnalyzer;
pub use analysis::layout::{MemoryLayoutOptimizer, OptimizedLayout};
pub use data::{Arg, Array};
pub use jit::{Code, Error, ErrorKind, Function, Settings};
pub use passes::Context;
pub use passes::stages::{
    AxisKind, AxisSpec, CarriedState, InputSpec, Lifting, Link, OpName, Reason, RecognizedStage,
    TensorOpSpec, Unlifted,
};
pub use passes::{CodeGenerationAnalyzer, LoopOptimizer};
pub use transform::{Fit, Refusal};
