//! Moving tiles between registers and LDS, by the widest instruction that the two layouts allow.

use super::coords::{Coords, add, lane};
use super::lds::{IsReadable, IsWritable};
use super::{Lds, Tile};
use crate::arch::{self, loops::unroll};
use crate::chip::BlockRead;
use crate::layout::{Arrangement, Axis, Distribution, LdsLayout, Map, Message, Owner::*, Run, Swizzle};
use crate::{Element, Target};
use core::marker::PhantomData;

/// How a tile leaves LDS.
#[derive(Clone, Copy)]
enum Read {
    /// Each lane reads its own runs.
    Runs,
    /// NVIDIA's `ldmatrix`, transposing or not.
    Matrices { transposed: bool },
    /// gfx950's `ds_read_b64_tr_b16`.
    Transposing,
}

const fn best_read(map: &Map, layout: &LdsLayout, size: u32) -> Read {
    let (along, across) = (layout.contiguous, layout.contiguous.other());
    if layout.widest_access(Target::CURRENT, size) < 16 || size > 4 {
        return Read::Runs;
    }
    match Target::CURRENT.facts().block_read {
        Some(BlockRead::Transposing)
            if size == 2 && map.starts_with(&Map::ONE.then(Reg, across, 4).then(Lane, along, 16)) =>
        {
            Read::Transposing
        }
        Some(BlockRead::Matrices) if is_matrices(map, along, size) => Read::Matrices { transposed: false },
        Some(BlockRead::Matrices) if size == 2 && is_matrices(map, across, size) => Read::Matrices { transposed: true },
        _ => Read::Runs,
    }
}

/// Whether each word of a lane is part of an 8x8 block as `ldmatrix` deals it, in like groups of four.
const fn is_matrices(map: &Map, along: Axis, size: u32) -> bool {
    let word = 4 / size;
    let block = Map::ONE.then(Reg, along, word).then(Lane, along, 4).then(Lane, along.other(), 8);
    let (mut alike, mut reg) = (map.starts_with(&block) && map.count(Reg).is_multiple_of(4 * word), 0);
    while alike && reg < map.count(Reg) {
        let steps = add(map.position(reg & word, 0, 0), map.position(reg & (2 * word), 0, 0));
        let (expected, at) = (add(map.position(reg - reg % (4 * word), 0, 0), steps), map.position(reg, 0, 0));
        alike = expected[0] == at[0] && expected[1] == at[1];
        reg += word;
    }
    alike
}

struct Fit<D, L>(PhantomData<(D, L)>);

impl<D: Distribution, L: Arrangement> Fit<D, L> {
    /// The last position at which `D`'s tile fits in `L`'s. Each public function names this itself, because the
    /// compiler shows only the line that calls the function in which a constant fails.
    const ROOM: [u32; 2] = {
        let ([rows, cols], tile) = (L::LAYOUT.shape, Coords::<D>::SHAPE);
        if tile[0] > rows || tile[1] > cols {
            let tile = Message::new("a tile of ").number(tile[0]).text("x").number(tile[1]);
            tile.text(" does not fit an LDS tile of ").number(rows).text("x").number(cols).fail()
        }
        [rows - tile[0], cols - tile[1]]
    };
}

impl<T: Element, L: Arrangement, S> Lds<T, L, S> {
    const SIZE: u32 = size_of::<T>() as u32;
    const ALONG: usize = L::LAYOUT.contiguous as usize;
    pub(super) const SWIZZLE: Swizzle = L::LAYOUT.swizzle_on(Target::CURRENT, Self::SIZE);

    const fn run<D: Distribution>() -> Run {
        D::MAP.run(L::LAYOUT.contiguous, L::LAYOUT.widest_access(Target::CURRENT, Self::SIZE) / Self::SIZE)
    }

    /// Traps unless `D`'s tile at `at` lies inside this one and starts on a multiple of `unit` elements.
    #[inline]
    fn check<D: Distribution>(at: [u32; 2], unit: u32) {
        let room = Fit::<D, L>::ROOM;
        assert!(at[0] <= room[0] && at[1] <= room[1] && at[Self::ALONG].is_multiple_of(unit));
    }

    /// The address of `thread + shift`. What the swizzle cannot reach stays out of the XOR, so that when `shift` is a
    /// constant it becomes the instruction's offset, and many accesses share one address register.
    #[inline]
    pub(super) fn address(&self, thread: [u32; 2], shift: [u32; 2]) -> *mut u8 {
        let (pitch, period, span) =
            const { (L::LAYOUT.line_bytes(Self::SIZE), Self::SWIZZLE.period(), Self::SWIZZLE.span()) };
        let (line, lines, bytes) = (thread[1 - Self::ALONG], shift[1 - Self::ALONG], shift[Self::ALONG] * Self::SIZE);
        let unswizzled = line * pitch + thread[Self::ALONG] * Self::SIZE + bytes % span;
        let varying = unswizzled ^ Self::SWIZZLE.mask(line + lines % period);
        arch::lds_at(self.offset, varying, lines * pitch + (bytes - bytes % span))
    }

    /// Stores `tile` at the top left of a [`Writable`](super::Writable) tile.
    #[inline]
    pub fn store<D: Distribution>(&mut self, tile: &Tile<T, D>)
    where
        S: IsWritable,
    {
        const { Fit::<D, L>::ROOM };
        if const { Self::transposes::<D>() } { self.store_transposing(tile) } else { self.store_at([0, 0], tile) }
    }

    /// Whether a lane's runs lie across its registers, and its position and theirs share no bit.
    const fn transposes<D: Distribution>() -> bool {
        let [rows, cols] = Coords::<D>::SHAPE;
        !D::MAP.is_padded()
            && Self::run::<D>().place > 1
            && (rows * cols * L::LAYOUT.line_bytes(Self::SIZE)).is_power_of_two()
    }

    /// Each run goes to another line, and so needs an address of its own. In a loop, one XOR for each costs less than
    /// the registers that would hold them all.
    #[inline]
    fn store_transposing<D: Distribution>(&mut self, tile: &Tile<T, D>) {
        let (run, pitch) = const { (Self::run::<D>(), L::LAYOUT.line_bytes(Self::SIZE)) };
        Self::check::<D>([0, 0], run.len);
        let start = |at: [u32; 2]| at[1 - Self::ALONG] * pitch;
        let within = |at: [u32; 2]| (at[Self::ALONG] * Self::SIZE) ^ Self::SWIZZLE.mask(at[1 - Self::ALONG]);
        if Coords::<D>::is_primary() {
            let first = arch::pin_value(start(Coords::<D>::origin()) + within(Coords::<D>::origin()));
            unroll(Coords::<D>::REGS / run.len, |index| {
                let (reg, shift) = (run.start(index), Coords::<D>::offset(run.start(index)));
                let to = arch::lds(first ^ within(shift)).wrapping_add((self.offset + start(shift)) as usize);
                // SAFETY: as in `store_at`. Sums of numbers that share no bit are XORs, so this is the same address.
                unsafe { tile.write_run(run, reg, to) };
                // Gathering every run before storing any would take as many registers again.
                arch::schedule_fence();
            });
        }
    }

    /// Stores `tile` with its first element at `[row, column]`.
    ///
    /// # Panics
    /// If it does not fit there, or would split the runs that a lane holds.
    #[inline]
    pub fn store_at<D: Distribution>(&mut self, at: [u32; 2], tile: &Tile<T, D>)
    where
        S: IsWritable,
    {
        const { Fit::<D, L>::ROOM };
        let run = const { Self::run::<D>() };
        Self::check::<D>(at, run.len);
        if Coords::<D>::is_primary() {
            let origin = Coords::<D>::origin();
            unroll(Coords::<D>::REGS / run.len, |index| {
                let reg = run.start(index);
                if Coords::<D>::fills(reg) {
                    // SAFETY: `check` proved the run inside this tile and aligned, and the swizzle keeps it whole.
                    unsafe { tile.write_run(run, reg, self.address(origin, add(at, Coords::<D>::offset(reg)))) }
                }
            });
        }
    }

    /// Loads from a [`Readable`](super::Readable) tile the part of `D`'s shape that starts at `[row, column]`. For a
    /// matrix operand, the whole wave must make the call with one position.
    ///
    /// # Panics
    /// If it does not fit there, or would split the runs that a lane holds.
    #[inline]
    pub fn load<D: Distribution>(&self, at: [u32; 2]) -> Tile<T, D>
    where
        S: IsReadable,
    {
        const { Fit::<D, L>::ROOM };
        let (read, lane) = (const { best_read(&D::MAP, &L::LAYOUT, Self::SIZE) }, lane());
        let turned = |along: u32, across: u32| if Self::ALONG == 1 { [across, along] } else { [along, across] };
        let origin_of = |lane: u32| {
            let [row, col, _] = Coords::<D>::of_lane(lane);
            [row, col]
        };
        // The registers that one instruction fills, and the position whose address this lane gives it.
        let (run, origin) = match read {
            Read::Runs => (const { Self::run::<D>() }, origin_of(lane)),
            Read::Transposing => {
                (Run { len: 4, place: 1 }, add(origin_of(lane & !15), turned(lane % 4 * 4, lane / 4 % 4)))
            }
            Read::Matrices { .. } => {
                let word = 4 / Self::SIZE;
                let block = |bit: u32| Coords::<D>::offset(word << bit).map(|step| step * (lane >> (3 + bit) & 1));
                (Run { len: 4 * word, place: 1 }, add(add(origin_of(0), turned(0, lane % 8)), add(block(0), block(1))))
            }
        };
        Self::check::<D>(at, run.len);
        // SAFETY: the loop fills every run.
        let mut tile = if const { D::MAP.is_padded() } { Tile::zero() } else { unsafe { Tile::uninit() } };
        unroll(Coords::<D>::REGS / run.len, |index| {
            let reg = run.start(index);
            let from = self.address(origin, add(at, Coords::<D>::offset(reg)));
            // SAFETY: `check` proved the run or block inside this tile and aligned, and the swizzle keeps it whole.
            unsafe {
                match read {
                    Read::Runs if !Coords::<D>::fills(reg) => (),
                    Read::Runs => tile.read_run(run, reg, from),
                    _ => {
                        let words = arch::read_block(from, matches!(read, Read::Matrices { transposed: true }));
                        tile.read_run(run, reg, (&raw const words).cast());
                    }
                }
            }
        });
        tile
    }
}
