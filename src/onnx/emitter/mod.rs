//! Builds the imported function. Each statement goes through the verifier's rules, so whatever is
//! wrong with a model is an error at its node.

mod blocks;
mod checks;
mod constants;
mod queries;
mod sequences;

pub use blocks::Step;

use super::formula::{Formula, Tensor, call, literal};
use super::known::Knowledge;
use super::storage::Storage;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::ops::{self, Attr, Named};
use crate::ir::verify::{Rules, with_own_sizes};
use crate::ir::*;
use crate::prelude;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Emitter {
    pub values: Values,
    /// The statements of the innermost block so far.
    pub stmts: Vec<Stmt>,
    /// The checks among those.
    checked: FxHashSet<(Fault, Expr, Expr)>,
    /// The line of the node that is being translated.
    pub span: Span,
    /// The functions of the prelude that are called.
    pub funcs: Vec<Func>,
    pub knowledge: Knowledge,
    pub weights: HeldWeights,
    /// The name among the weights of each of the model's tensors, by its address.
    weight_names: FxHashMap<usize, Name>,
    storage: Storage,
    sequences: FxHashMap<Operand, Vec<Tensor>>,
}

impl Emitter {
    /// Starts the body of a function that has these `values`. Its weights will be those of `file`.
    pub fn new(values: Values, storage: Storage, file: &str) -> Self {
        Self {
            values,
            stmts: Vec::new(),
            checked: FxHashSet::default(),
            span: Span::default(),
            funcs: Vec::new(),
            knowledge: Knowledge::default(),
            weights: HeldWeights { file: file.into(), ..HeldWeights::default() },
            weight_names: FxHashMap::default(),
            storage,
            sequences: FxHashMap::default(),
        }
    }

    /// Computes a formula that has one result.
    pub fn emit(&mut self, formula: impl Into<Formula>) -> Result<Tensor> {
        Ok(self.emit_all(formula.into())?[0])
    }

    /// Computes each of some formulas.
    pub fn emit_each(&mut self, formulas: Vec<Formula>) -> Result<Vec<Tensor>> {
        formulas.into_iter().map(|formula| self.emit(formula)).collect()
    }

    /// Computes a formula, and gives all its results.
    pub fn emit_all(&mut self, formula: Formula) -> Result<Vec<Tensor>> {
        let result = match formula {
            Formula::Done(tensor) => tensor,
            Formula::Number(number) => literal(Elem::F64, number),
            Formula::Size(size) => Tensor(self.build(|b| b.index(&size))),
            Formula::Map(op, args) => match (op, self.operands(args)?) {
                (ScalarOp::Cast(to), args) if self.values.elem(args[0]) == to => Tensor(args[0]),
                (_, args) => return self.statement(Op::Map(op, args), None),
            },
            Formula::Named(name, args, attrs) => return self.named(name, args, attrs),
            Formula::Load(base, indices) if indices.is_empty() && self.rank(base) == 0 => base,
            Formula::Load(base, indices) => {
                let access = self.access(base, indices)?;
                return self.statement(Op::Load(access), None);
            }
            Formula::If(parts) => {
                let [condition, then, otherwise] = *parts;
                let condition = self.emit(condition)?;
                let branches = [then, otherwise];
                return self.branch(condition, |g, side| g.emit_all(branches[side].clone()));
            }
            Formula::Call(name, args) => return self.call(name, args),
        };
        Ok(vec![result])
    }

    /// Computes operands. A number takes the type of the last one that is no number.
    fn operands(&mut self, args: Vec<Formula>) -> Result<Operands> {
        let is_number: Vec<_> = args.iter().map(|arg| matches!(arg, Formula::Number(_))).collect();
        let args = self.emit_each(args)?;
        let typed = args.iter().zip(&is_number).rfind(|(_, is_number)| !**is_number);
        let elem = typed.map_or(Elem::F64, |(&arg, _)| self.elem(arg));
        let operand = |(Tensor(arg), is_number)| match arg {
            Operand::Literal(number) if is_number => number.cast(elem).into(),
            _ => arg,
        };
        Ok(args.into_iter().zip(is_number).map(operand).collect())
    }

    fn named(
        &mut self,
        name: &str,
        args: Vec<Formula>,
        mut attrs: Vec<(&'static str, Attr)>,
    ) -> Result<Vec<Tensor>> {
        let def = ops::lookup(name).expect("a translation uses ops that exist");
        let args = self.operands(args)?;
        let shape = args.first().map(|&x| self.values.shape(x));
        if let [("shape", wanted)] = &attrs[..]
            && shape == Some(wanted.exprs())
        {
            return Ok(vec![Tensor(args[0])]);
        }
        attrs.sort_by_key(|(name, _)| def.attrs.iter().position(|attr| attr.0 == *name));
        self.statement(Op::Named(Box::new(Named { def, args, attrs })), None)
    }

    fn access(&mut self, base: Tensor, indices: Vec<Formula>) -> Result<Access> {
        let indices = indices.into_iter().map(|index| self.index(index)).collect::<Result<_>>()?;
        let base = base.0.as_value().ok_or_else(|| Diagnostic::error("cannot index a scalar"))?;
        Ok(Access { base, indices, in_bounds: false, mask: None, streams: false })
    }

    /// Computes a scalar at run time, for use in an expression.
    pub fn index(&mut self, formula: impl Into<Formula>) -> Result<Expr> {
        match formula.into() {
            Formula::Size(size) => Ok(size),
            other => {
                let index = self.emit(Formula::Map(ScalarOp::Cast(Elem::I64), vec![other]))?;
                Ok(index.0.to_expr())
            }
        }
    }

    fn call(&mut self, name: &'static str, args: Vec<Formula>) -> Result<Vec<Tensor>> {
        let args = self.operands(args)?;
        let first = Tensor(args[0]);
        let position = self.link(name, self.elem(first))?;
        let callee = &self.funcs[position];
        if callee.values.shape(callee.params[0]).is_empty() && self.rank(first) > 0 {
            let others = args[1..].iter().map(|&arg| Formula::Done(Tensor(arg)));
            let each = self.stage(&self.shape(first), |_, at| {
                Ok(call(name, [first.at(at)].into_iter().chain(others)))
            })?;
            return self.emit_all(each);
        }
        let call = Call { callee: callee.name.clone(), args, scope: WeightName::default() };
        self.statement(Op::Call(Box::new(call)), None)
    }

    /// Adds a function of the prelude to the module, if it is new, and gives its position.
    fn link(&mut self, name: &str, elem: Elem) -> Result<usize> {
        let name = format!("{name}_{elem}");
        let find = |funcs: &[Func]| funcs.iter().position(|func| *func.name == name);
        if find(&self.funcs).is_none() {
            for mut func in prelude::rare_op(&name, elem) {
                if self.funcs.iter().all(|linked| linked.name != func.name) {
                    func.move_to(self.span);
                    self.funcs.push(func);
                }
            }
        }
        find(&self.funcs)
            .ok_or_else(|| Diagnostic::error(format!("this op is not supported on `{elem}`")))
    }

    /// Appends an op, and gives its results, or constants in their place. A constant or a buffer
    /// has a `declared` type.
    fn statement(&mut self, op: Op, declared: Option<&Type>) -> Result<Vec<Tensor>> {
        let mut used = Vec::new();
        op.direct_uses(|value| used.push(Tensor(value.into())));
        self.refuse_sequences(&used)?;
        let types =
            Rules::new(&self.funcs).result_types(&op, declared, &mut self.values, self.span)?;
        let result = |ty| {
            let result = self.values.add(Type::INDEX, None, self.span);
            self.values[result].ty = with_own_sizes(ty, result);
            result
        };
        let stmt = Stmt { results: types.into_iter().map(result).collect(), op, span: self.span };
        self.check_unified_sizes(&stmt);
        self.knowledge.learn(&stmt, &mut self.values);
        let results = stmt.results.clone();
        self.stmts.push(stmt);
        results.into_iter().map(|result| self.folded(result)).collect()
    }

    /// Appends statements that need no checking.
    fn build<T>(&mut self, build: impl FnOnce(&mut Builder) -> T) -> T {
        let mut builder = Builder::new(&mut self.values, self.span);
        let built = build(&mut builder);
        self.stmts.append(&mut builder.stmts);
        built
    }

    /// Names a value after an ONNX name, in a form that needs no quotes, unless it has a name.
    pub fn name(&mut self, tensor: Tensor, name: &str) {
        let Some(value) = tensor.0.as_value() else { return };
        let name = name.trim_end_matches("_output_0");
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        if self.values[value].name.is_none() && name.contains(char::is_alphabetic) {
            self.values[value].name = Some(name.into());
        }
    }
}
