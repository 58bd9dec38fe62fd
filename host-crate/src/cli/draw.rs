//! `wavetile draw`.

use std::path::PathBuf;

use wavetile_kernel::layout::{Axis, LdsLayout, Map, MmaPlan, Owner, Swizzle};
use wavetile_kernel::tile::has_mma;

use super::output::Output;
use super::plan::target;
use super::shapes::Precision;
use super::{Failure, Outcome};
use crate::Target;
use crate::draw::{LdsAccess, Picture};

/// Draw a distribution, a matrix instruction's layout, or an LDS tile with its bank conflicts
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
    /// Write to a file: SVG if its name ends in .svg, and otherwise text
    #[arg(short, long, global = true, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Write SVG, whatever the name
    #[arg(long, global = true)]
    svg: bool,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Any distribution, from its digits
    Map {
        /// OWNER:AXIS:LENGTH for each digit, fastest first, as in reg:row:4,lane:col:16,lane:row:4
        ///
        /// An owner is reg, lane or wave, and an axis is row, col or replica.
        #[arg(value_parser = map)]
        digits: Box<Map>,
    },
    /// The operands of an MFMA, as hardware has them
    Mfma {
        /// A mnemonic, with or without v_mfma_
        #[arg(default_value = "f32_16x16x16_f16")]
        name: String,
    },
    /// One of the three distributions of an MmaPlan
    Mma {
        /// A is M x K, B is N x K, and C is M x N
        #[arg(value_parser = ["a", "b", "c"], ignore_case = true)]
        operand: String,
        /// The accumulator's size [default: a block of 16x16 for each wave]
        #[arg(long, value_name = "MxN", value_parser = pair)]
        tile: Option<[u32; 2]>,
        /// The waves over the accumulator
        #[arg(long, value_name = "ROWSxCOLS", value_parser = pair, default_value = "1x1")]
        waves: [u32; 2],
        /// The operands' K [default: the least]
        #[arg(long = "depth", value_name = "K", value_parser = clap::value_parser!(u32).range(1..=LONGEST.into()))]
        k: Option<u32>,
        #[command(flatten)]
        elements: Elements,
    },
    /// An LDS tile's banks, and the lanes that collide in a read or a write of it
    Lds {
        /// The tile's size, in elements
        #[arg(value_name = "ROWSxCOLS", value_parser = pair)]
        shape: [u32; 2],
        /// Neighbours of a column are neighbours in memory
        #[arg(long)]
        col_major: bool,
        /// none, or BIT:MASK,... where a line whose number has BIT set XORs its byte offsets with MASK [default: ours]
        #[arg(long, value_parser = swizzle)]
        swizzle: Option<Swizzle>,
        /// The digits of the distribution that reads it [default: one block of an MmaPlan's A]
        #[arg(long, value_name = "DIGITS", value_parser = map)]
        read: Option<Box<Map>>,
        /// The digits of a distribution that writes it
        #[arg(long, value_name = "DIGITS", value_parser = map, conflicts_with = "read")]
        write: Option<Box<Map>>,
        #[command(flatten)]
        elements: Elements,
    },
}

#[derive(clap::Args)]
struct Elements {
    /// The type of the elements
    #[arg(long, value_name = "TYPE", default_value = "fp16")]
    prec: Precision,
    /// The chip
    #[arg(long, default_value = "gfx942", value_parser = target)]
    arch: Target,
}

/// The longest side, which keeps every product of two within a u32.
const LONGEST: u16 = 1 << 14;

fn length(text: &str) -> Result<u32, String> {
    let length = text.trim().parse().ok().filter(|length| (1..=LONGEST.into()).contains(length));
    length.ok_or_else(|| format!("{text:?} is not a number from 1 to {LONGEST}"))
}

fn pair(text: &str) -> Result<[u32; 2], String> {
    let (first, second) = text.split_once(['x', 'X']).ok_or("expected two numbers, as in 32x64")?;
    Ok([length(first)?, length(second)?])
}

fn map(text: &str) -> Result<Box<Map>, String> {
    const OWNERS: [(&str, Owner); 3] = [("reg", Owner::Reg), ("lane", Owner::Lane), ("wave", Owner::Wave)];
    const AXES: [(&str, Axis); 3] = [("row", Axis::Row), ("col", Axis::Col), ("replica", Axis::Replica)];
    fn named<T: Copy>(choices: [(&str, T); 3], word: &str) -> Result<T, String> {
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        found
            .map(|&(_, value)| value)
            .ok_or_else(|| format!("{word:?} is not one of {}", choices.map(|it| it.0).join(", ")))
    }
    let (mut map, mut elements) = (Map::ONE, 1u32);
    for (index, digit) in text.split(',').enumerate() {
        let [owner, axis, len] = digit.split(':').collect::<Vec<_>>()[..] else {
            return Err(format!("{digit:?} is not OWNER:AXIS:LENGTH, as in lane:col:16"));
        };
        let (owner, axis, len) = (named(OWNERS, owner)?, named(AXES, axis)?, length(len)?);
        elements = elements.checked_mul(len).ok_or("the map has more elements than a workgroup can hold")?;
        if index == Map::MAX_DIGITS {
            return Err(format!("a map has at most {} digits", Map::MAX_DIGITS));
        }
        map = map.then(owner, axis, len);
    }
    Ok(Box::new(map))
}

fn swizzle(text: &str) -> Result<Swizzle, String> {
    text.split(',').filter(|_| text != "none").try_fold(Swizzle::NONE, |swizzle, flip| {
        let (bit, mask) = flip.split_once(':').ok_or("expected none, or flips such as 0:16,1:32")?;
        let bit = bit.trim().parse().ok().filter(|&bit| bit < 6).ok_or("a line's bit is from 0 to 5")?;
        Ok(swizzle.flip(bit, length(mask)?))
    })
}

fn mma(operand: &str, plan: MmaPlan, tile: Option<[u32; 2]>, waves: [u32; 2], k: Option<u32>) -> Outcome<Picture> {
    let (block, depth) = (waves.map(|count| 16 * count), plan.depth());
    let ([m, n], k) = (tile.unwrap_or(block), k.unwrap_or(depth));
    if waves[0] * waves[1] > 32 || m % block[0] != 0 || n % block[1] != 0 || k % depth != 0 {
        return Err(Failure::usage(format!(
            "there may be 32 waves, the tile must be a multiple of {}x{}, and the depth a multiple of {depth}",
            block[0], block[1]
        )));
    }
    let plan = plan.waves(waves[0], waves[1]).tile(m, n);
    let (map, name) = match operand.to_lowercase().as_str() {
        "a" => (plan.a(k), "A, M x K"),
        "b" => (plan.b(k), "B, N x K"),
        _ => (plan.c(), "C, M x N"),
    };
    Ok(Picture::distribution(&map)?
        .titled(format!("{name}, of a {m}x{n}x{k} product on {}x{} waves", waves[0], waves[1])))
}

pub fn run(args: Args) -> Outcome {
    let output = Output::new(&args.output)?;
    let plan = |Elements { prec, arch }: &Elements| MmaPlan::for_target(*arch, prec.on(*arch));
    let picture = match args.subject {
        Subject::Map { digits } => Picture::distribution(&digits)?,
        Subject::Mfma { name } => Picture::mfma(&name)?,
        Subject::Mma { operand, tile, waves, k, elements } => {
            let (arch, dtype) = (elements.arch, elements.prec.on(elements.arch));
            if !has_mma(arch, dtype, dtype) {
                return Err(Failure::usage(format!("{arch} has no instruction that multiplies {dtype}")));
            }
            mma(&operand, plan(&elements), tile, waves, k)?
        }
        Subject::Lds { shape: [rows, columns], col_major, swizzle, read, write, elements } => {
            let mut layout = LdsLayout::new(rows, columns, if col_major { Axis::Row } else { Axis::Col });
            layout.swizzle = swizzle;
            let operand = plan(&elements).a(plan(&elements).depth());
            let usual = if col_major { operand.transposed() } else { operand };
            let access = write.map_or(LdsAccess::Read(read.map_or(usual, |map| *map)), |map| LdsAccess::Write(*map));
            Picture::lds(&layout, elements.prec.on(elements.arch), elements.arch, access)?
        }
    };
    let is_svg = args.svg || args.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    output.write(|sink| if is_svg { sink.write_all(picture.svg().as_bytes()) } else { writeln!(sink, "{picture}") })
}
