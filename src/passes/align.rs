//! Gives buffers an alignment, which `plan-memory` and code generation then keep to.

use super::{Context, Options, Pass, Run};
use crate::diag::Result;
use crate::ir::{Alloc, Func, Module, Op};
use crate::target::Target;

pub const PASS: Pass = Pass::new(
    "align",
    "Align each buffer to a cache line, or to `bytes`",
    Run::Func(|func, cx| align(func, None, cx)),
)
.directed(&["bytes"], directed);

fn directed(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let bytes = options.get::<usize>("bytes")?;
    if !bytes.is_none_or(Alloc::is_alignment) {
        return Err(options.error("bytes", &format!("must be {}", Alloc::ALIGNMENTS)));
    }
    module.funcs.iter_mut().for_each(|func| align(func, bytes, cx));
    Ok(())
}

/// An alignment that was `requested` replaces a buffer's own; the default does not.
fn align(func: &mut Func, requested: Option<usize>, cx: &mut Context) {
    func.body.walk_mut(&mut |stmt| {
        let Op::Alloc(alloc) = &mut stmt.op else { return };
        let buffer = stmt.results[0];
        let bytes = requested.or(alloc.align).unwrap_or(Target::CACHE_LINE);
        let bytes = bytes.max(func.values.elem(buffer).bytes());
        // A mutable scalar is better off in a register.
        if alloc.shape.is_empty() || alloc.align.replace(bytes) == Some(bytes) {
            return;
        }
        let name = func.values.show_operand(buffer);
        let evicted = alloc.offset.take_if(|offset| !offset.is_multiple_of(bytes));
        let note = if evicted.is_some() { ", which takes it out of the arena" } else { "" };
        cx.passed(stmt.span, format!("aligned `{name}` to {bytes} bytes{note}"));
    });
}
