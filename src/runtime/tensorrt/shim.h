// The few TensorRT calls that have no C interface. Rust loads the libraries and passes in their
// entry points, so nothing here links against them.
#pragma once

#include <NvInfer.h>

#include <cstdint>
#include <memory>

#include "rust/cxx.h"

namespace panicle {

class Context {
public:
    Context(std::size_t create_runtime, rust::Slice<const std::uint8_t> plan);
    void bind(rust::Str tensor, std::uint64_t device_address);
    void enqueue(std::size_t stream);

private:
    // Destroyed in reverse order, as TensorRT requires.
    std::unique_ptr<nvinfer1::IRuntime> runtime_;
    std::unique_ptr<nvinfer1::ICudaEngine> engine_;
    std::unique_ptr<nvinfer1::IExecutionContext> context_;
};

std::int32_t header_major_version();
bool headers_are_rtx();
rust::Vec<std::uint8_t> build_plan(std::size_t create_builder, std::size_t create_parser,
                                   rust::Slice<const std::uint8_t> onnx, std::int32_t rtx_target);
std::unique_ptr<Context> load_plan(std::size_t create_runtime,
                                   rust::Slice<const std::uint8_t> plan);

}  // namespace panicle
