//! `-bench`: times whole calls.

use crate::data::Array;
use crate::diag::Result;
use crate::ir::Func;
use serde_json::{Map, Value};
use std::time::{Duration, Instant};

/// Long enough to fault in memory, start the threads and raise the clock rate.
const WARM_UP: Duration = Duration::from_millis(100);
const MEASUREMENT: Duration = Duration::from_secs(1);
/// The fewest of which a median means anything.
const LEAST_SAMPLES: usize = 3;
/// Reading the clock takes tens of nanoseconds, which is a thousandth of this.
const LEAST_SAMPLE_TIME: Duration = Duration::from_micros(20);
/// Each call in a batch has `mut` arguments of its own, which together should stay in cache.
const MOST_BATCH_BYTES: usize = 256 << 10;

/// How long a call takes.
pub struct Times {
    /// The seconds for one call in each batch, least first.
    samples: Vec<f64>,
    /// How many calls were timed.
    calls: usize,
}

/// Times `call` on `args`. Every call sees the same arguments, and reuses the same results.
pub fn measure(
    func: &Func,
    args: &[Array],
    call: &mut impl FnMut(&mut [Array], &mut Vec<Array>) -> Result<()>,
) -> Result<Times> {
    let is_mutable = |&position: &usize| func.values[func.params[position]].ty.is_buffer();
    let mutable: Vec<_> = (0..args.len()).filter(is_mutable).collect();
    let mutable_bytes: usize = mutable.iter().map(|&position| args[position].bytes().len()).sum();
    let mut results = Vec::new();
    let mut time = |batch: &mut [Vec<Array>]| -> Result<Duration> {
        for copy in batch.iter_mut() {
            for &position in &mutable {
                let param = &func.values[func.params[position]];
                copy[position].unshare().map_err(|error| error.at(param.span))?;
                copy[position].bytes_mut().copy_from_slice(args[position].bytes());
            }
        }
        let start = Instant::now();
        batch.iter_mut().try_for_each(|copy| call(copy, &mut results))?;
        Ok(start.elapsed())
    };

    let mut batch = vec![args.to_vec()];
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        let doubled = 2 * batch.len();
        if time(&mut batch)? < LEAST_SAMPLE_TIME && doubled * mutable_bytes <= MOST_BATCH_BYTES {
            batch.resize(doubled, args.to_vec());
        }
    }

    let mut samples = Vec::new();
    let start = Instant::now();
    while start.elapsed() < MEASUREMENT || samples.len() < LEAST_SAMPLES {
        samples.push(time(&mut batch)?.as_secs_f64() / batch.len() as f64);
    }
    samples.sort_by(f64::total_cmp);
    Ok(Times { calls: samples.len() * batch.len(), samples })
}

impl Times {
    fn median(&self) -> f64 {
        self.samples[self.samples.len() / 2]
    }

    pub fn summary(&self, compile_time: Duration, was_cached: bool) -> String {
        let [median, least, compile] =
            [self.median(), self.samples[0], compile_time.as_secs_f64()].map(show_seconds);
        let how = if was_cached { "loaded from the cache" } else { "compiled" };
        format!("median {median}, min {least} over {} calls; {how} in {compile}\n", self.calls)
    }

    pub fn to_json(&self, compile_time: Duration, was_cached: bool) -> Map<String, Value> {
        Map::from_iter([
            ("median_s".into(), self.median().into()),
            ("min_s".into(), self.samples[0].into()),
            ("compile_s".into(), compile_time.as_secs_f64().into()),
            ("cached".into(), was_cached.into()),
            ("calls".into(), self.calls.into()),
        ])
    }
}

/// A time in the unit that suits it.
pub fn show_seconds(seconds: f64) -> String {
    let units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)];
    let (unit, size) = units.into_iter().find(|&(_, size)| seconds >= size).unwrap_or(("ns", 1e-9));
    format!("{:.2} {unit}", seconds / size)
}
