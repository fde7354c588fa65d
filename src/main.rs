fn main() -> std::process::ExitCode {
    airgauge::command_line()
}
