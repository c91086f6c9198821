//! One way to compile a case: a target and passes chosen at random, and the checks on what they make.

use crate::dice::Dice;
use crate::generate::{Arithmetic, Case};
use crate::oracle::{self, Oracle, Outcome};
use std::panic::{AssertUnwindSafe, catch_unwind};
use torsh_opt::diag::{Diagnostic, Result, Source};
use torsh_opt::ir::{self, Module};
use torsh_opt::passes::{self, Context, Instrument, Options, Pass, Pipeline, RemarkKind};
use torsh_opt::target::Target;
use torsh_opt::{codegen, data, jit, syntax, transform};

/// A module of more bytes than this takes LLVM as long as ten others, so one in a few is compiled.
const LONG_TEXT: usize = 16 << 10;
const LONG_ODDS: u64 = 4;

/// The option that says how much work makes a pass act.
const LEAST_WORK: &str = "flops-per-byte";

/// Something that a trial runs.
enum Step {
    /// A pass or a level, as `-passes=` names it.
    Plain(&'static str),
    /// A pass with options, which may refuse them.
    Directed(String),
}

pub struct Trial {
    target: Target,
    threads: usize,
    /// Whether the sizes of `@main` are fixed first, as `torsh-run` does.
    specializes: bool,
    steps: Vec<Step>,
    /// Whether the result is compiled as well as interpreted, which takes most of the time.
    compiles: bool,
    /// Whether code that uses threads is also compiled for another number of them.
    recompiles: bool,
}

/// What went wrong, and the modules that show it, each with a name for its file.
pub struct Failure {
    pub message: String,
    pub listings: Vec<(&'static str, String)>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, listings: Vec::new() }
    }
}

impl Trial {
    /// The trials of a case: one `-O` level, and three random orders of passes.
    pub fn all(case: &Case) -> [Trial; 4] {
        let dice = Dice::new(!case.seed);
        let any = || random_step(&dice, case, random_pass(&dice));
        let level =
            [(1, "default<O0>"), (1, "default<O1>"), (2, "default<O2>"), (16, "default<O3>")];
        let level = vec![Step::Plain(dice.weighted(&level))];
        let mut shuffled: Vec<_> = (0..2 + dice.below(12)).map(|_| any()).collect();
        shuffled.extend(dice.percent(30).then_some(Step::Plain("default<O3>")));
        // Late passes find work only after early ones, so one order stays close to that of -O3.
        let mut mutated = Vec::new();
        for pass in Pipeline::level(3).passes() {
            mutated.extend(dice.percent(20).then(any));
            mutated.extend(dice.percent(80).then(|| eager_step(pass)));
        }
        // Options name the loops as they were written, which other passes soon replace.
        let directed = dice.shuffled(passes::all().iter().filter(|pass| pass.directed.is_some()));
        let directed = directed[..6].iter().map(|&&pass| random_step(&dice, case, pass)).collect();
        let compiled = dice.weighted(&[(12, 0), (1, 1), (2, 2), (1, 3)]);
        [(0, level), (1, shuffled), (2, mutated), (3, directed)].map(|(position, steps)| Trial {
            target: random_target(&dice),
            threads: dice.pick(&[1, 2, 2, 3]),
            specializes: dice.percent(50),
            steps,
            compiles: position == compiled,
            recompiles: dice.percent(25),
        })
    }

    /// Runs it, and adds to `events` each pass that changed the module and each agreement.
    pub fn run(&self, oracle: &Oracle, events: &mut Vec<String>) -> Result<(), Failure> {
        let mut watch = Watch { events, oracle: None, pass: "", text: String::new() };
        let Err(mut failure) = self.check(oracle, &mut watch) else { return Ok(()) };
        // Interpreting after every pass is too slow for all runs, but names the one at fault.
        watch.oracle = Some(oracle);
        if let Err(blamed) = self.optimize(oracle, &mut watch) {
            failure = blamed;
        }
        Err(failure)
    }

    fn check(&self, oracle: &Oracle, watch: &mut Watch) -> Result<(), Failure> {
        let (mut module, mut cx) = self.optimize(oracle, watch)?;
        let acted = cx.remarks.iter().filter(|remark| remark.0 == RemarkKind::Passed);
        watch.events.extend(acted.map(|remark| format!("{}, and said so", remark.1)));
        let text = syntax::print(&module);
        let fail = |stage: &str, problem: String| Failure {
            message: format!("{stage}: {problem}"),
            listings: vec![("after", text.clone())],
        };
        let parsed = oracle::load(&text).map_err(|problem| fail("parsed back", problem))?;
        if syntax::print(&parsed) != text {
            return Err(fail("parsed back", "it prints differently".into()));
        }
        let interpreted = oracle::interpret(&parsed, &oracle.case.args);
        let agreement =
            oracle.judge(&interpreted).map_err(|problem| fail("parsed back", problem))?;
        watch.events.push(format!("interpreted: {agreement:?}"));
        if !self.compiles || text.len() > LONG_TEXT && !oracle.case.seed.is_multiple_of(LONG_ODDS) {
            return Ok(());
        }

        let lowered = Pipeline::level(0).run(&mut module, &mut cx);
        lowered.map_err(|error| fail("lowered", error.to_string()))?;
        let run = |threads| {
            guard(|| self.execute(&module, oracle.case, threads))
                .map_err(|panic| fail("compiled", panic))
        };
        let got = run(self.threads)?;
        let agreement = oracle.judge(&got).map_err(|problem| fail("compiled", problem))?;
        watch.events.push(format!("compiled: {agreement:?}"));
        if let (Err(wanted), Err(got)) = (&oracle.wanted, &got) {
            let source = Source::new("module", &oracle.case.text);
            let line = |error: &Diagnostic| error.span.map(|span| source.position(span).0);
            if line(wanted) != line(got) {
                return Err(fail(
                    "compiled",
                    format!("the error moved: {}", source.render(got, false)),
                ));
            }
        }
        if let (Ok(got), true) = (got, self.recompiles && text.contains("#threads")) {
            let other =
                run(if self.threads == 1 { 2 } else { 1 })?.map_err(|error| error.to_string());
            let problem =
                other.map_or_else(Some, |it| oracle::difference(&got, &it, oracle::is_same));
            problem.map_or(Ok(()), |problem| Err(fail("on other threads", problem)))?;
        }
        Ok(())
    }

    fn optimize(&self, oracle: &Oracle, watch: &mut Watch) -> Result<(Module, Context), Failure> {
        let (mut module, case) = (oracle.module.clone(), oracle.case);
        let mut cx = Context::new(self.target.clone(), case.arithmetic == Arithmetic::Strict);
        (cx.threads, cx.entry) = (self.threads, Some("main".into()));
        cx.source = Some(Source::new("module", &case.text));
        (watch.pass, watch.text) = ("fixing the sizes", syntax::print(&module));
        let ran = guard(|| {
            if self.specializes {
                let main = module.funcs.last_mut().expect("`@main` is written last");
                let values = data::bind_arguments(main, &case.args)?;
                let sizes: Vec<_> = main.sizes.iter().copied().zip(values).collect();
                transform::specialize(main, &sizes);
                watch.inspect(&module)?;
            }
            self.steps.iter().try_for_each(|step| step.run(&mut module, &mut cx, watch))
        });
        match ran.and_then(|ran| ran.map_err(|error| error.to_string())) {
            Ok(()) => Ok((module, cx)),
            Err(problem) => {
                let after = guard(|| syntax::print(&module)).unwrap_or_else(|panic| panic);
                let listings = vec![("before", watch.text.clone()), ("after", after)];
                Err(Failure { message: format!("{}: {problem}", watch.pass), listings })
            }
        }
    }

    fn execute(&self, module: &Module, case: &Case, threads: usize) -> Outcome {
        let options =
            jit::Options { target: self.target.clone(), threads: Some(threads), profile: false };
        let program = jit::Program::new(module, "main", &options)?;
        oracle::outcome(&case.args, |args| program.call(args))
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |step: &Step| match step {
            Step::Plain(name) => name.to_string(),
            Step::Directed(text) => text.clone(),
        };
        let Target { cpu, vector_bytes, l1_bytes, l2_bytes, .. } = &self.target;
        let sizes = if self.specializes { "fixed" } else { "symbolic" };
        writeln!(f, "passes: {}", self.steps.iter().map(show).collect::<Vec<_>>().join(","))?;
        write!(
            f,
            "target: {cpu}, vectors of {vector_bytes} bytes, caches of {l1_bytes} and {l2_bytes}, "
        )?;
        write!(f, "{} threads, {sizes} sizes", self.threads)
    }
}

impl Step {
    fn run(&self, module: &mut Module, cx: &mut Context, watch: &mut Watch) -> Result<()> {
        match self {
            Step::Plain(name) => Pipeline::parse(name)?.run_with(module, cx, watch),
            Step::Directed(text) => {
                let mut attempt = module.clone();
                watch.pass = "a pass with options";
                if Pipeline::parse(text)?.run(&mut attempt, cx).is_ok() {
                    *module = attempt;
                    if watch.inspect(module)? {
                        watch.events.push(format!("{}<…>", text.split('<').next().unwrap_or(text)));
                    }
                }
                Ok(())
            }
        }
    }
}

/// Verifies the module after each pass, and notes the passes that change it.
struct Watch<'a> {
    events: &'a mut Vec<String>,
    /// If there is one, the module is interpreted after each pass too.
    oracle: Option<&'a Oracle<'a>>,
    pass: &'static str,
    /// The last module that was found in order.
    text: String,
}

impl Watch<'_> {
    /// Checks the module, and says whether it has changed.
    fn inspect(&mut self, module: &Module) -> Result<bool> {
        if let Some(error) = ir::verify(module).into_iter().next() {
            return Err(error);
        }
        let text = syntax::print(module);
        let has_changed = text != self.text;
        if let Some(oracle) = self.oracle.filter(|_| has_changed) {
            oracle
                .judge(&oracle::interpret(module, &oracle.case.args))
                .map_err(Diagnostic::error)?;
        }
        self.text = text;
        Ok(has_changed)
    }
}

impl Instrument for Watch<'_> {
    fn before(&mut self, pass: &Pass, _: &Module) -> bool {
        self.pass = pass.name;
        true
    }

    fn after(&mut self, pass: &Pass, module: &Module) -> Result<()> {
        if self.inspect(module)? {
            self.events.push(pass.name.into());
        }
        Ok(())
    }
}

/// Any pass. A report can only crash, and may take as long as compiling, so those are rare.
fn random_pass(dice: &Dice) -> Pass {
    let odds = |pass: &Pass| (if pass.is_report() { 1 } else { 8 }, *pass);
    dice.weighted(&passes::all().iter().map(odds).collect::<Vec<_>>())
}

/// A pass, told to act however little work there is, if it can be told so.
fn eager_step(pass: &Pass) -> Step {
    match pass.options.contains(&LEAST_WORK) {
        true => Step::Directed(format!("{}<{LEAST_WORK}=0>", pass.name)),
        false => Step::Plain(pass.name),
    }
}

/// A pass, perhaps with options: neighbouring loops of the case, a parameter, or small numbers.
fn random_step(dice: &Dice, case: &Case, pass: Pass) -> Step {
    let words: Vec<_> = case.text.split_whitespace().collect();
    let loops: Vec<_> =
        words.windows(2).filter(|pair| pair[0] == "for").map(|pair| &pair[1][1..]).collect();
    if loops.is_empty() || case.params.is_empty() || dice.percent(30) {
        return Step::Plain(pass.name);
    }
    let mut named = loops[dice.below(loops.len())..].to_vec();
    named.truncate(dice.pick(&[1, 1, 2, 2, 2, 3]));
    if dice.percent(40) {
        named = dice.shuffled(named);
    }
    let number = || dice.pick(&["1", "2", "2", "3", "4", "8", "32"]);
    if let Some(key @ (&"cache" | &"rank")) = pass.options.last().filter(|_| dice.percent(30)) {
        return Step::Directed(format!("{}<{key}={}>", pass.name, number()));
    }
    let option = |&key: &&str| {
        let values = match key {
            "func" | Options::ANY_KEY => return None,
            "cache" | "rank" if pass.options.len() > 1 => return None,
            LEAST_WORK => vec!["0"],
            "loop" if pass.options.contains(&"loops") => return None,
            "loop" => named[..1].to_vec(),
            "loops" => named.clone(),
            "buffer" => vec![case.params[dice.below(case.params.len())].as_str()],
            _ if dice.percent(20) => return None,
            "sizes" => named.iter().map(|_| number()).collect(),
            _ => vec![number()],
        };
        Some(format!("{key}={}", values.join(",")))
    };
    match pass.options.iter().filter_map(option).collect::<Vec<_>>() {
        options if options.is_empty() => Step::Plain(pass.name),
        options => Step::Directed(format!("{}<{}>", pass.name, options.join(";"))),
    }
}

fn host() -> Target {
    codegen::target_for(None, None).expect("the host is a target")
}

/// A CPU that this one can stand in for. Tiny caches make small programs worth blocking and
/// packing, and LLVM splits vectors that are wider than the machine's.
fn random_target(dice: &Dice) -> Target {
    let cpu = dice.weighted(&[(6, "native"), (2, "haswell"), (2, "x86-64-v2")]);
    let named = codegen::target_for(Some(cpu), None).ok();
    let mut target = named.filter(|it| codegen::check_runs_here(it).is_ok()).unwrap_or_else(host);
    if dice.percent(50) {
        (target.l1_bytes, target.l2_bytes) =
            dice.pick(&[(64, 128), (128, 128), (256, 1024), (2048, 8192)]);
    }
    if dice.percent(15) {
        (target.vector_bytes, target.vector_registers) = (64, 32);
    }
    target
}

/// Turns a panic, which has by then printed its place, into its message.
fn guard<T>(run: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        format!("panic: {}", message.unwrap_or_default())
    })
}
