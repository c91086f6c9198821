//! Random sequences of loop passes on random nests, which must compute what they did before. The
//! interpreter also tests every claim that the passes make.

use super::{context, nests, parse};
use std::collections::HashMap;
use torsh_opt::data::Random;
use torsh_opt::ir::Module;
use torsh_opt::passes::{Pipeline, RemarkKind};
use torsh_opt::{interp, syntax};

/// The passes to choose from. `$` and `#` stand for two loops.
const PASSES: &[&str] = &[
    "unroll",
    "unroll<loop=$;factor=2>",
    "unroll-jam",
    "unroll-jam<loop=$;factor=3>",
    "peel",
    "peel<loop=$;first=1;last=2>",
    "unswitch",
    "interchange",
    "interchange<loops=$,#>",
    "interchange<loops=k,i,j>",
    "skew",
    "skew<loops=$,#;factor=2>,tile<loops=i,j_skew;sizes=2>",
    "fission",
    "fission,fuse-loops",
    "fuse-loops",
    "find-parallel",
    "tile<loops=$,#;sizes=2,3>",
    "tile<loops=i,j,k;sizes=2>",
    "register-tile<loop=$;sizes=4>,vectorize",
    "parallelize<loop=$>",
    "vectorize",
    "vectorize<loop=$;factor=4>",
    "restructure",
    "loop",
];

/// The bytes of the arguments after a run at each of some sizes, or the error.
fn outcomes(module: &Module) -> [Result<Vec<Vec<u8>>, String>; 2] {
    [1, 5].map(|size| {
        let mut arguments = nests::arguments(size);
        interp::call(module, "main", &mut arguments).map_err(|error| error.message)?;
        Ok(arguments.iter().map(|array| array.bytes().to_vec()).collect())
    })
}

#[test]
fn keep_results() {
    let count = std::env::var("TORSH_NESTS").map_or(100, |count| count.parse().unwrap());
    let mut changes = HashMap::<_, usize>::new();
    for seed in 0..count {
        let text = nests::program(seed);
        let original = parse(&text);
        let expected = outcomes(&original);
        assert!(expected.iter().all(Result::is_ok), "{:?}\n{text}", expected.map(Result::err));
        let mut random = Random::new(!seed);
        let mut below = |limit: usize| (random.bits() >> 8) as usize % limit;
        for _ in 0..6 {
            let (mut module, mut done) = (original.clone(), Vec::new());
            for _ in 0..3 {
                let first = below(3);
                let [a, b] = [first, (first + 1 + below(2)) % 3].map(|at| nests::VARS[at]);
                let passes = PASSES[below(PASSES.len())].replace('$', a).replace('#', b);
                let (mut changed, mut cx) = (module.clone(), context());
                let is_refused =
                    Pipeline::parse(&passes).unwrap().run(&mut changed, &mut cx).is_err();
                cx.remarks.retain(|remark| remark.0 == RemarkKind::Passed);
                if is_refused || cx.remarks.is_empty() || changed.funcs[0].body.size() > 200 {
                    continue;
                }
                cx.remarks.iter().for_each(|remark| *changes.entry(remark.1).or_default() += 1);
                done.push(passes);
                let printed = syntax::print(&changed);
                let problem = torsh_opt::ir::verify(&changed).first().map(|it| it.message.clone());
                assert_eq!(problem, None, "after {done:?}:\n{text}\n{printed}");
                let (reread, actual) = (parse(&printed), outcomes(&changed));
                let errors = actual.clone().map(Result::err);
                assert!(actual == expected, "{errors:?} after {done:?}:\n{text}\n{printed}");
                module = reread;
            }
        }
    }
    for name in PASSES.iter().filter_map(|passes| passes.split(['<', ',']).next()) {
        let is_chooser = ["restructure", "loop"].contains(&name);
        assert!(is_chooser || changes.get(name) >= Some(&5), "`{name}` rarely acts: {changes:?}");
    }
}
