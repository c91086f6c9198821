//! The names that are visible, and the errors for those that are not.

use super::{Context, Failure, Resolved, Resolver, Within};
use crate::diag::{Diagnostic, Span};
use crate::ir::{Type, Value, Values};
use crate::syntax::ast::Word;
use crate::syntax::lexer::{Token, tokens};
use crate::syntax::name_table::NameTable;
use crate::syntax::reader::unquote;
use crate::syntax::symbols::{Mention, Mentions};
use rustc_hash::FxHashSet;

/// A suggestion compares names, so a flood of errors in a long function would take quadratic time.
const MOST_SUGGESTIONS: usize = 100;

/// The names of one function.
#[derive(Default)]
pub struct Scope<'a> {
    visible: NameTable,
    /// The values in `visible`, innermost last.
    stack: Vec<Value>,
    /// The values whose names are poisoned.
    poisoned: FxHashSet<Value>,
    /// Names that text with a syntax error may have bound, or that were reported as unknown.
    excused: FxHashSet<&'a str>,
    pub sizes: Vec<(&'a str, Value)>,
    /// The value that each name so far stood for, if an editor wants to know.
    pub mentions: Option<Mentions>,
}

impl Scope<'_> {
    pub fn new(notes_mentions: bool) -> Self {
        Self { mentions: notes_mentions.then(Vec::new), ..Self::default() }
    }

    /// Notes that the name at `span` stands for `value`, and gives that.
    fn note(&mut self, span: Span, value: Value) -> Value {
        if let Some(mentions) = &mut self.mentions {
            mentions.push(Mention { span, value, has_type: !self.poisoned.contains(&value) });
        }
        value
    }

    /// A mark to [`leave`](Self::leave) to.
    pub fn mark(&self) -> usize {
        self.stack.len()
    }

    /// Hides the values bound since `mark`, and gives them.
    pub fn leave(&mut self, mark: usize, values: &Values) -> Vec<Value> {
        let hidden = self.stack.split_off(mark);
        hidden.iter().for_each(|&value| self.visible.remove(value, values));
        hidden
    }

    /// Hides the values bound since `mark` for good. Where they are most of all, as at the end of a
    /// long function, it is quicker to keep the others.
    pub fn discard(&mut self, mark: usize, values: &Values) {
        if self.stack.len() < 2 * mark {
            self.leave(mark, values);
            return;
        }
        self.stack.truncate(mark);
        self.visible = NameTable::default();
        self.stack.iter().for_each(|&value| _ = self.visible.insert(value, values));
    }

    /// Makes room for so many more names.
    pub fn reserve(&mut self, count: usize, values: &Values) {
        self.visible.reserve(count, values);
    }

    /// Makes a value visible. If its name is already, poisons that, and gives what it stood for.
    pub fn bind(&mut self, value: Value, values: &Values) -> Option<Value> {
        let Some(first) = self.visible.insert(value, values) else {
            self.stack.push(value);
            return None;
        };
        self.poisoned.insert(first).then_some(first)
    }
}

impl<'a> Context<'a> {
    /// The names of values (`%`) or functions (`@`) in some text.
    pub(super) fn names_in(&self, span: Span, sigil: Token) -> Vec<&'a str> {
        self.placed_names_in(span, sigil).map(|word| word.text).collect()
    }

    fn placed_names_in(&self, span: Span, sigil: Token) -> impl Iterator<Item = Word<'a>> {
        let inside = tokens(self.text, span.start as usize)
            .take_while(move |token| token.1.start < span.end);
        let names = inside.filter(move |token| token.0 == sigil);
        names.map(|(_, span)| Word {
            text: unquote(&self.text[span.range()][1..], self.arena),
            span,
        })
    }
}

impl<'a> Resolver<'a, '_> {
    /// Gives `value` the name `word`, or with `None` poisons the name.
    pub(super) fn declare(&mut self, word: Word<'a>, value: Option<Value>) {
        let value = value.unwrap_or_else(|| {
            let stand_in = self.b.value(Type::INDEX, None);
            self.scope.poisoned.insert(stand_in);
            stand_in
        });
        let data = &mut self.b.values[value];
        (data.name, data.span) = (Some(word.text.into()), word.span);
        self.scope.note(word.span, value);
        let Some(first) = self.scope.bind(value, self.b.values) else { return };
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

    /// Notes the visible values in some text that failed, where resolution may not have got to them.
    pub(super) fn note_visible(&mut self, span: Span) {
        if self.scope.mentions.is_none() {
            return;
        }
        for word in self.context.placed_names_in(span, Token::Value) {
            if let Some(value) = self.scope.visible.get(word.text, self.b.values) {
                self.scope.note(word.span, value);
            }
        }
    }

    /// The value that `%name` stands for.
    pub(super) fn value(&mut self, name: &'a str, span: Span) -> Resolved<Value> {
        if let Some(value) = self.scope.visible.get(name, self.b.values) {
            self.scope.note(span, value);
            let is_poisoned = self.scope.poisoned.contains(&value);
            return if is_poisoned { Err(Failure::Reported) } else { Ok(value) };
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
                let known = self.scope.stack.iter().map(|&known| values.show_operand(known));
                error.suggest(&format!("%{name}"), known)
            }
        };
        Err(error.into())
    }

    /// The size that a bare `name` stands for. A parameter's type declares one that is new.
    pub(super) fn size(&mut self, name: &'a str, span: Span) -> Resolved<Value> {
        if let Some(&(_, size)) = self.scope.sizes.iter().find(|size| size.0 == name) {
            return Ok(self.scope.note(span, size));
        }
        if let Within::Parameters = self.within {
            let size = self.b.values.add(Type::INDEX, Some(name.into()), span);
            self.scope.sizes.push((name, size));
            return Ok(self.scope.note(span, size));
        }
        let error = Diagnostic::error(format!("unknown size `{name}`")).at(span);
        let error = match self.scope.visible.get(name, self.b.values).is_some() {
            true => error.note(format!("help: a value has a `%`: write `%{name}`")),
            false => error
                .suggest(name, self.scope.sizes.iter().map(|size| size.0))
                .note("a size gets its value from an axis of a parameter"),
        };
        Err(error.into())
    }
}
