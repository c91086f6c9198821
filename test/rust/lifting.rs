//! The result of lifting, its report, and its independence of spelling.

use torsh_opt::data::Random;
use torsh_opt::diag::Source;
use torsh_opt::ir::{Combiner, Elem, Module};
use torsh_opt::passes::Pipeline;
use torsh_opt::{AxisKind, Context, Lifting, Reason, Refusal, codegen, interp, ir, syntax};

const MIXED: &str = "func @step(%a: f32[N, N], %u: mut f32[N], %steps: i64) -> f32 {
  %scaled = %a * 0.5
  %next = alloc() : mut f32[N]
  for %t in 0..%steps {
    for %i in 0..N {
      %next[%i] = 0.0
      for %k in 0..N { %next[%i] += %u[%k] * %scaled[%i, %k] }
    }
    for %i in 0..N { %u[%i] = relu(%next[%i]) }
  }
  for %i in 1..N { %u[%i] = sqrt(%u[%i - 1]) }
  %lower = stage (%i in 0..N) reduce max (%j in 0..%i + 1) { yield %a[%i, %j] * %u[%j] }
  %sum = alloc() : mut f32[]
  for %i in 0..N { %sum[] += %lower[%i] }
  return %sum
}";

fn parse(text: &str) -> (Module, Context) {
    let source = Source::new("test.tir", text);
    let module = syntax::parse(&source).unwrap_or_else(|errors| panic!("{errors:?}\n{text}"));
    let mut cx = Context::new(codegen::target_for(None, None).unwrap(), false);
    cx.source = Some(source);
    (module, cx)
}

#[test]
fn report() {
    let (mut module, mut cx) = parse(MIXED);
    let before = syntax::print(&module);
    Pipeline::parse("print<stages>").unwrap().run(&mut module, &mut cx).unwrap();
    assert_eq!(syntax::print(&module), before);
    insta::assert_snapshot!("report", cx.reports[0].text);
    insta::assert_snapshot!("report_as_json", format!("{:#}", cx.reports[0].json));
}

#[test]
fn accounts_for_every_statement() {
    let (module, cx) = parse(MIXED);
    let Lifting { stages, unlifted, carried, .. } = Lifting::of(&module.funcs[0], &cx);
    for index in 0..module.funcs[0].body.stmts.len() {
        let is_stage = stages.iter().any(|stage| stage.stmt_index == index);
        assert!(is_stage || unlifted.iter().any(|left| left.stmt_index == index), "{index}");
    }

    let product = stages.iter().find(|stage| stage.out == "next").unwrap();
    assert_eq!((product.stmt_index, product.path.len()), (2, 1));
    assert_eq!(product.ins, ["scaled", "u"]);
    assert_eq!(product.op.combiner, Some(Combiner::Add));

    let recurrence = &unlifted[carried[1].across];
    let Reason::Refused(Refusal::Dependence { sink, .. }) = recurrence.reason else {
        panic!("{recurrence:?}")
    };
    assert_eq!(&MIXED[sink.range()], "%u[%i - 1]");
}

/// A reduction into `%c`. Each letter is an axis, and `+` adds two in one index.
struct Nest {
    name: Option<&'static str>,
    out: &'static str,
    reduced: &'static str,
    /// The indices of `%a`, and perhaps of `%b`.
    ins: &'static [&'static [&'static str]],
    /// How the operands make a term, how terms combine, and what they start from.
    ops: [&'static str; 3],
}

const PRODUCTS: [&str; 3] = ["mul", "add", "0.0"];

const NESTS: &[Nest] = &[
    Nest {
        name: Some("matmul"),
        out: "ij",
        reduced: "k",
        ins: &[&["i", "k"], &["k", "j"]],
        ops: PRODUCTS,
    },
    Nest {
        name: Some("matmul"),
        out: "nij",
        reduced: "k",
        ins: &[&["n", "k", "i"], &["n", "j", "k"]],
        ops: PRODUCTS,
    },
    Nest {
        name: Some("matvec"),
        out: "i",
        reduced: "k",
        ins: &[&["i", "k"], &["k"]],
        ops: PRODUCTS,
    },
    Nest {
        name: Some("einsum"),
        out: "i",
        reduced: "jk",
        ins: &[&["i", "j", "k"], &["k", "j"]],
        ops: PRODUCTS,
    },
    Nest {
        name: Some("conv"),
        out: "ji",
        reduced: "nk",
        ins: &[&["n", "i+k"], &["j", "n", "k"]],
        ops: PRODUCTS,
    },
    Nest { name: Some("sum"), out: "ni", reduced: "k", ins: &[&["n", "k", "i"]], ops: PRODUCTS },
    Nest {
        name: Some("reduce_min"),
        out: "i",
        reduced: "jk",
        ins: &[&["j", "i", "k"]],
        ops: ["", "min", "inf"],
    },
    Nest {
        name: None,
        out: "ij",
        reduced: "k",
        ins: &[&["i", "k"], &["k", "j"]],
        ops: ["add", "min", "inf"],
    },
];

fn extent(index: &str) -> usize {
    let extents = index.split('+').map(|axis| 2 + "nikj".find(axis).unwrap() - 1);
    extents.sum::<usize>() + 1
}

/// Writes a nest in one of many ways.
struct Speller(Random);

impl Speller {
    fn one_in(&mut self, count: u64) -> bool {
        self.0.bits().is_multiple_of(count)
    }

    fn shuffled(&mut self, axes: &str) -> String {
        let mut axes: Vec<_> = axes.chars().collect();
        axes.sort_by_cached_key(|_| self.0.bits());
        axes.into_iter().collect()
    }

    /// Loops over some axes in any order, each forward, backward or from 1.
    fn loops(&mut self, axes: &str, body: &str) -> String {
        self.shuffled(axes).chars().fold(body.into(), |body, axis| {
            let count = extent(&axis.to_string());
            match self.0.bits() % 6 {
                0 => format!("for %{axis} in 0..{count} reverse {{ {body} }}"),
                1 => {
                    let body = body.replace(&format!("%{axis} "), &format!("(%{axis} - 1) "));
                    format!("for %{axis} in 1..{count} + 1 {{ {body} }}")
                }
                _ => format!("for %{axis} in 0..{count} {{ {body} }}"),
            }
        })
    }

    /// The shape of an array, flat or not, and its element. A space follows each variable.
    fn array(&mut self, name: char, indices: &[&str]) -> (Vec<usize>, String) {
        let shape: Vec<_> = indices.iter().map(|index| extent(index)).collect();
        let indices = indices.iter().map(|index| format!("%{} ", index.replace('+', " + %")));
        if !self.one_in(3) {
            return (shape, format!("%{name}[{}]", indices.collect::<Vec<_>>().join(", ")));
        }
        let step = |outer, (index, size): (String, &usize)| format!("({outer}) * {size} + {index}");
        let offset = indices.zip(&shape).fold("0".into(), step);
        (vec![shape.iter().product()], format!("%{name}[{offset}]"))
    }

    /// A function, and the shapes of its parameters.
    fn spell(&mut self, nest: &Nest) -> (String, Vec<Vec<usize>>) {
        let [pair, combine, start] = nest.ops;
        let (shapes, mut loads): (Vec<_>, Vec<_>) =
            nest.ins.iter().zip('a'..).map(|(indices, name)| self.array(name, indices)).unzip();
        loads.sort_by_cached_key(|_| self.0.bits());
        let term =
            if let [a, b] = &loads[..] { format!("{pair}({a}, {b})") } else { loads.remove(0) };
        let axes: Vec<_> = nest.out.split("").filter(|axis| !axis.is_empty()).collect();
        let (shape, c) = self.array('c', &axes);
        let is_swapped = self.one_in(2);
        let update = |place: &str| match is_swapped {
            true => format!("{place} = {combine}({term}, {place})"),
            false => format!("{place} = {combine}({place}, {term})"),
        };
        let init = format!("{c} = {start}");
        let mut body = match self.0.bits() % 3 {
            0 => {
                let sum = self.loops(nest.reduced, &update("%t[]"));
                self.loops(
                    nest.out,
                    &format!("%t = alloc() : mut f32[] %t[] = {start} {sum} {c} = %t[]"),
                )
            }
            // The initial value is stored inside some of the outer loops.
            _ => {
                let axes = self.shuffled(nest.out);
                let (shared, own) = axes.split_at(self.0.bits() as usize % (axes.len() + 1));
                let nests = [
                    self.loops(own, &init),
                    self.loops(&(own.to_owned() + nest.reduced), &update(&c)),
                ];
                self.loops(shared, &nests.join("\n"))
            }
        };
        if self.one_in(4) {
            body = format!("if %go {{ {body} }}");
        }
        let params: String = shapes
            .iter()
            .zip('a'..)
            .map(|(shape, name)| format!("%{name}: f32{shape:?}, "))
            .collect();
        let text = format!(
            "func @f({params}%go: bool) -> f32{shape:?} {{ %c = alloc() : mut f32{shape:?}\n{body}\nreturn %c }}"
        );
        (text, shapes)
    }
}

#[test]
fn spelling_does_not_matter() {
    for seed in 0..320 {
        let (nest, mut speller) = (&NESTS[seed % NESTS.len()], Speller(Random::new(seed as u64)));
        let (text, shapes) = speller.spell(nest);
        let (module, mut cx) = parse(&text);
        let Lifting { stages, unlifted, .. } = Lifting::of(&module.funcs[0], &cx);
        let is_loop = |reason: &Reason| matches!(reason, Reason::Refused(_) | Reason::Imperfect);
        assert!(!unlifted.iter().any(|left| is_loop(&left.reason)), "{text}");

        let reducing: Vec<_> = stages.iter().filter(|stage| stage.op.combiner.is_some()).collect();
        let [stage] = reducing[..] else { panic!("{text}") };
        let axes = |kind| {
            let axes = stage.op.axes.iter().filter(|axis| axis.kind == kind);
            axes.map(|axis| axis.name.as_str()).collect::<String>()
        };
        let mut reduced: Vec<_> = axes(AxisKind::Reduction).chars().collect();
        reduced.sort_by_key(|&axis| nest.reduced.find(axis));
        assert_eq!(
            (axes(AxisKind::Parallel), String::from_iter(reduced)),
            (nest.out.into(), nest.reduced.into()),
            "{text}"
        );
        assert_eq!(stage.op.combiner.unwrap().name(), nest.ops[1], "{text}");
        assert_eq!(stage.op.name.as_ref().map(|it| it.name), nest.name, "{text}");
        let mut ins = stage.ins.clone();
        ins.sort();
        assert_eq!(
            (stage.out.as_str(), ins),
            ("c", ('a'..).take(shapes.len()).map(String::from).collect()),
            "{text}"
        );

        let mut lifted = module.clone();
        Pipeline::parse("lift").unwrap().run(&mut lifted, &mut cx).unwrap();
        assert!(ir::verify(&lifted).is_empty(), "{text}");
        let mut args: Vec<_> =
            shapes.iter().map(|shape| speller.0.array(Elem::F32, shape, 0..1).unwrap()).collect();
        args.push(torsh_opt::data::Array::scalar(true.into()));
        let outputs = [("0".into(), interp::call(&lifted, "f", &mut args).unwrap().remove(0))];
        interp::check(&module, &module.funcs[0], &args, Ok(&outputs))
            .unwrap_or_else(|error| panic!("{error:?}\n{text}"));
    }
}
