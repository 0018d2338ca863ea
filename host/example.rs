//! Examples for the calls that macros define.

/// The text of a rustdoc example that has a `gpu`. Each line is a list of pieces for `concat!`.
macro_rules! example {
    ($([$($piece:expr),* $(,)?])*) => {
        concat!(
            "\n```\n# let gpu = warpsmith::Gpu::from_env()?;\n",
            $($($piece,)* "\n",)*
            "# Ok::<(), warpsmith::Error>(())\n```",
        )
    };
}
