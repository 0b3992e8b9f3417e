#include "shim.h"

#include <NvOnnxParser.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

namespace panicle {
namespace {

// TensorRT reports a failure as a null pointer, and its cause only to the logger.
class ErrorLog : public nvinfer1::ILogger {
public:
    void log(Severity severity, const char* message) noexcept override {
        if (severity <= Severity::kERROR) {
            const std::lock_guard<std::mutex> lock(mutex_);
            last_ = message;
        }
    }

    std::string take() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return std::exchange(last_, "");
    }

private:
    std::mutex mutex_;
    std::string last_;
};

ErrorLog errors;

void require(bool succeeded, const std::string& step) {
    if (!succeeded) {
        throw std::runtime_error("TensorRT could not " + step + ": " + errors.take());
    }
}

template <typename Object>
std::unique_ptr<Object> own(void* object, const char* step) {
    require(object != nullptr, step);
    return std::unique_ptr<Object>(static_cast<Object*>(object));
}

using CreateRoot = void* (*)(void* logger, std::int32_t version);
using CreateParser = void* (*)(void* network, void* logger, int version);

template <typename Object>
std::unique_ptr<Object> create_root(std::size_t entry_point, const char* step) {
    nvinfer1::ILogger* logger = &errors;
    return own<Object>(reinterpret_cast<CreateRoot>(entry_point)(logger, NV_TENSORRT_VERSION), step);
}

// Precision comes from the graph. Version 8 needs a flag for it, and 10 needs strong typing,
// which later versions always have.
#if NV_TENSORRT_MAJOR == 8
constexpr auto network_flags =
    1U << static_cast<unsigned>(nvinfer1::NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
#elif NV_TENSORRT_MAJOR == 10
constexpr auto network_flags =
    1U << static_cast<unsigned>(nvinfer1::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#else
constexpr auto network_flags = 0U;
#endif

}  // namespace

std::int32_t header_major_version() { return NV_TENSORRT_MAJOR; }

bool headers_are_rtx() {
#ifdef TRT_MAJOR_RTX
    return true;
#else
    return false;
#endif
}

rust::Vec<std::uint8_t> build_plan(std::size_t create_builder, std::size_t create_parser,
                                   rust::Slice<const std::uint8_t> onnx,
                                   [[maybe_unused]] std::int32_t rtx_target) {
    using namespace nvinfer1;
    ILogger* logger = &errors;
    const auto builder = create_root<IBuilder>(create_builder, "make a builder");
    const auto network =
        own<INetworkDefinition>(builder->createNetworkV2(network_flags), "make a network");
    const auto parser = own<nvonnxparser::IParser>(
        reinterpret_cast<CreateParser>(create_parser)(network.get(), logger, NV_ONNX_PARSER_VERSION),
        "make a parser");
    if (!parser->parse(onnx.data(), onnx.size())) {
        const std::string cause = parser->getNbErrors() > 0 ? parser->getError(0)->desc() : "";
        throw std::runtime_error("TensorRT could not read the model: " + cause);
    }

    const auto config = own<IBuilderConfig>(builder->createBuilderConfig(), "make a config");
#if NV_TENSORRT_MAJOR == 8
    config->setFlag(BuilderFlag::kFP16);
#endif
#ifdef TRT_MAJOR_RTX
    require(config->setNbComputeCapabilities(1) &&
                config->setComputeCapability(static_cast<ComputeCapability>(rtx_target), 0),
            "target this GPU");
#endif
    const auto plan =
        own<IHostMemory>(builder->buildSerializedNetwork(*network, *config), "build an engine");

    rust::Vec<std::uint8_t> bytes;
    bytes.reserve(plan->size());
    std::copy_n(static_cast<const std::uint8_t*>(plan->data()), plan->size(),
                std::back_inserter(bytes));
    return bytes;
}

Context::Context(std::size_t create_runtime, rust::Slice<const std::uint8_t> plan)
    : runtime_(create_root<nvinfer1::IRuntime>(create_runtime, "make a runtime")),
      engine_(own<nvinfer1::ICudaEngine>(runtime_->deserializeCudaEngine(plan.data(), plan.size()),
                                         "load an engine")),
      context_(own<nvinfer1::IExecutionContext>(engine_->createExecutionContext(),
                                                "make an execution context")) {}

void Context::bind(rust::Str tensor, std::uint64_t device_address) {
    const std::string name(tensor);
    require(context_->setTensorAddress(name.c_str(), reinterpret_cast<void*>(device_address)),
            "bind " + name);
}

void Context::enqueue(std::size_t stream) {
    require(context_->enqueueV3(reinterpret_cast<cudaStream_t>(stream)), "run an engine");
}

std::unique_ptr<Context> load_plan(std::size_t create_runtime,
                                   rust::Slice<const std::uint8_t> plan) {
    return std::make_unique<Context>(create_runtime, plan);
}

}  // namespace panicle
