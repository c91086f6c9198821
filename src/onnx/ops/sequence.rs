//! Sequences of tensors. They exist only during the import, so their lengths must be known then.

use super::common::*;
use super::shape::count;
use crate::ir::ops::resolve_axis;

/// More parts than this would each be an op of their own, which no one means to compile.
const MOST_PARTS: i64 = 1 << 16;

pub const OPS: &[Translation] = &[
    one("SequenceEmpty", "dtype", |g, _| Ok(g.sequence(Vec::new()))),
    one("SequenceConstruct", "", |g, n| Ok(g.sequence(n.all()?))),
    one("SplitToSequence", "axis keepdims", split),
    one("SequenceLength", "", |g, n| Ok(count(&g.items(n.input(0)?)?).into())),
    one("SequenceAt", "", |g, n| {
        let items = g.items(n.input(0)?)?;
        Ok(items[position(g, n, 1, &items, false)?].into())
    }),
    one("SequenceInsert", "", |g, n| {
        let mut items = g.items(n.input(0)?)?;
        items.insert(position(g, n, 2, &items, true)?, n.input(1)?);
        Ok(g.sequence(items))
    }),
    one("SequenceErase", "", |g, n| {
        let mut items = g.items(n.input(0)?)?;
        items.remove(position(g, n, 1, &items, false)?);
        Ok(g.sequence(items))
    }),
    one("ConcatFromSequence", "axis new_axis", |g, n| {
        let (items, stacks) = (g.items(n.input(0)?)?, n.flag("new_axis", false));
        let rank = items.first().map_or(1, |&first| g.rank(first)) + usize::from(stacks);
        let axis = resolve_axis(n.int("axis").ok_or_else(|| n.missing("axis"))?, rank)?;
        let parts = items.iter().map(|&it| if stacks { it.unsqueeze([axis]) } else { it.into() });
        Ok(op("concat", parts).along(axis))
    }),
];

/// The position among `items` that an input gives, by default the last. It may be just after them
/// if it `inserts`.
fn position(g: &Emitter, n: &Node, input: usize, items: &[Tensor], inserts: bool) -> Result<usize> {
    let (length, last) = (items.len() as i64, items.len() as i64 - i64::from(!inserts));
    let written = n.optional(input).map_or(Ok(last), |given| g.integer(given))?;
    match if written < 0 { written + length } else { written } {
        position if (0..=last).contains(&position) => Ok(position as usize),
        _ => Err(n.bad("position", &format!("is out of bounds for a sequence of {length}"))),
    }
}

fn split(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let (x, axis) = (n.input(0)?, n.axis(g, 0)?);
    let whole = g.shape(x).swap_remove(axis);
    let sizes = match n.optional(1) {
        Some(list) if g.rank(list) > 0 => g.extents(list)?,
        given => {
            let size = given.map_or(Ok(1.into()), |size| g.size(size))?.at_least(1);
            let parts = whole.exact_div(&size).unwrap_or_else(|| whole.ceil_div(&size));
            let parts = parts.as_constant().filter(|parts| (0..=MOST_PARTS).contains(parts));
            let parts =
                parts.ok_or_else(|| n.unsupported("into an unknown or huge number of parts"))?;
            (1..parts)
                .map(|_| size.clone())
                .chain([&whole - &size * (parts - 1)])
                .take(parts as usize)
                .collect()
        }
    };
    let mut parts = Vec::new();
    if !sizes.is_empty() {
        parts = g.emit_all(op("split", [x]).along(axis).with("sizes", ints(sizes)))?;
    }
    if n.optional(1).is_none() && !n.flag("keepdims", true) {
        let squeezed = parts.iter().map(|&part| op("squeeze", [part]).with("axes", axes([axis])));
        parts = g.emit_each(squeezed.collect())?;
    }
    Ok(g.sequence(parts))
}
