/// Events are many small allocations, and so are entries, for which the system's allocator spends more time and room.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    infod::run()
}
