//! `wavetile grouped-gemm`.

use super::numbers;
use super::product::{Layouts, descriptor, thresholds};
use super::timed::{JsonArgs, Launches};
use crate::cli::device::DeviceArgs;
use crate::cli::shapes::{Precision, words};
use crate::cli::text::six_digits;
use crate::cli::{Failure, Outcome, say};
use crate::gemm::reference::{Checker, Judge};
use crate::gemm::{Addresses, Description, Problem, trial};
use crate::grouped::{MOST_GROUPS, Products};
use crate::harness::{Inputs, Work};
use crate::{Target, f16};

/// Run, time and verify independent products, as Composable Kernel's tile_example_grouped_gemm does
///
/// Each list has a number for each group, with commas between. Without lists, group i is (256 + 256i) x (256 + 512i) x
/// (512 + 128i).
#[derive(clap::Args)]
#[command(rename_all = "snake_case", allow_negative_numbers = true)]
pub struct Args {
    /// The number of products [default: the length of the lists, or 8]
    #[arg(long, value_name = "COUNT")]
    group_count: Option<usize>,
    /// The rows of each A and C
    #[arg(long = "Ms", value_name = "LIST", allow_hyphen_values = true)]
    ms: Option<numbers::List>,
    /// The columns of each B and C
    #[arg(long = "Ns", value_name = "LIST", allow_hyphen_values = true)]
    ns: Option<numbers::List>,
    /// The columns of each A
    #[arg(long = "Ks", value_name = "LIST", allow_hyphen_values = true)]
    ks: Option<numbers::List>,
    /// The leading stride of each A; 0 means packed
    #[arg(long = "stride_As", value_name = "LIST", allow_hyphen_values = true)]
    stride_as: Option<numbers::List>,
    /// The same, for B
    #[arg(long = "stride_Bs", value_name = "LIST", allow_hyphen_values = true)]
    stride_bs: Option<numbers::List>,
    /// The same, for C
    #[arg(long = "stride_Cs", value_name = "LIST", allow_hyphen_values = true)]
    stride_cs: Option<numbers::List>,
    #[command(flatten)]
    layouts: Layouts,
    /// The type of A and B, as for batched-gemm
    #[arg(long, default_value = "fp16", value_name = "TYPE")]
    prec: Precision,
    /// The most parts to split each sum into; 1 leaves that to the planner
    #[arg(long, default_value = "1", value_name = "PARTS", value_parser = clap::value_parser!(u32).range(1..))]
    kbatch: u32,
    /// 0 for no check, and 1 to verify on the CPU
    #[arg(long, alias = "v", default_value = "1", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=2))]
    validate: u8,
    #[command(flatten)]
    launches: Launches,
    #[command(flatten)]
    json: JsonArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Args {
    fn problems(&self, target: Target) -> Outcome<Vec<Problem>> {
        let names = ["Ms", "Ns", "Ks", "stride_As", "stride_Bs", "stride_Cs"];
        let lists = [&self.ms, &self.ns, &self.ks, &self.stride_as, &self.stride_bs, &self.stride_cs]
            .map(|list| list.as_ref().map_or(&[][..], |it| &it.0));
        let count = self.group_count.or(lists.iter().map(|it| it.len()).find(|&length| length > 0)).unwrap_or(8);
        if count > MOST_GROUPS {
            return Err(Failure::usage(format!("there are at most {MOST_GROUPS} groups, not {count}")));
        }
        if let Some((name, list)) = names.iter().zip(lists).find(|(_, list)| ![0, count].contains(&list.len())) {
            return Err(Failure::usage(format!("there are {count} groups, and {name} has {} numbers", list.len())));
        }
        let problem = |group: usize| {
            let usual = [(256, 256), (256, 512), (512, 128), (0, 0), (0, 0), (0, 0)];
            let number = |at: usize| *lists[at].get(group).unwrap_or(&(usual[at].0 + usual[at].1 * group as i64));
            let [m, n, k] = [0, 1, 2].map(|at| numbers::size(names[at], number(at)));
            let [a, b, c] = self.layouts.strided([3, 4, 5].map(number), [None; 3])?;
            let split_k = (self.kbatch > 1).then_some(self.kbatch);
            let mut problem = Problem::<f16>::new(m?, n?, k?).a(a).b(b).c(c).split_k(split_k).untyped();
            let Description { a_type, b_type, c_type, .. } = &mut problem.unchecked;
            [*a_type, *b_type, *c_type] = words::types(target, self.prec, None, None);
            problem.describe()?;
            Ok(problem)
        };
        let numbered = |group| problem(group).map_err(|why: Failure| Failure::usage(format!("group {group}: {why}")));
        (0..count).map(numbered).collect()
    }
}

pub fn run(args: Args) -> Outcome {
    let json = args.json.open("grouped_gemm.json")?;
    let (device, progress) = args.device.open()?;
    let problems = args.problems(device.info().target)?;
    let (products, stream) = (Products::new(&device, &problems)?, device.stream()?);
    let (mut jobs, mut addresses, mut work) = (Vec::new(), Vec::new(), Work { flop: 0.0, bytes: 0.0 });
    say!("device: {}", device.info())?;
    for (group, problem) in (0..).zip(&problems) {
        let problem @ Description { m, n, k, a, b, c, .. } = problem.describe()?;
        let [of_a, of_b, of_c] = [descriptor(m, k, a), descriptor(k, n, b), descriptor(m, n, c)];
        say!("gemm[{group}] a_m_k: {of_a} b_k_n: {of_b} c_m_n: {of_c}")?;
        let job = trial::seeded_job(&device, &problem, (Inputs::Unit, group), 0, 1)?;
        job.stream.synchronize()?;
        let Addresses { a, b, c, .. } = Addresses::from_list(job.addresses(&problem.requirements(), 0)?, 0);
        work = Work { flop: work.flop + problem.work().flop, bytes: work.bytes + problem.work().bytes };
        addresses.push([a, b, c]);
        jobs.push(job);
    }
    let workspace = device.alloc_uninit::<u8>(products.workspace_bytes())?;
    // SAFETY: the jobs have the problems' operands, and dropping a buffer waits for its work.
    let launch = |_| unsafe { products.launch_raw(&stream, &addresses, workspace.address()) };
    let mut timed = args.launches.clock([10, 100]).time((&stream, &progress), work, launch)?;
    let [tflops, gbytes] = timed.rates().map(six_digits);
    let (time, mark) = (six_digits(timed.milliseconds), timed.emulation_mark());
    say!("Perf: {time:>10} ms, {tflops} TFlops, {gbytes} GB/s, Grouped Gemm{mark}")?;
    timed.print_profiles()?;

    if args.validate != 0 {
        let mut first_fault = None;
        for (group, (&problem, job)) in problems.iter().zip(&jobs).enumerate() {
            let judge = Judge::new(&device, problem, Inputs::Unit, Checker::Cpu)?;
            first_fault = first_fault.or(job.verify(&judge, 0, None)?.fault().map(|it| format!("group {group}: {it}")));
            say!("gemm[{group}] {}", thresholds(judge.tolerance, &problem.describe()?, 1.0))?;
        }
        timed.checks.push((Checker::Cpu, first_fault));
    }
    timed.print_verdicts("")?;
    let [a_layout, b_layout, c_layout] = args.layouts.names();
    let keys = serde_json::json!({
        "name": "grouped_gemm", "op_name": "Grouped Gemm", "group_count": problems.len(),
        "A_layout": a_layout, "B_layout": b_layout, "C_layout": c_layout,
        "kernels": products.kernel_names().collect::<Vec<_>>(),
    });
    timed.conclude(json, keys)
}
