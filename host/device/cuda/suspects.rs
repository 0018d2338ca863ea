//! Which kernel to blame for a crash.
//!
//! A crash shows on every stream of its context, whichever launched the kernel, and `Gpu`s that
//! were opened apart can share a context. So the record is kept for the whole process.

use parking_lot::Mutex;

/// A stream's launches since it was last waited for.
struct Unfinished {
    stream: usize,
    last: &'static str,
    count: usize,
}

static UNFINISHED: Mutex<Vec<Unfinished>> = Mutex::new(Vec::new());

pub fn launched(stream: usize, kernel: &'static str) {
    let mut all = UNFINISHED.lock();
    match all.iter_mut().find(|it| it.stream == stream) {
        Some(own) => (own.last, own.count) = (kernel, own.count + 1),
        None => all.push(Unfinished { stream, last: kernel, count: 1 }),
    }
}

pub fn finished(stream: usize) {
    UNFINISHED.lock().retain(|it| it.stream != stream);
}

/// The likeliest kernel, for a crash that showed on `stream`, and whether another was in flight too.
pub fn blame(stream: usize) -> (&'static str, bool) {
    let all = UNFINISHED.lock();
    let likeliest = all.iter().find(|it| it.stream == stream).or(all.last());
    (likeliest.map_or("(unknown)", |it| it.last), all.iter().map(|it| it.count).sum::<usize>() != 1)
}
