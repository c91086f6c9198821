//! Optimised code touches nothing beside its arrays, wherever they lie and however large they are.
//!
//! A stray access here ends the tests with a signal. With `--nocapture`, the last line is the case.
#![allow(unsafe_code)]

use super::{compile_for, host, parse, targets};
use memmap2::MmapMut;
use torsh_opt::data::{Array, Random};
use torsh_opt::ir::{Elem, Func, Module, Scalar};
use torsh_opt::jit::Program;
use torsh_opt::passes::{Context, Pipeline};
use torsh_opt::target::Target;
use torsh_opt::{interp, transform};

/// A whole number of pages on any system.
const GUARD: usize = 1 << 16;
const THREADS: usize = 2;

/// Where an array lies between two guard pages. Either way, its length makes one end unaligned.
#[derive(Clone, Copy, Debug)]
enum Place {
    AfterGuard,
    BeforeGuard,
    /// One element past the guard, so that no vector of it is aligned.
    Odd,
}

/// A copy of an array, between pages that cannot be touched.
fn guarded(array: &Array, place: Place) -> Array {
    let (bytes, element) = (array.bytes().len(), array.elem().bytes());
    let room = (bytes + element).next_multiple_of(GUARD);
    let mut pages = MmapMut::map_anon(room + 2 * GUARD).unwrap();
    for guard in [0, GUARD + room] {
        // SAFETY: the pages are this mapping's own, and the array leaves them out.
        let status =
            unsafe { libc::mprotect(pages[guard..].as_mut_ptr().cast(), GUARD, libc::PROT_NONE) };
        assert_eq!(status, 0);
    }
    let start = match place {
        Place::AfterGuard => GUARD,
        Place::BeforeGuard => GUARD + room - bytes,
        Place::Odd => GUARD + element,
    };
    let mut copy = Array::in_pages(array.elem(), array.shape(), pages, start).unwrap();
    copy.bytes_mut().copy_from_slice(array.bytes());
    copy
}

/// `@main` at `-O3`, for these values of its first sizes, and the passes that changed it.
fn optimize(module: &Module, sizes: &[usize], target: &Target) -> (Program, Vec<&'static str>) {
    let mut module = module.clone();
    let main = &mut module.funcs[0];
    let sizes: Vec<_> = main.sizes.iter().zip(sizes).map(|(&size, &n)| (size, n as i64)).collect();
    transform::specialize(main, &sizes);
    let mut context = Context::new(target.clone(), false);
    context.threads = THREADS;
    Pipeline::level(3).run(&mut module, &mut context).unwrap();
    let done = context.remarks.iter().filter(|it| it.0 == torsh_opt::passes::RemarkKind::Passed);
    (compile_for(&module, target.clone(), THREADS), done.map(|remark| remark.1).collect())
}

/// Random arguments for these values of the sizes. An integer is an index below the first.
fn arguments(main: &Func, sizes: &[usize]) -> Vec<Array> {
    let mut sized = main.clone();
    let values = main.sizes.iter().zip(sizes).map(|(&size, &n)| (size, n as i64));
    transform::specialize(&mut sized, &values.collect::<Vec<_>>());
    let mut random = Random::new(0);
    let types = sized.params.iter().map(|&param| &sized.values[param].ty);
    let indices = 0..sizes[0].max(1) as u64;
    types
        .map(|ty| random.array(ty.elem, &ty.static_shape().unwrap(), indices.clone()).unwrap())
        .collect()
}

/// Checks that a call gives the same bits wherever its arguments and results lie.
fn call_everywhere(program: &Program, args: &[Array]) {
    let mut updated = args.to_vec();
    let wanted = program.call(&mut updated).unwrap();
    for place in [Place::AfterGuard, Place::BeforeGuard, Place::Odd] {
        let mut args: Vec<_> = args.iter().map(|arg| guarded(arg, place)).collect();
        let blank =
            |like: &Array| guarded(&Array::zeros(like.elem(), like.shape()).unwrap(), place);
        let mut results: Vec<_> = wanted.iter().map(blank).collect();
        let addresses =
            |arrays: &[Array]| arrays.iter().map(|it| it.bytes().as_ptr()).collect::<Vec<_>>();
        let lent = addresses(&results);
        program.call_into(&mut args, &mut results).unwrap();
        assert_eq!(addresses(&results), lent, "the results are written in place");
        let mut pairs = results.iter().chain(&args).zip(wanted.iter().chain(&updated));
        assert!(pairs.all(|(found, wanted)| found.bytes() == wanted.bytes()), "{place:?}");
    }
}

/// Runs a function of the sizes `N` and `M` for each edge of a vector: with symbolic sizes at every
/// length up to two of the widest vectors, and compiled for a few.
fn at_every_edge(signature: &str, body: &str) {
    let module = parse(&format!("func @main{signature} {{ {body} }}"));
    for target in targets() {
        let (symbolic, _) = optimize(&module, &[], &target);
        for n in 0..=2 * target.vector_bytes + 1 {
            let sizes = [n, 1 + n * 7 % 19];
            println!("{body} for {} at {sizes:?}", target.cpu);
            let args = arguments(&module.funcs[0], &sizes);
            call_everywhere(&symbolic, &args);
            if [1, 7, 17, 65].contains(&n) && target.vector_bytes > 16 {
                call_everywhere(&optimize(&module, &sizes, &target).0, &args);
            }
        }
    }
}

#[test]
fn elementwise_ops_stay_within_their_arrays() {
    for elem in ["bool", "u8", "f16", "f32", "f64"] {
        at_every_edge(
            &format!("(%x: {elem}[N], %y: mut {elem}[N]) -> f32[N]"),
            "%y[:] = max(%x, %y) return exp(f32(%x))",
        );
    }
    at_every_edge("(%x: f32[N], %y: f32[M, N], %z: f32[M, 1]) -> f32[M, N]", "return %x * %y + %z");
    at_every_edge("(%x: mut f32[N])", "for %i in 0..N { if %x[%i] > 0 { %x[%i] = 0 } }");
}

#[test]
fn shifted_and_strided_accesses_stay_within_their_arrays() {
    at_every_edge("(%x: f32[N + 2]) -> f32[N]", "return %x[..N] + %x[1..N + 1] + %x[2..]");
    at_every_edge("(%x: f32[N]) -> f32[N]", "return slice(%x, steps = [-1]) * 2");
    at_every_edge(
        "(%y: mut i16[N], %x: mut i16[3 * N - 2])",
        "for %i in 0..N { %y[%i] += %x[3 * %i] } for %i in 0..N { %x[3 * %i] = %y[%i] }",
    );
    at_every_edge("(%x: f32[N, M]) -> f32[M, N]", "return transpose(%x)");
    at_every_edge("(%x: f32[N]) -> f32[2 * N + 3]", "return concat(%x, pad(%x, pads = [1, 2]))");
}

#[test]
fn gathers_stay_within_their_arrays() {
    for elem in ["u8", "f16", "f32"] {
        at_every_edge(
            &format!("(%x: {elem}[N], %at: i32[N]) -> {elem}[N]"),
            "return gather(%x, %at)",
        );
    }
    at_every_edge("(%x: f32[N, M], %at: i64[N]) -> f32[N, M]", "return gather(%x, %at)");
    at_every_edge("(%x: f32[N], %at: i64[N]) -> f32[N]", "return scatter(%x, %at, -%x)");
}

#[test]
fn reductions_stay_within_their_arrays() {
    at_every_edge("(%x: f32[N], %y: u8[N]) -> (f32, u8)", "return sum(%x), reduce_max(%y)");
    at_every_edge(
        "(%n: bool[N], %x: f32[M, N]) -> (f32[N], f32[M], f32[M, N])",
        "return sum(%x, axes = [0]), reduce_max(%x, axes = [1]), softmax(%x)",
    );
}

#[test]
fn contractions_stay_within_their_arrays() {
    at_every_edge("(%x: f32[N], %a: f32[M, N]) -> f32[M]", "return matmul(%a, %x)");
    at_every_edge("(%a: f32[N, M], %b: f32[M, N]) -> f32[N, N]", "return matmul(%a, %b)");
    at_every_edge("(%a: f64[N, M]) -> f64[N, N]", "return matmul(%a, transpose(%a))");
    at_every_edge(
        "(%x: f32[1, 2, 3, N], %w: f32[M, 2, 3, 3]) -> f32[1, M, 3, N]",
        "return conv(%x, %w, pads = [1])",
    );
}

#[test]
fn packing_and_threads_stay_within_their_arrays() {
    for (a, b) in [("mk", "kn"), ("km", "nk")] {
        let [left, right] = [a, b].map(|axes| format!("{}, {}", &axes[..1], &axes[1..]));
        let module = parse(&format!(
            "func @main(%c: mut f32[m, n], %a: f32[{left}], %b: f32[{right}]) {{
               %c[:, :] += einsum(%a, %b, equation = \"{a},{b}->mn\")
             }}"
        ));
        for target in targets() {
            let sizes = [203, 1031, 517];
            let (program, passes) = optimize(&module, &sizes, &target);
            assert!(passes.contains(&"pack") && passes.contains(&"parallelize"), "{passes:?}");
            call_everywhere(&program, &arguments(&module.funcs[0], &sizes));
        }
    }
}

/// The table's pages cost nothing until they are written, and only a few are.
#[test]
fn a_tensor_may_have_more_than_2_to_the_31_elements() {
    const SIDE: usize = 50_000;
    let module = parse(
        "func @main(%table: u8[M, N], %rows: i32[2]) -> (u8[2], u8, u8, i64) {
           %flat = reshape(%table, shape = [-1])
           %diagonal = reduce add (%i in 0..M) { yield %table[%i, %i] }
           %found = for %i in M * N - 100..M * N with (%at = 0) { yield select(%flat[%i] > 0, %i, %at) }
           return sum(gather(%table, %rows), axes = [1]), %diagonal, sum(%table[:, N - 1]), %found
         }",
    );
    let mut table = Array::zeros(Elem::U8, &[SIDE, SIDE]).unwrap();
    for (position, value) in [(SIDE * SIDE - 1, 7), (SIDE * SIDE - SIDE, 20), (1 << 31, 100)] {
        table.set(position, Scalar::from_int(Elem::U8, value));
    }
    let args = &mut [table, super::array(Elem::I32, "[49999, 42949]")];
    let show = |results: Vec<Array>| results.iter().map(Array::to_string).collect::<Vec<_>>();
    let wanted = ["[ 27 100]", "7", "7", "2499999999"];
    assert_eq!(show(interp::call(&module, "main", args).unwrap()), wanted);
    for sizes in [&[SIDE, SIDE][..], &[]] {
        assert_eq!(show(optimize(&module, sizes, &host()).0.call(args).unwrap()), wanted);
    }

    let whole = parse("func @main(%table: u8[M, N]) -> u8 { return sum(%table) }");
    assert_eq!(
        show(optimize(&whole, &[SIDE, SIDE], &host()).0.call(&mut args[..1]).unwrap()),
        ["127"]
    );
}
