//! Running one kind of case over types, layouts and instances.
//!
//! On a GPU, or with `WAVETILE_TEST_ALL` set, every form runs on the planner's choice and on every instance that
//! supports it. The emulator is slower, so there each instance gets one of the forms that it supports, and the planner
//! one layout of each type. Which one differs from sweep to sweep.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;

use wavetile::DType::{self, *};
use wavetile::gemm::{Instance, Layout, Problem, instances};
use wavetile::{Device, Error};

use super::case::Case;
use super::devices;

/// The types of A, B and C.
pub const TYPES: [[DType; 3]; 29] = [
    [F16, F16, F16],
    [F16, F16, F32],
    [Bf16, Bf16, Bf16],
    [Bf16, Bf16, F32],
    [F32, F32, F32],
    [F64, F64, F64],
    [I8, I8, I32],
    [I8, I8, F32],
    [I8, I8, F16],
    [I8, I8, Bf16],
    [E4m3, E4m3, F16],
    [E4m3, E4m3, F32],
    [E4m3, E4m3, Bf16],
    [E4m3, E5m2, F16],
    [E4m3, E5m2, F32],
    [E5m2, E4m3, F16],
    [E5m2, E4m3, F32],
    [E5m2, E4m3, Bf16],
    [E5m2, E5m2, F16],
    [E5m2, E5m2, F32],
    [E4m3Fnuz, E4m3Fnuz, F16],
    [E4m3Fnuz, E4m3Fnuz, F32],
    [E4m3Fnuz, E4m3Fnuz, Bf16],
    [E4m3Fnuz, E5m2Fnuz, F16],
    [E4m3Fnuz, E5m2Fnuz, F32],
    [E5m2Fnuz, E4m3Fnuz, F16],
    [E5m2Fnuz, E4m3Fnuz, F32],
    [E5m2Fnuz, E5m2Fnuz, F16],
    [E5m2Fnuz, E5m2Fnuz, F32],
];

/// A choice of types and layouts.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub types: [DType; 3],
    /// For A, B and C.
    pub column_major: [bool; 3],
}

impl Form {
    pub fn all() -> impl Iterator<Item = Form> {
        let form = |types, bits: u8| Form { types, column_major: [bits & 1 != 0, bits & 2 != 0, bits & 4 != 0] };
        TYPES.into_iter().flat_map(move |types| (0..8).map(move |bits| form(types, bits)))
    }

    pub fn takes_every_operation(self) -> bool {
        !matches!(self.types[2], I32 | F64)
    }

    pub fn packed(self, m: usize, n: usize, k: usize) -> Problem {
        self.strided(m, n, k, |_, length| length)
    }

    /// Rows start on 16-byte boundaries, as the fast kernels need, with padding after each.
    pub fn padded(self, m: usize, n: usize, k: usize) -> Problem {
        self.strided(m, n, k, |_, length| (length + 1).next_multiple_of(16))
    }

    /// `stride` gives the leading stride of A (0), B (1) or C (2), from the length of its rows or columns.
    pub fn strided(self, m: usize, n: usize, k: usize, stride: impl Fn(usize, usize) -> usize) -> Problem {
        let [a, b, c] =
            std::array::from_fn(|which| self.layout(which).stride(stride(which, self.lines([m, n, k], which)[1])));
        Problem::with_types(self.types, m, n, k).a(a).b(b).c(c)
    }

    pub fn layout(self, which: usize) -> Layout {
        if self.column_major[which] { Layout::COLUMN_MAJOR } else { Layout::ROW_MAJOR }
    }

    /// How many runs of adjacent elements a matrix has, and their length.
    pub fn lines(self, [m, n, k]: [usize; 3], which: usize) -> [usize; 2] {
        let [rows, cols] = [[m, k], [k, n], [m, n]][which];
        if self.column_major[which] { [cols, rows] } else { [rows, cols] }
    }
}

pub fn is_thorough(device: &Device) -> bool {
    let is_fake = device.info().name.starts_with("Fake");
    std::env::var_os("WAVETILE_TEST_ALL").is_some() || !(device.info().is_emulated() || is_fake)
}

pub fn tile(instance: &Instance) -> [usize; 3] {
    instance.tile().map(|size| size as usize)
}

pub fn takes_prepared(instance: &Instance) -> bool {
    instance.name().contains("_rp_")
}

/// Sweeps every form.
pub fn sweep<C: Into<Case>>(case: impl Fn(Form) -> C) {
    sweep_some(|form| Some(case(form)));
}

/// Sweeps the forms that have a case.
pub fn sweep_some<C: Into<Case>>(case: impl Fn(Form) -> Option<C>) {
    devices().iter().for_each(|device| sweep_on(device, |form, _| case(form)));
}

/// Sweeps cases that may depend on the instance, which is `None` for the planner's choice.
pub fn sweep_on<C: Into<Case>>(device: &Device, case: impl Fn(Form, Option<&Instance>) -> Option<C>) {
    let instances = instances(device.info().target);
    let planned = TYPES.map(|types| (None, Some(types)));
    // Instances that draw the same case share its data and its verdict.
    let mut runs = BTreeMap::<String, (Case, Vec<Option<&'static Instance>>)>::new();
    for (instance, types) in instances.into_iter().map(|instance| (Some(instance), None)).chain(planned) {
        let forms = Form::all().filter(|form| types.is_none_or(|types| types == form.types));
        let mut cases: Vec<Case> = forms.filter_map(|form| case(form, instance)).map(C::into).collect();
        if instance.is_some_and(takes_prepared) {
            cases.iter_mut().for_each(|case| *case = case.prepared());
        }
        cases.retain(|case| instance.is_none_or(|instance| instance.supports(&case.device_problem()).is_ok()));
        if !is_thorough(device) && !cases.is_empty() {
            let draw = BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{:?}", cases[0]));
            cases = vec![cases[draw as usize % cases.len()]];
        }
        cases
            .into_iter()
            .for_each(|case| runs.entry(format!("{case:?}")).or_insert((case, Vec::new())).1.push(instance));
    }
    assert!(!runs.is_empty(), "no form has a case");
    let failures: Vec<_> =
        runs.into_values().flat_map(|(case, instances)| failures(device, case, &instances)).collect();
    assert!(
        failures.is_empty(),
        "{} failures, among them:\n{}",
        failures.len(),
        failures[..failures.len().min(6)].join("\n")
    );
}

/// Runs one case, with B as it is and prepared, on the planner's choice and on every instance that supports it.
pub fn on_every_instance(device: &Device, case: Case) -> Result<(), String> {
    let run = |(case, prepared): (Case, bool)| {
        let all = instances(device.info().target).into_iter().filter(|it| takes_prepared(it) == prepared);
        let all = all.filter(|it| it.supports(&case.device_problem()).is_ok());
        let mut all: Vec<_> = all.map(Some).collect();
        // A build that is a sample may have nothing for a prepared B.
        all.extend((!prepared || case.prepared().plan(device, None).is_ok()).then_some(None));
        failures(device, case, &all)
    };
    let failures: Vec<_> = [(case, false), (case.prepared(), true)].into_iter().flat_map(run).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

pub fn failures(device: &Device, case: Case, instances: &[Option<&'static Instance>]) -> Vec<String> {
    let mut data = case.data();
    let run = |&instance: &Option<&'static Instance>| {
        let plan = case.plan(device, instance);
        let kernel =
            plan.as_ref().map_or("no plan".into(), |plan| format!("{} split {}", plan.kernel_name(), plan.split_k()));
        let why = plan.map_err(Into::into).and_then(|plan| data.run(&plan)).err()?;
        if case.far.is_some() && matches!(why.downcast_ref(), Some(Error::OutOfMemory { .. })) {
            let lacking =
                if device.info().target.facts().has_wmma() { "more memory than a Radeon's" } else { "more memory" };
            // Unlike `eprintln!`, this is not captured.
            std::io::stderr().write_all(format!("a spread operand: skipped (needs {lacking})\n").as_bytes()).unwrap();
            return None;
        }
        let why: String = why.to_string().lines().take(4).collect::<Vec<_>>().join("\n");
        let (id, problem) = (&device.info().id, case.device_problem().describe().unwrap());
        Some(format!("* {id}, {kernel}: {why}\n  on {problem:?}, offsets {:?}", case.offsets))
    };
    instances.iter().filter_map(run).collect()
}
