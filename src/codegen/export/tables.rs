//! Builds the data that the runtime of a library reads. The `.ll` files repeat these layouts.
//!
//! | record | fields |
//! | --- | --- |
//! | `%Function` | its `%Code` once loaded; its arenas; its `%Code` for each CPU, and null; its site; the memory of its computed constants |
//! | `%Code` | the unit; the stride of its contexts; its constants; what computes some; their bytes |
//! | `%Cpu` | its name; the bits that show its features |
//! | `%Site` | a span; its file, line and column; the source there |

use super::cpus::{self, Cpus};
use crate::codegen::abi::{FAULTS, Failure};
use crate::codegen::llvm::{Builder, Raw};
use crate::diag::{Source, Span};

/// How much of a line of source a message shows on each side of where its span starts, in bytes.
const BYTES_BEFORE: usize = 80;
const BYTES_AFTER: usize = 160;

/// How much of the end of a file's name it shows. With the source, that leaves room for the rest.
const NAME_BYTES: usize = 200;

/// Defines the `%Function` of an export whose code has these symbols, and gives its address.
pub fn function<'c>(b: &Builder<'c>, codes: &[String], span: Span) -> Raw<'c> {
    let choices: Vec<_> = codes.iter().map(|code| b.external(code)).chain([b.null()]).collect();
    let choices = b.constant("torsh.choices", b.record(&choices));
    let fields = [b.null(), b.null(), choices, b.word(Failure::site_of(span)), b.null()];
    b.variable("torsh.function", b.record(&fields))
}

/// Lists the `%Function`s.
pub fn functions<'c>(b: &Builder<'c>, records: &[Raw<'c>]) {
    b.constant("torsh.functions", b.record(&[records, &[b.null()]].concat()));
}

/// Lists the CPUs, and then one with no name that needs nothing.
pub fn cpus(b: &Builder, cpus: &Cpus) {
    let row =
        |name, bits: [u32; 5]| b.record(&[name, b.record(&bits.map(|word| b.int32(word.into())))]);
    let rows = cpus.targets().iter().map(|it| row(b.text(&it.cpu), cpus::needed_bits(it)));
    let rows: Vec<_> = rows.chain([row(b.null(), [0; 5])]).collect();
    b.constant("torsh.cpus", b.record(&rows));
}

/// Lists the message of each status, for `printf`. An invalid argument comes with its own.
pub fn formats(b: &Builder, cpus: &Cpus) {
    let faults = FAULTS.map(|fault| b.text(&fault.message("%lld", "%lld")));
    let unsupported = format!(
        "this CPU cannot run the library, whose code for `{}` needs {}",
        cpus.least().cpu,
        cpus::features(cpus.least()).join(", ")
    );
    let others = [b.null(), b.text(&unsupported)];
    b.constant("torsh.formats", b.record(&[&faults[..], &others].concat()));
}

/// Lists the sites from the last to the first, which is 0 and stands for the whole file.
pub fn sites(b: &Builder, source: &Source, mut spans: Vec<Span>) {
    spans.push(Span::default());
    spans.sort_unstable();
    spans.dedup();
    let name = source.name();
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(NAME_BYTES))..];
    let row = |&span: &Span| {
        let (place, line) = match source.position(span) {
            _ if span == Span::default() => (name.into(), String::new()),
            (line, column) => (format!("{name}:{line}:{column}"), excerpt(source.text(), span)),
        };
        b.record(&[b.word(Failure::site_of(span)), b.text(&place), b.text(&line)])
    };
    b.constant("torsh.sites", b.record(&spans.iter().rev().map(row).collect::<Vec<_>>()));
}

/// The line that a span starts in, as the second line of a message.
fn excerpt(text: &str, span: Span) -> String {
    let (before, after) = text.split_at(text.floor_char_boundary(span.start as usize));
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(BYTES_BEFORE))..];
    let after = &after[..after.floor_char_boundary(BYTES_AFTER)];
    let (before, after) = (before.rsplit('\n').next(), after.lines().next());
    let line = [before, after].map(Option::unwrap_or_default).concat();
    format!("\n  {}", line.trim())
}
