//! Ops that read a shape, or give the same elements another.

use super::common::*;

pub const OPS: &[Translation] =
    &[
        one("Shape", "end start", |g, n| {
            let shape = g.shape(n.input(0)?);
            let [start, end] = [("start", 0), ("end", i64::MAX)].map(|(name, default)| {
                let (bound, rank) = (n.int(name).unwrap_or(default), shape.len() as i64);
                (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize
            });
            Ok(g.vector(&shape[start..end.max(start)])?.into())
        }),
        one("Size", "", |g, n| Ok(g.shape(n.input(0)?).iter().product::<Expr>().into())),
        one("Reshape", "allowzero", reshape),
        one("Flatten", "axis", |g, n| {
            let x = n.input(0)?;
            let is_last = n.int("axis").unwrap_or(1) == g.rank(x) as i64;
            Ok(as_matrix(g, x, if is_last { g.rank(x) } else { n.axis(g, 1)? }))
        }),
        one("Squeeze", "axes", |g, n| {
            Ok(op("squeeze", [n.input(0)?]).with("axes", n.integers(g, 1, "axes")?.map(ints)))
        }),
        one("Unsqueeze", "axes", |g, n| {
            Ok(op("unsqueeze", [n.input(0)?]).with("axes", n.integers(g, 1, "axes")?.map(ints)))
        }),
        one("Transpose", "perm", |_, n| {
            Ok(op("transpose", [n.input(0)?]).with("perm", n.list("perm")))
        }),
        one("Expand", "", expand),
        one("Tile", "", |g, n| {
            let [x, repeats] = n.first()?;
            let (shape, repeats) = (g.shape(x), g.extents(repeats)?);
            g.require_equal("the number of repeats", &count(&repeats), &count(&shape))?;
            let pairs = || repeats.iter().zip(&shape);
            let spread = x.unsqueeze((0..shape.len()).map(|axis| 2 * axis));
            let tiled = spread.broadcast(pairs().flat_map(|(times, size)| [times, size]));
            Ok(tiled.reshape(pairs().map(|(times, size)| times * size)))
        }),
        one("DepthToSpace", "blocksize mode", |g, n| {
            let (x, block) = (n.input(0)?, Expr::from(n.count("blocksize")?));
            let [batch, depth, height, width] = g.dims(x)?;
            let channels = depth.floor_div(&block * &block);
            let (split, order) = match n.choice("mode", &["DCR", "CRD"])? {
                "DCR" => ([&block, &block, &channels], [0, 3, 4, 1, 5, 2]),
                _ => ([&channels, &block, &block], [0, 1, 4, 2, 5, 3]),
            };
            let blocks = x.reshape([&[&batch], &split[..], &[&height, &width]].concat());
            Ok(blocks.transpose(order).reshape([batch, channels, height * &block, width * block]))
        }),
        one("SpaceToDepth", "blocksize mode", |g, n| {
            let (x, block) = (n.input(0)?, Expr::from(n.count("blocksize")?));
            let [batch, channels, height, width] = g.dims(x)?;
            let (height, width) = (height.floor_div(&block), width.floor_div(&block));
            let order = match n.choice("mode", &["DCR", "CRD"])? {
                "DCR" => [0, 3, 5, 1, 2, 4],
                _ => [0, 1, 3, 5, 2, 4],
            };
            let blocks = x.reshape([&batch, &channels, &height, &block, &width, &block]);
            Ok(blocks.transpose(order).reshape([batch, channels * &block * block, height, width]))
        }),
    ];

/// The length of a list, as a size.
pub fn count<T>(list: &[T]) -> Expr {
    (list.len() as i64).into()
}

/// `x` with the axes before `axis` as its rows, and the others as its columns.
pub fn as_matrix(g: &Emitter, x: Tensor, axis: usize) -> Formula {
    let shape = g.shape(x);
    x.reshape([&shape[..axis], &shape[axis..]].map(|sizes| sizes.iter().product::<Expr>()))
}

/// A vector that lies along one of `rank` axes, so that it broadcasts over the others.
pub fn along(vector: impl Into<Formula>, axis: usize, rank: usize) -> Formula {
    vector.into().unsqueeze(1..rank - axis)
}

fn reshape(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, written] = n.first()?;
    let (old, mut shape) = (g.shape(x), g.sizes(written)?);
    // A size that comes from data may turn out to be 0 or -1. One from a shape is checked to mean
    // itself, which keeps it an expression that later ops can compare.
    let is_open = |g: &Emitter, size: &Expr| {
        size.as_constant().is_none()
            && !g.is_natural(size)
            && size.any_value(|it| g.values[it].least.is_none())
    };
    for (axis, size) in shape.iter_mut().enumerate() {
        match old.get(axis).filter(|_| !n.flag("allowzero", false)) {
            Some(copied) if size.is(0) => *size = copied.clone(),
            Some(copied) if is_open(g, size) => {
                *size = g.index(Formula::from(&*size).equals(0).select(copied, &*size))?
            }
            _ if size.as_constant().is_some() || is_open(g, size) => {}
            Some(copied) if copied == size || g.is_natural(&(&*size - 1)) => {}
            Some(copied) => g.check_at_least(size, &copied.at_most(1)),
            None if g.is_natural(size) => {}
            None => g.check_at_least(size, &0.into()),
        }
    }
    if let Some(rest) = shape.iter().position(|size| size.is(-1)) {
        if let Some(size) = remaining(&old, [&shape[..rest], &shape[rest + 1..]].concat()) {
            shape[rest] = size;
        }
    } else if shape.iter().any(|size| is_open(g, size)) {
        let signed_count = g.index(Formula::from(shape.iter().product::<Expr>()))?;
        let rest = old.iter().product::<Expr>().floor_div(-&signed_count);
        for size in &mut shape {
            if is_open(g, size) {
                *size = g.index(Formula::from(&*size).equals(-1).select(&rest, &*size))?;
            }
        }
    }
    Ok(x.reshape(shape))
}

/// What -1 stands for beside some `others`, if that is exact once equal sizes are cancelled.
fn remaining(old: &[Expr], mut others: Vec<Expr>) -> Option<Expr> {
    let is_left = |size: &&Expr| {
        let same = others.iter().position(|other| other == *size && other.as_constant().is_none());
        same.map(|position| others.swap_remove(position)).is_none()
    };
    let count: Expr = old.iter().filter(is_left).product();
    let is_valid = others.iter().all(|size| size.as_constant().is_none_or(|size| size > 0));
    count.exact_div(&others.iter().product()).filter(|_| is_valid)
}

fn expand(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, written] = n.first()?;
    let (mut old, mut wanted) = (g.shape(x), g.extents(written)?);
    let rank = old.len().max(wanted.len());
    for shape in [&mut old, &mut wanted] {
        shape.splice(..0, vec![1.into(); rank - shape.len()]);
    }
    let is_plain = |(old, wanted): (&Expr, &Expr)| {
        let are_constant = old.as_constant().and(wanted.as_constant()).is_some();
        old == wanted || old.is(1) || wanted.is(1) || are_constant
    };
    if old.iter().zip(&wanted).all(is_plain) {
        return Ok(
            x.broadcast(old.iter().zip(&wanted).map(|it| if it.1.is(1) { it.0 } else { it.1 }))
        );
    }
    // Only the run can tell which side of an axis stretches.
    let mut shape = Vec::new();
    for (old, wanted) in old.iter().zip(&wanted) {
        let stretched = |side: &Expr, to: &Expr| Formula::from(side).equals(1).select(to, side);
        let size = match old.as_constant() {
            Some(1) => wanted.clone(),
            _ if old == wanted || wanted.is(1) || old.as_constant().is_some() => old.clone(),
            _ if wanted.as_constant().is_some() => wanted.clone(),
            _ => g.index(stretched(old, wanted))?.at_least(0),
        };
        for side in [old, wanted].into_iter().filter(|&side| *side != size && !side.is(1)) {
            let side = g.index(stretched(side, &size))?;
            g.check(Fault::SizeMismatch, &side, &size);
        }
        shape.push(size);
    }
    let x = g.emit(x.reshape(&old))?;
    g.stage(&shape, |_, at| {
        Ok(x.at(at.iter().zip(&old).map(|(index, size)| index.at_most(size - 1))))
    })
}
