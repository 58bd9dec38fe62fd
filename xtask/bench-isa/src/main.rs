//! Counts the instructions of the AMD kernels beside Triton's, and fails if ours have got worse.
//!
//! It is a program of its own so that the other commands need not wait for the emulator to compile.

mod counts;
mod launch;
mod record;
mod static_shapes;
mod triton;

use std::path::Path;
use std::process::ExitCode;

use counts::Counts;
use lexopt::prelude::*;
use record::Record;
use wavetile::Target;
use wavetile_build::Builder;
use wavetile_instances::{Instance, instances};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in the workspace")
}

/// The code objects of `target`'s kernels whose symbols contain one of the `patterns`, each with its instance.
fn build(target: Target, patterns: &str) -> Result<Vec<(&'static Instance, Vec<u8>)>> {
    let builder = Builder::new("wavetile-instances").manifest(root().join("Cargo.toml"));
    let built = builder.arch(target.name()).kernels(patterns).compile()?;
    let image = |instance: &Instance| Some(built.kernels.iter().find(|it| it.name == instance.name)?.image.clone());
    Ok(instances(target).filter_map(|instance| Some((instance, image(instance)?))).collect())
}

fn run() -> Result {
    let (mut patterns, mut bless, mut arguments) =
        ("_256x256x,_alternating".to_owned(), false, lexopt::Parser::from_env());
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("kernels") => patterns = arguments.value()?.string()?,
            Long("bless") => bless = true,
            _ => return Err(argument.unexpected().into()),
        }
    }
    let (mut record, mut worse, mut counted) = (Record::read()?, Vec::new(), 0);
    println!("The hot loop, for one wave and 2^20 operations. These are counts, not a GPU's speed.\n");
    println!("{:15}{:56}{}", "chip", "kernel", counts::titles());
    // A target costs half a minute even if none of its kernels match.
    let radeons = [Target::Gfx11, Target::Gfx12].into_iter().filter(|_| patterns.contains("_alt"));
    for target in [Target::Gfx90a, Target::Gfx942, Target::Gfx950].into_iter().chain(radeons) {
        for (instance, image) in build(target, &patterns)? {
            let counts = Counts::of(&image, Some(launch::conflicts_in_the_loop(target, instance, &image)?))?;
            println!("{target:15}{:56}{counts}", instance.name);
            worse.extend(record.regressions(target, instance.name, &counts));
            record.set(target, instance.name, counts);
            counted += 1;
        }
        let (counts, source) = match triton::compile(target)? {
            Some(image) => (Counts::of(&image, None)?, "compiled now"),
            None => {
                (record.get(target, &triton::name(target)).ok_or("the record lacks Triton's counts")?, "as recorded")
            }
        };
        println!("{target:15}{:56}{counts}\n", format!("{} ({source})", triton::name(target)));
        record.set(target, &triton::name(target), counts);
    }
    if counted == 0 {
        return Err(format!("no GEMM kernel matches `{patterns}`").into());
    }
    static_shapes::print(Target::Gfx942)?;
    match (bless, worse.is_empty()) {
        (true, _) => record.write(),
        (false, true) => Ok(()),
        (false, false) => Err(format!("{}\nIf that is intended, run again with --bless", worse.join("\n")).into()),
    }
}
