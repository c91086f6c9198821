//! Tells what an instruction of x86-64 or AArch64 does from its text.

use crate::codegen::cpu::has_feature;
use crate::target::Target;

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// Its kind.
    pub action: Action,
    /// The width of its widest register, if it works on all the lanes of a vector.
    pub vector_bits: Option<usize>,
    /// Whether it loads or stores.
    pub touches_memory: bool,
}

/// The kinds of instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A fused multiply-add on floats.
    Fma,
    /// Any other arithmetic, logic, comparison or conversion.
    Arithmetic,
    /// A conditional branch.
    Branch,
    /// A call of this symbol.
    Call(String),
    /// Anything else, such as a move or a shuffle.
    Other,
}

/// What may come before a stem: x86's marks for AVX and packed, and both architectures' for types.
const PREFIXES: [&str; 9] = ["", "v", "p", "vp", "f", "s", "u", "i", "vu"];

const ARITHMETIC: &str = "add sub mul div sqrt min max neg abs avg madd msub mla mls nmul and or \
    xor eor not bic ternlog shl shr sar sll srl sra lsl lsr asr cmp cme cmg cmh cml comi cvt round \
    rnd rint scalef rcp rsqrt hadd inc dec";

const FMAS: &str = "fmadd fmsub fnmadd fnmsub fmla fmls";

/// The architectures' ways to write assembly.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// In AT&T's style.
    X86,
    Aarch64,
}

impl Syntax {
    pub fn of(target: &Target) -> Self {
        if has_feature(target, "sse2") { Self::X86 } else { Self::Aarch64 }
    }

    /// What starts a comment.
    pub fn comment(self) -> &'static str {
        match self {
            Self::X86 => "#",
            Self::Aarch64 => "//",
        }
    }

    pub fn decode(self, mnemonic: &str, operands: &str) -> Decoded {
        let stems = PREFIXES.iter().filter_map(|prefix| mnemonic.strip_prefix(prefix));
        let is_in =
            |list: &str| stems.clone().any(|it| list.split(' ').any(|stem| it.starts_with(stem)));
        let mut registers = operands.split(", ");
        let clears = mnemonic.contains("xor") && registers.next() == registers.next();
        let action = match mnemonic {
            "callq" | "bl" | "jmp" | "b" if !operands.starts_with(['.', '*']) => {
                Action::Call(operands.trim_end_matches("@PLT").into())
            }
            "jmp" | "jmpq" => Action::Other,
            "cbz" | "cbnz" | "tbz" | "tbnz" => Action::Branch,
            _ if mnemonic.starts_with('j') || mnemonic.starts_with("b.") => Action::Branch,
            _ if is_in(FMAS) => Action::Fma,
            _ if is_in(ARITHMETIC) && !clears => Action::Arithmetic,
            _ => Action::Other,
        };
        let touches_memory = match self {
            Self::X86 => operands.contains('(') && !mnemonic.starts_with("lea"),
            Self::Aarch64 => operands.contains(" ["),
        };
        Decoded { action, vector_bits: self.vector_bits(mnemonic, operands), touches_memory }
    }

    fn vector_bits(self, mnemonic: &str, operands: &str) -> Option<usize> {
        let widths: &[(&str, usize)] = match self {
            Self::X86 if works_on_one_lane(mnemonic) => &[],
            Self::X86 => &[("%zmm", 512), ("%ymm", 256), ("%xmm", 128)],
            Self::Aarch64 => &[
                (".16b", 128),
                (".8h", 128),
                (".4s", 128),
                (".2d", 128),
                (".8b", 64),
                (".4h", 64),
                (".2s", 64),
            ],
        };
        widths.iter().find(|(mark, _)| operands.contains(mark)).map(|&(_, bits)| bits)
    }
}

/// Whether an x86 instruction is one like `vaddss` or `cvttsd2si`. In `vpminsd`, `s` is for signed.
fn works_on_one_lane(mnemonic: &str) -> bool {
    let is_packed = mnemonic.trim_start_matches('v').starts_with('p');
    let has = |format: &str| mnemonic.ends_with(format) || mnemonic.contains(&format!("{format}2"));
    !is_packed && ["ss", "sd", "sh", "si"].into_iter().any(has)
}

#[cfg(test)]
mod tests {
    use super::{Action::*, Syntax::*};

    #[test]
    fn like_spellings_are_told_apart() {
        for (syntax, line, action, bits, touches_memory) in [
            (X86, "vminsd %xmm0, %xmm1, %xmm0", Arithmetic, None, false),
            (X86, "vpminsd (%rax), %ymm1, %ymm0", Arithmetic, Some(256), true),
            (X86, "vcvttss2si %xmm0, %eax", Arithmetic, None, false),
            (X86, "vfnmadd231ps %zmm0, %zmm1, %zmm2", Fma, Some(512), false),
            (X86, "vxorps %xmm0, %xmm0, %xmm0", Other, Some(128), false),
            (X86, "leaq (%rax,%rax,2), %rax", Other, None, false),
            (X86, "jmp .LBB0_1", Other, None, false),
            (X86, "jmp expf@PLT", Call("expf".into()), None, false),
            (Aarch64, "fmla v0.4s, v1.4s, v2.s[1]", Fma, Some(128), false),
            (Aarch64, "madd x0, x1, x2, x3", Arithmetic, None, false),
            (Aarch64, "ld1 { v3.s }[1], [x17]", Other, None, true),
            (Aarch64, "b.ne .LBB1_2", Branch, None, false),
        ] {
            let (mnemonic, operands) = line.split_once(' ').unwrap();
            let wanted = super::Decoded { action, vector_bits: bits, touches_memory };
            assert_eq!(syntax.decode(mnemonic, operands), wanted, "{line}");
        }
    }
}
