//! Generates `docs/ops.md` from the tables of ops, and fails when the file differs.

use torsh_opt::ir::ScalarOp;
use torsh_opt::ir::ops::{AttrKind, FAMILIES, OpDef};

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

fn row(name: &str, parameters: &[String], types: &str, doc: &str) -> String {
    format!("| `{name}({})` | {types} | {doc} |\n", parameters.join(", "))
}

fn scalar_row(&(op, doc): &(ScalarOp, &str)) -> String {
    let operands = ["%a", "%b", "%c"].map(String::from);
    row(op.name(), &operands[..op.arity()], op.domain().describe(), doc)
}

fn named_row(def: &OpDef) -> String {
    let operands = def.operands.iter().map(|name| format!("%{name}"));
    let attrs = def.attrs.iter().map(|(name, kind)| match kind {
        AttrKind::Int => format!("{name} = n"),
        AttrKind::Ints => format!("{name} = […]"),
        AttrKind::Float => format!("{name} = 1.0"),
        AttrKind::Bool => format!("{name} = true"),
        AttrKind::Text => format!("{name} = \"…\""),
    });
    row(def.name, &operands.chain(attrs).collect::<Vec<_>>(), def.domain.describe(), def.doc)
}

#[test]
fn the_op_reference_is_up_to_date() {
    let mut page = format!("{INTRODUCTION}{TABLE_HEAD}");
    page.extend(ScalarOp::TABLE.iter().map(scalar_row));
    for (heading, ops) in FAMILIES {
        page += &format!("\n## {heading}\n{TABLE_HEAD}");
        page.extend(ops.iter().map(named_row));
    }
    crate::generated::assert_current("ops.md", &page);
}
