//! Writes the header of a library, for C99 and C++11 and all that came after them.

use crate::codegen::export::{Contents, Export, MESSAGE_BYTES, Parameter, statuses};
use crate::ir::{Elem, Func, Name};

/// A declaration that is wider than this gets a line for each parameter.
const WIDTH: usize = 100;

/// The name and the value of each size or parameter that one function was compiled for.
pub type Fixed = Vec<(Name, i64)>;

/// Whether a file that has this `start` is a header from `torsh-compile`.
pub fn is_header(start: &[u8]) -> bool {
    String::from_utf8_lossy(start).lines().next().is_some_and(|line| {
        line.starts_with("/* The functions of `") && line.contains("`, compiled by torsh-compile ")
    })
}

/// The whole header, given what is `fixed` in each export. A model has `result_names`.
pub fn write(contents: &Contents, fixed: &[Fixed], result_names: &[String]) -> String {
    let Contents { name, source, cpus, exports } = contents;
    let (file, version) = (quoted(source.name()), env!("CARGO_PKG_VERSION"));
    let cpu_names: Vec<_> = cpus.targets().iter().map(|target| target.cpu.as_str()).collect();
    let (cpu_names, triple) = (cpu_names.join(", "), &cpus.least().triple);
    let status = |(code, name, meaning)| format!(",\n  /* {meaning} */\n  TORSH_{name} = {code}");
    let statuses: String = statuses().map(status).collect();
    let function = |(export, fixed)| declaration(export, fixed, result_names);
    let functions: String = exports.iter().zip(fixed).map(function).collect();
    format!(
        r#"/* The functions of {file}, compiled by torsh-compile {version} for {triple}.
 * The static library and the object file need `-lm -pthread`.
 *
 * A function takes its sizes, its arguments, room for its results, and a `torsh_error *` that may
 * be NULL. It returns TORSH_OK, or else a status and a message. Any number of threads may call it.
 *
 * - A tensor is dense and row-major, and aligned to its element. An empty one may be NULL.
 * - An axis whose size comes to less than 0 has the extent 0.
 * - What a call writes (`inout_`, `out_` and `shape_`) must not overlap any other argument.
 * - After a failure `inout_` and `out_` tensors may be partly written, and there is nothing to free.
 * - `f16` and `bf16` are passed as their bits.
 */
#ifndef TORSH_LIBRARY_{name}
#define TORSH_LIBRARY_{name}

#include <stdbool.h>
#include <stdint.h>

/* These types are the same in every library. */
#ifndef TORSH_TYPES
#define TORSH_TYPES

typedef enum torsh_status {{
  TORSH_OK = 0{statuses}
}} torsh_status;

/* Only a call that fails writes to it: `file:line:column: error: ...`, and that line of the source. */
typedef struct torsh_error {{
  char message[{MESSAGE_BYTES}];
}} torsh_error;

#endif

#ifdef __cplusplus
extern "C" {{
#endif
{functions}
/* Does now what the first call of each function would: checks the CPU, and prepares the weights. */
torsh_status {name}_load(torsh_error *error);

/* The first of these CPUs whose code can run here, which is the code that calls use, or else NULL:
 * {cpu_names}. */
const char *{name}_cpu(void);

/* How many threads one call may use. */
int {name}_threads(void);

/* Sets that, up to 256. With 0, as at first, it is the cores that affinity and cgroups allow. */
void {name}_set_threads(int count);

#ifdef __cplusplus
}}
#endif

#endif
"#
    )
}

/// A function's prototype, under a comment that has a line for each parameter.
fn declaration(export: &Export, fixed: &Fixed, result_names: &[String]) -> String {
    let (func, parameters) = (export.func(), &export.parameters);
    let width = parameters.iter().map(|(_, name)| name.len()).max().unwrap_or(0);
    let line = |(parameter, name): &(Parameter, String)| {
        format!("\n *   {name:width$}  {}", describe(func, parameter, result_names))
    };
    let given = |(name, value): &(Name, i64)| format!("\n * {} is fixed at {value}.", quoted(name));
    let lines: String = parameters.iter().map(line).chain(fixed.iter().map(given)).collect();
    let comment = format!("/* {}{lines}\n */", quoted(&format!("@{}", func.name)));

    let typed = parameters.iter().map(|(parameter, name)| declare(func, parameter, name));
    let typed: Vec<_> = typed.chain(["torsh_error *error".into()]).collect();
    let (start, list) = (format!("torsh_status {}(", export.symbol), typed.join(", "));
    match start.len() + list.len() + ");".len() <= WIDTH {
        true => format!("\n{comment}\n{start}{list});\n"),
        false => format!("\n{comment}\n{start}\n    {});\n", typed.join(",\n    ")),
    }
}

fn describe(func: &Func, parameter: &Parameter, result_names: &[String]) -> String {
    let values = &func.values;
    let result = |at: usize| {
        let name = result_names.get(at).map_or_else(|| at.to_string(), |name| quoted(name));
        format!("result {name}, {}", quoted(&values.show_result(&func.results[at])))
    };
    match *parameter {
        Parameter::Size(size) => format!("the size {}", quoted(&values.show_operand(size))),
        Parameter::Argument(at) => {
            let param = func.params[at];
            quoted(&format!(
                "{}: {}",
                values.show_operand(param),
                values.show_type(&values[param].ty)
            ))
        }
        Parameter::Result(at, _) => format!("room for {}", result(at)),
        Parameter::Address(at) => format!("gets the address of {}; free() it", result(at)),
        Parameter::Shape(_) => "gets the extent of each of its axes".into(),
    }
}

fn declare(func: &Func, parameter: &Parameter, name: &str) -> String {
    let result = |at: usize| c_type(func.results[at].elem);
    match *parameter {
        Parameter::Size(_) => format!("int64_t {name}"),
        Parameter::Argument(at) => match &func.values[func.params[at]].ty {
            ty if ty.is_buffer() => format!("{} *{name}", c_type(ty.elem)),
            ty if ty.in_memory() => format!("const {} *{name}", c_type(ty.elem)),
            ty => format!("{} {name}", c_type(ty.elem)),
        },
        Parameter::Result(at, _) => format!("{} *{name}", result(at)),
        Parameter::Address(at) => format!("{} **{name}", result(at)),
        Parameter::Shape(at) => format!("int64_t {name}[{}]", func.results[at].shape.len()),
    }
}

/// The type that C code has for an element.
pub fn c_type(elem: Elem) -> String {
    match elem {
        Elem::Bool => "bool".into(),
        Elem::F32 => "float".into(),
        Elem::F64 => "double".into(),
        _ if elem.is_integer() && elem.is_signed() => format!("int{}_t", 8 * elem.bytes()),
        _ => format!("uint{}_t", 8 * elem.bytes()),
    }
}

/// Text between backquotes, in which nothing ends a comment, starts one, or is a trigraph.
fn quoted(text: &str) -> String {
    let (mut safe, mut last) = (String::new(), ' ');
    for letter in text.chars() {
        if matches!((last, letter), ('*', '/') | ('/', '*') | ('?', '?')) {
            safe.push(' ');
        }
        match letter == ' ' || letter.is_ascii_graphic() || letter.is_alphanumeric() {
            true => safe.push(letter),
            false => safe += &format!("<U+{:04X}>", u32::from(letter)),
        }
        last = letter;
    }
    format!("`{safe}`")
}
