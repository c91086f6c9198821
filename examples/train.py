"""Trains a classifier with a compiled step that updates NumPy's arrays in place.

pip install . && python examples/train.py
"""

import numpy as np

import torsh_opt

SOFTMAX_REGRESSION = """
func @chances(%x: f32[B, D], %w: f32[D, C], %b: f32[C]) -> f32[B, C] {
  return softmax(matmul(%x, %w) + %b, axis = 1)
}

// One step of gradient descent. It returns the loss before the step.
func @step(%x: f32[B, D], %labels: i64[B], %w: mut f32[D, C], %b: mut f32[C], %rate: f32) -> f32 {
  %p = @chances(%x, %w, %b)
  %slope = stage (%i in 0..B, %c in 0..C) {
    yield (%p[%i, %c] - f32(%labels[%i] == %c)) / f32(B)
  }
  %w[:, :] -= %rate * matmul(transpose(%x, perm = [1, 0]), %slope)
  %b[:] -= %rate * sum(%slope, axes = [0])
  %surprise = stage (%i in 0..B) { yield -log(%p[%i, %labels[%i]]) }
  return mean(%surprise)
}
"""
FEATURES, CLASSES = 32, 10


def main() -> None:
    generator = np.random.default_rng(0)
    labels = generator.integers(CLASSES, size=3000)
    middles = generator.standard_normal((CLASSES, FEATURES), np.float32)
    x = middles[labels] + generator.standard_normal((len(labels), FEATURES), np.float32)
    w, b = np.zeros((FEATURES, CLASSES), np.float32), np.zeros(CLASSES, np.float32)

    model = torsh_opt.compile(SOFTMAX_REGRESSION)
    for step in range(100):
        loss = model.step(x[:2000], labels[:2000], w, b, rate=0.5)
        if step % 20 == 0:
            print(f"step {step}: loss {loss:.4f}")
    guesses = model.chances(x[2000:], w, b).argmax(axis=1)
    print(f"accuracy on unseen points: {np.mean(guesses == labels[2000:]):.3f}")


if __name__ == "__main__":
    main()
