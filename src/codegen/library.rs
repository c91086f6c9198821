//! Loads object files into this process, with LLVM's ORC.
#![allow(unsafe_code)]

use crate::diag::{Diagnostic, Result};
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::orc2::lljit::*;
use inkwell::llvm_sys::orc2::*;
use inkwell::memory_buffer::MemoryBuffer;
use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// Objects that are linked with each other and with the process. Dropping it unmaps their code.
#[derive(Debug)]
pub struct Library(LLVMOrcLLJITRef);

// SAFETY: an ORC session locks its own state, and belongs to no thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Takes `objects` for this machine. They may use the `imports`, given with their addresses,
    /// and any symbol of the process's shared libraries.
    pub fn load(objects: &[Vec<u8>], imports: &[(&str, usize)]) -> Result<Library> {
        super::machine::initialize();
        let mut jit = null_mut();
        // SAFETY: with no builder, LLVM makes one for the host.
        checked(unsafe { LLVMOrcCreateLLJIT(&mut jit, null_mut()) })?;
        let library = Library(jit);
        // SAFETY: `jit` is live.
        let dylib = unsafe { LLVMOrcLLJITGetMainJITDylib(jit) };
        for &(name, address) in imports {
            let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
            let flags = LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 };
            let symbol = LLVMJITEvaluatedSymbol { Address: address as u64, Flags: flags };
            // SAFETY: each call takes ownership of what the one before made.
            checked(unsafe {
                let name = LLVMOrcLLJITMangleAndIntern(jit, c_string(name).as_ptr());
                let mut pair = LLVMOrcCSymbolMapPair { Name: name, Sym: symbol };
                LLVMOrcJITDylibDefine(dylib, LLVMOrcAbsoluteSymbols(&mut pair, 1))
            })?;
        }
        for object in objects {
            let copy =
                ManuallyDrop::new(MemoryBuffer::create_from_memory_range_copy(object, "object"));
            // SAFETY: ORC takes ownership of the buffer, which is why it is not dropped here.
            checked(unsafe { LLVMOrcLLJITAddObjectFile(jit, dylib, copy.as_mut_ptr()) })?;
        }
        Ok(library)
    }

    /// The address of a symbol. Asking links all that it needs.
    pub fn address(&self, symbol: &str) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the JIT is live, and the name outlives the call.
        checked(unsafe { LLVMOrcLLJITLookup(self.0, &mut address, c_string(symbol).as_ptr()) })?;
        Ok(address as usize)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the JIT is live, and is not used again. A failure only leaks its memory.
        checked(unsafe { LLVMOrcDisposeLLJIT(self.0) }).ok();
    }
}

fn c_string(symbol: &str) -> CString {
    CString::new(symbol).expect("a symbol has no zero byte")
}

/// Consumes what an ORC function returned.
fn checked(error: LLVMErrorRef) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is live and ours. Its message is a C string, copied before it is freed.
    let message = unsafe {
        let message = LLVMGetErrorMessage(error);
        let copy = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        copy
    };
    Err(Diagnostic::error(format!("cannot load compiled code: {message}")))
}
