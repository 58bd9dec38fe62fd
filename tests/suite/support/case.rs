//! A problem with its data, and the standard that its result is held to.

use wavetile::gemm::{Activation, Description, Instance, Operands, Plan, Problem, Scale, Strides};
use wavetile::reference::{Reference, Tolerance, Values};
use wavetile::{Buffer, DType, Device, Stream, Target};

use super::operand::{Fill, GUARD_BYTES, Operand, Spread, decode};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const SMALL_INTEGERS: Fill = Fill::Random(Values::Integers(3));

/// By default the inputs are small integers and the result must be exact. Unless beta reads it, C starts as NaN.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub problem: Problem,
    /// What A, B and C hold.
    pub fills: [Fill; 3],
    /// Elements past an aligned address, for A, B, C and then for the bias and scales.
    pub offsets: [usize; 4],
    /// The value of every element of C, where the test knows better than to ask the reference.
    pub expected: Option<f32>,
    /// The problem that the device gets, and which of A, B and C is spread out in it.
    pub far: Option<(Problem, usize, Spread)>,
    pub seed: u64,
}

impl From<Problem> for Case {
    fn from(problem: Problem) -> Case {
        let Description { beta, c_in, .. } = problem.describe().unwrap();
        let c = if beta == 0.0 || c_in.is_some() { Fill::Poison } else { SMALL_INTEGERS };
        Case {
            problem,
            fills: [SMALL_INTEGERS, SMALL_INTEGERS, c],
            offsets: [0; 4],
            expected: None,
            far: None,
            seed: 0,
        }
    }
}

impl Case {
    pub fn inputs(self, a: Fill, b: Fill) -> Case {
        Case { fills: [a, b, self.fills[2]], ..self }
    }

    pub fn reals(self) -> Case {
        // An i8 keeps only the whole part, so it needs the wider range.
        let bound = if self.description().a_type == DType::I8 { 127.0 } else { 2.0 };
        self.inputs(Fill::Random(Values::Uniform(bound)), Fill::Random(Values::Uniform(bound)))
    }

    pub fn old_c(self, c: Fill) -> Case {
        Case { fills: [self.fills[0], self.fills[1], c], ..self }
    }

    pub fn offsets(self, offsets: [usize; 4]) -> Case {
        let Description { a_type, b_type, .. } = self.description();
        let off = |offset: usize, dtype: DType| !(offset * dtype.size()).is_multiple_of(16);
        Case { problem: self.problem.unaligned(off(offsets[0], a_type), off(offsets[1], b_type)), offsets, ..self }
    }

    pub fn prepared(self) -> Case {
        let far = self.far.map(|(problem, which, spread)| (problem.prepared_b(true), which, spread));
        Case { problem: self.problem.prepared_b(true), far, ..self }
    }

    pub fn expect(self, value: f32) -> Case {
        Case { expected: Some(value), ..self }
    }

    pub fn description(&self) -> Description {
        self.problem.describe().unwrap()
    }

    pub fn device_problem(&self) -> Problem {
        self.far.map_or(self.problem, |(problem, ..)| problem)
    }

    /// With this instance, or with the planner's choice.
    pub fn plan(&self, device: &Device, instance: Option<&'static Instance>) -> wavetile::Result<Plan> {
        match instance {
            Some(instance) => Plan::with_instance(device, &self.device_problem(), instance),
            None => Plan::new(device, &self.device_problem()),
        }
    }

    pub fn data(&self) -> Data {
        let (problem, [at_a, at_b, at_c, at_rest]) = (self.description(), self.offsets);
        let (Description { batch, m, n, k, c_type, .. }, seed) = (problem, self.seed * 8);
        let scales = |scale: Option<Scale>, channels, cycle| {
            let make = |strides: Strides| {
                Operand::new(DType::F32, strides, [batch, channels, 1], at_rest, Fill::Cycle(cycle), 0)
            };
            scale.map(Scale::strides).map(make)
        };
        let mut matrices = [
            Operand::new(problem.a_type, problem.a, [batch, m, k], at_a, self.fills[0], seed),
            Operand::new(problem.b_type, problem.b, [batch, k, n], at_b, self.fills[1], seed + 1),
            Operand::new(c_type, problem.c, [batch, m, n], at_c, self.fills[2], seed + 2),
        ];
        if let Some((_, which, spread)) = self.far {
            matrices[which].spread = Some(spread);
        }
        let like_c = |strides: Option<Strides>, dtype, seed| {
            strides.map(|strides| Operand::new(dtype, strides, [batch, m, n], at_rest, SMALL_INTEGERS, seed))
        };
        let bias_type = problem.bias_type.unwrap_or(if c_type.is_fp8() { DType::F32 } else { c_type });
        let bias = like_c(problem.bias, bias_type, seed + 3);
        let c_in = like_c(problem.c_in, if c_type.is_fp8() { bias_type } else { c_type }, seed + 4);
        let scales = [
            scales(problem.scale_a, m, &[0.5, 2.0, -1.0, 3.0, 0.25]),
            scales(problem.scale_b, n, &[1.5, -0.5, 2.0]),
            scales(problem.scale_c, 1, &[0.25, -8.0]),
        ];
        Data { case: *self, matrices, bias, c_in, scales, passed: Vec::new(), kept: None }
    }
}

/// A case's operands on the host.
pub struct Data {
    pub case: Case,
    pub matrices: [Operand; 3],
    bias: Option<Operand>,
    c_in: Option<Operand>,
    scales: [Option<Operand>; 3],
    /// The last result that was right, since most instances give the same bits.
    passed: Vec<u8>,
    /// What the last run used, since on a GPU allocating takes far longer than these products.
    kept: Option<(Stream, Loaded)>,
}

/// A case's operands on a device.
pub struct Loaded {
    pub matrices: [Buffer<u8>; 3],
    bias: Option<Buffer<u8>>,
    c_in: Option<Buffer<u8>>,
    scales: [Option<Buffer<u8>>; 3],
    pub workspace: Buffer<u8>,
}

impl Data {
    /// The workspace starts as NaN.
    pub fn load(&self, plan: &Plan) -> wavetile::Result<Loaded> {
        self.load_with_workspace(plan.device(), plan.workspace_bytes())
    }

    pub fn load_with_workspace(&self, device: &Device, bytes: usize) -> wavetile::Result<Loaded> {
        let input = |operand: &Operand| operand.upload(device, !device.info().is_emulated());
        let optional = |operand: &Option<Operand>| operand.as_ref().map(input).transpose();
        let [a, b, c] = &self.matrices;
        Ok(Loaded {
            matrices: [input(a)?, input(b)?, c.upload(device, true)?],
            bias: optional(&self.bias)?,
            c_in: optional(&self.c_in)?,
            scales: [optional(&self.scales[0])?, optional(&self.scales[1])?, optional(&self.scales[2])?],
            workspace: device.upload(&vec![0xff; bytes + GUARD_BYTES])?,
        })
    }

    /// Puts C and the workspace back as [`load`](Self::load) makes them.
    fn reload(&self, plan: &Plan, mut loaded: Loaded) -> wavetile::Result<Loaded> {
        self.matrices[2].write(&mut loaded.matrices[2], self.matrices[2].bytes.len())?;
        let poison = vec![0xff; plan.workspace_bytes() + GUARD_BYTES];
        match loaded.workspace.len() == poison.len() {
            true if plan.workspace_bytes() == 0 => {}
            true => loaded.workspace.slice_mut(..)?.write(&poison)?,
            false => loaded.workspace = plan.device().upload(&poison)?,
        }
        Ok(loaded)
    }

    pub fn launch(&self, plan: &Plan, stream: &Stream, loaded: &mut Loaded) -> wavetile::Result<()> {
        let ([a, b, c], [start_a, start_b, start_c]) =
            (&mut loaded.matrices, self.matrices.each_ref().map(|it| it.start));
        let prepared =
            plan.description().prepared_b.then(|| plan.prepare_b(stream, b.slice(start_b..)?)).transpose()?;
        let b = prepared.as_ref().map_or(b.slice(start_b..), |prepared| prepared.slice(..))?;
        let mut operands = Operands::new(a.slice(start_a..)?, b, c.slice_mut(start_c..)?);
        if let (Some(buffer), Some(bias)) = (&loaded.bias, &self.bias) {
            operands = operands.bias(buffer.slice(bias.start..)?);
        }
        if let (Some(buffer), Some(c_in)) = (&loaded.c_in, &self.c_in) {
            operands = operands.c_in(buffer.slice(c_in.start..)?);
        }
        for (which, give) in [Operands::scale_a, Operands::scale_b, Operands::scale_c].into_iter().enumerate() {
            if let (Some(buffer), Some(scales)) = (&loaded.scales[which], &self.scales[which]) {
                operands = give(operands, buffer.slice(scales.start..)?.cast::<f32>()?);
            }
        }
        plan.launch(stream, operands.workspace(&mut loaded.workspace))
    }

    /// C with its guards, as the device has it.
    pub fn result(&self, loaded: &Loaded) -> Outcome<Vec<u8>> {
        if loaded.workspace.slice(loaded.workspace.len() - GUARD_BYTES..)?.to_vec()? != [0xff; GUARD_BYTES] {
            return Err("a byte past the workspace was written".into());
        }
        Ok(self.matrices[2].download(&loaded.matrices[2])?)
    }

    /// Launches once, and judges and gives the result.
    pub fn run(&mut self, plan: &Plan) -> Outcome<Vec<u8>> {
        let (stream, mut loaded) = match self.kept.take().filter(|(stream, _)| stream.device() == plan.device()) {
            Some((stream, loaded)) => (stream, self.reload(plan, loaded)?),
            None => (plan.device().stream()?, self.load(plan)?),
        };
        self.launch(plan, &stream, &mut loaded)?;
        let result = self.result(&loaded)?;
        self.kept = Some((stream, loaded)).filter(|_| !plan.device().info().is_emulated());
        self.judge(&result, plan.device().info().target)?;
        Ok(result)
    }

    pub fn reference(&self, target: Target) -> Reference<'_> {
        let ([a, b, c], problem) = (&self.matrices, self.case.description());
        let [scale_a, scale_b, scale_c] = self
            .scales
            .each_ref()
            .map(|scales| scales.as_ref().map_or(&[][..], |it| bytemuck::cast_slice(it.elements())));
        let tolerance = match (self.case.fills[0], problem.activation) {
            (Fill::Random(Values::Uniform(_)), _) => super::bound_for_signed_reals(target, problem.a_type),
            (_, Activation::None | Activation::Relu) => Tolerance::for_integers(target, problem.a_type),
            _ => Tolerance::Standard,
        };
        let reference = Reference::new(&self.case.problem, a.elements(), b.elements()).old_c(c.elements());
        reference
            .bias(self.bias.as_ref().map_or(&[], Operand::elements))
            .scale_a(scale_a)
            .scale_b(scale_b)
            .scale_c(scale_c)
            .c_in(self.c_in.as_ref().map_or(&[], Operand::elements))
            .tolerance(tolerance)
    }

    pub fn judge(&mut self, result: &[u8], target: Target) -> Outcome {
        if result == self.passed {
            return Ok(());
        }
        let (c, mut untouched) = (&self.matrices[2], result.to_vec());
        c.places().for_each(|place| untouched[place.clone()].copy_from_slice(&c.bytes[place]));
        if untouched != c.bytes {
            let at = untouched.iter().zip(&c.bytes).take_while(|(now, before)| now == before).count();
            return Err(
                format!("a guard byte was written, {} bytes from C's start", at as isize - c.start as isize).into()
            );
        }
        if let Some(expected) = self.case.expected {
            let mut values = c.places().map(|place| decode(c.dtype, &result[place]));
            if let Some(value) = values.find(|value| *value != expected && !(value.is_nan() && expected.is_nan())) {
                return Err(format!("C holds {value}, not {expected}").into());
            }
        } else {
            let report = self.reference(target).check(&result[c.start..])?;
            if !report.is_correct() {
                return Err(report.to_string().into());
            }
        }
        self.passed = result.to_vec();
        Ok(())
    }
}
