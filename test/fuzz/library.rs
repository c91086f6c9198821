//! A trial through C: the case as a library, for AArch64 under `qemu` or else for this machine.

use crate::dice::Dice;
use crate::generate::Arithmetic;
use crate::oracle::{Oracle, Outcome};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output};
use torsh_opt::aot::{Interface, Library, c_type};
use torsh_opt::codegen::export::{Export, Parameter};
use torsh_opt::data::{self, Array};
use torsh_opt::diag::{Diagnostic, Source};
use torsh_opt::ir::{Atom, Elem, Expr, Func, Value};
use torsh_opt::jit::{Code, Settings};

const CROSS_TRIPLE: &str = "aarch64-linux-gnu";

/// Compiles the case, calls it from a C program, and judges the outcome.
pub fn run(oracle: &Oracle, events: &mut Vec<String>) -> Result<(), String> {
    let (case, dice) = (oracle.case, Dice::new(oracle.case.seed.rotate_left(32)));
    let main = oracle.module.func("main").expect("each case has one");
    let values = data::bind_arguments(main, &case.args).map_err(|error| error.to_string())?;
    let sizes: Vec<_> = main.sizes.iter().map(|&size| name(main, size)).zip(values).collect();
    let fixed =
        sizes.iter().filter_map(|(name, size)| Some((name.clone(), (*size).try_into().ok()?)));
    let odds = dice.pick(&[0, 50, 100]);
    let fixed = fixed.filter(|_| dice.percent(odds)).collect();
    let interface = Interface { name: "case".into(), entry: Some("main".into()), fixed };
    let settings = Settings {
        level: dice.weighted(&[(1, 0), (1, 2), (10, 3)]),
        strict: case.arithmetic == Arithmetic::Strict,
        triple: dice.percent(80).then(|| CROSS_TRIPLE.into()),
        ..Settings::default()
    };
    let fail = |problem: String| format!("as a library: {problem}\n{interface:?}\n{settings:?}");

    let source = Source::new("module", &case.text);
    let code =
        Code::from_source(source.clone(), Path::new("")).map_err(|it| fail(it.to_string()))?;
    let library =
        Library::new(&code, &interface, &settings, &mut ()).map_err(|it| fail(it.to_string()))?;
    let export = &library.exports()[0];
    let program = caller(export, &sizes, &case.args);
    let process =
        execute(&library, &program, settings.triple.is_some(), &case.args).map_err(fail)?;
    let message = String::from_utf8_lossy(&process.stderr);
    let got: Outcome = match process.status.code() {
        Some(0) => Ok(outputs(export.func(), &case.args, &process.stdout)),
        Some(1) => Err(Diagnostic::error(&*message)),
        _ => return Err(fail(format!("the program ended with {}: {message}", process.status))),
    };
    let agreement = oracle.judge(&got).map_err(fail)?;
    events.push(format!(
        "library for {}: {agreement:?}",
        settings.triple.as_deref().unwrap_or("this machine")
    ));
    match (&oracle.wanted, got) {
        (Err(Diagnostic { span: Some(span), .. }), Err(_))
            if !message.starts_with(&format!("module:{}:", source.position(*span).0)) =>
        {
            Err(fail(format!("the error moved: {message}")))
        }
        _ => Ok(()),
    }
}

fn name(func: &Func, value: Value) -> String {
    func.values[value].name.as_deref().unwrap_or_default().into()
}

/// A C program that reads the arguments, and writes the results and then the arguments.
fn caller(export: &Export, sizes: &[(String, i64)], args: &[Array]) -> String {
    let func = export.func();
    let number = |value: Value| match func.params.iter().position(|&param| param == value) {
        Some(at) => args[at].get(0).to_int() as i64,
        None => sizes.iter().find(|size| size.0 == name(func, value)).expect("it is a size").1,
    };
    let leaf = |atom: &Atom| match *atom {
        Atom::Value(value) => number(value),
        _ => unreachable!("generated signatures have no `dim`"),
    };
    let give = |data: &str, elem: Elem, shape: &[usize]| {
        let extents: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
        format!("give({data}, {}, {}, (int64_t[]){{{extents}0}});\n", elem.bytes(), shape.len())
    };
    let [before, passed, results, updated] = &mut <[String; 4]>::default();
    for (parameter, name) in &export.parameters {
        *passed += &match *parameter {
            Parameter::Size(size) => number(size).to_string(),
            Parameter::Argument(at) => {
                let (arg, ty) = (&args[at], c_type(args[at].elem()));
                *before += &format!("{ty} *{name} = take({});\n", arg.bytes().len());
                *updated += &give(name, arg.elem(), arg.shape());
                format!(
                    "{}{name}",
                    if func.values[func.params[at]].ty.in_memory() { "" } else { "*" }
                )
            }
            Parameter::Result(_, ref ty) => {
                let extent = |size: &Expr| size.eval(&leaf).max(0) as usize;
                let shape: Vec<_> = ty.shape().iter().map(extent).collect();
                let bytes = ty.elem.bytes() * shape.iter().product::<usize>();
                *before += &format!("void *{name} = room({bytes});\n");
                *results += &give(name, ty.elem, &shape);
                name.clone()
            }
            Parameter::Address(at) => {
                let (elem, rank) = (func.results[at].elem, func.results[at].shape.len());
                *before += &format!("{} *{name};\nint64_t shape_{at}[{rank}];\n", c_type(elem));
                *results += &format!("give({name}, {}, {rank}, shape_{at});\n", elem.bytes());
                format!("&{name}")
            }
            Parameter::Shape(_) => name.clone(),
        };
        *passed += ", ";
    }
    let call = format!("check({}({passed}&error));\n", export.symbol);
    format!(
        "{}int main(void) {{\n{before}{call}{results}{updated}}}\n",
        include_str!("../c/transport.h")
    )
}

/// Builds a program with the library, and runs it on `args`.
fn execute(
    library: &Library,
    program: &str,
    is_cross: bool,
    args: &[Array],
) -> Result<Output, String> {
    let object = library.object().map_err(|error| error.to_string())?;
    let run = || {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        fs::write(path("main.c"), library.header() + program)?;
        fs::write(path("input"), args.iter().map(Array::bytes).collect::<Vec<_>>().concat())?;
        object.write(&mut File::create(path("case.o"))?)?;
        let compiler = if is_cross { format!("{CROSS_TRIPLE}-gcc") } else { "cc".into() };
        let flags = ["main.c", "case.o", "-lm", "-pthread", "-o", "main"];
        if !Command::new(compiler).args(flags).current_dir(&folder).status()?.success() {
            return Err(std::io::Error::other("the C compiler failed"));
        }
        let mut command = Command::new(if is_cross { "qemu-aarch64".into() } else { path("main") });
        if is_cross {
            command.args(["-L", &format!("/usr/{CROSS_TRIPLE}")]).arg(path("main"));
        }
        command.stdin(File::open(path("input"))?).output()
    };
    run().map_err(|cause| {
        format!("cannot build or run the program, see `tools/setup test`: {cause}")
    })
}

/// Reads what the program wrote.
fn outputs(func: &Func, args: &[Array], mut bytes: &[u8]) -> Vec<Array> {
    let mut take = |count| bytes.split_off(..count).expect("the program wrote each output whole");
    let results = func.results.iter().map(|result| (result.elem, result.shape.len()));
    let read = |(elem, rank): (Elem, usize)| {
        let extents = take(rank * size_of::<usize>()).as_chunks().0.iter();
        let shape: Vec<_> = extents.map(|&extent| usize::from_le_bytes(extent)).collect();
        let mut array = Array::zeros(elem, &shape).expect("an output is small");
        let elements = take(array.bytes().len());
        array.bytes_mut().copy_from_slice(elements);
        array
    };
    results.chain(args.iter().map(|arg| (arg.elem(), arg.shape().len()))).map(read).collect()
}
