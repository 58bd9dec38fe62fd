//! Quantised weights and activations whose values are known without the library, and one judged call of a layer.

use wavetile::gemm::Strides;
use wavetile::quantized::{Activations, Addresses, Format, Plan, Problem, Quantized, Tensor, Weights};
use wavetile::reference::{Tolerance, Values, random};
use wavetile::{DType, Device, E4m3, E4m3Fnuz, Element, Stream, Target, f16};
use wavetile_kernel::with_element;

use super::operand::{Fill, GUARD_BYTES, Operand, decode};

/// For the workspace, which is there before the plan is.
const ROOM: usize = 1 << 22;
const E2M1: [f64; 16] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0];

pub fn reals(len: usize, values: Values, seed: u64) -> Vec<f64> {
    random::<f32>(len, values, seed).into_iter().map(f64::from).collect()
}

/// Whole numbers below `limit`.
pub fn below(limit: u32, len: usize, seed: u64) -> Vec<u8> {
    reals(len, Values::Integers(1 << 20), seed).into_iter().map(|it| (it.abs() as u32 % limit) as u8).collect()
}

fn encode(dtype: DType, values: &[f64]) -> Vec<u8> {
    with_element!(dtype, T => {
        bytemuck::cast_slice(&values.iter().map(|&it| T::from_f32(it as f32)).collect::<Vec<_>>()).to_vec()
    })
}

fn rounded(dtype: DType, values: &[f64]) -> Vec<f64> {
    with_element!(dtype, T => values.iter().map(|&it| T::from_f32(it as f32).to_f32().into()).collect())
}

fn is_mx(format: Format) -> bool {
    matches!(format, Format::Mxfp4 | Format::Mxfp8)
}

/// The columns that share a scale, in any format but int4.
fn group_and_count(format: Format, k: usize) -> (usize, usize) {
    match format {
        Format::Fp8Block => (128, k.div_ceil(128)),
        Format::Mxfp4 | Format::Mxfp8 => (32, k.div_ceil(32)),
        _ => (k.max(1), 1),
    }
}

/// A matrix of codes in any format but int4, with a row of scales for each `rows_in_block` of its own.
#[derive(Clone)]
pub struct Coded {
    pub format: Format,
    pub shape: [usize; 2],
    pub dtype: DType,
    /// A byte for each, even in MXFP4.
    pub codes: Vec<u8>,
    /// In the MX formats, their bytes.
    pub scales: Vec<f64>,
    pub rows_in_block: usize,
}

impl Coded {
    /// Random ones, as activations are scaled.
    pub fn rows(format: Format, shape: [usize; 2], seed: u64) -> Coded {
        Coded::random(format, shape, 1, seed)
    }

    /// Random ones, as weights are scaled.
    pub fn weights(format: Format, shape: [usize; 2]) -> Coded {
        Coded::random(format, shape, if format == Format::Fp8Block { 128 } else { 1 }, 1)
    }

    fn random(format: Format, shape @ [rows, k]: [usize; 2], rows_in_block: usize, seed: u64) -> Coded {
        let (dtype, codes) = match format {
            Format::Mxfp4 => (DType::U8, below(16, rows * k, seed)),
            Format::Int8Channel => (DType::I8, below(256, rows * k, seed)),
            _ => {
                (DType::E4m3, below(256, rows * k, seed).into_iter().map(|it| it - u8::from(it & 127 == 127)).collect())
            }
        };
        let draws = below(256, rows.div_ceil(rows_in_block) * group_and_count(format, k).1, seed + 100).into_iter();
        let scale = |draw: u8| match format {
            Format::Mxfp4 => f64::from(122 + draw % 6),
            Format::Mxfp8 => f64::from(116 + draw % 6),
            _ => f64::from((f32::from(draw) + 20.0) / 30011.0),
        };
        Coded { format, shape, dtype, codes, scales: draws.map(scale).collect(), rows_in_block }
    }

    /// The same shape, with one code throughout.
    pub fn filled(self, code: u8, scales: &[f64]) -> Coded {
        assert_eq!(scales.len(), self.scales.len());
        Coded { codes: vec![code; self.codes.len()], scales: scales.into(), ..self }
    }

    fn values(&self) -> Vec<f64> {
        let (k, (group, groups)) = (self.shape[1], group_and_count(self.format, self.shape[1]));
        let value = |(at, &code): (usize, &u8)| {
            let scale = self.scales[at / k / self.rows_in_block * groups + at % k / group];
            let scale = if !is_mx(self.format) {
                scale
            } else if scale == 255.0 {
                f64::NAN
            } else {
                (scale - 127.0).exp2()
            };
            scale
                * match self.dtype {
                    DType::U8 => E2M1[usize::from(code)],
                    DType::I8 => code.cast_signed().into(),
                    DType::E4m3Fnuz => E4m3Fnuz::from_bits(code).to_f32().into(),
                    _ => E4m3::from_bits(code).to_f32().into(),
                }
        };
        self.codes.iter().enumerate().map(value).collect()
    }

    /// The bytes of the codes, and how many a row has. The nibble after an odd row is not 0, since it must not count.
    fn packed(&self) -> (Vec<u8>, usize) {
        let k = self.shape[1];
        if self.format != Format::Mxfp4 {
            return (self.codes.clone(), k);
        }
        let pairs = self.codes.chunks(k.max(1)).flat_map(|row| row.chunks(2));
        (pairs.map(|pair| pair[0] | pair.get(1).unwrap_or(&7) << 4).collect(), k.div_ceil(2))
    }

    fn scale_type(&self) -> DType {
        if is_mx(self.format) { DType::U8 } else { DType::F32 }
    }

    /// As weights, through a checkpoint.
    pub fn read(&self) -> Known {
        let (format, [n, k], (codes, width)) = (self.format, self.shape, self.packed());
        if format == Format::Mxfp4 && k % 2 == 1 {
            // No checkpoint can hold it, and f32 holds MX's values exactly.
            let matrix = Quantized::quantize(&self.values(), self.shape, format).unwrap();
            return Known { values: matrix.dequantize().into_iter().map(f64::from).collect(), matrix };
        }
        let scheme = match format {
            Format::Fp8Block => r#""type": "float", "strategy": "block", "block_structure": [128, 128]"#,
            Format::Fp8Channel => r#""type": "float", "strategy": "channel""#,
            Format::Int8Channel => r#""type": "int", "strategy": "channel""#,
            Format::Mxfp4 => r#""type": "float", "num_bits": 4, "group_size": 32"#,
            _ => r#""type": "float", "group_size": 32"#,
        };
        let config = format!(
            r#"{{"quant_method": "compressed-tensors", "config_groups": {{"a": {{"weights": {{{scheme}}}}}}}}}"#
        );
        let shapes = [[n, width], [n.div_ceil(self.rows_in_block), group_and_count(format, k).1]];
        let scales = encode(self.scale_type(), &self.scales);
        let tensors = [
            Tensor::new("weight", self.dtype, &shapes[0], &codes),
            Tensor::new("weight_scale", self.scale_type(), &shapes[1], &scales),
        ];
        Known { matrix: Quantized::from_checkpoint(&tensors, &config).unwrap(), values: self.values() }
    }
}

/// Weights, and the exact value of each.
#[derive(Clone)]
pub struct Known {
    pub matrix: Quantized,
    values: Vec<f64>,
}

impl Known {
    pub fn random(format: Format, shape: [usize; 2]) -> Known {
        if format == Format::Int4 { Known::gptq(shape, 128, false) } else { Coded::weights(format, shape).read() }
    }

    /// Random int4 in groups of `size`, of which -1 is the whole row.
    pub fn gptq([n, k]: [usize; 2], size: i64, is_shuffled: bool) -> Known {
        let group = usize::try_from(size).unwrap_or(k.max(1));
        let (groups, mut g_idx) = (k.div_ceil(group), (0..k).map(|col| (col / group) as i32).collect::<Vec<_>>());
        for (col, draw) in reals(if is_shuffled { k } else { 0 }, Values::Integers(1 << 20), 4).iter().enumerate() {
            g_idx.swap(col, draw.abs() as usize % (col + 1));
        }
        let (codes, zeros) = (below(16, n * k, 1), below(16, groups * n, 2));
        let scales: Vec<_> = below(256, groups * n, 3).into_iter().map(|it| (f64::from(it) + 20.0) / 3001.0).collect();
        let (mut qweight, mut qzeros) = (vec![0u32; k.div_ceil(8) * n], vec![0u32; groups * n.div_ceil(8)]);
        for (at, &code) in codes.iter().enumerate() {
            qweight[at % k / 8 * n + at / k] |= u32::from(code) << (at % k % 8 * 4);
        }
        for (at, &zero) in zeros.iter().enumerate() {
            qzeros[at / n * n.div_ceil(8) + at % n / 8] |= u32::from(zero) << (at % n % 8 * 4);
        }
        let (shapes, halves) =
            ([[k.div_ceil(8), n], [groups, n.div_ceil(8)], [groups, n]], encode(DType::F16, &scales));
        let tensors = [
            Tensor::new("qweight", DType::I32, &shapes[0], bytemuck::cast_slice(&qweight)),
            Tensor::new("qzeros", DType::I32, &shapes[1], bytemuck::cast_slice(&qzeros)),
            Tensor::new("scales", DType::F16, &shapes[2], &halves),
            Tensor::new("g_idx", DType::I32, std::slice::from_ref(&k), bytemuck::cast_slice(&g_idx)),
        ];
        let config = format!(
            r#"{{"quant_method": "gptq", "bits": 4, "group_size": {size}, "desc_act": {is_shuffled}, "format": "gptq_v2"}}"#
        );
        let scales = rounded(DType::F16, &scales);
        let value = |(at, &code): (usize, &u8)| {
            let of_group = g_idx[at % k] as usize * n + at / k;
            (f64::from(code) - f64::from(zeros[of_group])) * scales[of_group]
        };
        let values = codes.iter().enumerate().map(value).collect();
        Known { matrix: Quantized::from_checkpoint(&tensors, &config).unwrap(), values }
    }

    /// Weights whose values f32 holds.
    pub fn of(matrix: Quantized) -> Known {
        Known { values: matrix.dequantize().into_iter().map(f64::from).collect(), matrix }
    }

    pub fn with(self, activations: Activations) -> Known {
        Known { matrix: self.matrix.with_activations(activations).unwrap(), ..self }
    }

    /// What activations that share a scale are worth once the layer has quantised them.
    fn quantized(&self, group: &[f64]) -> Vec<f64> {
        let (format, amax) = (self.matrix.format(), group.iter().fold(0f32, |most, &it| most.max(it.abs() as f32)));
        let usual = amax.max(1e-10) / if format == Format::Int8Channel { 127.0 } else { 448.0 };
        let below_amax = |by: f64| (f64::from(amax).log2().floor() - by).max(-127.0).exp2() as f32;
        let scale = match (self.matrix.activations(), format) {
            (Activations::Unchanged, _) => return group.into(),
            (Activations::Static(scale), _) => scale,
            (Activations::PowersOfTwo, _) => f64::from(usual).log2().ceil().exp2() as f32,
            (_, Format::Mxfp4) => below_amax(2.0),
            (_, Format::Mxfp8) => below_amax(8.0),
            _ => usual,
        };
        let nearest = |value: f32| match format {
            _ if value.is_nan() => f64::NAN,
            Format::Int8Channel => value.round_ties_even().clamp(-128.0, 127.0).into(),
            Format::Mxfp4 => {
                // Of two that are as near, the first is taken, so the even codes come first.
                let (sizes, size) = ([0, 2, 4, 6, 1, 3, 5, 7].map(|code| E2M1[code]), f64::from(value.abs()));
                let nearest = sizes.into_iter().min_by(|a, b| (a - size).abs().total_cmp(&(b - size).abs()));
                nearest.unwrap().copysign(value.into())
            }
            _ => E4m3::from_f32(value.clamp(-448.0, 448.0)).to_f32().into(),
        };
        group.iter().map(|&value| f64::from(scale) * nearest(value as f32 / scale)).collect()
    }
}

#[derive(Clone)]
pub enum X {
    /// Values that are rounded to this type of 16 bits.
    Wide(DType, Vec<f64>),
    Coded(Coded),
}

/// How x and its scales lie.
#[derive(Clone, Copy, Debug)]
pub enum Lie {
    Packed,
    /// With this many elements after each row.
    Padded(usize),
    ColumnMajor,
    ScalesColumnMajor,
    /// MX's scales, as `x_scales_in_runs` takes them.
    ScalesInRuns,
    /// One element past an aligned address.
    Unaligned,
}

#[derive(Clone)]
pub struct Call<'a> {
    pub weights: &'a Known,
    pub m: usize,
    pub x: X,
    pub lie: Lie,
    pub y_type: DType,
    pub y_padding: usize,
    pub bias: Option<DType>,
    pub split_k: Option<u32>,
}

fn operand(dtype: DType, [rows, cols]: [usize; 2], lie: Lie, bytes: &[u8]) -> (Operand, [usize; 2]) {
    let [row, col] = match lie {
        Lie::Padded(padding) => [cols + padding, 1],
        Lie::ColumnMajor => [1, rows],
        _ => [cols, 1],
    };
    let offset = matches!(lie, Lie::Unaligned).into();
    let mut operand = Operand::new(dtype, Strides { row, col, batch: 0 }, [1, rows, cols], offset, Fill::Poison, 0);
    operand.places().zip(bytes.chunks(dtype.size())).for_each(|(at, value)| operand.bytes[at].copy_from_slice(value));
    (operand, [row, col])
}

impl<'a> Call<'a> {
    /// `m` random rows of `dtype`, which y has too.
    pub fn new(weights: &'a Known, m: usize, dtype: DType) -> Call<'a> {
        // gfx90a reads f16's subnormals as zero.
        let normal = |value: f64| if value.abs() < f16::MIN_POSITIVE.to_f64() { 0.0 } else { value };
        let values = reals(m * weights.matrix.shape()[1], Values::Normal(1.0), 7);
        let x = X::Wide(dtype, values.into_iter().map(normal).collect());
        Call { weights, m, x, lie: Lie::Packed, y_type: dtype, y_padding: 0, bias: None, split_k: None }
    }

    /// An x that is quantised already, and a y of f32.
    pub fn coded(weights: &'a Known, x: Coded) -> Call<'a> {
        Call { x: X::Coded(x.clone()), ..Call::new(weights, x.shape[0], DType::F32) }
    }

    fn biases(&self) -> Vec<f64> {
        let n = self.weights.matrix.shape()[0];
        self.bias.map_or(vec![0.0; n], |dtype| rounded(dtype, &reals(n, Values::Normal(3.0), 9)))
    }

    /// The problem, and x, its scales, the bias and y.
    fn lay_out(&self, weights: &Weights) -> (Problem, [Operand; 4]) {
        let (m, [n, k]) = (self.m, weights.shape());
        let of_scales = if matches!(self.lie, Lie::ScalesColumnMajor) { Lie::ColumnMajor } else { self.lie };
        let (problem, (x, x_strides), scales) = match &self.x {
            X::Wide(dtype, values) => {
                let x = operand(*dtype, [m, k], self.lie, &encode(*dtype, values));
                (Problem::new(weights, m, *dtype), x, operand(DType::F32, [0, 0], Lie::Packed, &[]).0)
            }
            X::Coded(x) => {
                let ((codes, width), dtype, groups) = (x.packed(), x.scale_type(), group_and_count(x.format, k).1);
                let (in_runs, mut values) = (matches!(self.lie, Lie::ScalesInRuns), x.scales.clone());
                if in_runs {
                    let run = groups * 128 / width;
                    let of_line = |line: usize| x.scales.chunks(run).skip(line).step_by(groups / run).flatten();
                    values = (0..groups / run).flat_map(of_line).copied().collect();
                }
                let (scales, strides) = operand(dtype, [m, groups], of_scales, &encode(dtype, &values));
                let problem = Problem::new(weights, m, DType::Bf16).quantized_x(x.dtype, strides);
                let problem = if in_runs { problem.x_scales_in_runs() } else { problem };
                (problem, operand(x.dtype, [m, width], self.lie, &codes), scales)
            }
        };
        let bias_type = self.bias.unwrap_or(DType::F32);
        let (bias, _) = operand(bias_type, [1, n], Lie::Unaligned, &encode(bias_type, &self.biases()));
        let (y, [y_stride, _]) = operand(self.y_type, [m, n], Lie::Padded(self.y_padding), &[]);
        let problem = problem.x_strides(x_strides).unaligned(matches!(self.lie, Lie::Unaligned));
        (problem.y(self.y_type, y_stride).bias(self.bias).split_k(self.split_k), [x, scales, bias, y])
    }

    /// Runs it, holds it to the standard, and gives y.
    #[track_caller]
    pub fn check(&self, device: &Device) -> Vec<f32> {
        self.check_with(device, |stream, launch| drop(launch(stream).unwrap()))
    }

    /// `run` gets what plans and launches the layer.
    #[track_caller]
    pub fn check_with(
        &self,
        device: &Device,
        run: impl FnOnce(&Stream, &dyn Fn(&Stream) -> wavetile::Result<Plan>),
    ) -> Vec<f32> {
        let (Call { m, lie, y_type, y_padding, bias, split_k, .. }, matrix) = (self, &self.weights.matrix);
        let (weights, stream) = (matrix.prepare(device).unwrap(), device.stream().unwrap());
        let (problem, operands) = self.lay_out(&weights);
        let (id, x_type) = (&device.info().id, operands[0].dtype);
        let what = format!("{id}: {matrix:?}, {m} of {x_type} {lie:?}, {y_type}+{y_padding}, {bias:?}, {split_k:?}");

        let buffers: [_; 4] = std::array::from_fn(|at| operands[at].upload(device, at == 3).unwrap());
        let (workspace, used) = (device.upload(&vec![0xffu8; ROOM]).unwrap(), std::cell::Cell::new(0));
        let mut at = Addresses::default();
        [at.x, at.x_scales, at.bias, at.y] =
            std::array::from_fn(|at| buffers[at].address() + operands[at].start as u64);
        (at.weights, at.workspace) = (weights.address(), workspace.address());
        let launch = |stream: &Stream| {
            let plan = Plan::new(device, &problem)?;
            used.set(plan.workspace_bytes());
            assert!(used.get() + GUARD_BYTES <= ROOM, "{what}: a workspace of {}", used.get());
            // SAFETY: each buffer holds its operand, and outlasts the work.
            unsafe { plan.launch_raw(stream, &at) }.and(Ok(plan))
        };
        let launch = |stream: &Stream| launch(stream).inspect_err(|_| eprintln!("{what}"));
        run(&stream, &launch);
        stream.synchronize().unwrap_or_else(|error| panic!("{what}: {error}"));

        let guard = workspace.slice(used.get()..used.get() + GUARD_BYTES).unwrap().to_vec().unwrap();
        assert!(guard == [0xff; GUARD_BYTES], "{what}: it wrote past the workspace");
        let (blank, mut bytes) = (&operands[3], operands[3].download(&buffers[3]).unwrap());
        let y: Vec<f32> = blank.places().map(|at| decode(*y_type, &bytes[at])).collect();
        blank.places().for_each(|at| bytes[at].fill(0xff));
        assert!(bytes == blank.bytes, "{what}: it wrote outside y");
        self.judge(&y, device.info().target).unwrap_or_else(|why| panic!("{what}: {why}"));
        y
    }

    fn judge(&self, y: &[f32], target: Target) -> Result<(), String> {
        let (Known { matrix, values: weights }, biases) = (self.weights, self.biases());
        let (format, [n, k]) = (matrix.format(), matrix.shape());
        let x = match &self.x {
            X::Coded(x) => x.values(),
            X::Wide(dtype, values) => (rounded(*dtype, values).chunks(k.max(1)))
                .flat_map(|row| row.chunks(group_and_count(format, k).0))
                .flat_map(|group| self.weights.quantized(group))
                .collect(),
        };
        let is_narrow = matches!(self.x, X::Coded(_)) || matrix.activations() != Activations::Unchanged;
        let takes_fp8_instructions = matches!(format, Format::Fp8Block | Format::Fp8Channel)
            || is_mx(format) && is_narrow && target.facts().has_microscaling;
        let share = (8.0 + (k as f64).sqrt()) * 2f64.powi(-22)
            + match Tolerance::for_reals(target, if takes_fp8_instructions { DType::E4m3 } else { DType::Bf16 }) {
                Tolerance::HopperFp8 => 2f64.powi(-10),
                _ => 0.0,
            };
        let (fraction_bits, least_exponent) = match self.y_type {
            DType::F16 => (10.0, -14.0),
            DType::Bf16 => (7.0, -126.0),
            _ => (23.0, -126.0),
        };
        for (at, &actual) in y.iter().enumerate() {
            let (row, col, actual) = (at / n, at % n, f64::from(actual));
            let (mut exact, mut magnitude) = (biases[col], biases[col].abs());
            for (x, weight) in x[row * k..][..k].iter().zip(&weights[col * k..][..k]) {
                (exact, magnitude) = (exact + x * weight, magnitude + (x * weight).abs());
            }
            let exponent = actual.abs().min(exact.abs()).log2().floor().max(least_exponent);
            let allowed = (exponent - fraction_bits - 1.0).exp2() + share * magnitude;
            if !((actual - exact).abs() <= allowed || actual.is_nan() && exact.is_nan()) {
                return Err(format!("y[{row}, {col}] is {actual:e}, and not within {allowed:e} of {exact:e}"));
            }
        }
        Ok(())
    }
}
