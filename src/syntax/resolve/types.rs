//! Written types, and the check of a binding against one.

use super::{Resolved, Resolver, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::verify;
use crate::ir::{Elem, Expr, Shape, Type, Value};
use crate::syntax::ast::{self, Word};

/// A type as the user gave it, in which a size may be `?`.
pub struct Declared {
    pub elem: Elem,
    pub lanes: Option<u16>,
    pub is_buffer: bool,
    pub sizes: Vec<Option<Expr>>,
    pub span: Span,
}

impl Declared {
    /// The type, for a `subject` that needs all its sizes.
    pub fn exact(&self, subject: &str) -> Resolved<Type> {
        let Some(shape) = self.sizes.iter().cloned().collect::<Option<Shape>>() else {
            return fail(self.span, format!("the type of {subject} cannot have a `?`"));
        };
        Ok(match self.lanes {
            Some(_) => Type::register(self.elem, self.lanes),
            None if self.is_buffer => Type::buffer(self.elem, shape),
            None => Type::tensor(self.elem, shape),
        })
    }
}

impl<'a> Resolver<'a, '_> {
    /// Resolves a written type.
    pub(super) fn declared(&mut self, ty: &ast::Type<'a>) -> Resolved<Declared> {
        let (elem, lanes) = type_name(ty.name)?;
        if lanes.is_some() && (ty.is_buffer || !ty.sizes.is_empty()) {
            return fail(ty.span, "the elements of a tensor or a buffer cannot be vectors");
        }
        let mut size = |node: &'a ast::Node<'a>| {
            let size = self.index(node)?;
            verify::check_size(&size, self.b.values).map_err(|error| error.at(node.span))?;
            Ok(size)
        };
        let sizes = ty.sizes.iter().map(|node| node.map(&mut size).transpose());
        let sizes = sizes.collect::<Resolved<_>>()?;
        Ok(Declared { elem, lanes, is_buffer: ty.is_buffer, sizes, span: ty.span })
    }

    /// Checks that a value, computed at `span`, has the type `declared`; at run time if need be.
    pub(super) fn check_declared(
        &mut self,
        value: Value,
        declared: &Declared,
        span: Span,
    ) -> Resolved<()> {
        let ty = self.b.values.ty(value);
        let axes = ty.shape().iter().zip(&declared.sizes);
        let given = axes.filter_map(|(size, given)| Some((size, given.as_ref()?)));
        let differs = |(size, given)| self.b.values.same_extent(size, given) == Some(false);
        if (ty.elem, ty.lanes(), ty.is_buffer(), ty.rank())
            != (declared.elem, declared.lanes, declared.is_buffer, declared.sizes.len())
            || given.clone().any(differs)
        {
            let (found, written) =
                (self.b.values.show_type(&ty), &self.context.text[declared.span.range()]);
            let message =
                format!("type mismatch: this is `{found}`, but is declared as `{written}`");
            let error =
                Diagnostic::error(message).at(span).label(span, format!("this is `{found}`"));
            return Err(error.label(declared.span, "the declared type").into());
        }
        self.b.span = declared.span;
        given.for_each(|(size, given)| self.b.check_same_extent(size, given));
        // Of two spellings of one extent the written one stays, so that it prints as it was read.
        let mut written = declared.sizes.iter();
        self.b.values[value].ty = ty.map_sizes(|size| match written.next() {
            Some(Some(given)) if self.b.values.same_extent(size, given) == Some(true) => {
                given.clone()
            }
            _ => size.clone(),
        });
        Ok(())
    }
}

/// The element type and the lanes that a name such as `f32` or `f32x8` stands for.
fn type_name(name: Word) -> Resolved<(Elem, Option<u16>)> {
    let (elem, lanes) = name.text.split_once('x').map_or((name.text, None), |(a, b)| (a, Some(b)));
    match (Elem::from_name(elem), lanes.map(str::parse)) {
        (Some(elem), None) => Ok((elem, None)),
        (Some(elem), Some(Ok(lanes @ 1..))) => Ok((elem, Some(lanes))),
        _ => {
            let names = Elem::ALL.map(Elem::name);
            // What other languages call the same types is no near spelling of ours.
            let ours = name.text.replace("bfloat", "bf").replace("float", "f").replace("uint", "u");
            Err(Diagnostic::error(format!("unknown type `{}`", name.text))
                .at(name.span)
                .suggest(&ours.replace("int", "i"), names)
                .note(format!("the element types are `{}`", names.join(" ")))
                .into())
        }
    }
}
