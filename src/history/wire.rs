//! The bytes inside a section: postcard values, lists, and texts that are written only once.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// The most memory that the contents of one section may take once decoded.
const DECODED_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct Writer<'a> {
    pub bytes: Vec<u8>,
    texts: IndexSet<&'a str, RandomState>,
}

impl<'a> Writer<'a> {
    pub fn put(&mut self, value: impl Serialize) {
        postcard::to_io(&value, &mut self.bytes).expect("plain values can be written to memory");
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        self.put(items.len());
        items.for_each(|item| write(self, item));
    }

    pub fn option<T>(&mut self, item: Option<T>, write: impl FnMut(&mut Self, T)) {
        self.list(item, write);
    }

    /// 0 and the text the first time, and from then on its number, counted from 1.
    pub fn text(&mut self, text: &'a str) {
        match self.texts.insert_full(text) {
            (_, true) => self.put((0usize, text)),
            (number, false) => self.put(number + 1),
        }
    }
}

/// Reads what [`Writer`] wrote. `None` means that the bytes are malformed or ask for too much.
pub struct Reader<'a> {
    bytes: &'a [u8],
    texts: Vec<&'a str>,
    budget: usize,
}

impl<'a> Reader<'a> {
    /// Reads a whole section, which must have no bytes to spare.
    pub fn whole<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut reader = Self { bytes, texts: Vec::new(), budget: DECODED_BYTES };
        read(&mut reader).filter(|_| reader.bytes.is_empty())
    }

    /// For values of a fixed size, and borrowed ones. Whatever allocates goes through `list`.
    pub fn get<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes).ok()?;
        self.bytes = rest;
        Some(value)
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let length = self.get().filter(|&length| length <= self.bytes.len())?;
        self.spend(size_of::<T>().checked_mul(length)?)?;
        let mut items = Vec::with_capacity(length);
        for _ in 0..length {
            items.push(read(self)?);
        }
        Some(items)
    }

    pub fn option<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.get()? { read(self).map(Some) } else { Some(None) }
    }

    pub fn text(&mut self) -> Option<&'a str> {
        let text = match self.get::<usize>()?.checked_sub(1) {
            Some(number) => *self.texts.get(number)?,
            None => {
                let text = self.get()?;
                self.spend(size_of::<&str>())?;
                self.texts.push(text);
                text
            }
        };
        // Each mention ends up as a copy.
        self.spend(text.len())?;
        Some(text)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }
}
