//! `cargo xtask build-kernels`.

use std::path::PathBuf;
use std::time::Instant;

use lexopt::prelude::*;
use wavetile_build::Builder;

use crate::{Result, root};

const PREBUILT: &str = "wavetile-instances";

pub fn run(mut arguments: lexopt::Parser) -> Result {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from);
    let (mut package, mut out) = (PREBUILT.to_owned(), target.join("kernels"));
    let (mut arch, mut filter) = (None, None);
    let mut keep = std::env::var_os("WAVETILE_KEEP").is_some_and(|value| value == "1");
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("arch") => arch = Some(arguments.value()?.string()?),
            Long("package") | Short('p') => package = arguments.value()?.string()?,
            Long("kernels") => filter = Some(arguments.value()?.string()?),
            Long("out") => out = arguments.value()?.into(),
            Long("keep") => keep = true,
            _ => return Err(argument.unexpected().into()),
        }
    }

    let mut builder = Builder::new(&package).manifest(root().join("Cargo.toml")).target_dir(target.join("wavetile"));
    if package == PREBUILT {
        builder = builder.__large();
    }
    if let Some(list) = &arch {
        builder = builder.arch(list);
    }
    if let Some(filter) = &filter {
        builder = builder.kernels(filter);
    }
    if keep {
        builder = builder.keep(&out);
    }
    let start = Instant::now();
    let built = builder.on_progress(|step| eprintln!("{step}")).compile()?;
    built.warnings.iter().for_each(|warning| eprint!("{warning}"));
    if let Some(filter) = filter.filter(|filter| built.kernels.is_empty() && filter != "none") {
        return Err(format!("no kernel of {package} matches `{filter}`").into());
    }
    built.write(&out)?;
    let (count, cached) = (built.kernels.len(), built.kernels.iter().filter(|kernel| kernel.was_cached).count());
    println!("{count} kernels ({cached} from the cache) in {}, {:.1} s", out.display(), start.elapsed().as_secs_f64());
    Ok(())
}
