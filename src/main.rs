fn main() -> std::process::ExitCode {
    panicle::cli::main()
}
