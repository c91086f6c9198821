//! Every op on every type, as scalars and as vectors, on the values where rounding or wrapping bites.

use super::*;
use std::fmt::Write;
use torsh_opt::ir::{Combiner, ScalarOp};

/// One lane count that fills a register, and one that needs padding.
const LANES: [usize; 2] = [8, 5];

#[rustfmt::skip]
fn special_values(elem: Elem) -> Vec<Scalar> {
    let power = |exponent| 2f64.powi(exponent);
    let floats = [
        0.0, -0.0, 1.0, -1.0, 0.5, -0.75, 1.5, 2.5, -3.0, 0.1, 127.5, -128.5, 255.9, 256.0, -40000.0,
        65504.0, 65519.9, 65520.0, power(31), -power(31), power(32), power(63), -power(63), power(64),
        power(-14), 1.5 * power(-24), power(-25), power(-25) + power(-60), power(-133), 1e-310,
        // Ties of the 16-bit floats, and values that only `f64` can tell from those.
        1.0 + power(-11), 1.0 + power(-11) + power(-40), 1.0 + 3.0 * power(-8) - power(-40),
        3e38, -1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
    ];
    let (least, greatest) = if elem.is_float() { (0, 0) } else { elem.integer_range() };
    let integers = [
        0, 1, -1, 2, -2, 3, 7, -7, 8, 15, 16, 31, 32, 63, 64, 100, 2049, 65519, 65520,
        least, least + 1, greatest, greatest - 1,
        // Just off a tie of `bf16` or of `f32`, by less than a wider float can hold.
        (1 << 30) + (1 << 22) + 1, (1 << 60) + (1 << 52) + 1, -(1 << 60) - (3 << 52) + 1,
        (1 << 63) + (1 << 39) + 1,
    ];
    let mut values = match elem.is_float() {
        true => floats.map(|value| Scalar::from_float(elem, value)).to_vec(),
        false => integers.map(|value| Scalar::from_int(elem, value)).to_vec(),
    };
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

/// Three arrays, of which the first two hold every pair of special values.
fn operands(elem: Elem) -> Vec<Array> {
    let values = special_values(elem);
    let count = values.len();
    let length = (count * count).next_multiple_of(LANES.iter().product());
    let picks: [&dyn Fn(usize) -> usize; 3] =
        [&|at| at, &|at| at / count, &|at| 3 * at + at / count];
    picks.map(|pick| Array::from_fn(elem, &[length], |at| values[pick(at) % count]).unwrap()).into()
}

/// Each op that `elem` has, and the text of a use of it.
fn cases(elem: Elem) -> Vec<(ScalarOp, String)> {
    use ScalarOp::*;
    let table = ScalarOp::TABLE.iter().map(|&(op, _)| op);
    let same_size =
        Elem::ALL.into_iter().filter(|to| to.bytes() == elem.bytes() && *to != Elem::Bool);
    let ops = table.chain(Elem::ALL.map(Cast)).chain(same_size.map(Bitcast));
    let mut cases = Vec::new();
    for op in ops.filter(|op| op.domain().contains(elem)) {
        let variants = match op {
            Select => vec!["%a < %c, %b, %c".into()],
            Mod | FloorDiv if elem.is_integer() => {
                ["%a, select(%b == 0, 5, %b)", "%a, 8", "%a, 7"].map(String::from).into()
            }
            Min | Max if elem.is_float() => {
                ["%a, %b", "%a, 0.0", "1.0, %a", "%a, nan"].map(String::from).into()
            }
            _ => vec![["%a", "%b", "%c"][..op.arity()].join(", ")],
        };
        cases.extend(variants.iter().map(|args| (op, format!("{}({args})", op.name()))));
    }
    cases
}

/// A function that gives an array for each case.
fn program(elem: Elem, cases: &[(ScalarOp, String)], lanes: Option<usize>) -> String {
    let at = lanes.map_or("[%i]".into(), |lanes| format!("[%i + lanes({lanes})] #inbounds"));
    let suffix = lanes.map_or(String::new(), |lanes| format!("x{lanes}"));
    let (mut allocs, mut body, mut types, mut names) =
        (String::new(), String::new(), vec![], vec![]);
    for (number, (op, text)) in cases.iter().enumerate() {
        let result = op.result_elem(elem);
        let ty = format!("{result}[N]");
        writeln!(allocs, "%out{number} = alloc() : mut {ty}").unwrap();
        writeln!(body, "%y{number} = {text} : {result}{suffix}  %out{number}{at} = %y{number}")
            .unwrap();
        types.push(ty);
        names.push(format!("%out{number}"));
    }
    let (types, names, step) = (types.join(", "), names.join(", "), lanes.unwrap_or(1));
    format!(
        "func @main(%as: {elem}[N], %bs: {elem}[N], %cs: {elem}[N]) -> ({types}) {{
          {allocs}
          for %i in 0..N step {step} {{
            %a = %as{at}  %b = %bs{at}  %c = %cs{at}
            {body}
          }}
          return {names}
        }}"
    )
}

fn is_close_enough(op: ScalarOp, wanted: Scalar, got: Scalar) -> bool {
    let (x, y) = (wanted.to_float(), got.to_float());
    match op {
        _ if wanted == got || (x.is_nan() && y.is_nan()) => true,
        // Of two zeros, either will do.
        ScalarOp::Min | ScalarOp::Max => x == 0.0 && y == 0.0,
        // The interpreter's is from another library.
        ScalarOp::Erf => wanted.elem() == Elem::F64 && wanted.bits().abs_diff(got.bits()) <= 1,
        _ => false,
    }
}

fn check_every_op(elem: Elem) {
    let (cases, mut args) = (cases(elem), operands(elem));
    let wanted = interp::call(&parse(&program(elem, &cases, None)), "main", &mut args).unwrap();
    for lanes in LANES.map(Some).into_iter().chain([None]) {
        let module = parse(&program(elem, &cases, lanes));
        // The oldest CPU and this one, between them, take every path.
        for target in [targets().remove(0), host()] {
            let cpu = target.cpu.clone();
            let got = compile_for(&module, target, 1).call(&mut args).unwrap();
            for ((op, text), (wanted, got)) in cases.iter().zip(wanted.iter().zip(got)) {
                for (at, (wanted, got)) in wanted.iter().zip(got.iter()).enumerate() {
                    assert!(
                        is_close_enough(*op, wanted, got),
                        "{text} of {:?} is {got}, not {wanted}, for {elem} on {cpu} with {lanes:?} lanes",
                        args.iter().map(|arg| arg.get(at).to_string()).collect::<Vec<_>>(),
                    );
                }
            }
        }
    }
}

#[test]
fn every_op_on_floats() {
    Elem::ALL.into_iter().filter(|elem| elem.is_float()).for_each(check_every_op);
}

#[test]
fn every_op_on_integers_and_bool() {
    Elem::ALL.into_iter().filter(|elem| !elem.is_float()).for_each(check_every_op);
}

#[test]
fn a_horizontal_combines_every_lane_and_no_padding() {
    for elem in [Elem::F32, Elem::F16, Elem::I8, Elem::U64, Elem::Bool] {
        let combiners = Combiner::ALL.into_iter().filter(|it| it.op().domain().contains(elem));
        let cases = combiners.flat_map(|it| [1, 3, 4, 7].map(|lanes| (it.op().name(), lanes)));
        let stores = cases.enumerate().map(|(at, (name, lanes))| {
            format!("%out[{at}] = horizontal_{name}(%x[lanes({lanes})] #inbounds)\n")
        });
        let (stores, count): (String, _) = (stores.collect(), 4 * Combiner::ALL.len());
        let twins = Twins::new(&format!(
            "func @main(%x: {elem}[8], %out: mut {elem}[{count}]) {{ {stores} return }}"
        ));
        for numbers in [[3, 2, 7, 1, 6, 3, 2, 0], [-1, -3, -2, -1, 0, -5, 1, 9]] {
            let x = Array::from_fn(elem, &[8], |at| Scalar::from_int(elem, numbers[at])).unwrap();
            twins.agree(&[x, counting(elem, &[count])]);
        }
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let twins = Twins::new(
        "func @main(%x: bool[4], %out: mut i32[5]) {
          %out[lanes(4)] #inbounds = i32(%x[lanes(4)] #inbounds)
          %out[4] = i32(!%x[1])
          return
        }",
    );
    let mut x = Array::zeros(Elem::Bool, &[4]).unwrap();
    x.bytes_mut().copy_from_slice(&[0, 2, 128, 1]);
    twins.agree(&[x, counting(Elem::I32, &[5])]);
}
