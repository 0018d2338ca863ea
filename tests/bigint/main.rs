//! 256-bit integers and prime fields.

mod ark;
mod calls;
#[path = "../common/mod.rs"]
mod common;
mod evm;
mod field;
mod hostile;
mod integer;
mod invert;
mod numbers;
mod reference;
mod scalar;
mod total;
