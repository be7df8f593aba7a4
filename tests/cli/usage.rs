//! These tests cover wrong usage, shell completion and the manual pages.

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

#[test]
fn each_command_has_a_manual_page_with_its_flags() {
    let home = tempfile::tempdir().unwrap();
    run(fleetgate(&["man", "man/man1"]).current_dir(&home)).expect(0);
    let page = |name: &str| std::fs::read_to_string(home.path().join("man/man1").join(name)).unwrap();
    assert_contains(&page("fleetgate.1"), &[r"fleetgate\-serve(1)", "Exit codes"]);
    assert_contains(&page("fleetgate-serve.1"), &[r"\-\-xds\-addr", "127.0.0.1:18000"]);
    assert_contains(&page("fleetgate-revoke.1"), &[r"fleetgate revoke\fR [OPTIONS] \-\-fleet <"]);
    assert_contains(
        &offline(&[("file", b"")], &["man", "file"]).expect(1).stderr,
        &["cannot write the pages into file"],
    );
}

#[test]
fn a_misspelt_variable_gets_a_warning() {
    let warnings = |name: &str| run(fleetgate(&["crds"]).env(name, "0.0.0.0:18000")).expect(0).stderr;
    assert_contains(&warnings("FLEETGATE_XDS_ADR"), &["FLEETGATE_XDS_ADR is unknown", "use FLEETGATE_XDS_ADDR"]);
    assert_eq!(["FLEETGATE_XDS_ADDR", "FLEETGATE_PORT", "FLEETGATE_SERVICE_HOST"].map(warnings), [""; 3]);
}
