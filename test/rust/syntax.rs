//! The parser and the printer: what they write, that it reads back, and what their limits are.

use std::path::Path;
use torsh_opt::diag::Source;
use torsh_opt::ir::{self, Elem, Module, Op, Operand, Scalar};
use torsh_opt::passes::{Context, Pipeline};
use torsh_opt::syntax::{self, MOST_NESTING};

/// A module, or its errors as the user sees them.
fn read(text: &str) -> Result<Module, String> {
    let source = Source::new("input.tir", text);
    syntax::parse(&source)
        .map_err(|errors| errors.iter().map(|error| source.render(error, false)).collect())
}

pub fn parse(text: &str) -> Module {
    read(text).unwrap_or_else(|errors| panic!("{errors}"))
}

fn errors(text: &str) -> String {
    read(text).expect_err("the text has errors")
}

/// Checks that a module is valid, and that its text is a fixed point of parsing and printing.
pub fn assert_round_trip(module: &Module) {
    let text = syntax::print(module);
    assert_eq!(ir::verify(module), [], "in\n{text}");
    assert_eq!(syntax::print(&parse(&text)), text);
}

/// The texts of the `.tir` files in a folder of the repository.
fn programs(folder: &str) -> Vec<String> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "tir"));
    paths.sort();
    paths.into_iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

pub const LEVELS: [(&str, &str); 3] = [
    ("loops", include_str!("../../examples/loops.tir")),
    ("stages", include_str!("../../examples/stages.tir")),
    ("tensors", include_str!("../../examples/tensors.tir")),
];

#[test]
fn prints_each_level() {
    for (name, text) in LEVELS {
        insta::assert_snapshot!(name, syntax::print(&parse(text)));
    }
}

#[test]
fn printing_what_was_printed_changes_nothing() {
    for text in ["examples", "test/lit/syntax"].into_iter().flat_map(programs) {
        assert_round_trip(&parse(&text));
    }
}

#[test]
fn optimised_modules_read_back() {
    let target = torsh_opt::codegen::target_for(Some("haswell"), Some("x86_64-linux-gnu")).unwrap();
    for (_, text) in LEVELS {
        for level in [0, 3] {
            let (mut module, mut context) = (parse(text), Context::new(target.clone(), false));
            Pipeline::level(level).run(&mut module, &mut context).unwrap();
            assert_round_trip(&module);
        }
    }
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    let examples: Vec<_> =
        include_str!("../../docs/language.md").split("```tir\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_round_trip(&parse(example.split_once("```").unwrap().0));
    }
}

#[test]
fn layout_carries_no_meaning() {
    let text = LEVELS[0].1;
    let windows = format!("\u{feff}// größe\n{text}").replace('\n', "\r\n").replace("  ", "\t");
    let one_line: Vec<_> = text.lines().filter(|line| !line.starts_with("//")).collect();
    for other in [windows, one_line.join(" ")] {
        assert_eq!(syntax::print(&parse(&other)), syntax::print(&parse(text)));
    }
}

#[test]
fn floats_read_back_to_the_same_bits() {
    for elem in [Elem::F16, Elem::BF16, Elem::F32, Elem::F64] {
        // Every 16-bit float; of the others, each sign and exponent with few and many low bits set.
        let shift = 8 * elem.bytes() - 16;
        let low_bits = |high: u64| {
            [0, 1, u64::MAX, high.wrapping_mul(0x9e37_79b9_7f4a_7c15)][high as usize % 4]
        };
        let bits = |high: u64| high << shift | low_bits(high) & ((1 << shift) - 1);
        let floats: Vec<_> = (0..1 << 16).map(|high| Scalar::from_bits(elem, bits(high))).collect();
        let mut module =
            parse(&format!("func @f() {{ %x = const(name = \"x\") : {elem}[65536] }}"));
        module.funcs[0].body.stmts[0].op = Op::Const(ir::Constant::Inline(floats[..].into()));
        let reread = parse(&syntax::print(&module));
        let Op::Const(ir::Constant::Inline(elements)) = &reread.funcs[0].body.stmts[0].op else {
            panic!("the constant stays inline")
        };
        assert_eq!(floats.iter().zip(elements.iter()).find(|(a, b)| a != b), None);
    }
}

#[test]
fn a_literal_is_rounded_once() {
    // Just above a tie between two `f32`s, but nearest in `f64` to the tie itself.
    let module = parse("func @f() -> f32 { return 1.00000005960464477539062500001 }");
    let expected = Scalar::from_bits(Elem::F32, 1f32.next_up().to_bits().into());
    assert_eq!(module.funcs[0].body.exit.operands[..], [Operand::Literal(expected)]);
}

#[test]
fn renames_only_what_would_shadow() {
    let mut module = parse(
        "func @f(%x: f32[N], %i_1: i64) {
           for %a in 0..N { for %b in 0..%a { %c = %x[%a + %b] } }
           for %d in 0..N { for %e in 0..%d {} }
         }",
    );
    let ir::Func { values, body, .. } = &mut module.funcs[0];
    for stmt in &body.stmts {
        stmt.definitions(&mut |value| {
            values[value].name =
                values[value].name.take().filter(|name| &**name != "d").map(|_| "i".into())
        });
    }
    assert_round_trip(&module);
    insta::assert_snapshot!(syntax::print(&module));
}

#[test]
fn renders_syntax_errors() {
    let text = "\
func @f(%x: f32[N], %y: mut f32[N]) -> f32[N] {
  %a = add(%x, %x
  %b = %a * .5
  for %i in 0..N revrse {
    %y[%i] = %x[%i] #inbound
  }
  %c = relu %x
  %d = %x;
  %e = -%d
  retrun %b
}
";
    insta::assert_snapshot!(errors(text));
}

#[test]
fn renders_suggestions() {
    let text = "\
func @normalize(%input: f32[Batch, 8], %total: mut f32[]) {
  %a = %inptu
  %b = @normalise(%input)
  %c = sofmax(%input)
  %d = softmax(%input, axsi = 1)
  %e = alloc() : mut f32[Bacth]
  %f = alloc() : mut float32[4]
  %total = 1.0
}
";
    insta::assert_snapshot!(errors(text));
}

#[test]
fn renders_mismatches_with_their_origins() {
    let text = "\
func @dense(%x: f32[B, I], %w: f32[I, O]) -> f32[B, O] {
  return matmul(%x, %w)
}

func @f(%x: f32[N, 784], %w: f32[10, 784], %c: bool) -> f32[N, 10] {
  %a = @dense(%x, %w)
  %b = %x + transpose(%w, perm = [1, 0])
  %d = if %c { yield %x } else { yield 0.0 }
  %e = relu(%w) : f32[784, 10]
  return %x
}
";
    insta::assert_snapshot!(errors(text));
}

/// Functions with `depth` levels of each construct that nests.
fn nested(depth: usize) -> Vec<String> {
    let wrap = |open: &str, core: &str, close: &str| {
        let opens: String = (0..depth).map(|level| open.replace('$', &level.to_string())).collect();
        format!("{opens}{core}{}", close.repeat(depth))
    };
    let bodies = [
        wrap("for %i$ in 0..N {", "", "}"),
        wrap("while %c {", "", "}"),
        wrap("if %c {} else ", "{}", ""),
        format!("%y = {}", wrap("if %c { yield 1 } else ", "{ yield 2 }", "")),
        format!("%y = {}", wrap("reduce add (%i$ in 0..N) { yield ", "1.0", "}")),
        format!("%y = {}", wrap("relu(", "f32(N)", ")")),
        format!("%y = {}", wrap("-", "N", "")),
        format!("%y = {}", wrap("N + (", "N", ")")),
        format!("%y = {}", wrap("%c && (", "%c", ")")),
        format!("%y = {}", wrap("%x[", "0", "]")),
        format!("%y = %x[{}]", wrap("min(N, ", "0", ")")),
    ];
    bodies.map(|body| format!("func @f(%c: bool, %x: i64[N]) {{ {body} }}")).into()
}

/// Runs a test with half the stack of a main thread. An unoptimised build needs more than a test has.
fn with_stack(test: fn()) {
    std::thread::Builder::new().stack_size(4 << 20).spawn(test).unwrap().join().unwrap()
}

#[test]
fn nests_up_to_the_limit() {
    with_stack(|| nested(MOST_NESTING - 2).iter().for_each(|text| assert_round_trip(&parse(text))));
}

#[test]
fn refuses_deeper_nesting_once() {
    with_stack(|| {
        let list = format!("func @f() {{ %y = const({}1{}) }}", "[".repeat(5000), "]".repeat(5000));
        for text in nested(5000).into_iter().chain([list]) {
            let errors = syntax::parse(&Source::new("deep.tir", &text)).unwrap_err();
            let messages: Vec<_> = errors.iter().map(|error| &error.message).collect();
            assert_eq!(
                messages,
                ["this is nested more than 256 levels deep"],
                "in {}",
                &text[..80]
            );
        }
    });
}

#[test]
fn refuses_too_many_axes() {
    let sizes = "1, ".repeat(ir::MOST_AXES + 1);
    let axes: String = (0..=ir::MOST_AXES).map(|axis| format!("%i{axis} in 0..1, ")).collect();
    for text in [
        format!("func @f(%x: f32[{sizes}]) {{}}"),
        format!("func @f() {{ %x = alloc() : mut f32[{sizes}] }}"),
        format!("func @f() {{ %x = reduce add ({axes}) {{ yield 1 }} }}"),
    ] {
        assert!(errors(&text).contains("this has 65 axes, but the limit is 64"));
    }
}

#[test]
fn chains_comments_and_names_may_have_any_length() {
    let (sum, all, word) = (" + N".repeat(20_000), " && %c".repeat(5000), "w".repeat(200_000));
    assert_round_trip(&parse(&format!(
        "// {word}\nfunc @f(%c: bool, %x: i64[N]) {{ %{word} = N{sum} %\"{word}.\" = %x[N{sum}] %y = %c{all} }}"
    )));
}

#[test]
fn gives_up_on_text_that_is_not_tir() {
    let text = format!("func @f() {{\n{}}}", "%x = = 1\n".repeat(1000));
    assert_eq!(syntax::parse(&Source::new("junk.tir", &text)).unwrap_err().len(), 100);
}
