//! Shrinks a module while a test keeps finding it interesting, by delta debugging over the IR.
//!
//! Each reduction is an edit that could be made at many places. It need not keep the module's
//! meaning, or even its validity: a candidate is tested only if it verifies and is smaller. It uses
//! no analysis and no pass, since the bug that is being hunted may be in one.

mod operands;
mod signatures;
mod statements;

use crate::diag::{Result, Source};
use crate::ir::{self, Module, Op};
use crate::syntax;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// An edit, which asks the [`Choice`] at each place where it could be made.
type Reduction = fn(&mut Module, &mut Choice);

/// The reductions, those that remove most first.
const REDUCTIONS: &[Reduction] = &[
    signatures::delete_functions,
    signatures::delete_results,
    statements::delete,
    statements::unwrap::<0>,
    statements::unwrap::<1>,
    statements::bypass,
    statements::delete_results,
    signatures::return_operands,
    signatures::take_as_parameters,
    signatures::delete_parameters,
    operands::make_literal,
    operands::delete_terms,
    operands::simplify_loops,
    operands::halve_constants,
];

/// Numbers the places of a reduction as it comes to them, and picks a run of them.
struct Choice {
    chosen: Range<usize>,
    places: usize,
}

impl Choice {
    /// Whether to make the edit at the next place.
    fn take(&mut self) -> bool {
        self.places += 1;
        self.chosen.contains(&(self.places - 1))
    }
}

/// Gives the text of a small module that `is_interesting`, starting from a valid one that is.
///
/// The test sees only valid modules, each at most once, and each smaller than the last that it
/// accepted. An error from it stops the search.
pub fn reduce(module: Module, is_interesting: impl FnMut(&str) -> Result<bool>) -> Result<String> {
    let size = Size::of(&module, syntax::print(&module));
    let mut search = Search { module, size, tested: FxHashSet::default(), is_interesting };
    loop {
        let before = search.size.clone();
        REDUCTIONS.iter().try_for_each(|&reduction| search.exhaust(reduction))?;
        if search.size == before {
            return Ok(before.text);
        }
    }
}

/// An order on modules with no endless descent, so that the search ends.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    blocks: usize,
    /// Statements other than those that may stand in for a deleted one.
    computations: usize,
    statements: usize,
    uses: usize,
    bytes: usize,
    text: String,
}

impl Size {
    fn of(module: &Module, text: String) -> Self {
        let mut size = Self { bytes: text.len(), text, ..Self::default() };
        for func in &module.funcs {
            func.body.walk(&mut |stmt| {
                size.blocks += stmt.op.blocks().len();
                size.computations += usize::from(!matches!(stmt.op, Op::Alloc(_) | Op::Splat(..)));
                size.statements += 1;
            });
            func.body.uses(&mut |_| size.uses += 1);
        }
        size
    }
}

struct Search<T> {
    /// The smallest interesting module so far.
    module: Module,
    size: Size,
    /// The hashes of the texts that the test has seen.
    tested: FxHashSet<u64>,
    is_interesting: T,
}

impl<T: FnMut(&str) -> Result<bool>> Search<T> {
    /// Tries a reduction at all of its places at once, then at each half, and so on down to each
    /// one. It goes from last to first, so that a use is gone before its definition is tried.
    fn exhaust(&mut self, reduction: Reduction) -> Result<()> {
        let mut length = usize::MAX;
        while length > 1 {
            let (_, mut end) = self.candidate(reduction, 0..0);
            length = length.div_ceil(2).min(end);
            while end > 0 {
                let start = end.saturating_sub(length);
                self.consider(&self.candidate(reduction, start..end).0)?;
                end = start;
            }
        }
        Ok(())
    }

    /// The module with a reduction made at the `chosen` places, and how many places there were.
    fn candidate(&self, reduction: Reduction, chosen: Range<usize>) -> (Module, usize) {
        let (mut module, mut choice) = (self.module.clone(), Choice { chosen, places: 0 });
        reduction(&mut module, &mut choice);
        (module, choice.places)
    }

    fn consider(&mut self, edited: &Module) -> Result<()> {
        if !ir::verify(edited).is_empty() {
            return Ok(());
        }
        // Reading it back infers its types afresh, and leaves what the test will see.
        let Ok(module) = syntax::parse(&Source::new("", &syntax::print(edited))) else {
            return Ok(());
        };
        let size = Size::of(&module, syntax::print(&module));
        let hash = std::hash::BuildHasher::hash_one(self.tested.hasher(), &size.text);
        if size < self.size && self.tested.insert(hash) && (self.is_interesting)(&size.text)? {
            (self.module, self.size) = (module, size);
        }
        Ok(())
    }
}
