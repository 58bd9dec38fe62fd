//! Where the elements of each operand lie.

use crate::Result;
use crate::error::require;
use crate::operator::Strides;

/// How a matrix is stored: in a named order, packed unless told otherwise, or [from](From) any [`Strides`].
///
/// ```
/// use wavetile::gemm::{Layout, Problem};
///
/// let shared_weights = Layout::COLUMN_MAJOR.stride(4096).batch_stride(0);
/// let problem = Problem::<wavetile::f16>::new(16, 1024, 4000).batch(8).b(shared_weights);
/// assert_eq!(problem.describe()?.lengths().b, 1023 * 4096 + 4000);
/// # Ok::<(), wavetile::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) column_major: bool,
    pub(crate) leading: Option<usize>,
    /// Given only with bare strides, which are taken as they are.
    inner: Option<usize>,
    pub(crate) batch: Option<usize>,
}

impl Layout {
    /// The elements of a row are adjacent.
    pub const ROW_MAJOR: Layout = Layout { column_major: false, leading: None, inner: None, batch: None };
    /// The elements of a column are adjacent.
    pub const COLUMN_MAJOR: Layout = Layout { column_major: true, ..Layout::ROW_MAJOR };

    /// Sets the leading stride: from row to row if row-major, else from column to column.
    #[must_use]
    pub const fn stride(self, elements: usize) -> Layout {
        Layout { leading: Some(elements), ..self }
    }

    /// Sets the stride from one matrix to the next. Without it they follow each other.
    #[must_use]
    pub const fn batch_stride(self, elements: usize) -> Layout {
        Layout { batch: Some(elements), ..self }
    }

    /// The stride of a line, among the `strides` that this layout gave.
    #[cfg(feature = "cli")]
    pub(crate) fn leading_of(self, strides: Strides) -> usize {
        if self.column_major { strides.col } else { strides.row }
    }

    pub(super) fn strides(self, matrix: &str, rows: usize, cols: usize) -> Result<Strides> {
        let (line, lines, length) = if self.column_major { ("column", cols, rows) } else { ("row", rows, cols) };
        let leading = self.leading.unwrap_or(length);
        require!(
            self.inner.is_some() || leading >= length,
            "{matrix} is {rows}x{cols} and {line}-major, so its stride must be at least {length}, not {leading}"
        );
        let batch = self.batch.unwrap_or(leading.saturating_mul(lines));
        let strides = Strides { row: leading, col: self.inner.unwrap_or(1), batch };
        Ok(if self.column_major { strides.transposed() } else { strides })
    }
}

impl From<Strides> for Layout {
    fn from(strides: Strides) -> Layout {
        Layout { column_major: false, leading: Some(strides.row), inner: Some(strides.col), batch: Some(strides.batch) }
    }
}

/// The shape of a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bias {
    /// N values, one for each column, as in a linear layer. The batch shares them.
    PerColumn,
    /// M values, one for each row. The batch shares them.
    PerRow,
    /// An MxN matrix for each of the batch. Strides of 0 repeat values.
    Strided(Strides),
}

impl Bias {
    /// The bias as an MxN matrix.
    pub const fn strides(self) -> Strides {
        match self {
            Bias::PerColumn => Strides { row: 0, col: 1, batch: 0 },
            Bias::PerRow => Strides { row: 1, col: 0, batch: 0 },
            Bias::Strided(strides) => strides,
        }
    }
}

/// The shape of the `f32` scales of A or of B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scale {
    /// Whether each row of A, or each column of B, has a scale of its own.
    pub per_channel: bool,
    /// Elements from one matrix's scales to the next one's. 0 if the batch shares them.
    pub batch: usize,
}

impl Scale {
    /// One scale for all the elements.
    pub const PER_TENSOR: Scale = Scale { per_channel: false, batch: 0 };
    /// One scale for each row of A, or for each column of B.
    pub const PER_CHANNEL: Scale = Scale { per_channel: true, batch: 0 };

    /// Gives each matrix of the batch its own scales, this many elements apart.
    #[must_use]
    pub const fn batch_stride(self, elements: usize) -> Scale {
        Scale { batch: elements, ..self }
    }

    /// The scales as a matrix of one column, with a row for each channel.
    pub const fn strides(self) -> Strides {
        Strides { row: self.per_channel as usize, col: 0, batch: self.batch }
    }
}
