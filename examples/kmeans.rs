//! Clusters points with a compiled kernel that works on Rust slices: `cargo run --example kmeans`.

use torsh_opt::{Arg, Code, Error, Settings};

/// Moves each center to the mean of the points nearest to it, and gives their squared distance.
const STEP: &str = "
func @step(%points: f32[N, D], %centers: mut f32[K, D]) -> f32 {
  %distances = stage (%i in 0..N, %k in 0..K) reduce add (%d in 0..D) {
    %gap = %points[%i, %d] - %centers[%k, %d]
    yield %gap * %gap
  }
  %nearest = argmin(%distances, axis = 1)
  %sums = alloc() : mut f32[K, D]
  %counts = alloc() : mut f32[K, 1]
  for %i in 0..N {
    %sums[%nearest[%i], :] += %points[%i, :]
    %counts[%nearest[%i], 0] += 1.0
  }
  %centers[:, :] = %sums / max(%counts, 1.0)
  return mean(reduce_min(%distances, axes = [1]))
}";

/// Points on circles of radius 1 around each of these.
const MIDDLES: [[f32; 2]; 3] = [[0.0, 0.0], [8.0, 1.0], [3.0, 9.0]];
const POINTS_EACH: usize = 1000;

fn cluster() -> Result<[[f32; 2]; 3], Error> {
    let circle = |[x, y]: [f32; 2]| {
        let angles =
            (0..POINTS_EACH).map(|at| std::f32::consts::TAU * at as f32 / POINTS_EACH as f32);
        angles.map(move |angle| [x + angle.cos(), y + angle.sin()])
    };
    let points: Vec<_> = MIDDLES.into_iter().flat_map(circle).collect();
    let mut centers = [[2.0, 2.0], [3.0, 2.0], [2.0, 3.0]];

    let step = Code::parse(STEP)?.function(None, &Settings::default())?;
    let mut results = Vec::new();
    for round in 1..=4 {
        let points = Arg::new(points.as_flattened(), &[points.len(), 2])?;
        let centers = Arg::mutable(centers.as_flattened_mut(), &[3, 2])?;
        step.call_into(&mut [points, centers], &mut results)?;
        println!("round {round}: mean squared distance {}", results[0]);
    }
    Ok(centers)
}

fn main() -> Result<(), Error> {
    println!("centers: {:.3?}", cluster()?);
    Ok(())
}

#[test]
fn it_finds_the_middles() {
    let centers = cluster().unwrap();
    let mut pairs = centers.as_flattened().iter().zip(MIDDLES.as_flattened());
    assert!(pairs.all(|(found, wanted)| (found - wanted).abs() < 1e-3), "{centers:?}");
}
