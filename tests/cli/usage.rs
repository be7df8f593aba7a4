//! These tests cover wrong usage and shell completion.

use std::process::Command;

use crate::common::*;

#[test]
fn wrong_usage_exits_with_2() {
    for args in [
        &[][..],
        &["check"],
        &["serve"],
        &["render", ".", "--fleet", "edge"],
        &["bootstrap", "--fleet", "a.b", "--xds", "h"],
    ] {
        assert_eq!(offline(&[], args).expect(2).stdout, "");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(fleetgate status --wa); COMP_CWORD=2
                    _fleetgate fleetgate --wa status; echo "${COMPREPLY[@]}""#;
    assert_eq!(run(Command::new("bash").args(["-c", script, THIS_BUILD])).expect(0).stdout, "--watch --wait\n");
}
