//! Keeps a command from writing over what the user would miss.

use super::files::{is_standard, unwritable};
use crate::diag::{Diagnostic, Result};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file shows who wrote it within this many bytes.
const START_BYTES: u64 = 64 << 10;

/// The files that a command reads.
pub struct Sources(Vec<PathBuf>);

impl Sources {
    /// Those of the program at `path`, which has these files of `weights`.
    pub fn new(path: &Path, mut weights: Vec<PathBuf>) -> Self {
        weights.push(if is_standard(path) { Path::new("/dev/stdin") } else { path }.into());
        Self(weights)
    }

    /// Refuses an output that is one of them, under any name.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        let output = identity(path);
        if output.is_some() && self.0.iter().any(|source| identity(source) == output) {
            return Err(refusal(path, "it is an input").note("help: give `-o` another name"));
        }
        Ok(())
    }

    /// As [`check_output`](Self::check_output), for a file whose name the user did not choose. One
    /// that exists must also be from an earlier run, which `is_ours` tells from its start.
    pub fn check_side_file(&self, path: &Path, is_ours: fn(&[u8]) -> bool) -> Result<()> {
        self.check_output(path)?;
        let mut start = Vec::new();
        if path.is_file() {
            let read = File::open(path).and_then(|it| it.take(START_BYTES).read_to_end(&mut start));
            read.map_err(|cause| unwritable(path, cause))?;
        }
        if start.is_empty() || is_ours(&start) {
            return Ok(());
        }
        Err(refusal(path, "it exists, and this command did not write it")
            .note("help: move it away, or give `-o` another name"))
    }
}

/// What all names of one regular file have in common.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()))
}

fn refusal(path: &Path, reason: &str) -> Diagnostic {
    Diagnostic::error(format!("will not overwrite `{}`: {reason}", path.display()))
}
