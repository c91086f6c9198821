//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use torsh_opt::data::Random;

/// A source of choices that needs no `mut`, so that a roll can be the argument of any call.
pub struct Dice(RefCell<Random>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(Random::new(seed)))
    }

    pub fn bits(&self) -> u64 {
        self.0.borrow_mut().bits()
    }

    pub fn below(&self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    pub fn within(&self, range: RangeInclusive<i64>) -> i64 {
        range.start() + self.below((range.end() - range.start() + 1) as usize) as i64
    }

    /// A number between -1 and 1.
    pub fn fraction(&self) -> f64 {
        self.bits().cast_signed() as f64 / i64::MAX as f64
    }

    pub fn percent(&self, odds: usize) -> bool {
        self.below(100) < odds
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// One of the items, each as likely as its weight says.
    pub fn weighted<T: Clone>(&self, items: &[(usize, T)]) -> T {
        let mut roll = self.below(items.iter().map(|item| item.0).sum());
        let mut is_hit = |weight| roll.checked_sub(weight).map(|rest| roll = rest).is_none();
        items.iter().find(|item| is_hit(item.0)).expect("the roll is below the total").1.clone()
    }

    /// One of the items, if there are any, and most often one of the last.
    pub fn recent<T: Clone>(&self, items: &[T]) -> Option<T> {
        let count = items.len();
        (count > 0).then(|| items[self.below(count).max(self.below(count))].clone())
    }

    pub fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }
}
