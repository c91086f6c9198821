//! Generates `docs/ops.md` from the tables of ops, and fails when the file differs.

use torsh_opt::ir::ops::FAMILIES;
use torsh_opt::ir::{Domain, ScalarOp};

const INTRODUCTION: &str = "\
# Ops

<!-- Generated from src/ir. To update: UPDATE_DOCS=1 cargo test --test integration op_reference -->

Every op is written `%y = op(%a, %b, attribute = value)`. Ops follow NumPy, or ONNX where NumPy has no such op.

- `%bias?` may be left out, and `%parts*` is one operand or more. An attribute with a default may be left out; a flag's is `false`.
- An attribute is an integer (`n`), a list of integers (`[…]`, where one integer is a list of one), a number (`1.0`), a flag (`true`) or text (`\"…\"`).
  Shapes, slice bounds, the `sizes` of `split`, the `pads` of `pad`, `group` and `ignore_index` may be expressions over sizes and `i64` values. All other integers are constants.
- A negative axis counts from the end.
- Operands share one element type, which is also the result's unless the op says otherwise. `%indices`, `%labels` and `%positions` may have any integer type.
- Shapes broadcast as in NumPy, but only an axis whose type says `1` stretches. Other sizes must be equal, and are checked at run time where the types leave that open.
- On `f16` and `bf16`, an op computes in `f32` and rounds once, at the end.

## Elementwise

These apply to scalars, to vectors and, broadcasting, to tensors. Comparisons give `bool`.
The name of a type is the cast to it, as in `f32(%n)`, and `%y = bitcast(%x) : i32` reads the same bits as another type of the same size.
";

const TABLE_HEAD: &str = "\n| op | element types | meaning |\n| --- | --- | --- |\n";

fn row(usage: String, domain: Domain, doc: &str) -> String {
    format!("| `{usage}` | {} | {doc} |\n", domain.describe())
}

#[test]
fn the_op_reference_is_up_to_date() {
    let mut page = format!("{INTRODUCTION}{TABLE_HEAD}");
    page.extend(ScalarOp::TABLE.iter().map(|(op, doc)| row(op.usage(), op.domain(), doc)));
    for (heading, ops) in FAMILIES {
        page += &format!("\n## {heading}\n{TABLE_HEAD}");
        page.extend(ops.iter().map(|def| row(def.usage(), def.domain, def.doc)));
    }
    crate::generated::assert_current("ops.md", &page);
}
