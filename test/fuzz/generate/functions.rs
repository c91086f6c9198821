//! Functions, calls and returns. A signature is written last, from what the body asked for.

use super::operands::{Content, Tensor};
use super::{Generator, Scope, list};

/// Stands for the operands of an early `return`, until the results are known.
const EARLY_RESULTS: &str = "$results";

/// The function being written.
#[derive(Default)]
pub struct Function {
    pub params: Vec<Tensor>,
    /// The text of its constants, which come first so that every block sees them.
    pub constants: String,
    /// The text of the current block so far.
    pub body: String,
    /// The names that have been read. Most others are returned, so that little is dead.
    pub used: Vec<String>,
    pub results: Vec<Tensor>,
    pub is_main: bool,
}

impl Generator {
    /// Adds a function to the module, with the statements that `fill` writes.
    pub(super) fn function(&mut self, name: &str, fill: fn(&mut Self)) -> Function {
        let is_main = name == "main";
        let caller =
            std::mem::replace(&mut self.function, Function { is_main, ..Function::default() });
        let Scope { trips, depth, .. } = self.scope;
        let scope = Scope { trips, depth: if is_main { 0 } else { depth + 1 }, ..Scope::default() };
        let outer = std::mem::replace(&mut self.scope, scope);
        fill(self);
        for local in self.scope.locals.clone() {
            if self.dice.percent(if self.function.used.contains(&local.name) { 25 } else { 95 }) {
                self.function.results.push(local);
            }
        }
        let results = self.function.results.clone();
        if self.function.body.contains(EARLY_RESULTS) {
            let early = list(results.iter().map(|it| self.input(it.elem, &it.shape, Content::Any)));
            self.function.body = self.function.body.replace(EARLY_RESULTS, &early);
        }
        self.bind_sizes();

        let declare = |result: &Tensor| {
            let sizes = result
                .shape
                .iter()
                .map(|size| if self.dice.percent(15) { "?" } else { &size.text });
            format!("{}[{}]", result.elem, list(sizes))
        };
        let types = list(results.iter().map(declare));
        let Function { params, constants, body, .. } = &self.function;
        let params = list(params.iter().map(|param| format!("{param}: {}", param.ty())));
        let body: String = body.lines().map(|line| format!("  {line}\n")).collect();
        let exit = format!("  return {}\n", list(&results));
        self.module +=
            &format!("func @{name}({params}) -> ({types}) {{\n{constants}{body}{exit}}}\n\n");
        self.scope = outer;
        std::mem::replace(&mut self.function, caller)
    }

    /// Adds a parameter for each named size that none binds yet.
    fn bind_sizes(&mut self) {
        for size in self.sizes.clone() {
            let mut axes = self.function.params.iter().flat_map(|param| &param.shape);
            if size.text.parse::<i64>().is_err() && !axes.any(|axis| axis.text == size.text) {
                let (name, elem, content) = (self.name("%x"), self.elems[0], Content::Any);
                let param = Tensor { name, elem, shape: vec![size], is_buffer: false, content };
                self.function.params.push(param);
            }
        }
    }

    /// Writes a function, and calls it once or twice.
    pub(super) fn call(&mut self) {
        let name = self.name("f");
        let callee = self.function(&name, |g| g.statements(2));
        for _ in 0..self.dice.pick(&[1, 1, 2]) {
            let hidden = self.scope.hidden.clone();
            let args = list(callee.params.iter().map(|param| self.argument(param)));
            self.scope.hidden = hidden;
            let results = list(callee.results.iter().map(|it| self.declare(it.elem, &it.shape)));
            let binding = if results.is_empty() { results } else { results + " = " };
            self.line(format!("{binding}@{name}({args})"));
        }
    }

    /// Something to pass for `param`. A buffer is then hidden, as no other argument may overlap it.
    fn argument(&mut self, param: &Tensor) -> String {
        let argument = match param.content {
            _ if param.is_buffer => self.buffer(param.elem, &param.shape),
            Content::Any => self.tensor(param.elem, &param.shape),
            Content::Between(low, high) if low == high && param.shape.is_empty() => {
                return self.integer(low);
            }
            content => self.input(param.elem, &param.shape, content),
        };
        self.scope.hidden.extend(argument.is_buffer.then(|| argument.name.clone()));
        argument.name
    }

    /// An early `return`, where one is allowed.
    pub(super) fn leave(&mut self) {
        if self.scope.frozen.is_none() {
            let condition = format!("{} && {}", self.condition(), self.condition());
            self.line(format!("if {condition} {{ return {EARLY_RESULTS} }}"));
        }
    }
}
