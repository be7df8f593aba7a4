fn main() -> std::process::ExitCode {
    fleetgate::run(std::env::args_os())
}
