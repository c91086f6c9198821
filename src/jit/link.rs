//! Links a module's code with the runtime, which is compiled once a process and never unloaded.

use crate::codegen::runtime::Part;
use crate::codegen::{self, Library, Plan};
use crate::diag::Result;
use crate::target::Target;
use std::sync::OnceLock;

/// Symbols and their addresses.
type Imports = Vec<(&'static str, usize)>;

/// Compiles a plan and, meanwhile, what it needs of the runtime.
pub fn compile_and_load(plan: &Plan, target: &Target) -> Result<Library> {
    let (objects, imports) = std::thread::scope(|scope| {
        let objects = scope.spawn(|| codegen::compile(plan, target));
        let imports = runtime(Part::needed_by(plan));
        (objects.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), imports)
    });
    Library::load(&objects, &imports?)
}

fn runtime(parts: &[Part]) -> Result<Imports> {
    static LOADED: [OnceLock<Result<Library>>; 2] = [const { OnceLock::new() }; 2];
    // The C library has this one only in its static part, where a lookup by name cannot find it.
    let mut imports = vec![("pthread_atfork", libc::pthread_atfork as *const () as usize)];
    for &part in parts {
        let load = || Library::load(&[part.compile(&codegen::target_for(None, None)?)], &imports);
        let library = LOADED[part as usize].get_or_init(load).as_ref().map_err(Clone::clone)?;
        for &symbol in part.symbols() {
            imports.push((symbol, library.address(symbol)?));
        }
    }
    Ok(imports)
}
