//! Vector loads and stores, for each way that their lanes can lie.

use super::*;
use std::fmt::Write;

const INDICES: [&str; 10] = [
    "%at + LANES",
    "%at - LANES",
    "%at + 2 * LANES",
    "%at - 3 * LANES",
    "%at + 4 * LANES + 1",
    "%at + 5 * LANES",
    "%at + %stride * LANES",
    "%at + LANES * LANES - 60",
    "floordiv(%at + LANES, 3)",
    "%picks",
];

#[test]
fn each_pattern_of_lanes_loads_and_stores_the_right_elements() {
    for (elem, lanes) in [("f32", 8), ("f32", 3), ("f64", 6), ("bf16", 13), ("u8", 1), ("bool", 7)]
    {
        let mut body = String::new();
        let accesses = INDICES.iter().flat_map(|index| [(index, ""), (index, "#mask(%mask)")]);
        for (row, (index, mask)) in accesses.enumerate() {
            writeln!(body, "%loaded[{row}, LANES] #inbounds = %x[{index}] #inbounds {mask}")
                .unwrap();
            writeln!(body, "%stored[{row}, {index}] #inbounds {mask} = %first").unwrap();
        }
        let text = format!(
            "func @main(%x: {elem}[160], %at: i64, %stride: i64,
                        %loaded: mut {elem}[20, 16], %stored: mut {elem}[20, 160]) {{
              %mask = mod(LANES + %at, 3) != 1
              %picks = mod(LANES * 7, 5) * 11
              %first = %x[LANES] #inbounds
              {body}
              return
            }}"
        );
        let text = text.replace("LANES", &format!("lanes({lanes})"));
        let elem = Elem::from_name(elem).unwrap();
        let varied = |shape: &[usize]| {
            Array::from_fn(elem, shape, |at| {
                Scalar::from_int(elem, (at * at % 251 % 2 * at) as i128)
            })
        };
        for target in targets() {
            let twins = Twins::on(&text, target, 1);
            for (at, stride) in [(64, 7), (65, -5), (66, 0)] {
                let [x, loaded, stored] =
                    [&[160][..], &[20, 16], &[20, 160]].map(|it| varied(it).unwrap());
                twins.agree(&[x, int(at), int(stride), loaded, stored]);
            }
        }
    }
}

#[test]
fn lanes_may_run_along_any_axis() {
    Twins::new(
        "func @main(%x: f32[M, N], %y: mut f32[N, M]) {
          for %j in 0..N {
            %y[%j, lanes(4)] #inbounds = %x[lanes(4), %j] #inbounds + %x[lanes(4), lanes(4)] #inbounds
          }
          %y[lanes(3), 0] #inbounds = 9.0
          return
        }",
    )
    .agree(&[counting(Elem::F32, &[5, 6]), counting(Elem::F32, &[6, 5])]);
}

#[test]
fn a_select_is_stored_in_place_at_any_width() {
    for (elem, lanes) in [(Elem::F32, 1), (Elem::I32, 2), (Elem::U64, 4), (Elem::F64, 32)] {
        let twins = Twins::new(&format!(
            "func @main(%x: mut {elem}[40]) {{
              %old = %x[lanes({lanes})] #inbounds
              %x[lanes({lanes})] #inbounds = select(%old < 2, %old + 7, %old)
              return
            }}"
        ));
        twins.agree(&[counting(elem, &[40])]);
    }
}

#[test]
fn a_masked_lane_may_be_anywhere() {
    let twins = Twins::new(
        "func @main(%x: mut f32[N], %far: i64) {
          for %i in -3..N step 8 {
            %index = %i + lanes(8)
            %inside = and(%index >= 0, %index < N)
            %wild = select(%inside, %index, %far)
            %x[%i + lanes(8)] #inbounds #mask(%inside) = %x[%wild] #inbounds #mask(%inside) * 2.0
          }
          return
        }",
    );
    for extent in [0, 1, 11] {
        twins.agree(&[counting(Elem::F32, &[extent]), int(1 << 50)]);
    }
}
