//! A mutation fuzzer for the parser and the verifier, seeded with the repository's `.tir` files.
//!
//! Whatever the text, the answer is errors that render, or a valid module whose text reads back
//! the same. `docs/limits.md` has the command for a long run.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use torsh_opt::data::Random;
use torsh_opt::diag::Source;
use torsh_opt::passes::{Context, Pipeline};
use torsh_opt::{codegen, ir, syntax};

/// How many inputs a run tries when it is given no duration.
const QUICK_INPUTS: usize = 4000;
/// An input takes under a millisecond, so one that takes this long hangs, even on a busy machine.
const HANG: Duration = Duration::from_secs(60);
/// Half of what a main thread has.
const STACK_BYTES: usize = 4 << 20;
/// Longer inputs are tried, but would slow the run if they were mutated in turn.
const MOST_KEPT_BYTES: usize = 4000;
const MOST_KEPT: usize = 5000;

/// Tokens at the edges of what the language takes, which the seeds mostly lack.
const EDGES: &str = r#"0 1 -1 2 64 65 255 256 65535 65536 2147483648 281474976710656 4294967296
    4611686018427387904 9223372036854775807 -9223372036854775808 9223372036854775808
    18446744073709551615 340282366920938463463374607431768211456 0.0 -0.0 1e38 1e39 1e-46 1e999
    1e99999999999999999999 inf -inf nan -nan nan(0x0) nan(0x1) nan(0xffffffffffffffffff) true
    "" "\"" "é" "inf" %"" %"\n" %0 %00 %1e5 @"" @0 ? : .. [] () {} f32x0 f32x1 boolx65535 i64x65536
    lanes(0) lanes(1) lanes(4) #inbounds #parallel #threads #jam #vector // é"#;

#[test]
fn mutated_modules_are_refused_or_read_back() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().expect("a whole number"));
    let seed = setting("TORSH_SEED").unwrap_or(0);
    let duration = setting("TORSH_SECONDS").map(Duration::from_secs);
    // Each input is saved before it is tried, since a stack overflow leaves no chance afterwards.
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{seed}.tir"));
    eprintln!("seed {seed}: after a failure, the input is in {}", path.display());
    let file = File::create(&path).unwrap();

    let (progress, verdicts) = mpsc::channel();
    let work = move || {
        let (mut mutator, start) = (Mutator::new(seed), Instant::now());
        let goes_on =
            |tried: &usize| duration.map_or(*tried < QUICK_INPUTS, |d| start.elapsed() < d);
        for _ in (0..).take_while(goes_on) {
            let text = mutator.mutant();
            file.write_all_at(text.as_bytes(), 0).unwrap();
            file.set_len(text.len() as u64).unwrap();
            let is_valid = try_text(&text);
            if is_valid {
                mutator.keep(text);
            }
            progress.send(is_valid).unwrap();
        }
    };
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap();
    let (mut tried, mut valid) = (0, 0);
    loop {
        match verdicts.recv_timeout(HANG) {
            Ok(is_valid) => (tried, valid) = (tried + 1, valid + usize::from(is_valid)),
            Err(RecvTimeoutError::Timeout) => panic!("input {tried} hangs"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    assert!(worker.join().is_ok(), "input {tried} fails");
    eprintln!("seed {seed}: tried {tried} inputs, of which {valid} were valid, and none failed");
    assert!(valid > tried / 50, "too few mutants are valid to test the verifier and the printer");
}

/// Whether `text` is a valid module. It panics if the parser, verifier or printer misbehaves.
fn try_text(text: &str) -> bool {
    let source = Source::new("mutant.tir", text);
    match syntax::parse(&source) {
        Ok(module) => {
            crate::syntax::assert_round_trip(&module);
            true
        }
        Err(errors) => {
            assert!(!errors.is_empty());
            for error in errors {
                let span = error.span.unwrap_or_else(|| panic!("`{error}` has no place"));
                for span in error.labels.iter().map(|label| label.0).chain([span]) {
                    assert!(source.text().get(span.range()).is_some(), "`{error}` is at {span:?}");
                }
                assert!(source.render(&error, false).contains('|'), "`{error}` shows no source");
            }
            false
        }
    }
}

/// The texts to mutate, and the choices of how.
struct Mutator {
    random: Random,
    seeds: Vec<String>,
    /// Valid mutants, so that changes add up.
    kept: Vec<String>,
}

impl Mutator {
    fn new(seed: u64) -> Self {
        Self { random: Random::new(seed), seeds: seeds(), kept: Vec::new() }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.bits() as usize % bound.max(1)
    }

    fn pick<'t>(&mut self, items: &[&'t str]) -> &'t str {
        items.get(self.below(items.len())).copied().unwrap_or("")
    }

    fn parent(&mut self) -> String {
        let is_kept = !self.kept.is_empty() && self.below(2) == 0;
        let at = self.below(if is_kept { self.kept.len() } else { self.seeds.len() });
        if is_kept { self.kept[at].clone() } else { self.seeds[at].clone() }
    }

    fn keep(&mut self, text: String) {
        if text.len() <= MOST_KEPT_BYTES && text.contains("func") {
            let at = self.below(MOST_KEPT);
            match self.kept.get_mut(at) {
                Some(old) => *old = text,
                None => self.kept.push(text),
            }
        }
    }

    fn mutant(&mut self) -> String {
        let changes = [1, 1, 1, 2, 2, 5][self.below(6)];
        (0..changes).fold(self.parent(), |text, _| {
            let donor = if self.below(2) == 0 { text.clone() } else { self.parent() };
            match self.below(10) {
                0 => self.change_bytes(text.into_bytes()),
                1 | 2 => self.splice(lines(&text), &lines(&donor)),
                3 | 4 => self.splice(tokens(&text), &tokens(&donor)),
                5 | 6 => self.graft(tokens(&text), &tokens(&donor)),
                _ => self.swap_like(tokens(&text), tokens(&donor)),
            }
        })
    }

    fn change_bytes(&mut self, mut bytes: Vec<u8>) -> String {
        let (at, byte) = (self.below(bytes.len()), self.random.bits() as u8);
        match self.below(if bytes.is_empty() { 1 } else { 4 }) {
            0 => bytes.insert(at, byte),
            1 => bytes[at] ^= 1 << (byte % 8),
            2 => _ = bytes.remove(at),
            _ => bytes.truncate(at),
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Deletes, repeats or replaces a short run of pieces.
    fn splice<'t>(&mut self, mut pieces: Vec<&'t str>, donor: &[&'t str]) -> String {
        let mut run = |pieces: &[&str]| {
            let start = self.below(pieces.len());
            start..pieces.len().min(start + self.below(4))
        };
        let (old, new) = (run(&pieces), run(donor));
        let new = match self.below(4) {
            0 if pieces.concat().len() <= MOST_KEPT_BYTES => {
                pieces[old.clone()].repeat([2, 2, 3, 70, 300][self.below(5)])
            }
            _ => donor[new].to_vec(),
        };
        pieces.splice(old, new);
        pieces.concat()
    }

    /// Replaces an operand or a bracketed group by one of the donor's, which keeps brackets paired.
    fn graft<'t>(&mut self, mut tokens: Vec<&'t str>, donor: &[&'t str]) -> String {
        let (at, from) = (self.below(tokens.len()), self.below(donor.len()));
        let opener =
            tokens.get(at).and_then(|old| old.chars().next()).filter(|c| "([{".contains(*c));
        let matches = |token: &&str| token.starts_with(|c| opener.map_or(is_word(c), |o| o == c));
        let from = from + donor[from..].iter().position(matches).unwrap_or(0);
        let old = at..at + phrase_length(&tokens[at..]);
        tokens.splice(old, donor[from..][..phrase_length(&donor[from..])].iter().copied());
        tokens.concat()
    }

    /// Replaces a token by one of its kind, in one place or everywhere, which mostly still parses.
    fn swap_like<'t>(&mut self, tokens: Vec<&'t str>, mut donor: Vec<&'t str>) -> String {
        let at = self.below(tokens.len());
        let Some(&old) = tokens.get(at) else { return String::new() };
        match self.below(4) {
            0 => donor = EDGES.split_whitespace().collect(),
            1 if old.starts_with(char::is_lowercase) => {
                donor = ir::ops::all().map(|op| op.name).collect()
            }
            _ => {}
        }
        if self.below(8) > 0 {
            donor.retain(|token| kind(token) == kind(old));
        }
        let (new, everywhere) = (format!("{} ", self.pick(&donor)), self.below(4) == 0);
        let swap = |(position, token): (usize, &&'t str)| {
            if position == at || everywhere && token.trim() == old.trim() { &*new } else { *token }
        };
        tokens.iter().enumerate().map(swap).collect()
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_%@#\"".contains(character)
}

/// What tokens that can stand for each other have in common.
fn kind(token: &str) -> char {
    match token.trim_start_matches('-').chars().next().unwrap_or('+') {
        '0'..='9' => '0',
        'A'..='Z' | '"' => 'N',
        'a'..='z' if token.contains(|c: char| c.is_ascii_digit()) => 'T',
        'a'..='z' => 'a',
        '+' | '*' | '/' | '<' | '>' => '+',
        other => other,
    }
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Words and other characters, each with the space that follows it.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let end = text.find(|c| !is_word(c)).unwrap_or(text.len()).max(first.len_utf8());
        let (token, rest) = text.split_at(text.len() - text[end..].trim_start().len());
        tokens.push(token);
        text = rest;
    }
    tokens
}

/// How many tokens make up the first one and the bracketed group that it opens or precedes.
fn phrase_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    let ends = |(at, token): (usize, &&str)| {
        depth += i32::from(token.starts_with(['(', '[', '{']));
        depth -= i32::from(token.starts_with([')', ']', '}']));
        depth <= 0 && !(at == 0 && tokens.get(1).is_some_and(|next| next.starts_with(['(', '['])))
    };
    tokens.iter().enumerate().position(ends).map_or(tokens.len(), |last| last + 1)
}

/// Each function of each file, after those that it calls, and the examples as `-O3` leaves them.
fn seeds() -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut texts: Vec<_> = (["examples", "src", "test"].iter())
        .flat_map(|folder| tir_files(&root.join(folder)))
        .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
        .collect();
    let target = codegen::target_for(Some("haswell"), Some("x86_64-linux-gnu")).unwrap();
    for (_, text) in crate::syntax::LEVELS {
        let mut module = crate::syntax::parse(text);
        Pipeline::level(3).run(&mut module, &mut Context::new(target.clone(), false)).unwrap();
        texts.push(syntax::print(&module));
    }
    let mut seeds = Vec::new();
    for text in &texts {
        let code: String =
            text.lines().map(|line| line.split("//").next().unwrap().to_owned() + "\n").collect();
        let funcs: Vec<_> = code.split("func @").skip(1).map(str::trim_end).collect();
        for func in &funcs {
            let is_needed = |other: &&&str| {
                *other == func || func.contains(&format!("@{}(", other.split('(').next().unwrap()))
            };
            let needed = funcs.iter().filter(is_needed).map(|func| format!("func @{func}\n"));
            seeds.push(needed.collect::<String>());
        }
    }
    seeds.retain(|seed| seed.len() <= 2 * MOST_KEPT_BYTES);
    seeds
}

fn tir_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        let is_tir = path.extension().is_some_and(|extension| extension == "tir");
        return is_tir.then(|| path.to_owned()).into_iter().collect();
    };
    let mut files: Vec<_> = entries.flat_map(|entry| tir_files(&entry.unwrap().path())).collect();
    files.sort();
    files
}
