//! Finds values by their names.

use crate::ir::{Value, Values};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A set of values with different names. It holds no text of its own, so that even a long
/// function's table stays in cache.
#[derive(Default)]
pub struct NameTable(HashTable<Value>);

impl NameTable {
    /// Makes room for so many more.
    pub fn reserve(&mut self, count: usize, values: &Values) {
        self.0.reserve(count, |&value| hash(name(value, values)));
    }

    /// The value with this name.
    pub fn get(&self, wanted: &str, values: &Values) -> Option<Value> {
        self.0.find(hash(wanted), |&value| name(value, values) == wanted).copied()
    }

    /// Adds a value, or else gives the one that has its name already.
    pub fn insert(&mut self, new: Value, values: &Values) -> Option<Value> {
        let wanted = name(new, values);
        let is_namesake = |&value: &Value| name(value, values) == wanted;
        match self.0.entry(hash(wanted), is_namesake, |&value| hash(name(value, values))) {
            Entry::Occupied(entry) => return Some(*entry.get()),
            Entry::Vacant(entry) => entry.insert(new),
        };
        None
    }

    /// Takes a value out.
    pub fn remove(&mut self, old: Value, values: &Values) {
        if let Ok(entry) = self.0.find_entry(hash(name(old, values)), |&value| value == old) {
            entry.remove();
        }
    }
}

fn name(value: Value, values: &Values) -> &str {
    values[value].name.as_deref().unwrap_or_default()
}

fn hash(name: &str) -> u64 {
    FxBuildHasher.hash_one(name)
}
