//! The CPUs that one library has code for, and how it tells at load which of them it is on.

use crate::codegen::cpu::{has_feature, target_for};
use crate::diag::{Diagnostic, Result};
use crate::target::Target;

/// The words that `x86.ll` gathers: four from `cpuid`, and the registers that the system saves.
#[derive(Clone, Copy)]
enum Word {
    Leaf1Ecx,
    Leaf7Ebx,
    Leaf7Ecx,
    ExtendedEcx,
    Xcr0,
}

/// The bits that show each feature. A library uses no other feature, but for those of [`BASELINE`].
const FEATURES: &[(&str, Word, u32)] = &[
    ("sse3", Word::Leaf1Ecx, 1),
    ("ssse3", Word::Leaf1Ecx, 1 << 9),
    ("sse4.1", Word::Leaf1Ecx, 1 << 19),
    ("sse4.2", Word::Leaf1Ecx, 1 << 20),
    ("popcnt", Word::Leaf1Ecx, 1 << 23),
    ("avx", Word::Leaf1Ecx, 1 << 28),
    ("avx", Word::Xcr0, 0b110),
    ("avx2", Word::Leaf7Ebx, 1 << 5),
    ("fma", Word::Leaf1Ecx, 1 << 12),
    ("f16c", Word::Leaf1Ecx, 1 << 29),
    ("bmi", Word::Leaf7Ebx, 1 << 3),
    ("bmi2", Word::Leaf7Ebx, 1 << 8),
    ("lzcnt", Word::ExtendedEcx, 1 << 5),
    ("movbe", Word::Leaf1Ecx, 1 << 22),
    ("avx512f", Word::Leaf7Ebx, 1 << 16),
    ("avx512f", Word::Xcr0, 0b1110_0000),
    ("avx512vl", Word::Leaf7Ebx, 1 << 31),
    ("avx512bw", Word::Leaf7Ebx, 1 << 30),
    ("avx512dq", Word::Leaf7Ebx, 1 << 17),
    ("avx512cd", Word::Leaf7Ebx, 1 << 28),
    ("avx512vbmi", Word::Leaf7Ecx, 1 << 1),
    ("avx512vbmi2", Word::Leaf7Ecx, 1 << 6),
    ("avx512vnni", Word::Leaf7Ecx, 1 << 11),
];

/// What every CPU of an architecture has.
const BASELINE: [&str; 2] = ["sse2", "neon"];

/// The targets of a library, the most demanding first. A CPU gets the first that it can run.
#[derive(Clone, Debug)]
pub struct Cpus {
    names: Vec<Option<String>>,
    targets: Vec<Target>,
}

impl Cpus {
    /// The CPUs with these `names`, between commas. With none, it is as [`target_for`] decides.
    pub fn new(names: Option<&str>, triple: Option<&str>) -> Result<Cpus> {
        let names = names.map_or(vec![None], |names| names.split(',').map(Some).collect());
        let testable = |name| {
            let target = target_for(name, triple)?;
            let kept = BASELINE.into_iter().filter(|it| has_feature(&target, it));
            let kept: Vec<_> = kept.chain(features(&target)).map(|it| format!("+{it}")).collect();
            Ok((name.map(String::from), Target { features: kept.join(","), ..target }))
        };
        let mut cpus = names.into_iter().map(testable).collect::<Result<Vec<_>>>()?;
        cpus.sort_by_key(|(_, target)| std::cmp::Reverse(features(target).len()));
        let (names, targets): (_, Vec<_>) = cpus.into_iter().unzip();
        match targets.array_windows().find(|[a, b]| a.features == b.features) {
            None => Ok(Cpus { names, targets }),
            Some([a, b]) => Err(Diagnostic::error(format!(
                "the CPUs `{}` and `{}` have the same instructions",
                a.cpu, b.cpu
            ))
            .note("a library picks its code by those alone, so it would never use the second")),
        }
    }

    /// Each of them.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// What [`target_for`] knows each by.
    pub fn names(&self) -> &[Option<String>] {
        &self.names
    }

    /// The least demanding one.
    pub fn least(&self) -> &Target {
        self.targets.last().expect("there is a CPU")
    }

    /// What every CPU of their architecture can run.
    pub(super) fn baseline(&self) -> Target {
        let Target { triple, .. } = self.least();
        let cpu = if has_feature(self.least(), "sse2") { "x86-64" } else { "generic" };
        target_for(Some(cpu), Some(triple)).expect("it has the same triple")
    }
}

/// The features that a CPU must be seen to have.
pub(super) fn features(target: &Target) -> Vec<&'static str> {
    let mut names: Vec<_> = FEATURES.iter().map(|row| row.0).collect();
    names.dedup();
    names.retain(|name| has_feature(target, name));
    names
}

/// The bits that must be set in each [`Word`].
pub(super) fn needed_bits(target: &Target) -> [u32; 5] {
    let mut words = [0; 5];
    for &(_, word, bits) in FEATURES.iter().filter(|row| has_feature(target, row.0)) {
        words[word as usize] |= bits;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_of_a_named_cpu_is_kept_and_tested() {
        let (name, triple) = (Some("x86-64-v4"), Some("x86_64-linux-gnu"));
        let cpus = Cpus::new(name, triple).unwrap();
        assert_eq!(cpus.least(), &target_for(name, triple).unwrap());
        assert_eq!(needed_bits(cpus.least()), [0x30d8_1201, 0xd003_0128, 0, 0x20, 0xe6]);
    }
}
