//! The command line itself.

use crate::support::swing;

#[test]
fn a_wrong_call_exits_with_2() {
    swing(["frobnicate"]).run().exits(2).says("frobnicate");
}

#[test]
fn completions_know_the_commands() {
    assert!(swing(["completions", "bash"]).run().success().text().contains("models"));
}
