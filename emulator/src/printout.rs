//! Values that a kernel shows.
//!
//! A kernel runs `s_ttracedata` with [`MARK`] in M0. Each active lane then has one element in v0 to v7: its label's
//! address (two words) and length; flags; its bits (two words); its row; and its column. From the lowest byte up, the
//! flags are the [format](text_of), the [`Kind`], and whether this is the lane's first element of the value.

use crate::check::lock;
use crate::decode::M0;
use crate::exec::{GlobalMemory, Wave, active};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

/// "wt", and the version of the words above.
const MARK: u32 = 0x7774_0001;
const MAX_LABEL_BYTES: u32 = 4096;
/// The most elements kept of one workgroup. Each takes at least two bytes of text.
const MAX_ELEMENTS: usize = Printouts::MAX_BYTES / 2;

/// The text of what kernels have shown with `show!`, kept until it is taken. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Printouts(Arc<Mutex<Kept>>);

/// A launch, a workgroup, and a printout's number in it.
type Order = (u64, u64, usize);

#[derive(Debug, Default)]
struct Kept {
    launches: u64,
    texts: BTreeMap<Order, String>,
    bytes: usize,
    first_dropped: Option<Order>,
}

impl Printouts {
    /// The most text that is kept. A last printout says so if there was more.
    pub const MAX_BYTES: usize = 4 << 20;

    /// Each printout since the last call, by launch and then by workgroup. A launch that failed has left its own.
    pub fn take(&self) -> Vec<String> {
        let kept = &mut *lock(&self.0);
        let cut =
            kept.first_dropped.take().map(|_| format!("more was shown than the {} MiB kept", Self::MAX_BYTES >> 20));
        kept.bytes = 0;
        std::mem::take(&mut kept.texts).into_values().chain(cut).collect()
    }

    pub(crate) fn next_launch(&self) -> u64 {
        let kept = &mut *lock(&self.0);
        kept.launches += 1;
        kept.launches
    }

    /// Keeps the earliest texts, so that what is kept does not depend on how threads were scheduled.
    fn keep(&self, order: Order, text: impl FnOnce() -> String) {
        let kept = &mut *lock(&self.0);
        if kept.first_dropped.is_none_or(|first| order < first) {
            kept.bytes += kept.texts.entry(order).or_insert_with(text).len();
        }
        while kept.bytes > Self::MAX_BYTES
            && let Some((order, text)) = kept.texts.pop_last()
        {
            (kept.bytes, kept.first_dropped) = (kept.bytes - text.len(), Some(order));
        }
    }
}

/// Who holds a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// Each thread has a number.
    Scalar,
    /// Each thread has some numbers.
    Array,
    /// The workgroup has a tile.
    Tile,
    /// This wave has a tile.
    WaveTile(usize),
}

struct Value {
    label: String,
    kind: Kind,
    format: u8,
    /// By the row of a tile, or else by thread; and then by column.
    elements: BTreeMap<u32, BTreeMap<u32, u64>>,
}

/// Gathers the values of one workgroup from its lanes.
#[derive(Default)]
pub(crate) struct Printer {
    values: Vec<Value>,
    /// How often each wave has shown each label. Values with the same count are parts of one.
    turns: HashMap<(u64, usize), u64>,
    numbers: HashMap<(u64, Kind, u8, u64), usize>,
    elements: usize,
}

impl Printer {
    pub fn record(&mut self, wave: &Wave, memory: &mut GlobalMemory) {
        let marked = wave.sgprs[usize::from(M0)] == MARK && self.elements <= MAX_ELEMENTS;
        let Some(leader) = active(wave.exec()).next().filter(|_| marked) else { return };
        let pair = |first: usize, lane: usize| {
            u64::from(wave.vgprs[first][lane]) | u64::from(wave.vgprs[first + 1][lane]) << 32
        };
        let (address, len) = (pair(0, leader), wave.vgprs[2][leader].min(MAX_LABEL_BYTES));
        let [format, kind, is_first, _] = wave.vgprs[3][leader].to_le_bytes();
        let kind = [Kind::Scalar, Kind::Array, Kind::Tile, Kind::WaveTile(wave.number)][usize::from(kind & 3)];
        let turn = self.turns.entry((address, wave.number)).or_default();
        *turn += u64::from(is_first);
        let number = *self.numbers.entry((address, kind, format, *turn)).or_insert(self.values.len());
        if number == self.values.len() {
            let mut label = vec![b'?'; len as usize];
            memory.find(address, len.into()).and_then(|region| region.bytes.read(address - region.base, &mut label));
            let label = String::from_utf8_lossy(&label).into_owned();
            self.values.push(Value { label, kind, format, elements: BTreeMap::new() });
            self.elements += len as usize;
        }
        for lane in active(wave.exec()) {
            let by_thread = matches!(kind, Kind::Scalar | Kind::Array);
            let row = if by_thread { (wave.size() * wave.number + lane) as u32 } else { wave.vgprs[6][lane] };
            self.values[number].elements.entry(row).or_default().entry(wave.vgprs[7][lane]).or_insert(pair(4, lane));
            self.elements += 1;
        }
    }

    /// Ends workgroup number `workgroup` of launch number `launch`.
    pub fn finish(&mut self, printouts: &Printouts, launch: u64, workgroup: u64, [x, y, z]: [u32; 3]) {
        let Printer { values, elements, .. } = std::mem::take(self);
        let place = |value: &Value| format!("{}, in workgroup ({x}, {y}, {z})", value.label);
        for (number, value) in values.iter().enumerate() {
            printouts.keep((launch, workgroup, number), || place(value) + &value.text());
        }
        if elements > MAX_ELEMENTS {
            let cut = || format!("workgroup ({x}, {y}, {z}) showed more than the {MAX_ELEMENTS} elements kept");
            printouts.keep((launch, workgroup, values.len()), cut);
        }
    }
}

fn text_of(format: u8, bits: u64) -> String {
    match format {
        0 => bits.to_string(),
        1 => (bits as i64).to_string(),
        2 => format!("{:?}", f32::from_bits(bits as u32)),
        3 => format!("{:?}", f64::from_bits(bits)),
        _ => (bits != 0).to_string(),
    }
}

impl Value {
    fn text(&self) -> String {
        match self.kind {
            Kind::Scalar | Kind::Array => self.by_thread(),
            Kind::Tile => self.table(),
            Kind::WaveTile(wave) => format!(", wave {wave}{}", self.table()),
        }
    }

    /// A line for each stretch of threads that agree.
    fn by_thread(&self) -> String {
        let threads: Vec<_> = self.elements.iter().collect();
        let stretches = threads.chunk_by(|(first, ours), (next, theirs)| **first + 1 == **next && ours == theirs);
        let line = |stretch: &[(&u32, &BTreeMap<u32, u64>)]| {
            let ((first, elements), (last, _)) = (stretch[0], stretch[stretch.len() - 1]);
            let who = if first == last { format!("thread {first}") } else { format!("threads {first} to {last}") };
            let list = elements.values().map(|&bits| text_of(self.format, bits)).collect::<Vec<_>>().join(", ");
            if self.kind == Kind::Array { format!("\n  {who}: [{list}]") } else { format!("\n  {who}: {list}") }
        };
        stretches.map(line).collect()
    }

    /// A line for each row, with a dot where a thread did not take part.
    fn table(&self) -> String {
        let columns: BTreeSet<_> = self.elements.values().flat_map(BTreeMap::keys).collect();
        let texts = self.elements.values().flat_map(BTreeMap::values).map(|&bits| text_of(self.format, bits));
        let width = texts.map(|text| text.len()).max().unwrap_or(0) + 1;
        let line = |(row, elements): (&u32, &BTreeMap<u32, u64>)| {
            let cell = |col| elements.get(col).map_or(".".into(), |&bits| text_of(self.format, bits));
            format!("\n{row:5}:") + &columns.iter().map(|col| format!("{:>width$}", cell(*col))).collect::<String>()
        };
        // Further rows could not be kept.
        self.elements.iter().take(MAX_ELEMENTS / columns.len().max(1) + 1).map(line).collect()
    }
}
