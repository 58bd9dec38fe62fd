//! A wave's own LDS, through which its sums leave.

use super::products::fragment_regs;
use super::{Consumer, Staging, TensorMut, fragment, lane};
use crate::arch::{
    self, hopper as ptx,
    loops::{rolled, unroll},
};
use crate::layout::{Arrangement, Distribution, LdsLayout, Map, Owner, Swizzle, gcd};
use crate::tile::{Flip, Lds, Readable, Shared, Tile};
use crate::{DType, Element};
use core::marker::PhantomData;

/// The lines, and the bytes in each, of the boxes in which a [`Parcel`] of `cols` columns leaves.
pub const fn box_shape(cols: u32) -> [u32; 2] {
    [16, 2 * gcd(cols, 64)]
}

/// Two neighbours of `D` to a register.
struct Pairs<D>(PhantomData<D>);

impl<D: Distribution> Distribution for Pairs<D> {
    const MAP: Map = fragment(fragment_regs(&D::MAP));
}

/// Sixteen bytes in each lane.
struct Line;

impl Distribution for Line {
    const MAP: Map = Map::coalesced(1, 128, 4, 1);
}

/// A wave's sums, rounded to 16 bits and waiting in half the registers, while the next ones are multiplied.
pub struct Parcel<D> {
    words: Tile<u32, Pairs<D>>,
    /// A bit for each box that is still to be sent. Counting instead would let the optimiser index the registers.
    unsent: u32,
    matrix: u32,
    /// Where the next box goes.
    at: [u32; 2],
}

impl<D: Distribution> Parcel<D> {
    const BOX: [u32; 2] = box_shape(D::MAP.cols());
    const BOXES: u32 = 2 * D::MAP.cols() / Self::BOX[1];

    #[inline]
    fn fits(to: &TensorMut<'_>) -> bool {
        (to.0.shape[0] == Self::BOX[0]) & (to.0.shape[1] == Self::BOX[1])
    }

    /// Nothing to send.
    #[inline]
    pub fn empty() -> Self {
        Self { words: Tile::zero(), unsent: 0, matrix: 0, at: [0; 2] }
    }

    /// `sums` as `T`, which is f16 or bf16, for `[row, column]` of a matrix of `to`.
    ///
    /// # Panics
    /// Unless the tensor's box is the [`box_shape`] of the sums.
    #[inline]
    pub fn new<T: Element>(sums: &Tile<f32, D>, to: &TensorMut<'_>, matrix: u32, at: [u32; 2]) -> Self {
        const { assert!(matches!(T::DTYPE, DType::F16 | DType::Bf16), "a parcel holds f16 or bf16") };
        assert!(Self::fits(to));
        let words = Tile::from_regs(|word| ptx::round_pair::<T>(sums.get(2 * word), sums.get(2 * word + 1)));
        Self { words, unsent: (1 << Self::BOXES) - 1, matrix, at }
    }
}

impl<D: Distribution> Parcel<D> {
    /// The bits of its elements.
    #[inline]
    pub(crate) fn bits(&self) -> Tile<u16, D> {
        Tile::from_regs(|reg| (self.words.get(reg / 2) >> (16 * (reg % 2))) as u16)
    }

    /// Lends the registers of one that has been sent to `tile`, from number `first` on.
    #[inline]
    pub(crate) fn hold<E: Distribution>(&mut self, first: u32, tile: &Tile<u32, E>) {
        unroll(const { E::MAP.count(Owner::Reg) }, |reg| self.words.set(first + reg, tile.get(reg)));
    }

    #[inline]
    pub(crate) fn held<E: Distribution>(&self, first: u32) -> Tile<u32, E> {
        Tile::from_regs(|reg| self.words.get(first + reg))
    }

    #[inline]
    pub(crate) fn is_sent(&self) -> bool {
        self.unsent == 0
    }

    /// # Safety
    /// `start` has room for a box, which nothing reads.
    #[inline]
    unsafe fn write_box(&self, number: u32, start: u32) {
        let blocks = Self::BOX[1] / 32;
        unroll(blocks, |block| {
            let word = |i: u32| self.words.get(4 * (number * blocks + block) + i);
            // SAFETY: the block is inside the box.
            unsafe { ptx::write_block([word(0), word(1), word(2), word(3)], start + Self::place_of(block), false) }
        })
    }

    /// Where in a box this lane's line of 8x8 blocks number `block` lies.
    #[inline]
    fn place_of(block: u32) -> u32 {
        let (swizzle, line) = (const { Swizzle::for_lines(super::CHIP, Self::BOX[1]) }, lane() % 16);
        line * Self::BOX[1] + ((32 * block + lane() / 16 * 16) ^ swizzle.mask(line))
    }
}

/// A wave's rows of a tensor on their way into a parcel that has been sent, a box at a time.
pub(crate) struct Delivery {
    /// A bit for each box that has not come. The first is on its way if it is `asked` for.
    awaited: u32,
    asked: bool,
    barrier: u32,
    parity: u32,
}

impl Delivery {
    /// # Safety
    /// The wave's barrier is used for nothing else, if anything is [ordered](Self::order).
    #[inline]
    pub unsafe fn new<S: Staging>(consumer: &Consumer<S>) -> Self {
        Self { awaited: 0, asked: false, barrier: consumer.barrier(), parity: 0 }
    }

    /// Makes [`Outbox::receive`] fetch a parcel, after the one before has come whole.
    #[inline]
    pub fn order<D: Distribution>(&mut self) {
        self.awaited = (1 << Parcel::<D>::BOXES) - 1;
    }
}

/// `D`'s shape, contiguous along its runs.
pub(crate) struct Along<D>(PhantomData<D>);

impl<D: Distribution> Arrangement for Along<D> {
    const LAYOUT: LdsLayout = LdsLayout::new(D::MAP.rows(), D::MAP.cols(), D::MAP.fastest_axis());
}

/// The LDS of one consumer wave, all of whose lanes must make each call. Dropping it waits until it has been emptied.
pub struct Outbox<S> {
    offset: u32,
    /// Where in it the next box goes.
    next: u32,
    staging: PhantomData<S>,
}

impl<S: Staging> Outbox<S> {
    #[inline]
    pub(super) fn new(offset: u32) -> Self {
        Self { offset, next: 0, staging: PhantomData }
    }

    /// Starts storing at most `boxes` more of `parcel`, to the tensor that it was made for.
    #[inline]
    pub fn send<D: Distribution>(&mut self, parcel: &mut Parcel<D>, to: &mut TensorMut<'_>, boxes: u32) {
        // A panic here would have to wait for the tensor cores.
        if (parcel.unsent != 0) & Parcel::<D>::fits(to) {
            rolled(if boxes == 1 { 1 } else { boxes.min(parcel.unsent.count_ones()) }, (), |(), _| {
                self.send_next(parcel, to)
            });
        }
    }

    /// Starts storing all of a new `parcel`. One that fits the outbox goes behind a single fence, as one group.
    ///
    /// # Safety
    /// No [`send`](Self::send) follows, since that counts a group for each box.
    #[inline]
    pub(crate) unsafe fn send_whole<D: Distribution>(&mut self, parcel: &mut Parcel<D>, to: &mut TensorMut<'_>) {
        let ([lines, line_bytes], boxes) = (Parcel::<D>::BOX, Parcel::<D>::BOXES);
        if boxes * lines * line_bytes > S::OUTBOX_BYTES {
            return self.send(parcel, to, u32::MAX);
        }
        assert!(Parcel::<D>::fits(to));
        let (start, [row, col]) = (ptx::address_of(self.offset), parcel.at);
        let place = |number: u32| start + number * lines * line_bytes;
        ptx::wait_for_stores::<0>();
        arch::sync_wave();
        // SAFETY: the boxes are inside the outbox, which is empty.
        unroll(boxes, |number| unsafe { parcel.write_box(number, place(number)) });
        ptx::show_to_copies();
        arch::sync_wave();
        if ptx::elect() {
            // SAFETY: the tensor's box is this one, and by the caller's contract any later use of the outbox waits for all.
            unroll(boxes, |it| unsafe { to.store(parcel.matrix, [row, col + it * line_bytes / 2], place(it)) });
            ptx::close_stores();
        }
        parcel.unsent = 0;
    }

    #[inline]
    fn send_next<D: Distribution>(&mut self, parcel: &mut Parcel<D>, to: &mut TensorMut<'_>) {
        let [lines, line_bytes] = Parcel::<D>::BOX;
        let bytes = lines * line_bytes;
        let room = const {
            let room = S::OUTBOX_BYTES / (Parcel::<D>::BOX[0] * Parcel::<D>::BOX[1]);
            assert!(room > 0, "a box does not fit the outbox");
            room
        };
        match room {
            1 => ptx::wait_for_stores::<0>(),
            2 => ptx::wait_for_stores::<1>(),
            3 => ptx::wait_for_stores::<2>(),
            _ => ptx::wait_for_stores::<3>(),
        }
        arch::sync_wave();
        self.next = if self.next + bytes > S::OUTBOX_BYTES { 0 } else { self.next };
        let start = ptx::address_of(self.offset) + self.next;
        let chosen = parcel.unsent & parcel.unsent.wrapping_neg();
        unroll(Parcel::<D>::BOXES, |number| {
            if chosen >> number & 1 == 1 {
                // SAFETY: the box is inside the outbox.
                unsafe { parcel.write_box(number, start) }
            }
        });
        ptx::show_to_copies();
        arch::sync_wave();
        if ptx::elect() {
            // SAFETY: the tensor's box is this one, and every later use of the outbox waits for it to leave.
            unsafe { to.store(parcel.matrix, parcel.at, start) };
            ptx::close_stores();
        }
        self.next += bytes;
        (parcel.unsent, parcel.at[1]) = (parcel.unsent ^ chosen, parcel.at[1] + line_bytes / 2);
    }

    /// Takes the next box of `delivery` if it has landed, and asks for another; or waits for `all` of them. They are
    /// those of `from` at `[row, col]` of a matrix. Nothing else may use the outbox until all have come.
    #[inline]
    pub(crate) fn receive<D: Distribution>(
        &mut self,
        (delivery, parcel): (&mut Delivery, &mut Parcel<D>),
        from: &TensorMut<'_>,
        (matrix, [row, col]): (u32, [u32; 2]),
        all: bool,
    ) {
        let ([lines, line_bytes], start) = (Parcel::<D>::BOX, ptx::address_of(self.offset));
        let turns = if all { delivery.awaited.count_ones() + 1 } else { 1 };
        rolled(if (delivery.awaited != 0) & Parcel::<D>::fits(from) { turns } else { 0 }, (), |(), _| {
            if delivery.asked {
                // SAFETY: the barrier is the delivery's.
                unsafe {
                    if all {
                        ptx::wait_for_phase(delivery.barrier, delivery.parity);
                    } else if !ptx::has_ended_phase(delivery.barrier, delivery.parity) {
                        return;
                    }
                }
                let (chosen, blocks) = (delivery.awaited & delivery.awaited.wrapping_neg(), line_bytes / 32);
                unroll(Parcel::<D>::BOXES, |number| {
                    if chosen >> number & 1 == 1 {
                        unroll(blocks, |block| {
                            // SAFETY: the block is inside the box, which has landed.
                            let words = unsafe { ptx::read_block(start + Parcel::<D>::place_of(block), false) };
                            unroll(4, |i| parcel.words.set(4 * (number * blocks + block) + i, words[i as usize]));
                        })
                    }
                });
                (delivery.awaited, delivery.parity) = (delivery.awaited ^ chosen, delivery.parity ^ 1);
            }
            delivery.asked = delivery.awaited != 0;
            ptx::wait_for_stores::<0>();
            ptx::show_to_copies();
            arch::sync_wave();
            if delivery.asked && ptx::elect() {
                let at = |number: u32| [row, col + number * line_bytes / 2];
                // SAFETY: the tensor's box is this one, which fits the outbox, and nothing reads that any more.
                unsafe {
                    ptx::arrive_expecting(delivery.barrier, lines * line_bytes);
                    from.0.load(matrix, at(delivery.awaited.trailing_zeros()), start, delivery.barrier, 0);
                }
                if delivery.awaited & 1 == 1 {
                    unroll(Parcel::<D>::BOXES - 1, |number| from.0.prefetch(matrix, at(number + 1)));
                }
            }
            arch::sync_wave();
        });
    }

    /// Transposes block number `block` of a [`fragment`]'s 16 rows by 16 columns, of 16-bit `pairs`. Each lane gets
    /// half of a row of the result, in the order of the lanes.
    #[inline]
    pub(crate) fn turn(&mut self, block: u32, pairs: [u32; 4]) -> [u32; 4] {
        const BYTES: u32 = 16 * 16 * 2;
        assert!((block + 1) * BYTES <= S::OUTBOX_BYTES);
        let (start, row, half) = (self.offset + block * BYTES, lane() % 8 + lane() / 16 * 8, lane() / 8 % 2);
        let mut line = Tile::<u32, Line>::zero();
        arch::sync_wave();
        // SAFETY: the block is inside the outbox, and barriers part these accesses from each other and from earlier ones.
        unsafe {
            ptx::write_block(pairs, ptx::address_of(start) + 32 * row + 16 * half, true);
            arch::sync_wave();
            arch::copy(arch::lds(start + 16 * lane()), line.address_mut(0), 16);
        }
        [0, 1, 2, 3].map(|reg| line.get(reg))
    }

    /// What [`turn`](Self::turn) does, for two blocks whose rows take turns in the result. For its upper and its lower 8
    /// rows, each lane gets a quarter of one.
    #[inline]
    pub(crate) fn alternating_turner(&mut self) -> impl FnMut([[u32; 4]; 2]) -> [[u32; 4]; 2] {
        const BYTES: u32 = 16 * 16 * 2;
        assert!(2 * BYTES <= S::OUTBOX_BYTES);
        // Rows 4 apart would share their banks. What depends on a shuffle, `ptxas` does not compute anew for each block.
        let place = |row: u32, byte: u32| arch::shuffle(self.offset + 32 * row + (byte ^ (row & 4) << 2), lane());
        let (to, from) = (place(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * 16), place(lane() / 4, lane() % 4 * 8));
        move |blocks| {
            arch::sync_wave();
            // SAFETY: as in `turn`.
            let quarters = unsafe {
                unroll(2, |block| ptx::write_block(blocks[block as usize], ptx::address_of(to) + block * BYTES, true));
                arch::sync_wave();
                [0, BYTES / 2]
                    .map(|top| [0, BYTES].map(|block| arch::lds_at(0, from, block + top).cast::<u64>().read()))
            };
            quarters.map(|[even, odd]| {
                let [left, right] = [0, 32].map(|bit| ptx::zip_pairs((even >> bit) as u32, (odd >> bit) as u32));
                [left[0], left[1], right[0], right[1]]
            })
        }
    }

    /// The same elements in another distribution over this wave.
    #[inline]
    pub fn exchange<From: Distribution, To: Distribution>(&mut self, tile: &Tile<f32, From>) -> Tile<f32, To> {
        self.share::<_, To, _>(tile, |lds| lds.load([0, 0]))
    }

    /// Puts `tile` in LDS for `read`, laid out for `To`.
    #[inline]
    pub(crate) fn share<From: Distribution, To: Distribution, R>(
        &mut self,
        tile: &Tile<f32, From>,
        read: impl FnOnce(&Lds<f32, Along<To>, Readable>) -> R,
    ) -> R {
        const { assert!(Lds::<f32, Along<To>>::BYTES <= S::OUTBOX_BYTES, "the tile does not fit the outbox") };
        ptx::wait_for_stores::<0>();
        arch::sync_wave();
        // SAFETY: it fits, and no copy or lane still reads the outbox.
        let mut lds = unsafe { Lds::<f32, Along<To>>::at(self.offset) };
        lds.store(tile);
        arch::sync_wave();
        // SAFETY: the barrier is behind us.
        read(&unsafe { lds.flip() })
    }
}

impl<S> Drop for Outbox<S> {
    #[inline]
    fn drop(&mut self) {
        ptx::wait_for_stores::<0>();
    }
}
