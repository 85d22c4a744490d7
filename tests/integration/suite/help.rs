//! What the command says about itself.

use std::process::Command;

use crate::support::*;

#[test]
fn it_gives_its_version() {
    let outcome = Rig::new(BINARY).run("--version").exits(0);
    assert_eq!(outcome.stdout, format!("chsink {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_commands_and_flags_with_its_script() {
    let rig = Rig::new(BINARY);
    rig.write("completions", rig.run("completions bash").exits(0).stdout);
    for (words, expected) in [("dead-l", "dead-letters\n"), ("send --spi", "--spill-dir\n")] {
        let script = format!(
            "source completions; COMP_WORDS=(chsink {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _chsink chsink \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        let bash = Command::new("bash").args(["-c", &script]).current_dir(rig.path("")).output();
        assert_eq!(String::from_utf8(bash.unwrap().stdout).unwrap(), expected);
    }
}
