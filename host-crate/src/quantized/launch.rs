//! A layer's launches: those that stage x, and then the product.

use wavetile_instances::quantized::Family;
use wavetile_kernel::hopper::LINE_BYTES;
use wavetile_kernel::tile::{Batch, Geometry};

use super::form::{Form, Parts, Plane};
use super::problem::OPERANDS;
use super::staging::{Staging, e4m3_of};
use super::{Format, Problem, kernels};
use crate::gemm::{self, Bias, Instance, Layout, Operand, Scale, lent};
use crate::operator::{Matrices, Sequence, Workspace};
use crate::{DType, Device, Error, Kernel, Kernels, Result, Stream};

enum Product {
    /// Scales for each row and each column are an epilogue of any GEMM.
    Plain(Box<gemm::Plan>),
    Own(Box<lent::Product>),
}

pub(crate) struct Launches {
    problem: Problem,
    parts: Parts,
    staging: Staging,
    kernels: Vec<Kernel>,
    product: Product,
    workspace: Workspace,
    product_offset: u64,
}

/// The GEMM of `m` rows of codes by these weights, if they have a scale for each channel.
fn of_channels(form: &Form, m: usize, y_type: DType) -> gemm::Problem {
    let codes = if form.format == Format::Int8Channel { DType::I8 } else { e4m3_of(form.target) };
    gemm::Problem::with_types([codes, codes, y_type], m, form.shape[0], form.row_bytes())
        .b(Layout::COLUMN_MAJOR)
        .prepared_b(true)
}

/// Whether the codes lie as a prepared B in blocks.
pub(super) fn is_in_blocks(form: &Form) -> bool {
    let is_plain = matches!(form.format, Format::Fp8Channel | Format::Int8Channel);
    is_plain
        && !form.is_stacked
        && of_channels(form, 1, DType::F32).describe().is_ok_and(|it| lent::is_in_blocks(&it, form.target))
}

/// The product of the staged x.
fn product(problem: &Problem, staging: &Staging) -> gemm::Problem {
    let (Problem { form, m, y_type, .. }, x) = (*problem, staging.x.matrix);
    let dtype = if x.dtype == DType::U8 { DType::E4m3 } else { x.dtype };
    let mut product = match (staging.family, staging.scales) {
        (None, Some(scales)) => {
            let of_x = if scales.matrix.geometry.row_stride == 0 { Scale::PER_TENSOR } else { Scale::PER_CHANNEL };
            of_channels(&form, m, y_type).scale_a(of_x).scale_b(Scale::PER_CHANNEL)
        }
        _ => gemm::Problem::with_types([dtype, dtype, y_type], m, form.shape[0], x.geometry.cols as usize)
            .b(Layout::COLUMN_MAJOR),
    };
    if staging.family.is_some() {
        let bits = form.row_bytes() as f32 * 8.0 / x.geometry.cols as f32;
        product.unchecked.b_share = Some(if dtype.size() == 1 { 1.0 } else { (bits + 0.25) / 16.0 });
    }
    // OCP's bytes are worth half as FNUZ.
    let doubled = |is_halved| if is_halved { 2.0 } else { 1.0 };
    let alpha = doubled(dtype.is_fnuz()) * doubled(dtype.is_fnuz() && !problem.x_type.is_fnuz());
    let product = product
        .a(Layout::ROW_MAJOR.stride(x.geometry.row_stride as usize))
        .c(Layout::ROW_MAJOR.stride(problem.y_stride.max(form.shape[0])));
    problem
        .bias
        .map_or(product, |dtype| product.bias(Bias::PerColumn).bias_type(dtype))
        .alpha(alpha)
        .split_k(problem.split_k)
}

/// What `wavetile plan` shows of a layer's product.
#[cfg(feature = "cli")]
pub(crate) fn outline(
    problem: &Problem,
    compute_units: u32,
    brief: std::time::Duration,
) -> Result<Option<gemm::planner::outline::Outline>> {
    problem.check()?;
    let (staging, target) = (Staging::new(problem), problem.form.target);
    let product = product(problem, &staging);
    match staging.family {
        Some(family) => {
            lent::outline(&product.describe()?, kernels::of(target, family), (target, compute_units), brief)
        }
        None => gemm::planner::outline::outline(&product, target, compute_units, brief),
    }
}

impl Launches {
    /// `problem` is checked, and its y is not empty.
    pub(super) fn new(device: &Device, problem: &Problem, only: Option<&'static Instance>) -> Result<Launches> {
        let (staging, Form { format, target, .. }) = (Staging::new(problem), problem.form);
        let stated = product(problem, &staging);
        let product = match staging.family {
            None => Product::Plain(Box::new(only.map_or_else(
                || gemm::Plan::new(device, &stated),
                |it| gemm::Plan::with_instance(device, &stated, it),
            )?)),
            Some(family) => {
                let is_wanted = |it: &&Instance| {
                    Kernels::prebuilt().contains(target, it.name()) && only.is_none_or(|only| std::ptr::eq(only, *it))
                };
                let instances = kernels::of(target, family).iter().filter(is_wanted).collect();
                let missing = || match only {
                    Some(instance) => format!("{} does not take this {format} problem", instance.name()),
                    None => format!(
                        "this program has no kernel for {format} on {target}: build it with WAVETILE_ARCH={target}, and without WAVETILE_KERNELS"
                    ),
                };
                let product = lent::Product::new(device, &stated.describe()?, instances)?;
                Product::Own(Box::new(product.ok_or_else(|| Error::Unsupported(missing()))?))
            }
        };
        let kernels = staging
            .steps
            .iter()
            .map(|step| Kernels::prebuilt().load(device, step.symbol(format)))
            .collect::<Result<_>>()?;
        let mut workspace = staging.workspace;
        let product_offset = workspace.reserve(match &product {
            Product::Plain(plan) => plan.workspace_bytes(),
            Product::Own(product) => product.workspace().bytes(),
        });
        Ok(Launches {
            problem: *problem,
            parts: problem.form.parts(),
            staging,
            kernels,
            product,
            workspace,
            product_offset,
        })
    }

    /// The product's kernel, and the parts of each of its sums.
    pub(super) fn choice(&self) -> (Option<&'static Instance>, u32) {
        match &self.product {
            Product::Plain(plan) => (plan.instance(), plan.split_k()),
            Product::Own(product) => (Some(product.instance()), product.parts()),
        }
    }

    /// The symbols of the kernels that stage x.
    #[cfg(feature = "cli")]
    pub(super) fn staging_symbols(&self) -> impl Iterator<Item = &'static str> {
        self.staging.steps.iter().map(|step| step.symbol(self.problem.form.format))
    }

    /// The codes at `address`, as N by K for this x.
    fn codes(&self, address: u64, x: &Matrices) -> Matrices {
        let (form, pitch) = (&self.problem.form, self.parts.pitch as u32);
        let (n, size) = (form.shape[0] as u32, x.dtype.size());
        let (dtype, geometry, count) = match size {
            1 => (x.dtype, Geometry::row_major(n, pitch), 1),
            _ if form.in_units => (
                DType::U8,
                Geometry::row_major(pitch / LINE_BYTES, LINE_BYTES),
                n.div_ceil(wavetile_kernel::hopper::UNIT),
            ),
            _ => (
                DType::U32,
                Geometry {
                    cols: (form.wide_k() * form.format.bits() / 32) as u32,
                    ..Geometry::row_major(n, pitch / 4)
                },
                1,
            ),
        };
        Matrices { dtype, address, geometry, count, stride: if form.in_units { pitch.into() } else { 0 } }
    }
}

impl Plane {
    pub(super) fn at(&self, weights: u64, dtype: DType) -> Matrices {
        let ([rows, cols], [row_stride, col_stride]) =
            (self.shape.map(|it| it as u32), self.strides.map(|it| it as u64));
        Matrices {
            dtype,
            address: weights + self.offset as u64,
            geometry: Geometry { rows, cols, row_stride, col_stride },
            count: 1,
            stride: 0,
        }
    }
}

impl Sequence<OPERANDS> for Launches {
    fn workspace(&self) -> Workspace {
        self.workspace
    }

    unsafe fn launch(
        &self,
        stream: &Stream,
        [x, x_scales, weights, bias, y]: [u64; OPERANDS],
        workspace: u64,
    ) -> Result<()> {
        let (Launches { problem, parts, staging, .. }, bases) = (self, [x, x_scales, workspace]);
        // SAFETY: the caller's contract. The weights have these parts, and each kernel gets the forms that it takes.
        unsafe {
            let columns = parts.columns.at(weights, DType::U32).read().typed().matrix(0);
            for (step, kernel) in staging.steps.iter().zip(&self.kernels) {
                step.launch(stream, kernel, problem, &bases, columns)?;
            }
            let (mut x, scales, workspace) =
                (staging.x.at(&bases), staging.scales.map(|it| it.at(&bases)), workspace + self.product_offset);
            let product = match &self.product {
                Product::Own(product) => product,
                Product::Plain(plan) => {
                    let [of_x, of_weights] = [scales.map_or(0, |it| it.address), weights + parts.narrow.offset as u64];
                    let (mut at, given) = ([0; Operand::COUNT], [x.address, weights, y, bias, of_x, of_weights]);
                    let operands =
                        [Operand::A, Operand::B, Operand::C, Operand::Bias, Operand::ScaleA, Operand::ScaleB];
                    operands.into_iter().zip(given).for_each(|(operand, address)| at[operand as usize] = address);
                    return plan.planned.launch_raw(stream, at, workspace);
                }
            };
            let words = |it: Matrices| it.read().typed::<f32>();
            let scales = match (scales, staging.family) {
                (Some(of_x), _) => [words(in_words(of_x)), words(parts.narrow.at(weights, DType::F32))],
                (None, Some(Family::Int4InUnits | Family::Int4InUnitsOf32)) => [Batch::empty(); 2],
                (None, _) => {
                    let group = Plane { shape: [problem.form.group as usize, 0], ..Plane::default() };
                    [group, parts.wide].map(|it| words(it.at(weights, DType::F32)))
                }
            };
            x.dtype = if x.dtype == DType::U8 { DType::E4m3 } else { x.dtype };
            product.launch(stream, [x, self.codes(weights, &x)], scales, [y, bias, workspace])
        }
    }
}

/// Scales of E8M0, four to a word. Each matrix of runs becomes a column.
fn in_words(scales: Matrices) -> Matrices {
    let (Geometry { rows, cols, row_stride, .. }, dtype) = (scales.geometry, DType::F32);
    match scales.dtype {
        DType::U8 if scales.count > 1 => {
            Matrices { dtype, geometry: Geometry::col_major(rows * (cols / 4), scales.count), count: 1, ..scales }
        }
        DType::U8 => Matrices {
            dtype,
            geometry: Geometry { cols: cols / 4, row_stride: row_stride / 4, ..scales.geometry },
            ..scales
        },
        _ => scales,
    }
}
