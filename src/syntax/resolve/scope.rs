//! The names that are visible, and the errors for those that are not.

use super::{Context, Failure, Resolved, Resolver, Within};
use crate::diag::{Diagnostic, Span};
use crate::ir::{Type, Value};
use crate::syntax::ast::Word;
use crate::syntax::lexer::{Token, tokens};
use crate::syntax::reader::unquote;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;

/// A suggestion compares names, so a flood of errors in a long function would take quadratic time.
const MOST_SUGGESTIONS: usize = 100;

/// A name and its value, or `None` if the name is poisoned.
pub type Binding<'a> = (&'a str, Option<Value>);

/// The names of one function.
#[derive(Default)]
pub struct Scope<'a> {
    visible: FxHashMap<&'a str, Option<Value>>,
    /// The keys of `visible`, innermost last.
    stack: Vec<&'a str>,
    /// Names that text with a syntax error may have bound, or that were reported as unknown.
    excused: FxHashSet<&'a str>,
    pub sizes: Vec<(&'a str, Value)>,
}

impl<'a> Scope<'a> {
    /// A mark to [`leave`](Self::leave) to.
    pub fn mark(&self) -> usize {
        self.stack.len()
    }

    /// Hides the names bound since `mark`, and gives them.
    pub fn leave(&mut self, mark: usize) -> Vec<Binding<'a>> {
        let names = self.stack.drain(mark..);
        names.map(|name| (name, self.visible.remove(name).flatten())).collect()
    }

    /// Hides the names bound since `mark` for good. Where they are most of all names, as at the end
    /// of a long function, it is quicker to keep the others.
    pub fn discard(&mut self, mark: usize) {
        if self.stack.len() < 2 * mark {
            self.leave(mark);
            return;
        }
        self.stack.truncate(mark);
        self.visible = self.stack.iter().map(|&name| (name, self.visible[name])).collect();
    }

    /// Makes room for so many more names.
    pub fn reserve(&mut self, count: usize) {
        self.visible.reserve(count);
    }

    /// Makes a name visible. If it is already, gives what it stands for, and poisons it.
    pub fn bind(&mut self, (name, value): Binding<'a>) -> Option<Value> {
        match self.visible.entry(name) {
            Entry::Occupied(mut entry) => return entry.insert(None),
            Entry::Vacant(entry) => entry.insert(value),
        };
        self.stack.push(name);
        None
    }
}

impl<'a> Context<'a> {
    /// The names of values (`%`) or functions (`@`) in some text.
    pub(super) fn names_in(&self, span: Span, sigil: Token) -> Vec<&'a str> {
        let inside =
            tokens(self.text, span.start as usize).take_while(|token| token.1.start < span.end);
        let names = inside.filter(|token| token.0 == sigil);
        names.map(|(_, name)| unquote(&self.text[name.range()][1..], self.arena)).collect()
    }
}

impl<'a> Resolver<'a, '_> {
    /// Gives `value` the name `word`, or with `None` poisons the name.
    pub(super) fn declare(&mut self, word: Word<'a>, value: Option<Value>) {
        if let Some(value) = value {
            let data = &mut self.b.values[value];
            (data.name, data.span) = (Some(word.text.into()), word.span);
        }
        let Some(first) = self.scope.bind((word.text, value)) else { return };
        let (name, first) = (self.b.values.show_operand(first), &self.b.values[first]);
        let help = match (first.ty.is_buffer(), first.ty.rank()) {
            (true, rank) => {
                format!("help: to store, write `{name}[{}] = …`", vec![":"; rank].join(", "))
            }
            (false, _) => {
                "a name is never reassigned or shadowed; what changes needs an `alloc`".into()
            }
        };
        let error = Diagnostic::error(format!("`{name}` is already defined")).at(word.span);
        self.errors.push(error.label(first.span, "it is first defined here").note(help));
    }

    /// Makes a value for a block to see.
    pub(super) fn declare_new(&mut self, word: Word<'a>, ty: Type) -> Value {
        let value = self.b.value(ty, None);
        self.declare(word, Some(value));
        value
    }

    /// Stops the names in some skipped text from being reported as unknown.
    pub(super) fn excuse(&mut self, span: Span) {
        self.scope.excused.extend(self.context.names_in(span, Token::Value));
    }

    /// The value that `%name` stands for.
    pub(super) fn value(&mut self, name: &'a str, span: Span) -> Resolved<Value> {
        if let Some(value) = self.scope.visible.get(name) {
            return value.ok_or(Failure::Reported);
        }
        if !self.scope.excused.insert(name) {
            return Err(Failure::Reported);
        }
        let error = Diagnostic::error(format!("unknown value `%{name}`")).at(span);
        if self.errors.len() > MOST_SUGGESTIONS {
            return Err(error.into());
        }
        let values = &*self.b.values;
        let mut made = (0..values.count() as u32).rev().map(|id| &values[Value::from_u32(id)]);
        let error = match made.find(|data| data.name.as_deref() == Some(name)) {
            Some(_) if self.scope.sizes.iter().any(|size| size.0 == name) => {
                error.note(format!("help: a size has no `%`: write `{name}`"))
            }
            Some(hidden) => error.label(hidden.span, "this one is visible only in its own block"),
            None => {
                let known = self.scope.stack.iter().map(|known| format!("%{known}"));
                error.suggest(&format!("%{name}"), known)
            }
        };
        Err(error.into())
    }

    /// The size that a bare `name` stands for. A parameter's type declares one that is new.
    pub(super) fn size(&mut self, name: &'a str, span: Span) -> Resolved<Value> {
        if let Some(&(_, size)) = self.scope.sizes.iter().find(|size| size.0 == name) {
            return Ok(size);
        }
        if let Within::Parameters = self.within {
            let size = self.b.values.add(Type::INDEX, Some(name.into()), span);
            self.scope.sizes.push((name, size));
            return Ok(size);
        }
        let error = Diagnostic::error(format!("unknown size `{name}`")).at(span);
        let error = match self.scope.visible.contains_key(name) {
            true => error.note(format!("help: a value has a `%`: write `%{name}`")),
            false => error
                .suggest(name, self.scope.sizes.iter().map(|size| size.0))
                .note("a size gets its value from an axis of a parameter"),
        };
        Err(error.into())
    }
}
