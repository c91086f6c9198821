//! Signatures: parameters, the sizes that their axes bind, and result types.

use super::scope::Scope;
use super::{Context, Resolved, Resolver, Within, fail};
use crate::diag::Diagnostic;
use crate::ir::verify::{self, Rules};
use crate::ir::{Builder, Elem, Func, ResultType, Type, Value};
use crate::syntax::ast;

impl<'a> Context<'a> {
    /// A function with no body yet, and the names that its body sees; or `None` after errors.
    pub(super) fn signature(
        &self,
        written: &ast::Func<'a>,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<(Func, Scope<'a>)> {
        let ast::Word { text: name, span } = written.name;
        let mut func = Func { name: name.into(), span, ..Func::default() };
        let (rules, errors_before) = (&Rules::new(&[]), errors.len());
        let (b, scope) = (Builder::new(&mut func.values, span), Scope::new(self.notes_mentions));
        let within = Within::Parameters;
        let mut resolver = Resolver { context: self, rules, b, scope, within, depth: 0, errors };
        func.params = resolver.params(written.params);
        let Resolver { scope, .. } = resolver;
        if errors.len() > errors_before {
            return None;
        }

        func.sizes = scope.sizes.iter().map(|size| size.1).collect();
        for binding in func.size_bindings() {
            func.values[binding.size].least = Some(binding.offset.wrapping_neg());
        }

        let (b, within) = (Builder::new(&mut func.values, span), Within::Results);
        let mut resolver = Resolver { context: self, rules, b, scope, within, depth: 0, errors };
        for ty in written.results {
            let result = resolver.result_type(ty);
            func.results.extend(resolver.report(result));
        }
        let Resolver { scope, .. } = resolver;
        errors.extend(verify::check_signature(&func).err());
        (errors.len() == errors_before).then_some((func, scope))
    }
}

impl<'a> Resolver<'a, '_> {
    fn params(&mut self, params: &[ast::Param<'a>]) -> Vec<Value> {
        // Any type may mention any scalar parameter, so all are declared before a size is read.
        let declare = |param: &ast::Param<'a>| {
            let elem = Elem::from_name(param.ty.name.text).unwrap_or(Elem::I64);
            let ty = match param.ty {
                ast::Type { is_buffer: false, sizes: [], .. } => Type::scalar(elem),
                _ => Type::buffer(elem, []),
            };
            self.declare_new(param.name, ty)
        };
        let values: Vec<_> = params.iter().map(declare).collect();
        for (param, &value) in params.iter().zip(&values) {
            let ty = self.declared(param.ty).and_then(|declared| declared.exact("a parameter"));
            if let Some(ty) = self.report(ty) {
                self.b.values[value].ty = ty;
            }
        }
        values
    }

    fn result_type(&mut self, ty: &'a ast::Type<'a>) -> Resolved<ResultType> {
        let declared = self.declared(ty)?;
        if declared.is_buffer || declared.lanes.is_some() {
            return fail(ty.span, "a result is a tensor or a scalar, never `mut` or a vector");
        }
        Ok(ResultType { elem: declared.elem, shape: declared.sizes })
    }
}
