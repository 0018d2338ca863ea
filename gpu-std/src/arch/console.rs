//! Text for the host's standard output.

use core::fmt::Arguments;

/// Prints from a kernel.
pub fn print(text: Arguments) {
    twins! {
        gpu: vprintf::print(text),
        cpu: std::print!("{text}"),
    }
}

#[cfg(target_arch = "nvptx64")]
mod vprintf {
    use core::ffi::c_char;
    use core::fmt::{Arguments, Result, Write};

    unsafe extern "C" {
        fn vprintf(format: *const c_char, arguments: *const *const u8) -> i32;
    }

    /// Gathers text, so that a line goes out in one call and no other thread's cuts into it.
    struct Line {
        bytes: [u8; 256],
        len: usize,
    }

    impl Line {
        fn flush(&mut self) {
            self.bytes[core::mem::take(&mut self.len)] = 0;
            // SAFETY: the format takes one string, which ends with a zero.
            unsafe { vprintf(c"%s".as_ptr(), &self.bytes.as_ptr()) };
        }
    }

    impl Write for Line {
        fn write_str(&mut self, text: &str) -> Result {
            // A zero byte would end the string, and lose the text that follows.
            for byte in text.bytes().filter(|&byte| byte != 0) {
                if self.len == self.bytes.len() - 1 {
                    self.flush();
                }
                self.bytes[self.len] = byte;
                self.len += 1;
            }
            Ok(())
        }
    }

    pub fn print(text: Arguments) {
        let mut line = Line { bytes: [0; _], len: 0 };
        line.write_fmt(text).expect("a formatting trait returned an error");
        line.flush();
    }
}
