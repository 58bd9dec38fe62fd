//! Two stamps for each byte of a page, kept by runs of bytes.

use std::ops::Range;

/// Bytes of a page that have one history. The stamps are equal if there is only one.
#[derive(Clone, Copy)]
struct Segment<S> {
    start: u16,
    end: u16,
    stamps: [S; 2],
}

/// Sorted, and without overlaps.
pub(super) struct Segments<S>(Vec<Segment<S>>);

impl<S> Default for Segments<S> {
    fn default() -> Self {
        Segments(Vec::new())
    }
}

impl<S: Copy + PartialEq> Segments<S> {
    /// The first segment that ends after `byte`. A binary search would miss the cache at every step.
    fn seek(&self, byte: u16) -> usize {
        let Some(last) = self.0.last().filter(|last| last.end > byte) else { return self.0.len() };
        let guess = self.0.len() * usize::from(byte) / usize::from(last.end);
        let (before, after) = self.0.split_at(guess);
        guess + after.iter().take_while(|segment| segment.end <= byte).count()
            - before.iter().rev().take_while(|segment| segment.end > byte).count()
    }

    pub fn overlapping(&self, bytes: Range<u16>) -> impl Iterator<Item = (Range<u16>, &[S; 2])> {
        (self.0[self.seek(bytes.start)..].iter())
            .take_while(move |segment| segment.start < bytes.end)
            .map(move |segment| (segment.start.max(bytes.start)..segment.end.min(bytes.end), &segment.stamps))
    }

    /// Gives `new` to the bytes that have no stamps, and to the others what `merge` makes of theirs.
    pub fn update(&mut self, bytes: Range<u16>, new: S, merge: impl Fn([S; 2], Range<u16>) -> [S; 2]) {
        let (mut start, mut index) = (bytes.start, self.seek(bytes.start));
        while start < bytes.end {
            match self.0.get(index) {
                Some(&old) if old.start <= start => {
                    let end = old.end.min(bytes.end);
                    let stamps = merge(old.stamps, start..end);
                    if stamps != old.stamps {
                        if old.start < start {
                            self.0.insert(index, Segment { end: start, ..old });
                            index += 1;
                        }
                        self.0[index] = Segment { start, end, stamps };
                        if end < old.end {
                            self.0.insert(index + 1, Segment { start: end, ..old });
                        }
                    }
                    start = end;
                }
                next => {
                    let end = next.map_or(bytes.end, |next| next.start.min(bytes.end));
                    self.0.insert(index, Segment { start, end, stamps: [new; 2] });
                    start = end;
                }
            }
            index += 1;
        }
    }
}
