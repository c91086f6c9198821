//! Measures how fast this machine can compute and read, with code that has nothing else to do.

use crate::data::Array;
use crate::ir::{Elem, Scalar};
use crate::jit::{Code, Error, Settings};
use crate::onnx::Inputs;
use rustc_hash::FxHashMap;
use std::time::Instant;

/// A probe takes about a millisecond, and the best of so many runs counts.
const TRIALS: usize = 5;
const STEPS: usize = 1 << 19;
const BYTES_PER_TRIAL: usize = 32 << 20;

/// Enough independent sums to hide the latency of each, and few enough for 16 registers.
const CHAINS: usize = 12;
/// Prefetchers fetch more when they follow several streams.
const STREAMS: usize = 4;
/// Less would time the loop and not the cache, and more is no slower to read.
const PROBED_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=256 << 20;

/// The limits of the threads that a run may use.
pub struct Limits {
    settings: Settings,
    threads: usize,
    /// How many bytes a second they multiply and add, which gives the flops of any float type.
    product_bytes: f64,
    /// The bytes a second that they read, from as many bytes as each key.
    bandwidths: FxHashMap<usize, f64>,
}

impl Limits {
    /// Measures the arithmetic now, and each bandwidth when it is first asked for.
    pub fn measure(run: &Settings) -> Result<Self, Error> {
        let (target, cpu) = (run.target()?, run.cpu.clone());
        let all = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = run.threads.unwrap_or_else(all);
        let passes = Some("fold,cse,vectorize".into());
        let settings =
            Settings { cpu, passes, threads: Some(threads), cache: None, ..Settings::default() };
        let mut limits =
            Self { settings, threads, product_bytes: 0.0, bandwidths: FxHashMap::default() };
        let width = CHAINS * target.lanes(Elem::F32.bytes());
        let step = if target.has_fma { "fma(%sum, %half, %half)" } else { "%sum * %half + %half" };
        let text = format!(
            "func @main(%sums: mut f32[{threads}, {width}], %half: f32) {{
              for %t in 0..{threads} #threads {{
                for %i in 0..{width} #vector {{
                  %first = %sums[%t, %i] #inbounds
                  %last = for %k in 0..{STEPS} with (%sum = %first) {{ yield {step} }}
                  %sums[%t, %i] #inbounds = %last
                }}
              }}
            }}"
        );
        let half = Array::scalar(Scalar::from_float(Elem::F32, 0.5));
        let seconds =
            limits.time(&text, &mut [Array::allocate(Elem::F32, &[threads, width])?, half])?;
        limits.product_bytes = (threads * STEPS * CHAINS * target.vector_bytes) as f64 / seconds;
        Ok(limits)
    }

    /// The most operations a second on floats of this type.
    pub fn flops(&self, elem: Elem) -> f64 {
        2.0 * self.product_bytes / elem.bytes() as f64
    }

    /// The most bytes a second from whichever cache holds about so many, or else from memory.
    pub fn bandwidth(&mut self, bytes: f64) -> Result<f64, Error> {
        let bytes = 1 << (bytes as usize).clamp(*PROBED_BYTES.start(), *PROBED_BYTES.end()).ilog2();
        if let Some(&known) = self.bandwidths.get(&bytes) {
            return Ok(known);
        }
        let (threads, passes) = (self.threads, BYTES_PER_TRIAL.div_ceil(bytes));
        let length = (bytes / Elem::U32.bytes() / threads / STREAMS).next_multiple_of(64);
        let loads = (0..STREAMS).map(|stream| format!("%x[%t, {stream}, %i] #inbounds"));
        let term =
            loads.reduce(|all, load| format!("xor({all}, {load})")).expect("there is a stream");
        let text = format!(
            "func @main(%x: u32[{threads}, {STREAMS}, {length}], %seen: mut u32[{threads}]) {{
              for %t in 0..{threads} #threads {{
                %all = reduce add (%pass in 0..{passes}, %i in 0..{length}) {{ yield {term} }}
                %seen[%t] #inbounds = %all
              }}
            }}"
        );
        let mut memory = Array::allocate(Elem::U32, &[threads, STREAMS, length])?;
        // Pages that were never stored to would all be the same page of zeros.
        memory.bytes_mut().fill(1);
        let read = (passes * memory.bytes().len()) as f64;
        let seconds = self.time(&text, &mut [memory, Array::allocate(Elem::U32, &[threads])?])?;
        Ok(*self.bandwidths.entry(bytes).or_insert(read / seconds))
    }

    fn time(&self, text: &str, args: &mut [Array]) -> Result<f64, Error> {
        let instance = Code::parse(text)?.instance(None, Inputs::Any(&[]))?;
        let program = instance.program(&self.settings, &mut ())?;
        (0..TRIALS).try_fold(f64::INFINITY, |best, _| {
            let start = Instant::now();
            program.call(args)?;
            Ok(best.min(start.elapsed().as_secs_f64()))
        })
    }
}
