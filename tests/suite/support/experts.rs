//! An expert layer of bf16 on the host, and a reference that shares no code with the library's.

use wavetile::gemm::Strides;
use wavetile::moe::{Activation, Experts, Gating, Matrix, Operands, Plan, Problem, Stack};
use wavetile::quantized::{Format, Quantized};
use wavetile::reference::{Values, random};
use wavetile::{Buffer, DType, Device, bf16};

/// The activation is ReLU, so that small integers give exact results.
#[derive(Clone, Debug)]
pub struct Layer {
    /// E, H and I.
    pub sizes: [usize; 3],
    pub top_k: usize,
    pub gating: Gating,
    pub x: Vec<f32>,
    /// Each projection's, row-major.
    pub matrices: [Vec<f32>; 2],
    pub biases: Option<[Vec<f32>; 2]>,
    pub weights: Vec<f32>,
    pub ids: Vec<i32>,
    pub map: Option<Vec<i32>>,
    /// Whether the first expert is also the shared one.
    pub shares: bool,
    pub transposed: bool,
    pub format: Option<Format>,
}

/// A layer on a device, with NaN in y, in the workspace, and after each expert's weights.
pub struct Placed {
    pub plan: Plan,
    pub ids: Buffer<i32>,
    pub y: Buffer<bf16>,
    x: Buffer<bf16>,
    weights: Buffer<f32>,
    plain: [Buffer<bf16>; 2],
    stacks: Option<[Stack; 2]>,
    biases: Option<[Buffer<bf16>; 2]>,
    map: Option<Buffer<i32>>,
    shares: bool,
    workspace: Buffer<u8>,
}

fn integers(count: usize, limit: u32, seed: u64) -> Vec<f32> {
    random(count, Values::Integers(limit), seed)
}

fn rounded(value: f32) -> f32 {
    bf16::from_f32(value).to_f32()
}

impl Layer {
    pub fn new(
        sizes @ [experts, hidden, intermediate]: [usize; 3],
        gating: Gating,
        top_k: usize,
        ids: &[i32],
    ) -> Layer {
        let rows = intermediate * if gating == Gating::None { 1 } else { 2 };
        Layer {
            sizes,
            top_k,
            gating,
            x: integers(ids.len() / top_k * hidden, 1, 1),
            matrices: [integers(experts * rows * hidden, 1, 2), integers(experts * hidden * intermediate, 1, 3)],
            biases: None,
            weights: integers(ids.len(), 3, 4).iter().map(|it| it / 2.0).collect(),
            ids: ids.into(),
            map: None,
            shares: false,
            transposed: false,
            format: None,
        }
    }

    /// N and K of each projection.
    fn shapes(&self) -> [[usize; 2]; 2] {
        let [experts, hidden, intermediate] = self.sizes;
        [[self.matrices[0].len() / experts / hidden, hidden], [hidden, intermediate]]
    }

    pub fn with_biases(self) -> Layer {
        Layer { biases: Some(self.shapes().map(|[n, _]| integers(self.sizes[0] * n, 4, n as u64))), ..self }
    }

    fn expert(&self, number: usize, x: &[f32], has_bias: bool) -> Vec<f32> {
        let project = |at: usize, input: &[f32]| -> Vec<f32> {
            let [n, k] = self.shapes()[at];
            let rows = self.matrices[at][number * n * k..][..n * k].chunks(k);
            rows.map(|row| row.iter().zip(input).map(|(a, b)| a * b).sum()).collect()
        };
        let bias = |at: usize, row: usize| match &self.biases {
            Some(biases) if has_bias => biases[at][number * self.shapes()[at][0] + row],
            _ => 0.0,
        };
        let (sums, count) = (project(0, x), self.sizes[2]);
        let sum = |row: usize| sums[row] + bias(0, row);
        let between = (0..count).map(|at| match self.gating {
            Gating::Halves => sum(at).max(0.0) * sum(count + at),
            Gating::Pairs => sum(2 * at).max(0.0) * sum(2 * at + 1),
            _ => sum(at).max(0.0),
        });
        let results = project(1, &between.map(rounded).collect::<Vec<_>>());
        results.into_iter().enumerate().map(|(row, it)| rounded(it) + bias(1, row)).collect()
    }

    pub fn expected(&self) -> Vec<f32> {
        let token = |(number, x): (usize, &[f32])| {
            let local = |id: i32| self.map.as_ref().map_or(id, |map| *map.get(id as usize).unwrap_or(&-1)) as usize;
            let slots =
                (number * self.top_k..).take(self.top_k).map(|at| (local(self.ids[at]), self.weights[at], true));
            let mut sums = vec![0.0; x.len()];
            for (expert, weight, is_routed) in slots.chain(self.shares.then_some((0, 1.0, false))) {
                if expert < self.sizes[0] {
                    sums.iter_mut().zip(self.expert(expert, x, is_routed)).for_each(|(sum, it)| *sum += weight * it);
                }
            }
            sums.into_iter().map(rounded)
        };
        self.x.chunks(self.sizes[1]).enumerate().flat_map(token).collect()
    }

    /// `adjust` has the last word on the problem.
    pub fn place(&self, device: &Device, adjust: impl Fn(Problem) -> Problem) -> wavetile::Result<Placed> {
        let ([count, hidden, intermediate], shapes) = (self.sizes, self.shapes());
        let halves = |values: &[f32]| device.upload(&values.iter().map(|&it| bf16::from_f32(it)).collect::<Vec<_>>());
        let strides = shapes.map(|[n, k]| Strides {
            batch: (n * k + 1).next_multiple_of(8),
            ..if self.transposed { Strides::column_major(n, k) } else { Strides::row_major(n, k) }
        });
        let plain = [0, 1].map(|at| {
            let (Strides { row, col, batch }, [n, k]) = (strides[at], shapes[at]);
            let mut values = vec![f32::NAN; count * batch];
            for (index, &value) in self.matrices[at].iter().enumerate() {
                values[index / k / n * batch + index / k % n * row + index % k * col] = value;
            }
            halves(&values).unwrap()
        });
        let stack = |format, at: usize| {
            let each = self.matrices[at].chunks(shapes[at].iter().product());
            let each: Vec<_> = each.map(|values| Quantized::quantize(values, shapes[at], format).unwrap()).collect();
            Stack::new(device, &each, [self.gating, Gating::None][at]).unwrap()
        };
        let stacks = self.format.map(|format| [0, 1].map(|at| stack(format, at)));
        let of_plain =
            |count| Experts::new(count, hidden, intermediate).gating(self.gating).strides(strides[0], strides[1]);
        let experts = stacks.as_ref().map_or(of_plain(count), |[gate_up, down]| Experts::quantized(gate_up, down));
        let experts = experts.biases(self.biases.is_some(), self.biases.is_some());
        let mut problem =
            Problem::new(DType::Bf16, self.x.len() / hidden, self.top_k, experts).activation(Activation::Relu);
        problem = self.map.iter().fold(problem, |problem, map| problem.expert_map(map.len()));
        let plan = Plan::new(device, &adjust(if self.shares { problem.shared(of_plain(1)) } else { problem }))?;
        Ok(Placed {
            ids: device.upload(&self.ids)?,
            y: halves(&vec![f32::NAN; self.x.len()])?,
            x: halves(&self.x)?,
            weights: device.upload(&self.weights)?,
            biases: self.biases.as_ref().map(|both| both.each_ref().map(|it| halves(it).unwrap())),
            map: self.map.as_ref().map(|map| device.upload(map).unwrap()),
            workspace: device.upload(&vec![0xff; plan.workspace_bytes()])?,
            shares: self.shares,
            plain,
            stacks,
            plan,
        })
    }

    pub fn run(&self, device: &Device, adjust: impl Fn(Problem) -> Problem) -> Vec<f32> {
        let mut placed = self.place(device, adjust).unwrap();
        placed.launch(&device.stream().unwrap()).unwrap();
        placed.result()
    }

    #[track_caller]
    pub fn check(&self, device: &Device) {
        let mut layer = self.clone();
        if !super::is_exact_with_signs(device) {
            let factors =
                [&mut layer.x].into_iter().chain(&mut layer.matrices).chain(layer.biases.iter_mut().flatten());
            factors.flatten().for_each(|it| *it = it.abs());
        }
        let (found, Layer { sizes, gating, transposed, format, ids, .. }) = (layer.run(device, |it| it), self);
        let wrong = found.iter().zip(layer.expected()).position(|(found, expected)| *found != expected);
        let what = (&device.info().id, sizes, gating, transposed, format, &ids[..ids.len().min(20)]);
        assert_eq!(wrong, None, "{what:?}");
    }
}

impl Placed {
    pub fn launch(&mut self, stream: &wavetile::Stream) -> wavetile::Result<()> {
        let [gate_up, down] =
            [0, 1].map(|at| self.stacks.as_ref().map_or((&self.plain[at]).into(), |it| Matrix::from(&it[at])));
        let mut operands = Operands::new(&self.x, &self.weights, &self.ids, &mut self.y).experts(gate_up, down);
        if let Some([first, second]) = &self.biases {
            operands = operands.gate_up_bias(first).down_bias(second);
        }
        if let Some(map) = &self.map {
            operands = operands.expert_map(map);
        }
        if self.shares {
            operands = operands.shared(&self.plain[0], &self.plain[1]);
        }
        self.plan.launch(stream, operands.workspace(&mut self.workspace))
    }

    pub fn result(&self) -> Vec<f32> {
        self.y.to_vec().unwrap().iter().map(|it| it.to_f32()).collect()
    }
}
