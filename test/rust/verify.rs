//! The verifier, on IR that only a faulty pass could produce. What a user can get wrong is tested
//! through the parser, in `test/lit/diagnostics`.

use crate::syntax::parse;
use torsh_opt::ir::ops::Attr;
use torsh_opt::ir::*;

const PROGRAM: &str = "
func @f(%x: f32[N], %y: mut f32[N], %n: i64) -> f32[N] {
  %count = add(%n, 1)
  %scratch = alloc() : mut f32[%count]
  for %i in 0..N {
    %element = %x[%i]
    %y[%i] = %element
  }
  %squares = stage (%j in 0..N) { yield 1.0 }
  %total = sum(%squares, axes = [0], keepdims = true)
  %part = %x[0..1]
  check_nonempty(N)
  return %squares
}";

/// Checks that after `damage` the verifier's first error contains `expected`.
#[track_caller]
fn assert_caught(expected: &str, damage: impl FnOnce(&mut Func)) {
    let mut module = parse(PROGRAM);
    damage(&mut module.funcs[0]);
    let errors = verify(&module);
    assert!(errors.first().is_some_and(|error| error.message.contains(expected)), "{errors:#?}");
}

fn value(func: &Func, name: &str) -> Value {
    let mut all = (0..func.values.count() as u32).map(Value::from_u32);
    all.find(|&value| func.values[value].name.as_deref() == Some(name)).unwrap()
}

fn set_type(func: &mut Func, name: &str, ty: Type) {
    let value = value(func, name);
    func.values[value].ty = ty;
}

fn the_loop(func: &mut Func) -> &mut For {
    let Op::For(each) = &mut func.body.stmts[2].op else { panic!("the third statement is a loop") };
    each
}

#[test]
fn values_are_defined_once_and_used_in_scope() {
    assert_caught("is not defined before this", |func| func.body.stmts.swap(0, 1));
    assert_caught("is defined twice", |func| func.body.stmts.push(func.body.stmts[0].clone()));
    for inner in ["element", "i"] {
        assert_caught("outside the block", |func| {
            func.body.exit.operands[0] = value(func, inner).into()
        });
    }
    assert_caught("is not a value of `@f`", |func| {
        func.body.exit.operands[0] = Value::from_u32(1000).into()
    });
}

#[test]
fn types_mention_only_visible_integers() {
    let sized_by = |func: &Func, name| Type::tensor(Elem::F32, [Expr::from(value(func, name))]);
    assert_caught("outside the block", |func| set_type(func, "squares", sized_by(func, "j")));
    assert_caught("needs `i64` scalars", |func| set_type(func, "squares", sized_by(func, "x")));
    assert_caught("is not defined before", |func| {
        func.results[0].shape[0] = Some(value(func, "count").into())
    });
    let no_axes = Type { elem: Elem::F32, form: Form::Tensor([].into()) };
    assert_caught("a tensor needs an axis", |func| set_type(func, "total", no_axes));
}

#[test]
fn results_have_the_types_that_their_ops_give() {
    assert_caught("`%total` has type `f32[2]`, but its op gives `f32[1]`", |func| {
        set_type(func, "total", Type::tensor(Elem::F32, [Expr::from(2)]))
    });
    assert_caught("gives 1 result, but its statement defines 0", |func| {
        func.body.stmts[4].results.clear()
    });
    assert_caught("this op must have a result", |func| func.body.stmts[1].results.clear());
}

#[test]
fn a_size_that_only_the_run_can_compare_is_valid() {
    let mut module = parse(PROGRAM);
    let func = &mut module.funcs[0];
    set_type(func, "squares", Type::tensor(Elem::F32, [Expr::from(value(func, "n"))]));
    assert_eq!(verify(&module), []);
}

#[test]
fn ops_are_well_formed() {
    assert_caught("a stage must have an axis", |func| {
        let Op::Stage(nest) = &mut func.body.stmts[3].op else { panic!("not a stage") };
        nest.axes.clear();
    });
    assert_caught("`axes` is out of order", |func| {
        let Op::Named(named) = &mut func.body.stmts[4].op else { panic!("not a named op") };
        named.attrs = vec![("keepdims", Attr::Bool(true)), ("axes", Attr::Ints(vec![0.into()]))];
    });
    assert_caught("a slice must have a range", |func| {
        let Op::LoadSlice(slice) = &mut func.body.stmts[5].op else { panic!("not a slice") };
        slice.subscripts[0] = Subscript::At(0.into());
    });
    assert_caught("no check raises OutOfMemory", |func| {
        func.body.stmts[6].op =
            Op::Check(Check { fault: Fault::OutOfMemory, a: 1.into(), b: 0.into() })
    });
    assert_caught("the divisor `N` is not plainly positive", |func| {
        let args = [Expr::from(8), value(func, "N").into()];
        the_loop(func).step = Atom::Apply(ExprFn::FloorDiv, args.into()).into();
    });
    assert_caught("the variable of an axis must be `i64`", |func| {
        set_type(func, "j", Type::scalar(Elem::I32))
    });
    assert_caught("the loop carries `f32`, but this is `i64`", |func| {
        let param = func.values.add(Type::scalar(Elem::F32), None, func.span);
        the_loop(func).carried.push(Carried { param, init: 0i64.into() });
    });
}

#[test]
fn functions_follow_the_rules_that_users_do() {
    assert_caught("can reach its end without a `return`", |func| func.body.exit = Exit::default());
    assert_caught("must return 1 value", |func| func.body.exit.operands.clear());
    assert_caught("the least value of its axis", |func| func.values[func.sizes[0]].least = Some(1));

    let mut twice = parse("func @f() {} func @g() { @f() }");
    let mut recursive = twice.clone();
    twice.funcs.push(twice.funcs[0].clone());
    assert_eq!(verify(&twice)[0].message, "`@f` is defined twice");
    recursive.funcs.remove(0);
    recursive.funcs[0].name = "f".into();
    assert!(verify(&recursive)[0].message.contains("calls itself"));
}
