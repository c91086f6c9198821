//! Differential testing: random programs, optimised and compiled, against the interpreter.
//!
//! `FUZZ_COUNT` programs run, from the seed `FUZZ_FIRST`, in `FUZZ_JOBS` processes at a time. Each
//! process is a copy of this one that takes a batch of seeds, so a crash costs only its own case.
//! `docs/testing.md` has more.

mod dice;
mod generate;
mod library;
mod oracle;
mod trial;

use generate::Case;
use oracle::Oracle;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};
use torsh_opt::data::npy;
use torsh_opt::passes::{self, Run};
use trial::{Failure, Trial};

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The size of the run that is part of the tests: about half a minute.
const QUICK_COUNT: u64 = if cfg!(debug_assertions) { 150 } else { 500 };
/// One program in so many is also made a C library, which takes as long as its other trials.
const LIBRARY_ODDS: u64 = 40;
const BATCH_SIZE: u64 = 50;
/// A case that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// Set for the processes that run batches.
const WORKER: &str = "FUZZ_WORKER";
/// Set to make every program a C library, and try it in no other way.
const ONLY_LIBRARIES: &str = "FUZZ_LIBRARIES";
const FAILED: &str = "failed";

fn main() -> ExitCode {
    // Cargo passes its filter on test names to every test target.
    if env::args().skip(1).any(|arg| !arg.starts_with('-') && !"fuzz".contains(&arg)) {
        return ExitCode::SUCCESS;
    }
    let first = setting("FUZZ_FIRST", 0);
    let seeds = first..first + setting("FUZZ_COUNT", QUICK_COUNT);
    if env::var_os(WORKER).is_some() {
        work(seeds);
        return ExitCode::SUCCESS;
    }

    let (start, counts) = (Instant::now(), Mutex::default());
    let batches = Mutex::new(seeds.clone().step_by(BATCH_SIZE as usize));
    let next_batch = || batches.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..setting("FUZZ_JOBS", 2) {
            scope.spawn(|| {
                while let Some(first) = next_batch() {
                    supervise(first..seeds.end.min(first + BATCH_SIZE), &counts);
                }
            });
        }
    });
    let mut counts = counts.into_inner().unwrap();
    let failures = counts.remove(FAILED).unwrap_or(0);
    let rewrites = |pass: &&passes::Pass| !matches!(pass.run, Run::Passes(_)) && !pass.is_report();
    passes::all()
        .iter()
        .filter(rewrites)
        .for_each(|pass| _ = counts.entry(pass.name.into()).or_default());
    println!("programs in which each pass changed something, or a run ended each way:");
    counts.iter().for_each(|(event, count)| println!("{count:>8} {event}"));
    println!("seeds {seeds:?}: {failures} failed, in {:.0?}", start.elapsed());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Has workers run the seeds, and counts the events that they print: a line for each case.
fn supervise(mut seeds: Range<u64>, counts: &Mutex<BTreeMap<String, u64>>) {
    let count = |event: &str| *counts.lock().unwrap().entry(event.into()).or_default() += 1;
    while !seeds.is_empty() {
        let output = Command::new(env::current_exe().expect("this program has a path"))
            .env(WORKER, "1")
            .env("FUZZ_FIRST", seeds.start.to_string())
            .env("FUZZ_COUNT", (seeds.end - seeds.start).to_string())
            .stderr(Stdio::inherit())
            .output()
            .expect("this program can be run");
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            line.split_terminator('\t').for_each(count);
            seeds.next();
        }
        if let Some(seed) = seeds.next() {
            report(&Case::new(seed), &format!("it crashed or hung: {}", output.status).into());
            count(FAILED);
        }
    }
}

fn work(seeds: Range<u64>) {
    let (progress, watchdog) = mpsc::channel();
    thread::spawn(move || {
        while watchdog.recv_timeout(PATIENCE) != Err(mpsc::RecvTimeoutError::Timeout) {}
        std::process::exit(1);
    });
    for seed in seeds {
        let (case, mut events) = (Case::new(seed), Vec::new());
        if let Err(failure) = test(&case, &mut events) {
            report(&case, &failure);
            events = vec![FAILED.into()];
        }
        println!("{}", Vec::from_iter(BTreeSet::from_iter(events)).join("\t"));
        progress.send(()).expect("the watchdog never stops");
    }
}

fn test(case: &Case, events: &mut Vec<String>) -> Result<(), Failure> {
    let oracle =
        Oracle::new(case).map_err(|problem| format!("the program is invalid: {problem}"))?;
    if let (Err(error), false) = (&oracle.wanted, case.has_hazard) {
        let source = torsh_opt::diag::Source::new("module", &case.text);
        return Err(format!("the program fails as written: {}", source.render(error, false)).into());
    }
    let only_libraries = setting(ONLY_LIBRARIES, 0) != 0;
    if only_libraries || case.seed.is_multiple_of(LIBRARY_ODDS) {
        library::run(&oracle, events)?;
    }
    if only_libraries {
        return Ok(());
    }
    Trial::all(case).iter().try_for_each(|trial| {
        let describe = |it: Failure| Failure { message: format!("{}\n{trial}", it.message), ..it };
        trial.run(&oracle, events).map_err(describe)
    })
}

/// Prints a failure, and saves it with the program and its arguments.
fn report(case: &Case, failure: &Failure) {
    let Case { seed, arithmetic, .. } = case;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz/{seed}"));
    let mode =
        env::var(ONLY_LIBRARIES).map_or(String::new(), |it| format!("{ONLY_LIBRARIES}={it} "));
    let command = format!("{mode}FUZZ_FIRST={seed} FUZZ_COUNT=1 cargo test --release --test fuzz");
    let text = format!("seed {seed} ({arithmetic:?}): {}\nrepeat: {command}\n", failure.message);
    eprintln!("{text}files: {}\n", folder.display());
    save(&folder, case, failure, &text)
        .unwrap_or_else(|error| eprintln!("cannot save them: {error}"));
}

fn save(folder: &Path, case: &Case, failure: &Failure, report: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("report.txt"), report)?;
    fs::write(folder.join("program.tir"), &case.text)?;
    for (name, text) in &failure.listings {
        fs::write(folder.join(format!("{name}.tir")), text)?;
    }
    let mut flags = String::new();
    for (name, arg) in case.params.iter().zip(&case.args) {
        npy::write(arg, &mut fs::File::create(folder.join(format!("{name}.npy")))?)?;
        flags += &format!("-input={name}={name}.npy\n");
    }
    fs::write(folder.join("inputs"), flags)
}
