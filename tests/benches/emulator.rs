//! The emulator's own speed and memory, with the checker and without: `cargo bench --bench emulator`.

use std::error::Error;
use std::time::Instant;
use wavetile::gemm::{Layout, Operands, Plan, Problem};
use wavetile::{Device, EmulatorOptions, f16};

const MAIN_JOB: [usize; 4] = [8, 512, 1024, 2048];
const SMALL_JOB: [usize; 4] = [1, 16, 16, 16];
const LEAST_GFLOPS: f64 = 10.0;
const MOST_MIB: f64 = 1024.0;
/// How many times the time, and the memory, that the checker may take.
const MOST_CHECK_COST: [f64; 2] = [5.0, 4.0];

/// The median seconds of a launch.
fn time([batch, m, n, k]: [usize; 4], check: bool, launches: usize) -> Result<f64, Box<dyn Error>> {
    let mut options = EmulatorOptions::default();
    options.check = check;
    let device = Device::open_with("emu:gfx942", &options)?;
    let plan = Plan::new(&device, &Problem::<f16>::new(m, n, k).batch(batch).b(Layout::COLUMN_MAJOR))?;
    let values: Vec<_> = (0..251).map(|value| f16::from_f32(value as f32 / 125.0 - 1.0)).collect();
    let input = |len: usize| device.upload(&values.repeat(len.div_ceil(values.len()))[..len]);
    let (a, b, mut c) = (input(batch * m * k)?, input(batch * n * k)?, device.alloc_uninit::<f16>(batch * m * n)?);
    let (stream, mut workspace) = (device.stream()?, device.alloc_uninit::<u8>(plan.workspace_bytes())?);
    let mut seconds = Vec::new();
    for _ in 0..launches {
        let start = Instant::now();
        plan.launch(&stream, Operands::new(&a, &b, &mut c).workspace(&mut workspace))?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[launches / 2])
}

/// The most that this process has had resident.
fn peak_mib() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kib.ok_or("the system does not say how much memory is used")?.parse::<f64>()? / 1024.0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [plain, checked] = [false, true].map(|check| Ok::<_, Box<dyn Error>>([time(MAIN_JOB, check, 3)?, peak_mib()?]));
    let ([seconds, mib], [checked_seconds, checked_mib]) = (plain?, checked?);
    let gflops = 2e-9 * MAIN_JOB.iter().product::<usize>() as f64 / seconds;
    let cost = [checked_seconds / seconds, checked_mib / mib];
    println!("{MAIN_JOB:?} in f16 on {} threads; these are the CPU's times", std::thread::available_parallelism()?);
    println!("unchecked: {seconds:.2} s, {gflops:.1} GFLOP/s, {mib:.0} MiB");
    println!("checked:   {checked_seconds:.2} s ({:.1} times), {checked_mib:.0} MiB ({:.1} times)", cost[0], cost[1]);
    let [small, small_checked] =
        [time(SMALL_JOB, false, 501)?, time(SMALL_JOB, true, 501)?].map(|seconds| 1e6 * seconds);
    println!("{SMALL_JOB:?}: {small:.0} us a launch, and {small_checked:.0} us checked");
    if gflops < LEAST_GFLOPS || mib > MOST_MIB || cost[0] > MOST_CHECK_COST[0] || cost[1] > MOST_CHECK_COST[1] {
        return Err(format!("wanted {LEAST_GFLOPS} GFLOP/s, {MOST_MIB} MiB and {MOST_CHECK_COST:?} times").into());
    }
    Ok(())
}
