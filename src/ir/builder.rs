//! Builds statements. It trusts its caller: the front end and the verifier check types.

use super::*;
use crate::diag::Span;

/// Appends statements to a block under construction, each with the current span.
pub struct Builder<'f> {
    /// The function's values.
    pub values: &'f mut Values,
    /// The statements so far.
    pub stmts: Vec<Stmt>,
    /// The span that new statements and values get.
    pub span: Span,
}

impl<'f> Builder<'f> {
    /// Starts an empty block.
    pub fn new(values: &'f mut Values, span: Span) -> Self {
        Self { values, stmts: Vec::new(), span }
    }

    /// Makes a value for something else to define.
    pub fn value(&mut self, ty: Type, name: Option<Name>) -> Value {
        self.values.add(ty, name, self.span)
    }

    /// Makes an axis with a new variable.
    pub fn axis(&mut self, name: &str, start: impl Into<Expr>, end: impl Into<Expr>) -> Axis {
        Axis {
            var: self.value(Type::INDEX, Some(name.into())),
            start: start.into(),
            end: end.into(),
        }
    }

    /// Makes the axes of the tiles of `size` that cover an axis `i`, and of the positions in one.
    /// They start at 0, and are named `i_` and a suffix.
    pub fn split_axis(&mut self, axis: &Axis, size: i64, suffixes: [&str; 2]) -> (Axis, Axis) {
        let name = self.values[axis.var].name.clone().unwrap_or("i".into());
        let tiles = self.axis(&format!("{name}_{}", suffixes[0]), 0, axis.size().ceil_div(size));
        let left = match axis.size().as_constant() {
            Some(whole) if whole % size == 0 => size.into(),
            Some(whole) if whole < size => whole.into(),
            _ => (axis.size() - Expr::from(tiles.var) * size).at_most(size),
        };
        (tiles, self.axis(&format!("{name}_{}", suffixes[1]), 0, left))
    }

    /// Appends an op that defines `results`.
    pub fn define(&mut self, results: &[Value], op: Op) {
        self.stmts.push(Stmt { results: results.into(), op, span: self.span });
    }

    /// Appends an op with no result.
    pub fn effect(&mut self, op: Op) {
        self.define(&[], op);
    }

    /// Appends an op with one result.
    pub fn emit(&mut self, op: Op, ty: Type) -> Value {
        let result = self.value(ty, None);
        self.define(&[result], op);
        result
    }

    /// Appends an op with a result for each operand in `like`, of the same type.
    pub fn emit_like(&mut self, op: Op, like: &[Operand]) -> Operands {
        let results: Vec<_> = like.iter().map(|&x| self.value(self.values.ty(x), None)).collect();
        self.define(&results, op);
        results.into_iter().map(Operand::from).collect()
    }

    /// Builds a nested block, which yields what `build` gives.
    pub fn block<Y>(&mut self, build: impl FnOnce(&mut Self) -> Y) -> Block
    where
        Y: IntoIterator<Item = Operand>,
    {
        let (outer, span) = (std::mem::take(&mut self.stmts), self.span);
        let operands = build(self).into_iter().collect();
        self.span = span;
        let stmts = std::mem::replace(&mut self.stmts, outer);
        Block { stmts, exit: Exit { returns: false, operands, span } }
    }

    /// Builds a nested block that yields nothing.
    pub fn effects(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        self.block(|b| {
            build(b);
            []
        })
    }

    /// Appends the statements of a block that does not return, and gives what it yields.
    pub fn splice(&mut self, block: Block) -> Operands {
        self.stmts.extend(block.stmts);
        block.exit.operands
    }

    /// Appends a copy of a block of this function under `subst`, and gives what it yields.
    pub fn splice_copy(&mut self, block: &Block, subst: &mut Subst) -> Operands {
        let mut copy = block.clone();
        subst.renew_block(&mut copy, None, self.values);
        self.splice(copy)
    }

    /// Applies an op to scalars and vectors. Literals fold, unless that would fail.
    pub fn map(&mut self, op: ScalarOp, args: &[Operand]) -> Operand {
        let literals: Option<Vec<_>> = args.iter().map(|arg| arg.as_literal()).collect();
        if let Some(Ok(folded)) = literals.map(|literals| op.eval(&literals)) {
            return folded.into();
        }
        let elem = op.result_elem(self.values.elem(args[args.len() - 1]));
        let lanes = args.iter().find_map(|&arg| self.values.ty(arg).lanes());
        self.emit(Op::Map(op, args.into()), Type::register(elem, lanes)).into()
    }

    /// Casts a scalar or a vector, unless it has that type.
    pub fn cast(&mut self, arg: Operand, to: Elem) -> Operand {
        if self.values.elem(arg) == to { arg } else { self.map(ScalarOp::Cast(to), &[arg]) }
    }

    /// Makes a scalar a vector of `lanes`, and leaves a vector as it is.
    pub fn splat(&mut self, arg: Operand, lanes: u16) -> Operand {
        match self.values.ty(arg) {
            ty if ty.lanes().is_some() => arg,
            ty => self.emit(Op::Splat(arg, lanes), Type::register(ty.elem, Some(lanes))).into(),
        }
    }

    /// Computes an expression, for use as an operand.
    pub fn index(&mut self, expr: &Expr) -> Operand {
        let mut sum = None;
        for term in expr.terms() {
            let mut factors: Vec<_> = term.factors.iter().map(|atom| self.atom(atom)).collect();
            factors.extend((term.coefficient != 1).then_some(Operand::from(term.coefficient)));
            let product = factors.into_iter().reduce(|a, b| self.map(ScalarOp::Mul, &[a, b]));
            sum = sum.into_iter().chain(product).reduce(|a, b| self.map(ScalarOp::Add, &[a, b]));
        }
        match (sum, expr.constant_term()) {
            (None, constant) => constant.into(),
            (Some(sum), 0) => sum,
            (Some(sum), constant) => self.map(ScalarOp::Add, &[sum, constant.into()]),
        }
    }

    fn atom(&mut self, atom: &Atom) -> Operand {
        match atom {
            Atom::Value(value) => (*value).into(),
            Atom::Dim(value, axis) => self.emit(Op::Dim(*value, *axis), Type::INDEX).into(),
            Atom::Lanes(lanes) => Operand::Lanes(*lanes),
            Atom::Apply(function, args) => {
                let args = [self.index(&args[0]), self.index(&args[1])];
                self.map(function.op(), &args)
            }
        }
    }

    /// Compares two expressions.
    pub fn compare(&mut self, op: ScalarOp, a: &Expr, b: &Expr) -> Operand {
        let args = [self.index(a), self.index(b)];
        self.map(op, &args)
    }

    /// Makes `subst` replace every use of `value` by `expr`, which this computes for the operands.
    pub fn bind_index(&mut self, subst: &mut Subst, value: Value, expr: Expr) {
        subst.bind(value, self.index(&expr));
        subst.bind_expr(value, expr);
    }

    /// Replaces `var` by `index` in the bounds of some axes, and in the body that they are around.
    pub fn substitute<'a>(
        &mut self,
        axes: impl IntoIterator<Item = &'a mut Axis>,
        body: &mut Block,
        var: Value,
        index: Expr,
    ) {
        for axis in axes {
            (axis.start, axis.end) =
                (axis.start.replace(var, &index), axis.end.replace(var, &index));
        }
        let mut subst = Subst::default();
        let is_var = |operand: &Operand| *operand == var.into();
        let is_operand = body.exit.operands.iter().any(is_var)
            || body.any(&mut |stmt| {
                let mut found = false;
                stmt.op.parts(|part| match part {
                    Part::Operand(operand) => found |= is_var(operand),
                    Part::Block(block) => found |= block.exit.operands.iter().any(is_var),
                    _ => {}
                });
                found
            });
        let computation = self.effects(|b| match is_operand {
            true => b.bind_index(&mut subst, var, index),
            false => subst.bind_expr(var, index),
        });
        // Types are not part of a block, so a clone shares them with the block that it was made of.
        let is_sized_by_var = |&it: &Value| self.values.shape(it).iter().any(|size| size.uses(var));
        if body.any(&mut |stmt| stmt.results.iter().any(is_sized_by_var)) {
            subst.renew_block(body, None, self.values);
        } else {
            subst.apply_to_block(body, self.values);
        }
        body.stmts.splice(..0, computation.stmts);
    }

    /// Loads through an access.
    pub fn load_access(&mut self, access: Access) -> Operand {
        let lanes = access.indices.iter().find_map(|index| self.values.lanes_of(index));
        let ty = Type::register(self.values.elem(access.base), lanes);
        self.emit(Op::Load(access), ty).into()
    }

    /// Loads an element that is known to be in bounds. A scalar is its own only element.
    pub fn load(&mut self, base: impl Into<Operand>, indices: Vec<Expr>) -> Operand {
        match base.into() {
            Operand::Value(base) if self.values[base].ty.in_memory() => self.load_access(Access {
                base,
                indices,
                in_bounds: true,
                mask: None,
                streams: false,
            }),
            scalar => scalar,
        }
    }

    /// Stores an element that is known to be in bounds.
    pub fn store(&mut self, base: Value, indices: Vec<Expr>, value: Operand) {
        self.effect(Op::Store(
            Access { base, indices, in_bounds: true, mask: None, streams: false },
            value,
        ));
    }

    /// Allocates a buffer.
    pub fn alloc(&mut self, elem: Elem, shape: impl Into<Shape>, zeroed: bool) -> Value {
        let shape: Shape = shape.into();
        self.emit(Op::Alloc(Alloc::new(shape.clone(), zeroed)), Type::buffer(elem, shape))
    }

    /// The same tensor, with a value in its type for each size of [many atoms](Type::MOST_SIZE_ATOMS).
    pub fn shorten_sizes(&mut self, tensor: Operand) -> Operand {
        let old = self.values.ty(tensor);
        let new = old.map_sizes(|size| match size.has_more_atoms(Type::MOST_SIZE_ATOMS) {
            true => self.index(size).to_expr(),
            false => size.clone(),
        });
        match (tensor, &new.form) {
            (Operand::Value(base), Form::Tensor(shape)) if new != old => {
                self.emit(Op::View(base, shape.clone()), new).into()
            }
            _ => tensor,
        }
    }

    /// Checks `a` and `b` for `fault`, unless they are constants that pass.
    pub fn check(&mut self, fault: Fault, a: Expr, b: Expr) {
        if !a.as_constant().zip(b.as_constant()).is_some_and(|(a, b)| fault.passes(a, b)) {
            self.effect(Op::Check(Check { fault, a, b }));
        }
    }

    /// Checks that two axes have the same extent, unless they always do.
    pub fn check_same_extent(&mut self, a: &Expr, b: &Expr) {
        if self.values.same_extent(a, b) != Some(true) {
            self.check(Fault::SizeMismatch, self.values.extent(a), self.values.extent(b));
        }
    }

    /// Makes the axes `0..size` of a shape, with variables named by the letters of `names` in turn.
    pub fn axes(&mut self, names: &str, shape: &[Expr]) -> Vec<Axis> {
        let names = names.chars().cycle().map(String::from);
        shape.iter().zip(names).map(|(size, name)| self.axis(&name, 0, size)).collect()
    }

    /// Builds a tensor of `shape` from its `element` at given indices. At rank 0 that is a scalar.
    pub fn stage(
        &mut self,
        shape: &[Expr],
        element: impl FnOnce(&mut Self, &[Expr]) -> Operand,
    ) -> Operand {
        if shape.is_empty() {
            return element(self, &[]);
        }
        let nest = self.nest("ijlmnopq", shape, element);
        let ty = Type::tensor(self.values.elem(nest.body.exit.operands[0]), shape);
        self.emit(Op::Stage(nest), ty).into()
    }

    /// Combines the `term` at each index of `shape`. At rank 0 there is one term.
    pub fn reduce(
        &mut self,
        combiner: Combiner,
        shape: &[Expr],
        term: impl FnOnce(&mut Self, &[Expr]) -> Operand,
    ) -> Operand {
        if shape.is_empty() {
            return term(self, &[]);
        }
        // With no terms, the other axes need not be gone through, however long they are.
        let is_empty = shape.iter().any(|size| size.as_constant().is_some_and(|size| size <= 0));
        let shape = if is_empty { &vec![0.into(); shape.len()] } else { shape };
        let nest = self.nest("krstuvwx", shape, term);
        let like = nest.body.exit.operands.clone();
        self.emit_like(Op::Reduce(combiner, nest), &like)[0]
    }

    fn nest(
        &mut self,
        names: &str,
        shape: &[Expr],
        body: impl FnOnce(&mut Self, &[Expr]) -> Operand,
    ) -> Nest {
        let axes = self.axes(names, shape);
        let indices: Vec<Expr> = axes.iter().map(|axis| axis.var.into()).collect();
        Nest { body: self.block(|b| [body(b, &indices)]), axes }
    }

    /// Builds a loop over each axis, outermost first, around what `body` builds.
    pub fn loops(&mut self, axes: &[Axis], mode: Mode, body: impl FnOnce(&mut Self)) {
        let inner = self.effects(body);
        let nest = axes.iter().rev().fold(inner, |inner, axis| {
            self.effects(|b| b.effect(Op::For(Box::new(For::new(axis.clone(), mode, inner)))))
        });
        self.splice(nest);
    }

    /// Builds a serial loop that carries values from `inits` through `body`, and gives the last.
    pub fn fold(
        &mut self,
        axis: Axis,
        inits: &[Operand],
        body: impl FnOnce(&mut Self, &[Operand]) -> Operands,
    ) -> Operands {
        let carry =
            |&init| Carried { param: self.value(self.values.ty(init), Some("acc".into())), init };
        let carried: Vec<_> = inits.iter().map(carry).collect();
        let params: Operands = carried.iter().map(|carried| carried.param.into()).collect();
        let body = self.block(|b| body(b, &params));
        self.emit_like(
            Op::For(Box::new(For { carried, ..For::new(axis, Mode::Serial, body) })),
            inits,
        )
    }

    /// Builds an `if` whose branches yield the same types.
    pub fn branch(&mut self, condition: Operand, then: Block, otherwise: Block) -> Operands {
        let like = then.exit.operands.clone();
        self.emit_like(Op::If(condition, Box::new([then, otherwise])), &like)
    }
}
