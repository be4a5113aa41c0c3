use bytes::Bytes;

/// A chunk at least this long is shared. Shorter ones are copied together, since each would
/// otherwise cost more in bookkeeping than it holds.
const SHARED_FROM: usize = 4096;

/// The bytes that a body has sent, in memory that grows with the bytes and not with the frames.
#[derive(Default)]
pub(super) struct Tape {
    /// Each chunk, after the offset at which it ends.
    chunks: Vec<(u64, Bytes)>,
    /// The short chunks since the last of those.
    tail: Vec<u8>,
}

impl Tape {
    pub fn push(&mut self, data: &Bytes) {
        let is_short = data.len() < SHARED_FROM;
        if is_short {
            self.tail.extend_from_slice(data);
        }
        if !self.tail.is_empty() && (!is_short || self.tail.len() >= SHARED_FROM) {
            self.push_chunk(Bytes::copy_from_slice(&self.tail));
            self.tail.clear();
        }
        if !is_short {
            self.push_chunk(data.clone());
        }
    }

    /// Some of the bytes from `position` on, unless there are none.
    pub fn read(&self, position: u64) -> Option<Bytes> {
        match self.chunks.get(self.chunks.partition_point(|(end, _)| *end <= position)) {
            Some((end, chunk)) => Some(chunk.slice(chunk.len() - (end - position) as usize..)),
            None => {
                let rest = self.tail.get(usize::try_from(position - self.tail_start()).ok()?..)?;
                (!rest.is_empty()).then(|| Bytes::copy_from_slice(rest))
            }
        }
    }

    fn push_chunk(&mut self, chunk: Bytes) {
        self.chunks.push((self.tail_start() + chunk.len() as u64, chunk));
    }

    fn tail_start(&self) -> u64 {
        self.chunks.last().map_or(0, |(end, _)| *end)
    }
}
