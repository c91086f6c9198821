//! Writes the body of a stage as one expression, for a person to read.

use super::spec::{op_name, operands};
use crate::ir::ScalarOp::*;
use crate::ir::*;
use rustc_hash::FxHashMap;

/// A part that is longer than this shows as its name, or as an ellipsis.
const MOST_LENGTH: usize = 600;

/// The ops that have a sign, each with how tightly it binds.
const INFIX: [(ScalarOp, &str, u8); 10] = [
    (Mul, "*", 3),
    (Div, "/", 3),
    (Add, "+", 2),
    (Sub, "-", 2),
    (Lt, "<", 1),
    (Le, "<=", 1),
    (Gt, ">", 1),
    (Ge, ">=", 1),
    (Eq, "==", 1),
    (Ne, "!=", 1),
];
const TIGHTEST: u8 = 4;

/// What a block yields, and where `out` is with it: an index may be computed in the block.
pub fn formula(body: &Block, out: &[Expr], values: &Values) -> (String, String) {
    let mut writer = Writer { values, texts: FxHashMap::default() };
    let is_whole = body.exit.operands.iter().any(|&it| values.ty(it).in_memory());
    (writer.block(body).join(", "), writer.indices(if is_whole { &[] } else { out }))
}

struct Writer<'a> {
    values: &'a Values,
    texts: FxHashMap<Value, (String, u8)>,
}

impl Writer<'_> {
    fn block(&mut self, block: &Block) -> Vec<String> {
        for stmt in &block.stmts {
            for (&result, text) in stmt.results.iter().zip(self.stmt(stmt)) {
                let short = match self.values[result].name {
                    _ if text.0.len() <= MOST_LENGTH => text,
                    Some(_) => (self.values.show_operand(result), TIGHTEST),
                    None => ("…".into(), TIGHTEST),
                };
                self.texts.insert(result, short);
            }
        }
        match &block.stmts[..] {
            [store @ Stmt { op: Op::StoreSlice(..), .. }] => self.all(&operands(store)),
            _ => self.all(&block.exit.operands),
        }
    }

    /// The text of each result.
    fn stmt(&mut self, stmt: &Stmt) -> Vec<(String, u8)> {
        let call = |name: &str, args: Vec<String>| format!("{name}({})", args.join(", "));
        let texts = match &stmt.op {
            Op::Map(op, args)
                if let Some(&(_, sign, power)) = INFIX.iter().find(|it| it.0 == *op) =>
            {
                let (a, b) = (self.operand(args[0], power), self.operand(args[1], power + 1));
                return vec![(format!("{a} {sign} {b}"), power)];
            }
            Op::Map(..) | Op::Named(_) | Op::LoadSlice(_) => {
                vec![
                    call(op_name(stmt, self.values), self.all(&operands(stmt)));
                    stmt.results.len()
                ]
            }
            Op::Load(access) => {
                vec![self.values.show_operand(access.base) + &self.indices(&access.indices)]
            }
            Op::Call(it) => {
                vec![call(&format!("@{}", it.callee), self.all(&it.args)); stmt.results.len()]
            }
            Op::Reduce(combiner, nest) => {
                let vars: Vec<_> = nest.axes.iter().map(|axis| axis.var.into()).collect();
                let head = call(combiner.name(), self.all(&vars));
                self.block(&nest.body)
                    .iter()
                    .map(|term| format!("reduce {head} {{ {term} }}"))
                    .collect()
            }
            Op::If(condition, blocks) => {
                let condition = self.operand(*condition, 0);
                let sides = self.block(&blocks[0]).into_iter().zip(self.block(&blocks[1]));
                sides.map(|(a, b)| format!("if {condition} {{ {a} }} else {{ {b} }}")).collect()
            }
            Op::For(each) => {
                let var = self.values.show_operand(each.axis.var);
                let step = |(carried, next): (&Carried, String)| {
                    let [param, init] =
                        [carried.param.into(), carried.init].map(|it| self.operand(it, 0));
                    format!("for {var} with ({param} = {init}) {{ {next} }}")
                };
                let next =
                    Writer { values: self.values, texts: self.texts.clone() }.block(&each.body);
                each.carried.iter().zip(next).map(step).collect()
            }
            _ => vec!["…".into(); stmt.results.len()],
        };
        texts.into_iter().map(|text| (text, TIGHTEST)).collect()
    }

    /// An operand, in parentheses unless it binds at least as tightly as `power`.
    fn operand(&self, operand: Operand, power: u8) -> String {
        match operand.as_value().and_then(|value| self.texts.get(&value)) {
            Some((text, own)) if *own < power => format!("({text})"),
            Some((text, _)) => text.clone(),
            None => self.values.show_operand(operand),
        }
    }

    fn all(&self, operands: &[Operand]) -> Vec<String> {
        operands.iter().map(|&operand| self.operand(operand, 0)).collect()
    }

    fn indices(&self, indices: &[Expr]) -> String {
        let index = |index: &Expr| {
            index
                .as_value()
                .map_or_else(|| self.values.show_expr(index), |it| self.operand(it.into(), 0))
        };
        let all: Vec<_> = indices.iter().map(index).collect();
        if all.is_empty() { String::new() } else { format!("[{}]", all.join(", ")) }
    }
}
