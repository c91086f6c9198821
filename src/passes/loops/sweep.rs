//! Takes a loop pass's step at each loop. Where the user named the loop a refusal is an error, and
//! elsewhere it is a remark.

use crate::diag::{Diagnostic, Result, Span};
use crate::ir::*;
use crate::passes::{Context, Options};
use crate::transform::{
    Accumulation, Reordering, Rewriter, Rule, accumulate, lower_stages, pin_local_size_checks,
    rewrite,
};
use std::collections::BTreeSet;

/// No rewrite makes more statements than this out of one loop, even when told to.
pub const MOST_STATEMENTS: usize = 1 << 16;

/// The greatest factor or size that an option may give, so that products of them do not overflow.
const GREATEST_OPTION: i64 = 1 << 20;

/// What a step did, having appended what replaces the loop; or nothing, if it had nothing to do;
/// or why it is illegal. In those two cases what it appended is dropped.
pub type Outcome = Result<Option<String>>;

/// What a pass does at one loop.
#[derive(Clone, Copy)]
pub struct Step {
    /// What it does, to follow "cannot".
    pub verb: &'static str,
    /// Why it did nothing at any of the loops that were named.
    pub idle: &'static str,
    /// Whether it comes before the steps at inner loops. Then it must end in a loop, and must not
    /// replace values.
    pub is_top_down: bool,
    pub run: fn(&mut Rewriter, &Stmt, &For, &Request) -> Outcome,
}

/// What options ask for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The names of loops, without their `%`.
    pub loops: Vec<String>,
    pub factor: Option<i64>,
    pub sizes: Vec<i64>,
    /// How many iterations to peel, from the start and from the end.
    pub ends: [Option<i64>; 2],
    /// Whether floating-point sums must keep their order.
    pub strict: bool,
}

impl Request {
    /// Reads the options that loop passes share.
    pub fn parse(options: &Options, cx: &Context) -> Result<Self> {
        let names = [options.list::<String>("loop")?, options.list("loops")?].concat();
        let loops: Vec<String> = names.iter().map(|it| it.trim_start_matches('%').into()).collect();
        if loops.iter().collect::<BTreeSet<_>>().len() < loops.len() {
            return Err(options.error("loops", "names a loop twice"));
        }
        for key in ["factor", "sizes", "first", "last"] {
            if options.list::<i64>(key)?.iter().any(|it| !(1..=GREATEST_OPTION).contains(it)) {
                return Err(options.error(key, &format!("must be from 1 to {GREATEST_OPTION}")));
            }
        }
        let (factor, sizes) = (options.get("factor")?, options.list("sizes")?);
        if sizes.len() > 1 && sizes.len() != loops.len() {
            return Err(options.error("sizes", "must have one size, or one for each of `loops`"));
        }
        let ends = [options.get("first")?, options.get("last")?];
        Ok(Self { loops, factor, sizes, ends, strict: cx.strict })
    }

    /// As [`parse`](Self::parse), for a pass that has to be told which loops.
    pub fn parse_named(options: &Options, cx: &Context) -> Result<Self> {
        let request = Self::parse(options, cx)?;
        match request.is_directed() {
            true => Ok(request),
            false => Err(options.error("loop", "is needed with the other options")),
        }
    }

    /// Whether the user named loops.
    pub fn is_directed(&self) -> bool {
        !self.loops.is_empty()
    }

    /// The place of a variable's name among those of the loops.
    pub fn position(&self, var: Value, values: &Values) -> Option<usize> {
        self.loops.iter().position(|name| values[var].name.as_deref() == Some(name))
    }

    /// For each loop of the nest at `stmt`, down to the last one named, its place among the names.
    /// There are none unless all the names are in `stmt`.
    pub fn levels(&self, stmt: &Stmt, values: &Values) -> Result<Vec<Option<usize>>> {
        let mut inside = vec![None; self.loops.len()];
        stmt.walk(&mut |inner| {
            if let Op::For(each) = &inner.op
                && let Some(position) = self.position(each.axis.var, values)
            {
                inside[position].get_or_insert(inner);
            }
        });
        let Some(inside) = inside.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(vec![]);
        };
        let nest = Reordering::nest(stmt, values);
        let mut levels: Vec<_> = nest.iter().map(|it| self.position(it.axis.var, values)).collect();
        if let Some(missing) = (0..inside.len()).find(|&it| !levels.contains(&Some(it))) {
            let (name, inner) = (&self.loops[missing], inside[missing]);
            let reason = match inner.results.is_empty() {
                true => Diagnostic::error(format!("other statements lie between it and `%{name}`"))
                    .note("help: `fission` can give them loops of their own"),
                false => Diagnostic::error(format!("`%{name}` carries values")),
            };
            return Err(reason.label(inner.span, "the inner loop"));
        }
        while levels.last() == Some(&None) {
            levels.pop();
        }
        Ok(levels)
    }
}

impl Step {
    /// Takes the step wherever it sees fit.
    pub fn everywhere(self, func: &mut Func, cx: &mut Context) {
        let request = Request { strict: cx.strict, ..Request::default() };
        Sweep::new(self, &request, cx).run(func);
    }

    /// Takes the step as the usual options say.
    pub fn as_told(self, module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
        self.as_requested(&Request::parse(options, cx)?, module, cx, options)
    }

    /// Takes the step in the functions that `options` select.
    pub fn as_requested(
        self,
        request: &Request,
        module: &mut Module,
        cx: &mut Context,
        options: &Options,
    ) -> Result<()> {
        let mut sweep = Sweep::new(self, request, cx);
        for func in select(module, options, request)? {
            expose_loops(func, request);
            sweep.run(func);
        }
        match (sweep.error, sweep.first_named) {
            (Some(error), _) => Err(error),
            (None, Some(span)) if sweep.changes == 0 => {
                let names = request.loops.join("`, `%");
                Err(Diagnostic::error(format!("cannot {} `%{names}`: {}", self.verb, self.idle))
                    .at(span))
            }
            _ => Ok(()),
        }
    }
}

/// The functions that the option `func` selects. Each loop that is named must be in one.
pub fn select<'m>(
    module: &'m mut Module,
    options: &Options,
    request: &Request,
) -> Result<Vec<&'m mut Func>> {
    let only = options.text("func").map(|name| module.entry(Some(name))).transpose()?;
    let only = only.map(|func| func.name.clone());
    let is_selected = |func: &&mut Func| only.as_ref().is_none_or(|name| func.name == *name);
    let funcs: Vec<_> = module.funcs.iter_mut().filter(is_selected).collect();
    let mut known = BTreeSet::new();
    for func in &funcs {
        let name = |axis: &Axis| func.values[axis.var].name.clone();
        func.body.walk(&mut |stmt| known.extend(axes(&stmt.op).iter().filter_map(name)));
    }
    let Some(unknown) = request.loops.iter().find(|name| !known.contains(name.as_str())) else {
        return Ok(funcs);
    };
    let all: Vec<_> = known.iter().map(|name| format!("`%{name}`")).collect();
    let note = match all.is_empty() {
        true => "there are no loops; `expand` gives named ops theirs".into(),
        false => format!("the loops are {}", all.join(", ")),
    };
    Err(Diagnostic::error(format!("there is no loop `%{unknown}`"))
        .suggest(unknown, &known)
        .note(note))
}

/// The axes that a loop, stage or reduction runs over.
pub fn axes(op: &Op) -> &[Axis] {
    match op {
        Op::For(each) => std::slice::from_ref(&each.axis),
        Op::Stage(nest) | Op::Reduce(_, nest) => &nest.axes,
        _ => &[],
    }
}

/// Lowers stages if the axis of one is named.
pub fn expose_stages(func: &mut Func, request: &Request) {
    let is_named = |axis: &Axis| request.position(axis.var, &func.values).is_some();
    if func.body.any(&mut |it| matches!(&it.op, Op::Stage(nest) if nest.axes.iter().any(is_named)))
    {
        lower_stages(func);
    }
}

/// Makes a `for` of each axis that is named.
fn expose_loops(func: &mut Func, request: &Request) {
    expose_stages(func, request);
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| match &stmt.op {
        Op::Reduce(combiner, nest)
            if nest.axes.iter().any(|axis| request.position(axis.var, r.values).is_some()) =>
        {
            let results = accumulate(r, *combiner, nest, Accumulation::Exact);
            r.replace(&stmt.results, &results);
        }
        _ => r.keep(stmt),
    });
}

/// Takes back the offsets of a function's buffers, whose lifetimes a rewrite may have changed.
pub fn forget_offsets(func: &mut Func) {
    func.body.walk_mut(&mut |stmt| {
        if let Op::Alloc(alloc) = &mut stmt.op {
            alloc.offset = None;
        }
    });
}

/// Words a step's `reason` for refusing the loop of `var` at `span`.
pub fn refusal(
    verb: &str,
    var: Value,
    span: Span,
    reason: Diagnostic,
    values: &Values,
) -> Diagnostic {
    let message = format!("cannot {verb} `{}`: {reason}", values.show_operand(var));
    Diagnostic { message, ..reason }.at(span)
}

/// The rule that takes a step at loops.
pub struct Sweep<'a> {
    step: Step,
    request: &'a Request,
    cx: &'a mut Context,
    /// How many loops it has changed.
    pub changes: usize,
    first_named: Option<Span>,
    error: Option<Diagnostic>,
}

impl<'a> Sweep<'a> {
    /// A sweep that has seen nothing.
    pub fn new(step: Step, request: &'a Request, cx: &'a mut Context) -> Self {
        Self { step, request, cx, changes: 0, first_named: None, error: None }
    }

    fn run(&mut self, func: &mut Func) {
        if !func.body.any(&mut |stmt| matches!(stmt.op, Op::For(_))) {
            return;
        }
        let before = self.changes;
        pin_local_size_checks(func);
        rewrite(func, self);
        if self.changes > before {
            forget_offsets(func);
        }
    }

    /// Appends what the step makes of a statement.
    fn take(&mut self, r: &mut Rewriter, stmt: Stmt) {
        let Op::For(each) = &stmt.op else { return r.keep(stmt) };
        if self.request.is_directed() {
            if self.request.position(each.axis.var, r.values).is_none() {
                return r.keep(stmt);
            }
            self.first_named.get_or_insert(stmt.span);
        }
        let length = r.stmts.len();
        match (self.step.run)(r, &stmt, each, self.request) {
            Ok(Some(message)) => {
                self.changes += 1;
                return self.cx.passed(stmt.span, message);
            }
            Ok(None) => {}
            Err(reason) => {
                let refusal = refusal(self.step.verb, each.axis.var, stmt.span, reason, r.values);
                if self.request.is_directed() {
                    self.error.get_or_insert(refusal);
                } else {
                    self.cx.missed_with(refusal);
                }
            }
        }
        r.stmts.truncate(length);
        r.keep(stmt);
    }
}

impl Rule for Sweep<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        if !self.step.is_top_down {
            return Some(stmt);
        }
        self.take(r, stmt);
        r.stmts.pop()
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        if self.step.is_top_down { r.keep(stmt) } else { self.take(r, stmt) }
    }
}

/// Refuses to make `copies` of a loop's body if they would be more than `most` statements.
pub fn check_growth(each: &For, copies: i64, most: usize) -> Result<()> {
    match (each.body.size() + 1).saturating_mul(copies as usize) <= most {
        true => Ok(()),
        false => Err(Diagnostic::error(format!("{copies} copies of its body are too much code"))),
    }
}

/// Whether there is no loop in a loop.
pub fn is_innermost(each: &For) -> bool {
    !each.body.any(&mut |it| !axes(&it.op).is_empty() || matches!(it.op, Op::While(_)))
}

/// The variables of some loops, for a remark.
pub fn show_loops(vars: &[Value], values: &Values) -> String {
    let names: Vec<_> = vars.iter().map(|&var| format!("`{}`", values.show_operand(var))).collect();
    names.join(", ")
}
