//! The memory that an access goes through in its loops, as runs that hints can be counted off.

use crate::analysis::Facts;
use crate::ir::*;
use crate::target::Target;

/// Equal runs of elements, equally far apart.
pub struct Region {
    /// The offset of the first.
    pub origin: Expr,
    run: i64,
    count: i64,
    pitch: i64,
}

impl Region {
    /// What an access touches inside some `axes`, outermost first, if that has this form.
    pub fn of(access: &Access, axes: &[&Axis], facts: &Facts, values: &Values) -> Option<Self> {
        let ty = &values[access.base].ty;
        let (mut origin, mut steps) = (ty.offset(&access.indices), Vec::new());
        for axis in axes.iter().rev() {
            let slope = origin.coefficient(axis.var)?.as_constant().filter(|&slope| slope >= 0)?;
            steps.push((slope, slope.checked_mul(facts.trips(axis).max(1) - 1)?));
            origin = origin.replace(axis.var, &axis.start);
        }
        steps.sort_unstable();
        let line = (Target::CACHE_LINE / ty.elem.bytes()) as i64;
        let (mut run, mut count, mut pitch) = (1i64, 1i64, 0i64);
        for (slope, reach) in steps.into_iter().filter(|step| step.1 > 0) {
            if count == 1 && slope - line <= run {
                run = run.checked_add(reach)?;
            } else {
                pitch = if count == 1 { slope } else { pitch };
                (slope / pitch <= count).then_some(())?;
                count = count.checked_add(reach / pitch)?;
            }
        }
        // A run may start anywhere in a line.
        let run = if count > 1 { (run / line + 2).checked_mul(line)? } else { run };
        let is_plain = run.checked_mul(count).is_some() && values.lanes_of(&origin).is_none();
        is_plain.then_some(Self { origin, run, count, pitch })
    }

    pub fn elements(&self) -> i64 {
        self.run * self.count
    }

    /// Whether it is one run.
    pub fn is_contiguous(&self) -> bool {
        self.count == 1
    }

    /// How far from the origin the element is that has so many before it.
    pub fn distance(&self, number: Expr) -> Expr {
        let gap = if self.is_contiguous() { 0 } else { self.pitch - self.run };
        number.floor_div(self.run) * gap + number
    }
}
