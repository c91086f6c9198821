//! Chooses the names in printed text: the user's, a number where there is none, and a suffix where
//! a name would shadow another.

use crate::ir::show::{Spelling, put, write_name, write_quoted};
use crate::ir::{Func, Value};
use crate::syntax::lexer::is_bare_name;
use crate::syntax::name_table::NameTable;
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The names of one function's values, given out in the order of its text.
pub struct Names<'f> {
    func: &'f Func,
    /// Every spelling so far, end to end.
    text: String,
    labels: SecondaryMap<Value, Label>,
    /// The first value with each name that the function has, and that of each later namesake.
    firsts: NameTable,
    namesakes: FxHashMap<Value, Value>,
    /// By its first value, the suffix for each name's next use; 0 if none is visible.
    suffixes: SecondaryMap<Value, u32>,
    /// The earlier suffixes of the visible names, innermost last.
    shadowed: Vec<(Value, u32)>,
    next_number: u32,
    next_position: u32,
}

#[derive(Clone, Default)]
struct Label {
    /// Its spelling, in [`Names::text`].
    text: Range<u32>,
    position: u32,
}

impl<'f> Names<'f> {
    /// Names the sizes and the parameters.
    pub fn new(func: &'f Func) -> Self {
        let (mut firsts, mut namesakes) = (NameTable::default(), FxHashMap::default());
        firsts.reserve(func.body.stmts.len(), &func.values);
        let mut reserve = |value: Value| {
            if func.values[value].name.is_some() {
                namesakes.extend(firsts.insert(value, &func.values).map(|first| (value, first)));
            }
        };
        func.params.iter().copied().for_each(&mut reserve);
        func.body.stmts.iter().for_each(|stmt| stmt.definitions(&mut reserve));
        let mut names = Self {
            func,
            text: String::new(),
            labels: SecondaryMap::with_capacity(func.values.count()),
            firsts,
            namesakes,
            suffixes: SecondaryMap::with_capacity(func.values.count()),
            shadowed: Vec::new(),
            next_number: 0,
            next_position: 0,
        };
        names.declare_sizes();
        func.params.iter().for_each(|&param| names.declare(param));
        names
    }

    /// Sizes are ordered by the axes that bind them, which reading the text back does not change.
    fn declare_sizes(&mut self) {
        let (bindings, mut sizes) = (self.func.size_bindings(), self.func.sizes.clone());
        let binding = |size: &Value| bindings.iter().find(|binding| binding.size == *size);
        sizes.sort_by_cached_key(|size| binding(size).map(|binding| (binding.param, binding.axis)));
        let mut taken = FxHashSet::default();
        for size in sizes {
            let mut name = self.func.values[size].name.as_deref().unwrap_or("N").to_owned();
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            self.label(size, |out| match is_bare_name(&name) {
                true => out.push_str(&name),
                false => write_quoted(out, &name),
            });
        }
    }

    /// Names a value, and makes it visible. A value that has been given a number keeps it.
    pub fn declare(&mut self, value: Value) {
        let Some(name) = self.func.values[value].name.as_deref() else {
            if self.labels[value].text.is_empty() {
                let number = self.unused(self.next_number, |number| number.to_string());
                self.next_number = number + 1;
                self.label(value, |out| put!(out, "%{number}"));
            }
            return;
        };
        let first = self.namesakes.get(&value).copied().unwrap_or(value);
        let previous = std::mem::replace(&mut self.suffixes[first], 1);
        self.shadowed.push((first, previous));
        if previous == 0 {
            return self.label(value, |out| write_name(out, "%", name));
        }
        let suffixed = |suffix| format!("{name}_{suffix}");
        let suffix = self.unused(previous, suffixed);
        self.suffixes[first] = suffix + 1;
        self.label(value, |out| write_name(out, "%", &suffixed(suffix)));
    }

    /// The first number from `first` on whose `spelling` is none of the function's own names.
    fn unused(&self, first: u32, spelling: impl Fn(u32) -> String) -> u32 {
        let is_unused =
            |number: &u32| self.firsts.get(&spelling(*number), &self.func.values).is_none();
        (first..).find(is_unused).expect("a function has fewer names than there are numbers")
    }

    fn label(&mut self, value: Value, write: impl FnOnce(&mut String)) {
        let start = self.text.len() as u32;
        write(&mut self.text);
        self.labels[value] =
            Label { text: start..self.text.len() as u32, position: self.next_position };
        self.next_position += 1;
    }

    /// A mark to [`leave`](Self::leave) to.
    pub fn mark(&self) -> usize {
        self.shadowed.len()
    }

    /// Frees the names declared since `mark`.
    pub fn leave(&mut self, mark: usize) {
        self.shadowed.drain(mark..).rev().for_each(|(first, suffix)| self.suffixes[first] = suffix);
    }
}

impl Spelling for Names<'_> {
    fn write_value(&self, out: &mut String, value: Value) {
        let Range { start, end } = self.labels[value].text;
        match &self.text[start as usize..end as usize] {
            // Only in invalid IR, which is printed to find out what is wrong with it.
            "" => put!(out, "<undefined {value}>"),
            text => out.push_str(text),
        }
    }

    fn is_size(&self, value: Value) -> bool {
        (self.position(value) as usize) < self.func.sizes.len()
    }

    fn position(&self, value: Value) -> u32 {
        self.labels[value].position
    }
}
