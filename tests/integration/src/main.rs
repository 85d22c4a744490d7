//! `chsink` under another name. Cargo rebuilds a binary only for the tests of its own package.

fn main() -> std::process::ExitCode {
    chsink::main()
}
