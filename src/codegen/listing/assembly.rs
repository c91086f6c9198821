//! Reads LLVM's assembly, with its line table and its comments on loops and spills.

use super::decode::Syntax;
use super::{Instruction, Origin};
use crate::ir::Name;
use crate::ir::show::put;
use crate::target::Target;
use rustc_hash::FxHashMap;

/// The section in which [`Assembly::measuring`] leaves the sizes.
pub const SIZES: &str = ".sizes";

/// What the text says.
#[derive(Default)]
pub struct Assembly {
    /// The instructions of each function, without their sizes.
    pub symbols: Vec<(Name, Vec<Instruction>)>,
    /// The same code, which also assembles to a 32-bit size for each instruction and, after each
    /// function's last, one for the function.
    pub measuring: String,
}

/// The state of reading one function.
#[derive(Default)]
struct Function<'t> {
    symbol: &'t str,
    /// Each instruction, with the header of the innermost loop around it.
    instructions: Vec<(Instruction, Option<&'t str>)>,
    /// The number of each loop that has none inside it, by its header.
    inner_loops: FxHashMap<&'t str, usize>,
    block: &'t str,
    header: Option<&'t str>,
    origin: Origin,
}

/// Reads assembly for `target`.
pub fn read(text: &str, target: &Target) -> Assembly {
    let syntax = Syntax::of(target);
    let (mut assembly, mut sizes) = (Assembly::default(), String::new());
    let mut function: Option<Function> = None;
    for (number, line) in text.lines().enumerate() {
        let (code, comment) = line.split_once(syntax.comment()).unwrap_or((line, ""));
        let (code, comment) = (code.trim(), comment.trim());
        let (word, operands) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
        let label = code.strip_suffix(':');
        let out = &mut assembly.measuring;
        match (word, &mut function) {
            (".section", _) if operands.starts_with(".debug") => break,
            (".loc", Some(function)) => function.locate(operands),
            (".file", _) => {}
            (".size", Some(_)) => {
                let finished = function.take().expect("it was matched");
                put!(&mut sizes, ".long .Lend{number} - .Lstart.{}\n", finished.symbol);
                put!(out, ".Lend{number}:\n");
                assembly.symbols.push(finished.finish());
            }
            (_, None) if let Some(symbol) = label.filter(|it| !it.starts_with('.')) => {
                put!(out, "{code}\n.Lstart.{symbol}:\n");
                function = Some(Function { symbol, ..Function::default() });
            }
            (_, Some(function)) if label.is_none() && word.starts_with(char::is_alphabetic) => {
                put!(out, ".Lbefore{number}:\n{code}\n.Lafter{number}:\n");
                put!(&mut sizes, ".long .Lafter{number} - .Lbefore{number}\n");
                let instruction = Instruction {
                    decoded: syntax.decode(word, operands),
                    origin: function.origin,
                    inner_loop: None,
                    is_spill: comment.contains("Spill") || comment.contains("Reload"),
                    bytes: 0,
                };
                function.instructions.push((instruction, function.header));
            }
            (_, function) => {
                put!(out, "{code}\n");
                function.iter_mut().for_each(|function| function.follow_loops(label, comment));
            }
        }
    }
    put!(&mut assembly.measuring, ".section {SIZES}\n{sizes}");
    assembly
}

impl<'t> Function<'t> {
    /// Reads the operands of `.loc`: a file, a line and a column.
    fn locate(&mut self, operands: &str) {
        let number = |at| operands.split_whitespace().nth(at).and_then(|it| it.parse().ok());
        self.origin = Origin::decode(number(1).unwrap_or(0), number(2).unwrap_or(0));
    }

    /// A block starts with `.LBB0_3:`, or with the comment `%bb.3:` if nothing jumps to it. The
    /// comments from there on say which loop it heads or is in.
    fn follow_loops(&mut self, label: Option<&'t str>, comment: &'t str) {
        let block_number = |name: &'t str| name.split(['_', '.', ':', ' ']).nth(1).unwrap_or("");
        if let Some(name) =
            label.and_then(|it| it.strip_prefix(".LBB")).or(comment.strip_prefix("%bb"))
        {
            (self.block, self.header) = (block_number(name), None);
        }
        if let Some((_, header)) = comment.split_once("in Loop: Header=") {
            self.header = Some(block_number(header));
        } else if comment.contains("This Inner Loop Header") {
            self.header = Some(self.block);
            self.inner_loops.insert(self.block, self.inner_loops.len());
        }
    }

    fn finish(self) -> (Name, Vec<Instruction>) {
        let place = |(instruction, header): (Instruction, Option<&str>)| Instruction {
            inner_loop: header.and_then(|header| self.inner_loops.get(header).copied()),
            ..instruction
        };
        (self.symbol.into(), self.instructions.into_iter().map(place).collect())
    }
}
