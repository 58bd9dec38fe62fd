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

/// The median seconds of a launch, and the mean CPU seconds of all its threads.
fn time([batch, m, n, k]: [usize; 4], check: bool, launches: usize) -> Result<[f64; 2], Box<dyn Error>> {
    let mut options = EmulatorOptions::default();
    options.check = check;
    let device = Device::open_with("emu:gfx942", &options)?;
    let plan = Plan::new(&device, &Problem::<f16>::new(m, n, k).batch(batch).b(Layout::COLUMN_MAJOR))?;
    let values: Vec<_> = (0..251).map(|value| f16::from_f32(value as f32 / 125.0 - 1.0)).collect();
    let input = |len: usize| device.upload(&values.repeat(len.div_ceil(values.len()))[..len]);
    let (a, b, mut c) = (input(batch * m * k)?, input(batch * n * k)?, device.alloc_uninit::<f16>(batch * m * n)?);
    let (stream, mut workspace) = (device.stream()?, device.alloc_uninit::<u8>(plan.workspace_bytes())?);
    let (mut seconds, cpu_before) = (Vec::new(), cpu_seconds()?);
    for _ in 0..launches {
        let start = Instant::now();
        plan.launch(&stream, Operands::new(&a, &b, &mut c).workspace(&mut workspace))?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok([seconds[launches / 2], (cpu_seconds()? - cpu_before) / launches as f64])
}

fn cpu_seconds() -> Result<f64, Box<dyn Error>> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    // After the program's name, these are its user and system times in hundredths of a second.
    let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

/// The most that this process has had resident.
fn peak_mib() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kib.ok_or("the system does not say how much memory is used")?.parse::<f64>()? / 1024.0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let ([seconds, cpu], mib) = (time(MAIN_JOB, false, 3)?, peak_mib()?);
    let ([checked_seconds, checked_cpu], checked_mib) = (time(MAIN_JOB, true, 3)?, peak_mib()?);
    let gflops = 2e-9 * MAIN_JOB.iter().product::<usize>() as f64 / seconds;
    let cost = [checked_seconds / seconds, checked_mib / mib];
    println!("{MAIN_JOB:?} in f16 on {} threads; no time here is a GPU's", std::thread::available_parallelism()?);
    println!("unchecked: {seconds:.2} s, {cpu:.2} s of CPU, {mib:.0} MiB, {gflops:.1} GFLOP/s");
    println!("checked:   {checked_seconds:.2} s, {checked_cpu:.2} s of CPU, {checked_mib:.0} MiB, {cost:.1?} times");
    let [small, checked_small] = [time(SMALL_JOB, false, 501)?, time(SMALL_JOB, true, 501)?].map(|it| 1e6 * it[0]);
    println!("{SMALL_JOB:?}: {small:.0} us a launch, and {checked_small:.0} us checked");
    if gflops < LEAST_GFLOPS || mib > MOST_MIB || cost[0] > MOST_CHECK_COST[0] || cost[1] > MOST_CHECK_COST[1] {
        return Err(format!("wanted {LEAST_GFLOPS} GFLOP/s, {MOST_MIB} MiB and {MOST_CHECK_COST:?} times").into());
    }
    Ok(())
}
