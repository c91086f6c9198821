//! `print<dependences>`: for each nest, which loops are parallel, and each dependence with its
//! directions and distances.

use crate::analysis::dependence::{Dependence, Loop, Site};
use crate::analysis::{Dependences, Facts};
use crate::diag::{Result, Source, Span};
use crate::ir::*;
use crate::passes::table::columns;
use crate::passes::{Context, Pass, Report, Run};
use serde_json::{Value as Json, json};

pub const PRINT: Pass = Pass::new(
    "print<dependences>",
    "Report the dependences of each loop nest, with their directions and distances",
    Run::Module(print),
);

fn print(module: &mut Module, cx: &mut Context) -> Result<()> {
    let (mut texts, mut functions) = (Vec::new(), Vec::new());
    for func in &module.funcs {
        let mut roots = Vec::new();
        find_nests(&func.body, &mut Facts::new(func), &func.values, &mut roots);
        let view =
            |(root, found)| Nest { root, found, values: &func.values, source: cx.source.as_ref() };
        let nests: Vec<_> = roots.into_iter().map(view).collect();
        let body: Vec<_> = nests.iter().map(Nest::text).collect();
        let body = if body.is_empty() { "  no loops\n".into() } else { body.join("\n") };
        texts.push(format!("dependences of @{}\n{body}", func.name));
        let nests: Vec<_> = nests.iter().map(Nest::json).collect();
        functions.push(json!({ "name": &*func.name, "nests": nests }));
    }
    let json = json!({ "report": "dependences", "functions": functions });
    cx.reports.push(Report { text: texts.join("\n"), json });
    Ok(())
}

/// Analyses each outermost loop.
fn find_nests<'f>(
    block: &'f Block,
    facts: &mut Facts,
    values: &Values,
    nests: &mut Vec<(&'f Stmt, Dependences)>,
) {
    for stmt in &block.stmts {
        match &stmt.op {
            Op::If(_, branches) => {
                for (number, branch) in branches.iter().enumerate() {
                    let scope = facts.enter(&stmt.op, number, values);
                    find_nests(branch, facts, values, nests);
                    facts.leave(scope);
                }
            }
            op if op.blocks().is_empty() => {}
            _ => nests.push((stmt, Dependences::of(stmt, facts, values))),
        }
        facts.learn(stmt, values);
    }
}

struct Nest<'a> {
    root: &'a Stmt,
    found: Dependences,
    values: &'a Values,
    source: Option<&'a Source>,
}

impl Nest<'_> {
    fn text(&self) -> String {
        let loops = self.loops().map(|(each, why)| {
            let name = format!("{}{}", "  ".repeat(each.depth), each.name(self.values));
            [
                name,
                self.place(each.span),
                why.map_or("parallel".into(), |why| format!("serial: {why}")),
            ]
        });
        let mut text = table(["loop", "at", "iterations"], loops);
        let row = |each: &Dependence| {
            let [source, sink] = [each.source, each.sink].map(|at| {
                let site = &self.found.sites[at];
                format!("{} {}", self.place(site.span), self.access(site))
            });
            let directions: Vec<_> = each.distances.iter().map(|it| it.direction()).collect();
            let distances: Vec<_> = each.distances.iter().map(ToString::to_string).collect();
            let carrier = self.found.carrier(each).map_or("-".into(), |it| it.name(self.values));
            let note = [
                (each.is_reduction && each.carrier.is_some(), " (reduction)"),
                (each.is_assumed, " (assumed)"),
            ];
            let carrier = carrier + note.iter().find(|it| it.0).map_or("", |it| it.1);
            let [directions, distances] =
                [directions.join(", "), distances.join(", ")].map(|it| format!("({it})"));
            [each.kind.name().into(), source, sink, directions, distances, carrier]
        };
        if !self.found.list.is_empty() {
            let heads = ["kind", "from", "to", "direction", "distance", "carried by"];
            text += &format!("\n{}", table(heads, self.found.list.iter().map(row)));
        }
        text
    }

    fn json(&self) -> Json {
        let line = |span| self.source.map(|source| source.position(span).0);
        let loops = self.loops().map(|(each, why)| {
            let name = each.name(self.values);
            json!({ "name": name, "line": line(each.span), "depth": each.depth, "parallel": why.is_none(), "reason": why })
        });
        let dependence = |each: &Dependence| {
            let [source, sink] = [each.source, each.sink].map(|at| {
                let site = &self.found.sites[at];
                json!({ "access": self.access(site), "line": line(site.span) })
            });
            let distances = self.found.distances(each).map(|(around, it)| {
                let name = around.name(self.values);
                json!({ "loop": name, "direction": it.direction(), "least": it.least, "greatest": it.greatest })
            });
            json!({
                "kind": each.kind.name(),
                "buffer": self.values.show_operand(self.found.sites[each.source].buffer),
                "source": source,
                "sink": sink,
                "carrier": self.found.carrier(each).map(|it| it.name(self.values)),
                "distances": distances.collect::<Vec<_>>(),
                "reduction": each.is_reduction,
                "assumed": each.is_assumed,
            })
        };
        let dependences: Vec<_> = self.found.list.iter().map(dependence).collect();
        json!({ "loops": loops.collect::<Vec<_>>(), "dependences": dependences })
    }

    /// Each loop, and why its iterations are not independent.
    fn loops(&self) -> impl Iterator<Item = (&Loop, Option<&'static str>)> {
        let mut reasons = Vec::new();
        self.root.walk(&mut |stmt| match &stmt.op {
            Op::While(_) => reasons.push(Some("it tests a condition")),
            Op::For(each) if !each.carried.is_empty() => reasons.push(Some("it carries values")),
            Op::For(_) => reasons.push(stmt.may_return().then_some("it may return")),
            Op::Stage(nest) => reasons.extend(nest.axes.iter().map(|_| None)),
            Op::Reduce(_, nest) => reasons.extend(nest.axes.iter().map(|_| Some("it reduces"))),
            _ => {}
        });
        // Of what a loop carries, a dependence that is no reduction says the most.
        let mut carried = vec![None; reasons.len()];
        for each in &self.found.list {
            if let Some(depth) = each.carrier {
                let why = &mut carried[self.found.sites[each.source].loops[depth]];
                *why = Some(why.unwrap_or(true) && each.is_reduction);
            }
        }
        let describe =
            |is_reduction| if is_reduction { "it reduces" } else { "it carries a dependence" };
        let reasons =
            reasons.into_iter().zip(carried).map(move |(why, it)| why.or(it.map(describe)));
        self.found.loops.iter().zip(reasons)
    }

    fn place(&self, span: Span) -> String {
        self.source.map_or("?".into(), |source| format!("line {}", source.position(span).0))
    }

    fn access(&self, site: &Site) -> String {
        let stmt = site
            .path
            .iter()
            .try_fold(self.root, |outer, at| outer.op.blocks()[at.block].stmts.get(at.stmt));
        let name = self.values.show_operand(site.buffer);
        let Some(access) =
            stmt.and_then(|stmt| stmt.op.access()).filter(|it| it.base == site.buffer)
        else {
            return name;
        };
        let indices: Vec<_> = access.indices.iter().map(|it| self.values.show_expr(it)).collect();
        format!("{name}[{}]", indices.join(", "))
    }
}

/// Rows under headings, in columns.
fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(heads.map(String::from)).chain(rows).collect();
    columns(&rows).join("\n") + "\n"
}
