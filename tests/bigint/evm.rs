//! The EVM's test vectors for its two-operand instructions.

use serde_json::Value;
use warpsmith::{Result, U256};

use crate::common::vectors;
use crate::integer::run;

#[test]
#[ignore = "needs WARPSMITH_VECTORS"]
fn the_evm_vectors_pass() -> Result<()> {
    let instructions = [
        ("add", "add"),
        ("sub", "sub"),
        ("mul", "mul"),
        ("div", "div"),
        ("mod", "rem"),
        ("exp", "pow"),
        ("sdiv", "signed_div"),
        ("smod", "signed_rem"),
        ("shl", "shl"),
        ("shr", "shr"),
        ("sar", "signed_shr"),
    ];
    for (instruction, call) in instructions {
        let text = vectors(&format!("evm/testcases_{instruction}.json"));
        let cases: Vec<Value> = serde_json::from_str(&text).unwrap();
        assert!(!cases.is_empty(), "{instruction} has no cases");
        let word =
            |case: &Value, key| U256::from_str_radix(case[key].as_str().unwrap(), 16).unwrap();
        // Y is on top of the stack: the first operand of arithmetic, and the count of a shift.
        let shifts = matches!(instruction, "shl" | "shr" | "sar");
        let order = if shifts { ["X", "Y", "Y"] } else { ["Y", "X", "X"] };
        let rows: Vec<_> = cases.iter().map(|case| order.map(|key| word(case, key))).collect();
        for (case, result) in cases.iter().zip(run(call, &rows)?) {
            assert_eq!(result, word(case, "Expected"), "{instruction} of {case}");
        }
    }
    Ok(())
}
