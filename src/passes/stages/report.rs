//! `print<stages>`: a [`Lifting`] as JSON, and as it reads in a terminal.

use super::formula::formula;
use super::*;
use crate::diag::{Result, Source};
use crate::passes::{Pass, Report, Run};
use serde_json::{Value as Json, json};

pub const PRINT: Pass = Pass::new(
    "print<stages>",
    "Report the stages that lifting finds, their names and links, and what does not lift",
    Run::Module(print),
);

fn print(module: &mut Module, cx: &mut Context) -> Result<()> {
    let report = |func: &Func| {
        let view = View { lifting: &Lifting::of(func, cx), source: cx.source.as_ref() };
        (view.text(), view.json())
    };
    let (texts, functions): (Vec<_>, Vec<_>) = module.funcs.iter().map(report).unzip();
    let json = json!({ "report": "stages", "functions": functions });
    cx.reports.push(Report { text: texts.join("\n"), json });
    Ok(())
}

struct View<'a> {
    lifting: &'a Lifting,
    source: Option<&'a Source>,
}

impl View<'_> {
    fn text(&self) -> String {
        let Lifting { stages, links, carried, unlifted, func } = self.lifting;
        let mut lines = vec![format!("@{}", func.name)];
        for (number, (stage, whole)) in stages.iter().zip(self.wholes()).enumerate() {
            let RecognizedStage { op, stmt_index, path, span, out, .. } = stage;
            let name = match (&op.name, whole) {
                (Some(name), _) => self.name(name),
                (None, Some(whole)) => format!("part of #{whole}"),
                (None, None) => "no name".into(),
            };
            lines.push(format!("  #{number} {}: {name}", self.place(*stmt_index, path, *span)));
            let axis = |axis: &AxisSpec| {
                let kind = if axis.kind == AxisKind::Parallel {
                    String::new()
                } else {
                    format!(" {}", word(axis.kind))
                };
                format!(
                    "%{} in {}..{}{kind}",
                    axis.name,
                    self.expr(&axis.start),
                    self.expr(&axis.end)
                )
            };
            lines.extend(
                (!op.axes.is_empty())
                    .then(|| format!("      over {}", list(op.axes.iter().map(axis)))),
            );
            let (body, place) = formula(&op.body, &op.out, &func.values);
            let is_scan = op.axes.iter().any(|axis| axis.kind == AxisKind::Scan);
            lines.push(match op.combiner.filter(|_| is_scan) {
                Some(combiner) => {
                    format!("      %{out}{place} = scan {} {{ {body} }}", combiner.name())
                }
                None => format!("      %{out}{place} = {body}"),
            });
        }
        let mut section = |title: &str, items: Vec<String>| {
            lines.extend((!items.is_empty()).then(|| format!("  {title}:")));
            lines.extend(items.iter().map(|item| format!("    {item}")));
        };
        let link = |it: &Link| format!("#{} -> #{} through %{}", it.producer, it.consumer, it.name);
        section("links", links.iter().map(link).collect());
        let place = |it: &Unlifted| self.place(it.stmt_index, &it.path, it.span);
        let state = |it: &CarriedState| {
            let users = [("stored by", &it.writers), ("read by", &it.readers)];
            let users = users.iter().filter(|(_, stages)| !stages.is_empty());
            let users: String =
                users.map(|(how, stages)| format!("; {how} {}", numbers(stages))).collect();
            format!("%{} across {}{users}", it.name, place(&unlifted[it.across]))
        };
        section("carried", carried.iter().map(state).collect());
        let mut left: Vec<_> = unlifted.iter().collect();
        left.sort_by_key(|it| it.stmt_index);
        section(
            "not lifted",
            left.iter().map(|it| format!("{}: {}", place(it), it.message)).collect(),
        );
        lines.join("\n") + "\n"
    }

    fn json(&self) -> Json {
        let Lifting { stages, links, carried, unlifted, func } = self.lifting;
        let exprs = |exprs: &[Expr]| exprs.iter().map(|expr| self.expr(expr)).collect::<Json>();
        let located = |mut object: Json, stmt_index: usize, path: &[Position], span: Span| {
            object["stmt_index"] = stmt_index.into();
            object["path"] = path.iter().map(|it| json!([it.block, it.stmt])).collect();
            object["line"] = self.line(span).into();
            object["span"] = json!([span.start, span.end]);
            object
        };
        let stage = |(stage, whole): (&RecognizedStage, Option<usize>)| {
            let op = &stage.op;
            let axis = |it: &AxisSpec| json!({ "name": it.name, "start": self.expr(&it.start), "end": self.expr(&it.end), "kind": word(it.kind) });
            let input = |(name, it): (&String, &InputSpec)| json!({ "name": name, "indices": exprs(&it.indices) });
            let name = |it: &OpName| {
                let attrs: Json =
                    it.attrs.iter().map(|(key, attr)| (*key, self.attr(attr))).collect();
                json!({ "name": it.name, "operands": it.operands, "attrs": attrs, "parts": it.parts, "fit": word(it.fit) })
            };
            let object = json!({
                "out": { "name": stage.out, "indices": exprs(&op.out) },
                "ins": stage.ins.iter().zip(&op.ins).map(input).collect::<Json>(),
                "axes": op.axes.iter().map(axis).collect::<Json>(),
                "combiner": op.combiner.map(Combiner::name),
                "body": formula(&op.body, &[], &func.values).0,
                "op": op.name.as_ref().map(name),
                "part_of": whole,
            });
            located(object, stage.stmt_index, &stage.path, stage.span)
        };
        let link = |it: &Link| json!({ "producer": it.producer, "consumer": it.consumer, "name": it.name });
        let state = |it: &CarriedState| json!({ "name": it.name, "across": it.across, "writers": it.writers, "readers": it.readers });
        let left = |it: &Unlifted| {
            let reason = if let Reason::Refused(refusal) = &it.reason {
                word(refusal)
            } else {
                word(&it.reason)
            };
            located(
                json!({ "reason": reason, "message": it.message }),
                it.stmt_index,
                &it.path,
                it.span,
            )
        };
        json!({
            "name": *func.name,
            "stages": stages.iter().zip(self.wholes()).map(stage).collect::<Json>(),
            "links": links.iter().map(link).collect::<Json>(),
            "carried": carried.iter().map(state).collect::<Json>(),
            "unlifted": unlifted.iter().map(left).collect::<Json>(),
        })
    }

    /// For each stage, the named one that it is a part of.
    fn wholes(&self) -> Vec<Option<usize>> {
        let mut wholes = vec![None; self.lifting.stages.len()];
        for (number, stage) in self.lifting.stages.iter().enumerate() {
            stage
                .op
                .name
                .iter()
                .flat_map(|it| &it.parts)
                .for_each(|&part| wholes[part] = Some(number));
        }
        wholes
    }

    fn name(&self, OpName { name, operands, attrs, parts, fit }: &OpName) -> String {
        let attrs = attrs.iter().map(|(key, attr)| format!("{key} = {}", self.attr(attr)));
        let call = format!("{name}({})", list(operands.iter().cloned().chain(attrs)));
        let with =
            if parts.is_empty() { String::new() } else { format!(", with {}", numbers(parts)) };
        format!("{call}, {}{with}", word(fit))
    }

    /// An attribute, whose JSON is also how it is written.
    fn attr(&self, attr: &Attr) -> Json {
        let expr =
            |expr: &Expr| expr.as_constant().map_or_else(|| self.expr(expr).into(), Json::from);
        match attr {
            Attr::Int(only) => expr(only),
            Attr::Ints(all) => all.iter().map(expr).collect(),
            Attr::Float(number) if !number.is_finite() => number.to_string().into(),
            Attr::Float(number) => json!(number),
            Attr::Bool(truth) => json!(truth),
            Attr::Text(text) => json!(**text),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        self.lifting.func.values.show_expr(expr)
    }

    fn line(&self, span: Span) -> Option<usize> {
        self.source.map(|source| source.position(span).0)
    }

    /// `statement 2.0`, for the first statement in the third. An `else` shows as `2.else.0`.
    fn place(&self, stmt_index: usize, path: &[Position], span: Span) -> String {
        let step =
            |it: &Position| format!(".{}{}", if it.block > 0 { "else." } else { "" }, it.stmt);
        let line = self.line(span).map_or(String::new(), |line| format!(" (line {line})"));
        format!("statement {stmt_index}{}{line}", path.iter().map(step).collect::<String>())
    }
}

/// The name of an enum's variant, as `too_large` for `TooLarge`.
fn word(variant: impl std::fmt::Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic) {
        word.extend((letter.is_uppercase() && !word.is_empty()).then_some('_'));
        word.push(letter.to_ascii_lowercase());
    }
    word
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn numbers(stages: &[usize]) -> String {
    list(stages.iter().map(|number| format!("#{number}")))
}
