//! The digest of everything that compiled code depends on.
//!
//! It is taken of the module that the passes are given, which already holds all that was folded in:
//! sizes, and the values of arguments and of small weights. A pass sees only the name and type of a
//! stored weight, and each load reads it afresh, so its elements are no part of the key.

use super::process;
use crate::diag::Span;
use crate::ir::{Func, Module, Value};
use crate::jit::Settings;
use crate::{codegen, syntax};
use sha2::{Digest, Sha256};

pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// The key for `entry` in a specialised module. There is none if this build of the compiler
    /// cannot be told from others, or if the settings name no CPU that LLVM knows.
    pub fn of(module: &Module, entry: &str, settings: &Settings) -> Option<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = Some(settings.threads.unwrap_or(cores));
        // A field that is added later counts unless it is left out here.
        let settings = Settings { threads, cache: None, specializations: 0, ..settings.clone() };
        // The runtime is compiled for this CPU, whichever the module is for.
        let (target, host) = (settings.target().ok()?, codegen::target_for(None, None).ok()?);
        let (builds, text) = (process::builds()?, syntax::print(module));

        let mut digest = Sha256::new();
        digest.update(format!("{:?}", (builds, host, target, settings, entry, text.len())));
        digest.update(text);
        digest.update(module.funcs.iter().flat_map(spans).flat_map(bytes).collect::<Vec<_>>());
        Some(Self(digest.finalize().into()))
    }
}

/// Every span of a function. The text lacks them, but code has them in it for its errors.
fn spans(func: &Func) -> Vec<Span> {
    let mut spans = vec![func.span, func.body.exit.span];
    spans.extend((0..func.values.count() as u32).map(|id| func.values[Value::from_u32(id)].span));
    func.body.walk(&mut |stmt| {
        spans.push(stmt.span);
        spans.extend(stmt.op.blocks().iter().map(|block| block.exit.span));
    });
    spans
}

fn bytes(span: Span) -> [u8; 8] {
    codegen::abi::Failure::site_of(span).to_le_bytes()
}
