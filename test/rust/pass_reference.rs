//! Generates `docs/passes.md` from the registry, and fails when the file differs.

use torsh_opt::passes::{self, Options, Pass, Pipeline, Run};

const INTRODUCTION: &str = "\
# Passes

<!-- Generated from src/passes. To update: UPDATE_DOCS=1 cargo test --test integration pass_reference -->

`torsh-opt -passes=LIST` runs these in the order given. Options go in angle brackets, with `;` between them and `,` between the items of one.
With no options, a pass takes any valid module and acts wherever that is legal and pays.
`-pass-remarks=NAME` shows what it did, and `-pass-remarks-missed=NAME` what it left and why.

[`examples/custom_pass.rs`](../examples/custom_pass.rs) adds a pass from outside the crate.
";

fn code<'n>(names: impl Iterator<Item = &'n str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// The options of a pass, or the members of a family.
fn details(pass: &Pass) -> String {
    match pass.run {
        Run::Passes(members) => code(members.split(',').map(str::trim)),
        _ => {
            code(pass.options.iter().map(|&key| if key == Options::ANY_KEY { "NAME" } else { key }))
        }
    }
}

#[test]
fn the_pass_reference_is_up_to_date() {
    let heading = |pass: &Pass| match pass.run {
        Run::Passes(_) => "Families",
        _ if pass.is_report() => "Reports",
        _ => "Single passes",
    };
    let mut page = INTRODUCTION.to_owned();
    for (title, last) in
        [("Families", "members"), ("Single passes", "options"), ("Reports", "options")]
    {
        page += &format!("\n## {title}\n\n| name | what it does | {last} |\n| --- | --- | --- |\n");
        for pass in passes::all().iter().filter(|pass| heading(pass) == title) {
            page += &format!("| `{}` | {} | {} |\n", pass.name, pass.description, details(pass));
        }
    }
    page += "\n## Levels\n\n| flag | in a list | passes |\n| --- | --- | --- |\n";
    for level in 0..=3 {
        let passes = code(Pipeline::level(level).passes().map(|pass| pass.name));
        page += &format!("| `-O{level}` | `default<O{level}>` | {passes} |\n");
    }
    crate::generated::assert_current("passes.md", &page);
}
