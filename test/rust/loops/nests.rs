//! Writes random loop nests: imperfect and triangular, with steps, reverse loops, conditions, flat
//! and indirect indices, local buffers, carried values and early returns. No access is out of bounds.

use torsh_opt::data::{Array, Random};
use torsh_opt::ir::{Elem, Scalar};

/// The variables of the loops, by depth.
pub const VARS: [&str; 3] = ["i", "j", "k"];

/// Indices are offset by this, and the axes of buffers are twice as long.
const MIDDLE: usize = 32;

/// A function `@main` whose body is a few nests.
pub fn program(seed: u64) -> String {
    let mut writer = Writer { random: Random::new(seed), names: 0, range: None };
    let first = writer.nest(0);
    let second = if writer.one_in(3) { writer.nest(0) } else { String::new() };
    format!(
        "func @main(%a: mut i64[64, 64], %b: mut i64[64], %flat: mut i64[2048], %x: i64[N], %n: i64) {{
{first}{second}return\n}}\n"
    )
}

/// Arguments for which both `N` and `%n` are `size`, which is from 1 to 6.
pub fn arguments(size: usize) -> Vec<Array> {
    let mut random = Random::new(size as u64);
    let shapes: [&[usize]; 4] = [&[2 * MIDDLE; 2], &[2 * MIDDLE], &[2048], &[size]];
    let arrays = shapes.map(|shape| random.array(Elem::I64, shape, 0..100).unwrap());
    arrays.into_iter().chain([Array::scalar(Scalar::from(size as i64))]).collect()
}

struct Writer {
    random: Random,
    names: usize,
    /// The range of the latest outermost loop, which the next may repeat.
    range: Option<String>,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        (self.random.bits() >> 8) as usize % limit
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn var(&mut self, depth: usize) -> String {
        format!("%{}", VARS[self.below(depth)])
    }

    fn range(&mut self, depth: usize) -> String {
        let outer = if depth > 0 { self.var(depth) } else { "2".into() };
        let plain = ["0..N", "0..N", "0..N", "0..%n", "1..N - 1", "1..%n", "0..5", "-2..3", "0..0"];
        let dependent = ["0..$", "$ + 1..N", "0..$ + 1", "$..min($ + 3, N)", "max($ - 2, 0)..$"];
        let bounds = if self.one_in(4) { self.pick(&dependent) } else { self.pick(&plain) };
        let manner = ["step 2", "step 3", "reverse", "step 2 reverse", "step max(%n - 3, 1)"];
        let manner = if self.one_in(4) { self.pick(&manner) } else { "" };
        format!("{} {manner}", bounds.replace('$', &outer))
    }

    fn nest(&mut self, depth: usize) -> String {
        let range =
            self.range.take().filter(|_| self.one_in(2)).unwrap_or_else(|| self.range(depth));
        let count = if self.one_in(2) { 1 } else { 1 + self.below(3) };
        let body: String = (0..count).map(|_| self.stmt(depth + 1, count == 1)).collect();
        let head = format!("for %{} in {range}", VARS[depth]);
        self.range = Some(range)
            .filter(|range| !VARS[depth..].iter().any(|v| range.contains(&format!("%{v}"))));
        if !self.one_in(10) {
            return format!("{head} {{\n{body}}}\n");
        }
        self.names += 1;
        let (name, term) = (self.names, self.element(depth + 1));
        format!(
            "%r{name} = {head} with (%s{name} = 1) {{\n{body}yield %s{name} * 3 + {term}\n}}\n%b[0] = %r{name}\n"
        )
    }

    fn stmt(&mut self, depth: usize, is_alone: bool) -> String {
        if depth < VARS.len() && self.below(10) < if is_alone { 7 } else { 3 } {
            return self.nest(depth);
        }
        let (to, from, var) = (self.element(depth), self.element(depth), self.var(depth));
        match self.below(24) {
            0..=3 => format!("if {} {{\n{}}}\n", self.condition(depth), self.stmt(depth, false)),
            4 => format!("if {} {{ {to} = 1 }} else {{ {from} = {var} }}\n", self.condition(depth)),
            5 => format!("if mod({from}, 11) == 0 {{ return }}\n"),
            6 => {
                self.names += 1;
                let local = format!("%t{}", self.names);
                format!("{local} = alloc() : mut i64[2]\n{local}[1] += {from}\n{to} = {local}[1]\n")
            }
            7..=11 => format!("{to} += {var} * {var} + 1\n"),
            12..=14 => format!("{to} = {to} * 3 + {var}\n"),
            _ => format!("{to} = {from} * 5 + {var}\n"),
        }
    }

    fn condition(&mut self, depth: usize) -> String {
        let forms = [
            "$ == 0",
            "$ < N - 1",
            "$ < #",
            "$ != #",
            "mod($, 2) == 0",
            "%n > 3",
            "$ > 0 && # > 1",
        ];
        self.pick(&forms).replace('$', &self.var(depth)).replace('#', &self.var(depth))
    }

    fn element(&mut self, depth: usize) -> String {
        let [outer, inner] = [depth.max(2) - 2, depth - 1].map(|at| VARS[at]);
        let offsets = [0; 2].map(|_| MIDDLE + self.below(3));
        match self.below(8) {
            0..=2 => format!("%a[%{outer} + {}, %{inner} + {}]", offsets[0], offsets[1]),
            3 | 4 => format!("%a[{}, {}]", self.index(depth), self.index(depth)),
            5 => format!("%b[{}]", self.index(depth)),
            _ => {
                let forms = [
                    "$ * N + #",
                    "$ * %n + #",
                    "$ * (N + 1) + # + 1",
                    "$ * N + N - 1 - #",
                    "($ * N + #) * N + $",
                    "$ * 5 + #",
                ];
                let index =
                    self.pick(&forms).replace('$', &self.var(depth)).replace('#', &self.var(depth));
                // Whole rows are added, so that the last digit stays in range.
                format!("%flat[{index} + 6 * N * N + 32 * N]")
            }
        }
    }

    fn index(&mut self, depth: usize) -> String {
        let plain =
            ["$", "$", "$ + 1", "$ - 1", "0", "2 * $", "$ + #", "$ - #", "N - $", "2 * $ + 1"];
        let other =
            ["floordiv($, 2)", "mod($ + #, 3)", "min($, 2)", "mod(%b[$ + 32], 4)", "3 * $ - #"];
        let form = if self.one_in(5) { self.pick(&other) } else { self.pick(&plain) };
        format!("{} + {MIDDLE}", form.replace('$', &self.var(depth)).replace('#', &self.var(depth)))
    }
}
