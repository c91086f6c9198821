//! Describes CPUs: this one by asking it, and others from a table.
//!
//! A [`Target`]'s features alone decide which instructions are used; its CPU name only tunes the
//! code. So comparing features tells exactly whether this machine can run that code.

use crate::diag::{Diagnostic, Result};
use crate::target::Target;
use inkwell::targets::{TargetMachine, TargetTriple};
use std::sync::LazyLock;

/// The features that each x86-64 level adds to the one before. AVX is a level of its own here.
const X86_LEVELS: [&str; 5] = [
    "+sse2",
    "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt",
    "+avx",
    "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe",
    "+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd",
];

/// CPUs that agree in all that the compiler uses.
struct Family {
    /// LLVM's names for them.
    names: &'static str,
    /// How many of [`X86_LEVELS`] they have.
    levels: usize,
    l1_kib: usize,
    l2_kib: usize,
}

const fn family(names: &'static str, levels: usize, l1_kib: usize, l2_kib: usize) -> Family {
    Family { names, levels, l1_kib, l2_kib }
}

/// The first family of an architecture is its baseline.
const X86: &[Family] = &[
    family("x86-64", 1, 32, 256),
    family("x86-64-v2 nehalem westmere", 2, 32, 256),
    family("sandybridge ivybridge", 3, 32, 256),
    family("x86-64-v3 haswell broadwell skylake", 4, 32, 256),
    family("znver1 znver2 znver3", 4, 32, 512),
    family("alderlake raptorlake meteorlake arrowlake lunarlake", 4, 48, 1280),
    family("x86-64-v4 skylake-avx512 cascadelake cooperlake znver4", 5, 32, 1024),
    family("icelake-client rocketlake", 5, 48, 512),
    family("icelake-server tigerlake", 5, 48, 1280),
    family("sapphirerapids emeraldrapids graniterapids", 5, 48, 2048),
    family("znver5", 5, 48, 1024),
];

const AARCH64: &[Family] = &[
    family("generic cortex-a53 cortex-a55 cortex-a72", 0, 32, 256),
    family("cortex-a76 cortex-a78", 0, 64, 512),
    family("neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2", 0, 64, 1024),
    family("apple-m1 apple-m2 apple-m3 apple-m4", 0, 128, 2048),
];

static HOST: LazyLock<Target> = LazyLock::new(|| {
    let triple = TargetMachine::get_default_triple().as_str().to_string_lossy().into_owned();
    let cpu = TargetMachine::get_host_cpu_name().to_string();
    let features = TargetMachine::get_host_cpu_features().to_string();
    let mut features: Vec<_> = features.split(',').collect();
    features.sort_unstable();
    let families = families(&triple).unwrap_or(X86);
    let family = find(families, &cpu).unwrap_or(&families[0]);
    let mut host = describe(triple, &cpu, features.join(","), family);
    host.l1_bytes = host_cache_bytes(1).unwrap_or(host.l1_bytes);
    host.l2_bytes = host_cache_bytes(2).unwrap_or(host.l2_bytes);
    host
});

/// The target that `-mcpu` and `-mtriple` name. With no CPU, or `native`, it is this machine; but
/// another architecture's triple alone means that architecture's baseline.
pub fn target_for(cpu: Option<&str>, triple: Option<&str>) -> Result<Target> {
    let triple = triple.map_or_else(|| Ok(HOST.triple.clone()), normalize)?;
    let families = families(&triple)?;
    let is_host = architecture(&triple) == architecture(&HOST.triple);
    let cpu = match cpu {
        None | Some("native") if is_host => return Ok(Target { triple, ..HOST.clone() }),
        None => names(families).next().expect("every architecture has a baseline"),
        Some(cpu) => cpu,
    };
    let family = find(families, cpu).ok_or_else(|| {
        Diagnostic::error(format!("unknown CPU `{cpu}` for {}", architecture(&triple)))
            .suggest(cpu, names(families))
            .note(format!("the CPUs are {}", names(families).collect::<Vec<_>>().join(", ")))
    })?;
    let features = match family.levels {
        0 => "+neon".into(),
        levels => X86_LEVELS[..levels].join(","),
    };
    Ok(describe(triple, cpu, features, family))
}

/// Fails unless this machine can run code for `target`.
pub fn check_runs_here(target: &Target) -> Result<()> {
    let lacking = if architecture(&target.triple) == architecture(&HOST.triple) {
        let needed = target.features.split(',').filter_map(|feature| feature.strip_prefix('+'));
        needed.filter(|feature| !has_feature(&HOST, feature)).collect()
    } else {
        vec![architecture(&target.triple)]
    };
    if lacking.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::error(format!("this machine cannot run code for the CPU `{}`", target.cpu))
        .note(format!("it lacks {}", lacking.join(", "))))
}

/// Whether `target` has the feature that LLVM calls `name`.
pub(super) fn has_feature(target: &Target, name: &str) -> bool {
    target.features.split(',').any(|feature| feature.strip_prefix('+') == Some(name))
}

/// The first part of a triple, such as `x86_64`.
pub fn architecture(triple: &str) -> &str {
    triple.split('-').next().unwrap_or_default()
}

fn normalize(triple: &str) -> Result<String> {
    let is_plain = triple.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain {
        return Err(unsupported(triple));
    }
    let normal = TargetMachine::normalize_triple(&TargetTriple::create(triple));
    let normal = normal.as_str().to_string_lossy().into_owned();
    // Other environments have 32-bit pointers, or another format of object file.
    match normal.split('-').collect::<Vec<_>>()[..] {
        [_, _, "linux"] | [_, _, "linux", "gnu" | "musl"] => Ok(normal),
        _ => Err(unsupported(triple)),
    }
}

fn unsupported(triple: &str) -> Diagnostic {
    Diagnostic::error(format!("unsupported target triple `{triple}`"))
        .note("the targets are `x86_64-linux-gnu` and `aarch64-linux-gnu`")
}

fn families(triple: &str) -> Result<&'static [Family]> {
    match architecture(triple) {
        "x86_64" => Ok(X86),
        "aarch64" => Ok(AARCH64),
        _ => Err(unsupported(triple)),
    }
}

fn names(families: &[Family]) -> impl Iterator<Item = &'static str> {
    families.iter().flat_map(|family| family.names.split(' '))
}

fn find<'a>(families: &'a [Family], cpu: &str) -> Option<&'a Family> {
    families.iter().find(|family| family.names.split(' ').any(|name| name == cpu))
}

fn describe(triple: String, cpu: &str, features: String, family: &Family) -> Target {
    let mut target = Target {
        triple,
        cpu: cpu.into(),
        features,
        vector_bytes: 16,
        vector_registers: 16,
        has_fma: false,
        l1_bytes: family.l1_kib << 10,
        l2_bytes: family.l2_kib << 10,
    };
    let is_arm = architecture(&target.triple) == "aarch64";
    target.has_fma = is_arm || has_feature(&target, "fma");
    (target.vector_bytes, target.vector_registers) = match () {
        _ if is_arm => (16, 32),
        _ if has_feature(&target, "avx512vl") => (64, 32),
        _ if has_feature(&target, "avx") => (32, 16),
        _ => (16, 16),
    };
    target
}

/// The size of the first core's data cache at `level`, if Linux tells it.
fn host_cache_bytes(level: usize) -> Option<usize> {
    let read = |index: usize, file: &str| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{file}");
        Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
    };
    let index = (0..4).find(|&index| {
        read(index, "level") == Some(level.to_string())
            && read(index, "type").is_some_and(|kind| kind != "Instruction")
    })?;
    let kib: usize = read(index, "size")?.strip_suffix('K')?.parse().ok()?;
    (kib > 0).then_some(kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_vector_registers() {
        let registers = |cpu, triple| {
            let target = target_for(cpu, Some(triple)).unwrap();
            (target.vector_bytes, target.vector_registers, target.has_fma)
        };
        assert_eq!(registers(Some("x86-64"), "x86_64-linux-gnu"), (16, 16, false));
        assert_eq!(registers(Some("haswell"), "x86_64-linux-gnu"), (32, 16, true));
        assert_eq!(registers(Some("znver4"), "x86_64-linux-gnu"), (64, 32, true));
        assert_eq!(registers(None, "aarch64-linux-gnu"), (16, 32, true));
    }

    #[test]
    fn unknown_names_are_errors() {
        let error = target_for(Some("haswel"), Some("x86_64-linux-gnu")).unwrap_err();
        assert_eq!(error.notes[0], "help: did you mean `haswell`?");
        for triple in [
            "",
            "riscv64-linux-gnu",
            "x86_64-pc-windows-msvc",
            "x86_64-linux-gnux32",
            "x86_64-linux-muslx32",
            "x86_64-pc-linux-gnu-macho",
            "aarch64-linux-gnu_ilp32",
        ] {
            let error = target_for(None, Some(triple)).unwrap_err();
            assert!(error.message.starts_with("unsupported target triple"), "{triple}");
        }
    }
}
