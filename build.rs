//! Compiles the TensorRT shim, when that feature is on.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "tensorrt")]
    compile_shim();
}

#[cfg(feature = "tensorrt")]
fn compile_shim() {
    const JETPACK: &str = "/usr/include/aarch64-linux-gnu:/usr/local/cuda/include";
    println!("cargo::rerun-if-env-changed=TENSORRT_INCLUDE");
    let folders = std::env::var_os("TENSORRT_INCLUDE").unwrap_or(JETPACK.into());
    let folders: Vec<_> = std::env::split_paths(&folders).collect();
    for header in ["NvInferVersion.h", "NvOnnxParser.h", "cuda_runtime_api.h"] {
        let Some(path) =
            folders.iter().map(|folder| folder.join(header)).find(|path| path.is_file())
        else {
            println!(
                "cargo::error={header} is not in {folders:?}; list TensorRT's and CUDA's header folders in TENSORRT_INCLUDE"
            );
            return;
        };
        println!("cargo::rerun-if-changed={}", path.display());
    }
    for file in ["shim.rs", "shim.h", "shim.cpp"] {
        println!("cargo::rerun-if-changed=src/runtime/tensorrt/{file}");
    }
    let mut build = cxx_build::bridge("src/runtime/tensorrt/shim.rs");
    for folder in folders {
        build.flag("-isystem").flag(folder);
    }
    build.file("src/runtime/tensorrt/shim.cpp").std("c++17").compile("panicle-tensorrt");
}
