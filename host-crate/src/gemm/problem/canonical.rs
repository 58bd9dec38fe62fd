//! The form in which problems that kernels cannot tell apart are equal, and the keys that are made from it.

use std::hash::{Hash, Hasher};

use super::operand::{Axis, Role};
use super::{Description, Operand};
use crate::operator::Strides;

impl Description {
    /// Without what no result depends on. With an alpha of 0 that is the product, NaNs and all, as in BLAS.
    pub(in crate::gemm) fn effective(mut self) -> Description {
        if self.factors[0] == 0.0 {
            self.k = 0;
            Operand::ALL
                .into_iter()
                .filter(|it| it.row().role == Role::Scale)
                .for_each(|it| self.set_strides(it, None));
        }
        self
    }

    /// The [core](Self::core) as kernels see it, and whether that is the transposed problem `C' = B' A'`, which it is
    /// when C is column-major, unless B has a form of its own or rows must keep their bits. Strides that address nothing are made
    /// harmless.
    pub(in crate::gemm) fn canonical(&self) -> (Description, bool) {
        let core = self.core();
        let mut tidy = core;
        for operand in Operand::ALL {
            tidy.set_strides(operand, core.strides(operand).map(|strides| core.tidied(operand, strides)));
        }
        if tidy.c.col <= tidy.c.row || tidy.prepared_b || tidy.batch_invariant || tidy.b_share.is_some() {
            return (tidy, false);
        }
        let Description { m, n, a_type, b_type, unaligned_a, unaligned_b, .. } = tidy;
        let mut transposed = Description {
            m: n,
            n: m,
            a_type: b_type,
            b_type: a_type,
            unaligned_a: unaligned_b,
            unaligned_b: unaligned_a,
            ..tidy
        };
        for operand in Operand::ALL {
            let row = operand.row();
            transposed.set_strides(operand, tidy.strides_along(row.mirror, row.axes.map(Axis::mirrored)));
        }
        (transposed, true)
    }

    fn tidied(&self, operand: Operand, strides: Strides) -> Strides {
        let ([batch, rows, cols], row) = (self.footprint(operand).sizes, operand.row());
        let used = |length, stride| if length > 1 { stride } else { 0 };
        let batch_stride = used(batch, strides.batch);
        match row.role {
            // K is offered the unit stride first.
            Role::Factor if row.axes[0] == Axis::K => strides.transposed().normalized(batch, cols, rows).transposed(),
            Role::Factor | Role::Result => strides.normalized(batch, rows, cols),
            Role::Addend | Role::OldValue => {
                Strides { row: used(rows, strides.row), col: used(cols, strides.col), batch: batch_stride }
            }
            Role::Scale | Role::LastScale | Role::Summary => Strides { batch: batch_stride, ..strides },
        }
    }

    /// All that can change which kernel is fastest for this canonical problem, as tuning files spell it.
    pub(in crate::gemm) fn tuning_key(&self) -> String {
        let Description { batch, m, n, k, a_type, b_type, c_type, .. } = *self;
        let mut key = format!("{batch}x{m}x{n}x{k} {a_type},{b_type},{c_type}");
        for operand in Operand::ALL {
            let name = operand.row().key;
            key.extend(self.strides(operand).map(|Strides { row, col, batch }| format!(" {name}:{row},{col},{batch}")));
        }
        let flags = [
            (self.alpha != 1.0, " alpha"),
            (self.beta != 0.0, " beta"),
            (self.unaligned_a, " unaligned-a"),
            (self.unaligned_b, " unaligned-b"),
            (self.prepared_b, " prepared-b"),
            (self.batch_invariant, " batch-invariant"),
        ];
        key.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1));
        key.extend((self.activation != Default::default()).then(|| format!(" {:?}", self.activation)));
        key.extend(self.split_k.map(|parts| format!(" split:{parts}")));
        key
    }
}

/// A whole description as a key. Its factors are kept as bits, so that NaN equals itself.
#[derive(Debug, PartialEq)]
pub(in crate::gemm) struct Exactly(Description, [u64; 2]);

impl From<Description> for Exactly {
    fn from(problem: Description) -> Exactly {
        Exactly(Description { alpha: 0.0, beta: 0.0, factors: [0.0; 2], ..problem }, problem.factors.map(f64::to_bits))
    }
}

impl Eq for Exactly {}

impl Hash for Exactly {
    /// What varies most. Equality looks at every field.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Description { batch, m, n, k, a, b, c, .. } = self.0;
        ([batch, m, n, k], [a, b, c], self.1).hash(state);
    }
}
