//! Links a module's code with the runtime, which is loaded once a process and never unloaded.

use crate::codegen::runtime::Part;
use crate::codegen::{self, Library, Plan};
use crate::diag::Result;
use crate::target::Target;
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;

/// The parts of the runtime. A module needs the first few.
const PARTS: [Part; 2] = [Part::Base, Part::Pool];

/// The object files of a module.
#[derive(Serialize, Deserialize)]
pub struct Objects {
    own: Vec<Vec<u8>>,
    /// Those of the parts that it needs, so that a process which only loads code compiles nothing.
    runtime: Vec<Vec<u8>>,
}

/// Compiles a plan and, meanwhile, what it needs of the runtime.
pub fn compile(plan: &Plan, target: &Target) -> Result<Objects> {
    static COMPILED: [OnceLock<Vec<u8>>; PARTS.len()] = [const { OnceLock::new() }; _];
    let host = codegen::target_for(None, None)?;
    let object = |&part: &Part| COMPILED[part as usize].get_or_init(|| part.compile(&host)).clone();
    Ok(std::thread::scope(|scope| {
        let own = scope.spawn(|| codegen::compile(plan, target));
        let runtime = Part::needed_by(plan).iter().map(object).collect();
        Objects {
            own: own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            runtime,
        }
    }))
}

/// Loads a module's code, and any part of the runtime that this process does not have yet.
pub fn load(objects: &Objects) -> Result<Library> {
    static LOADED: [OnceLock<Result<Library>>; PARTS.len()] = [const { OnceLock::new() }; _];
    // The C library has this one only in its static part, where a lookup by name cannot find it.
    let mut imports = vec![("pthread_atfork", libc::pthread_atfork as *const () as usize)];
    for (part, object) in PARTS.into_iter().zip(&objects.runtime) {
        let load = || Library::load(std::slice::from_ref(object), &imports);
        let library = LOADED[part as usize].get_or_init(load).as_ref().map_err(Clone::clone)?;
        for &symbol in part.symbols() {
            imports.push((symbol, library.address(symbol)?));
        }
    }
    Library::load(&objects.own, &imports)
}
