//! Fixes sizes and scalar parameters: those that the options name, or else those that calls do.

use super::{Context, Options, Pass, Run};
use crate::data::parse_literal;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::*;
use crate::transform::fix_parameters;
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass = Pass::new(
    "specialize",
    "Fix sizes and scalar parameters, as in `specialize<N=128>`, or as calls give them",
    Run::Module(for_calls),
)
.directed(&["func", Options::ANY_KEY], directed);

/// How many statements the copies may add to a module. Nested calls can double it at each level.
const MOST_GROWTH: usize = 200_000;

/// Some sizes and parameters of a function, in the order of its signature, and their values.
type Fixed = Vec<(Value, Scalar)>;

/// Gives each call that has constant sizes or arguments a copy of its callee for them.
fn for_calls(module: &mut Module, cx: &mut Context) -> Result<()> {
    let positions: FxHashMap<_, _> =
        module.funcs.iter().enumerate().map(|(at, func)| (func.name.clone(), at)).collect();
    let mut taken = module.names();
    let (mut result, mut copies) = (module.clone(), FxHashMap::<_, Name>::default());
    let (mut next, mut room) = (0, MOST_GROWTH);
    while let Some(Func { body, values, .. }) = result.funcs.get_mut(next) {
        let mut made = Vec::new();
        for_each_call(body, |call, span| {
            let Some(callee) = positions.get(&call.callee).map(|&at| &module.funcs[at]) else {
                return;
            };
            let key = (callee.name.clone(), constants_of(call, callee, values));
            if key.1.is_empty() {
                return;
            }
            if !copies.contains_key(&key) {
                let Some(left) = room.checked_sub(callee.body.size() + 1) else {
                    return cx.missed(span, "not specialised: the module has grown too large");
                };
                let mut copy = callee.clone();
                fix_parameters(&mut copy, &key.1);
                // The types of the call's results are spelt in terms of those axes.
                if !binding_axes(&copy).is_subset(&binding_axes(callee)) {
                    return cx.missed(span, "not specialised: another axis would give a size");
                }
                copy.name = taken.claim(format!("{}_{}", callee.name, copies.len()));
                copies.insert(key.clone(), copy.name.clone());
                made.push(copy);
                room = left;
            }
            cx.passed(span, format!("specialised {}", describe(callee, &key.1)));
            redirect(call, callee, &key.1, &copies[&key]);
        });
        result.funcs.extend(made);
        next += 1;
    }
    *module = result;
    if let Some(entry) = &cx.entry {
        module.retain_reachable(entry);
    }
    Ok(())
}

/// Each size, with the parameter and the axis that give it.
fn binding_axes(func: &Func) -> FxHashSet<(Value, Value, usize)> {
    func.size_bindings().iter().map(|it| (it.size, func.params[it.param], it.axis)).collect()
}

/// Changes functions in place. The calls that do not plainly give those values go to a copy.
fn directed(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let mut taken = module.names();
    let mut generic = FxHashMap::default();
    for (position, fixed) in requested(module, options)? {
        let func = &mut module.funcs[position];
        let name = taken.claim(format!("{}_generic", func.name));
        cx.passed(func.span, format!("specialised {}", describe(func, &fixed)));
        let copy = Func { name, ..func.clone() };
        fix_parameters(func, &fixed);
        generic.insert(func.name.clone(), (copy, fixed));
    }
    let (mut next, mut added) = (0, FxHashSet::default());
    while let Some(Func { body, values, .. }) = module.funcs.get_mut(next) {
        let mut needed = Vec::new();
        for_each_call(body, |call, _| {
            let Some((copy, fixed)) = generic.get(&call.callee) else { return };
            let given = constants_of(call, copy, values);
            if fixed.iter().all(|each| given.contains(each)) {
                return redirect(call, copy, fixed, &call.callee.clone());
            }
            call.callee = copy.name.clone();
            needed.extend(added.insert(copy.name.clone()).then(|| copy.clone()));
        });
        module.funcs.extend(needed);
        next += 1;
    }
    let first_error = verify(module).into_iter().next();
    first_error.map_or(Ok(()), |error| {
        Err(error.note("this follows from the values given to `specialize`"))
    })
}

/// The position of each function that the options concern, and what they fix in it.
fn requested(module: &Module, options: &Options) -> Result<Vec<(usize, Fixed)>> {
    let only = options.text("func").map(|name| module.entry(Some(name))).transpose()?;
    let pairs: Vec<_> = (options.pairs().filter(|pair| pair.0 != "func"))
        .map(|(key, text)| (key.trim_start_matches('%'), text))
        .collect();
    if pairs.is_empty() {
        return Err(options.error("func", "needs something to fix beside it, as in `N=128`"));
    }
    let (mut requests, mut known) = (Vec::new(), Vec::new());
    for (position, func) in module.funcs.iter().enumerate() {
        if only.is_some_and(|only| only.name != func.name) {
            continue;
        }
        let mut fixed = Fixed::new();
        for value in fixable(func) {
            let (data, name) = (&func.values[value], func.values[value].name.as_deref());
            known.extend(name);
            let Some(&(key, text)) = pairs.iter().find(|pair| Some(pair.0) == name) else {
                continue;
            };
            let invalid = |why: String| options.error(key, &format!("cannot be `{text}`: {why}"));
            fixed.push((value, read_value(text, data).map_err(|why| invalid(why).at(data.span))?));
        }
        requests.extend((!fixed.is_empty()).then_some((position, fixed)));
    }
    let Some((unknown, _)) = pairs.iter().find(|pair| !known.contains(&pair.0)) else {
        return Ok(requests);
    };
    let owner = only.map_or("the module".into(), |func| format!("`@{}`", func.name));
    let message = format!("{owner} has no size or scalar parameter `{unknown}` to specialise");
    Err(Diagnostic::error(message).suggest(unknown, known))
}

fn read_value(text: &str, data: &ValueData) -> Result<Scalar, String> {
    let array = parse_literal(text, data.ty.elem).ok().filter(|array| array.shape().is_empty());
    let value = array.ok_or_else(|| format!("its type is `{}`", data.ty.elem))?.get(0);
    match data.least.map(i128::from) {
        Some(least)
            if !(least..=least + i128::from(Fault::MOST_BYTES)).contains(&value.to_int()) =>
        {
            Err(format!("this size is at least {least}, and an axis has at most 2^48 elements"))
        }
        _ => Ok(value),
    }
}

fn fixable(func: &Func) -> impl Iterator<Item = Value> {
    let all = func.sizes.iter().chain(&func.params).copied();
    all.filter(|&value| func.values[value].ty.form == Form::Scalar)
}

/// The sizes and parameters of `callee` that a call makes constants.
fn constants_of(call: &Call, callee: &Func, caller: &Values) -> Fixed {
    let bound = callee.bind(&call.args, caller);
    let constant = |value: Value| match callee.sizes.contains(&value) {
        true => bound.expr(&value.into(), caller).as_constant().map(Scalar::from),
        false => bound.operand(value).as_literal(),
    };
    fixable(callee).filter_map(|value| Some((value, constant(value)?))).collect()
}

/// Makes a call of `callee` one of its form with those values `fixed`, which has this `name`.
fn redirect(call: &mut Call, callee: &Func, fixed: &Fixed, name: &Name) {
    let mut params = callee.params.iter();
    call.args.retain(|_| params.next().is_some_and(|param| fixed.iter().all(|it| it.0 != *param)));
    call.callee = name.clone();
}

fn for_each_call(body: &mut Block, mut visit: impl FnMut(&mut Call, Span)) {
    body.walk_mut(&mut |stmt| {
        if let Op::Call(call) = &mut stmt.op {
            visit(call, stmt.span);
        }
    });
}

fn describe(func: &Func, fixed: &Fixed) -> String {
    let each =
        |&(value, to): &(Value, Scalar)| format!("{} = {to}", func.values.show_operand(value));
    format!("`@{}` for {}", func.name, fixed.iter().map(each).collect::<Vec<_>>().join(", "))
}
