//! What the cache must know of this process: which compiler it holds, its user, and its limits.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

/// The type and the owner of the ELF note in which a linker puts the hash of its output.
const BUILD_ID: (usize, &[u8]) = (3, b"GNU\0");

/// The build IDs of the file that holds this code and of LLVM's shared library, if that is apart.
///
/// They are read from memory, and so stay right if the files are replaced while the process runs.
pub fn builds() -> Option<Vec<Vec<u8>>> {
    unsafe extern "C" fn visit(file: *mut libc::dl_phdr_info, _: usize, ids: *mut c_void) -> c_int {
        // SAFETY: the C library describes a file that stays loaded, and passes on the list below.
        let (file, ids) = unsafe { (&*file, &mut *ids.cast::<Vec<Option<Vec<u8>>>>()) };
        // SAFETY: a loaded file has so many program headers there, and a name.
        let (headers, name) = unsafe {
            let headers = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
            (headers, CStr::from_ptr(file.dlpi_name).to_string_lossy())
        };
        let segments = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                (file.dlpi_addr.wrapping_add(header.p_vaddr) as usize, header.p_memsz as usize)
            })
        };
        let here = builds as *const () as usize;
        let is_ours = segments(libc::PT_LOAD).any(|(start, size)| here.wrapping_sub(start) < size);
        if is_ours || name.contains("libLLVM") {
            ids.push(segments(libc::PT_NOTE).find_map(|(start, size)| {
                let start = std::ptr::with_exposed_provenance(start);
                // SAFETY: notes are loaded with their file, and never written.
                build_id(unsafe { std::slice::from_raw_parts(start, size) }).map(Vec::from)
            }));
        }
        0
    }
    let mut ids = Vec::<Option<Vec<u8>>>::new();
    // SAFETY: `visit` takes this type of list, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut ids).cast()) };
    ids.into_iter().collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty())
}

/// Finds the ID among notes. Each has the sizes of its owner and its contents, its type, and then
/// the owner and the contents, padded to four bytes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let word = |at: usize| u32::from_ne_bytes(header.as_chunks().0[at]) as usize;
        let (owner, rest) = rest.split_at_checked(word(0).next_multiple_of(4))?;
        if (word(2), owner) == BUILD_ID {
            return rest.get(..word(1));
        }
        notes = rest.get(word(1).next_multiple_of(4)..)?;
    }
}

/// The user whose rights the process has.
pub fn user() -> u32 {
    // SAFETY: it has no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

/// The size of the largest file that it may write. Writing more would end it with a signal.
pub fn most_file_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
