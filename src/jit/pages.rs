//! Gives pages back to the system, which changes no byte that the process can read.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

/// The system maps a file in pieces of up to this size, around the page that is read.
const MOST_MAPPED_AT_ONCE: usize = 2 << 20;

/// The pages under some borrowed bytes, as far as those are in shared, read-only mappings.
///
/// Releasing such a page only unmaps it, and reading it maps it again. Releasing any other would
/// lose its contents, and weights may be anywhere.
#[derive(Default)]
pub struct FilePages<'b>(Vec<Range<usize>>, PhantomData<&'b [u8]>);

impl<'b> FilePages<'b> {
    pub fn under(slices: impl Iterator<Item = &'b [u8]>) -> Self {
        let mappings = shared_mappings();
        let is_shared = |pages: &Range<usize>| {
            let next = mappings.get(mappings.partition_point(|it| it.end <= pages.start));
            next.is_some_and(|it| it.start <= pages.start && pages.end <= it.end)
        };
        // SAFETY: it only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let all = slices.filter(|bytes| !bytes.is_empty()).map(|bytes| covering(bytes, page));
        let mut ranges: Vec<_> = all.filter(is_shared).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
        Self(ranges, PhantomData)
    }

    /// Releases them all.
    pub fn release(&self) {
        self.release_within(0..usize::MAX);
    }

    /// Releases those that reading `bytes` may have mapped.
    pub fn release_around(&self, bytes: &[u8]) {
        self.release_within(covering(bytes, MOST_MAPPED_AT_ONCE));
    }

    fn release_within(&self, bounds: Range<usize>) {
        let ranges = &self.0[self.0.partition_point(|range| range.end <= bounds.start)..];
        for range in ranges.iter().take_while(|range| range.start < bounds.end) {
            let (start, end) = (range.start.max(bounds.start), range.end.min(bounds.end));
            let address = std::ptr::without_provenance_mut(start);
            // SAFETY: each page holds a byte that is still borrowed, so it is still in the shared
            // mapping that it was found in. A refusal only leaves the pages in memory.
            unsafe { libc::madvise(address, end - start, libc::MADV_DONTNEED) };
        }
    }
}

/// The addresses of `bytes`, widened to multiples of `unit`.
fn covering(bytes: &[u8], unit: usize) -> Range<usize> {
    let Range { start, end } = bytes.as_ptr_range();
    start.addr() / unit * unit..end.addr().next_multiple_of(unit)
}

/// The process's shared, read-only mappings, in order.
fn shared_mappings() -> Vec<Range<usize>> {
    let mapping = |line: &str| {
        let (start, end) =
            line.split_once(' ').filter(|it| it.1.starts_with("r--s"))?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let table = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&table).lines().filter_map(mapping).collect()
}

/// Releases what the compiler has freed, which the C library would keep for later allocations.
pub fn release_free_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_is_released_and_no_byte_changes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let heap = vec![7; 1 << 20];
        std::fs::write(&file, &heap).unwrap();
        let mapped = crate::data::map(file.path()).unwrap();
        let pages = FilePages::under([&heap[..], &mapped[9..99], &mapped[99..]].into_iter());
        assert_eq!(pages.0.as_slice(), std::slice::from_ref(&covering(&mapped, 1)));
        pages.release();
        assert!(heap.iter().chain(&mapped).all(|&byte| byte == 7));
    }
}
