fn main() -> std::process::ExitCode {
    infod::run()
}
