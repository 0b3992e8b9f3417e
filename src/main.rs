// With glibc's allocator, tract's short-lived tensors fragment the heap and double its size.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    panicle::cli::main()
}
