//! The `chsink` command.

fn main() -> std::process::ExitCode {
    chsink::main()
}
