//! Seeded inputs, the same for any number of threads.

use wavetile_kernel::element::facts::Number;
use wavetile_kernel::{DType, Element, f16};

/// How [`random`] draws its values.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// Whole numbers from minus this to plus this.
    Integers(u32),
    /// Reals spread evenly from minus this to plus this.
    Uniform(f32),
    /// Normally distributed reals with a mean of 0 and this standard deviation.
    Normal(f32),
}

/// The values of one operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    Random {
        values: Values,
        mean: f32,
    },
    /// Each element is the number of its row, for the axis 0, or of its column.
    Index {
        axis: usize,
    },
    /// Even steps from minus `limit` to plus it, which start again after `period` elements.
    Ramp {
        limit: f32,
        period: usize,
    },
}

/// What an operator's inputs are filled with.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Inputs {
    /// Integers in [-5, 5], on which the result must be exact
    #[cfg_attr(feature = "cli", value(alias = "1"))]
    Integers,
    /// Reals in [-1, 1]
    #[cfg_attr(feature = "cli", value(alias = "2", alias = "0"))]
    Unit,
    /// Reals in [-5, 5]
    Uniform,
    /// Normally distributed reals
    Normal,
    /// One fill for each of two factors. Other operands have small integers.
    #[cfg_attr(feature = "cli", value(skip))]
    Factors([Fill; 2]),
}

impl Inputs {
    /// Whether they are all whole numbers in [-5, 5].
    pub fn are_small_integers(self) -> bool {
        let is_small = |fill: &Fill| match *fill {
            Fill::Random { values: Values::Integers(limit), mean } => {
                mean.fract() == 0.0 && limit as f32 + mean.abs() <= 5.0
            }
            _ => false,
        };
        self == Inputs::Integers || matches!(self, Inputs::Factors(fills) if fills.iter().all(is_small))
    }

    /// For the first factor, 0, or the second.
    pub fn fill_factor(self, dtype: DType, factor: usize) -> Fill {
        let Inputs::Factors(fills) = self else { return self.fill(dtype) };
        match (fills[factor], dtype.facts().number) {
            (Fill::Random { values: Values::Uniform(_), .. }, Number::Integer) => self.fill(dtype),
            (fill, _) => fill,
        }
    }

    pub fn fill(self, dtype: DType) -> Fill {
        let values = match (self, dtype.facts().number) {
            (Inputs::Normal, Number::Integer) => Values::Normal(40.0),
            (Inputs::Integers | Inputs::Factors(_), _) | (_, Number::Integer) => Values::Integers(5),
            (Inputs::Unit, _) => Values::Uniform(1.0),
            (Inputs::Uniform, _) => Values::Uniform(5.0),
            (Inputs::Normal, _) => Values::Normal(1.0),
        };
        Fill::Random { values, mean: 0.0 }
    }
}

/// `len` values, each rounded to `T`, that depend only on the arguments.
///
/// No value is an f16 subnormal, which gfx90a would read as zero. For speed, long runs repeat 65,536 drawn values in
/// random order.
///
/// ```
/// use wavetile::reference::{Values, random};
///
/// let values = random::<i8>(1000, Values::Integers(5), 7);
/// assert_eq!((values.iter().min(), values.iter().max()), (Some(&-5), Some(&5)));
/// ```
pub fn random<T: Element>(len: usize, values: Values, seed: u64) -> Vec<T> {
    let mut elements = vec![T::zeroed(); len];
    fill(&mut elements, values, 0.0, seed);
    elements
}

pub(super) fn fill<T: Element>(elements: &mut [T], values: Values, mean: f32, seed: u64) {
    const POOL: usize = 1 << 16;
    let mut source = Source::new(seed);
    if elements.len() <= POOL {
        return elements.fill_with(|| source.element(values, mean));
    }
    let pool: Vec<T> = (0..POOL).map(|_| source.element(values, mean)).collect();
    let base = source.next();
    super::threads::fold(elements.chunks_mut(4 * POOL).enumerate(), |(), (index, chunk)| {
        let mut source = Source::new(base.wrapping_add(index as u64));
        for four in chunk.chunks_mut(4) {
            let picks: [u16; 4] = bytemuck::cast(source.next());
            four.iter_mut().zip(picks).for_each(|(element, pick)| *element = pool[usize::from(pick)]);
        }
    });
}

/// The SplitMix64 generator.
pub(crate) struct Source(u64);

impl Source {
    pub fn new(seed: u64) -> Source {
        Source(Source(seed).next())
    }

    #[inline]
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// In [0, 1).
    fn fraction(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    fn element<T: Element>(&mut self, values: Values, mean: f32) -> T {
        let value = match values {
            Values::Integers(limit) => (self.next() % (2 * u64::from(limit) + 1)) as f64 - f64::from(limit),
            Values::Uniform(limit) => (2.0 * self.fraction() - 1.0) * f64::from(limit),
            Values::Normal(deviation) => {
                let radius = (-2.0 * (1.0 - self.fraction()).ln()).sqrt();
                radius * (std::f64::consts::TAU * self.fraction()).cos() * f64::from(deviation)
            }
        };
        let value = value + f64::from(mean);
        let subnormal = T::DTYPE == DType::F16 && value.abs() < f16::MIN_POSITIVE.to_f64();
        if T::DTYPE == DType::F64 { value.cast() } else { T::from_f32(if subnormal { 0.0 } else { value as f32 }) }
    }
}
