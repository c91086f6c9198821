//! The three matrices of Toom and Cook's way to filter with few multiplications: two polynomials
//! are evaluated at some points and at infinity, and their product is interpolated.

/// The taps of a filter along one axis.
pub const TAPS: usize = 3;

/// The points for each number of outputs. All are exact in binary. Those for three and four avoid 1,
/// where an image's constant part would cancel unseen by the check of their rounding.
const POINTS: [&[f64]; 3] =
    [&[0.0, 1.0, -1.0], &[0.0, 0.75, -0.75, 1.5], &[0.0, 0.625, -0.625, 1.5, -1.5]];

/// The numbers of outputs that a tile may have along an axis.
pub const TILE_SIZES: [usize; 3] = [2, 3, 4];

pub type Matrix = Vec<Vec<f64>>;

/// `outputs * ((filter * taps) ⊙ (image * inputs))` is the taps slid along the inputs.
pub struct Matrices {
    pub image: Matrix,
    pub filter: Matrix,
    pub outputs: Matrix,
}

/// The coefficients of the polynomial with these roots, the constant first.
fn with_roots(roots: impl Iterator<Item = f64>, length: usize) -> Vec<f64> {
    roots.fold(unit(0, length), |old, root| {
        let raised = [0.0].iter().chain(&old);
        raised.zip(&old).map(|(raised, same)| raised - root * same).collect()
    })
}

fn unit(position: usize, length: usize) -> Vec<f64> {
    (0..length).map(|at| f64::from(at == position)).collect()
}

impl Matrices {
    /// For a tile of one of the [`TILE_SIZES`].
    pub fn new(size: usize) -> Self {
        let points = POINTS[size - TILE_SIZES[0]].iter().copied();
        let length = size + TAPS - 1;
        let others = |point: f64| points.clone().filter(move |&other| other != point);
        let image = points.clone().map(|point| with_roots(others(point), length));
        let filter = points.clone().map(|point| {
            let scale: f64 = others(point).map(|other| point - other).product();
            (0..TAPS as i32).map(|power| point.powi(power) / scale).collect()
        });
        let output = |power: usize| {
            let finite = points.clone().map(|point| point.powi(power as i32));
            finite.chain([f64::from(power + 1 == size)]).collect()
        };
        Self {
            image: image.chain([with_roots(points.clone(), length)]).collect(),
            filter: filter.chain([unit(TAPS - 1, TAPS)]).collect(),
            outputs: (0..size).map(output).collect(),
        }
    }
}
