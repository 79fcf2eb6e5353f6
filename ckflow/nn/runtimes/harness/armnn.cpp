// The harness of Arm NN. Its API is C++ and changes between releases, so this is built against the user's own copy.
#if !__has_include(<armnn/ArmNN.hpp>)
#error "Arm NN is on the board and the compiler is not. Install g++ there, or detect a copy of Arm NN on the host."
#endif
#include <dlfcn.h>
#include <sys/auxv.h>

#include <armnn/ArmNN.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#include <cstdio>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "harness.h"

// Arm NN's library versions, which are not its release numbers.
#define HAS_FAST_MATH (ARMNN_MAJOR_VERSION >= 23)
#define HAS_THREAD_OPTION (ARMNN_MAJOR_VERSION >= 24)
#define HAS_PROFILING_OPTION (ARMNN_MAJOR_VERSION >= 27)
#define HAS_CONSTANT_INPUTS (ARMNN_MAJOR_VERSION >= 27)

namespace {

armnn::IRuntime *runtime;
armnn::NetworkId network_id;
armnn::InputTensors inputs;
armnn::OutputTensors outputs;
// The back end that was asked for, and then those that take the layers that it cannot run.
std::vector<armnn::BackendId> backends;

std::string joined(const std::set<std::string> &words) {
    std::string text;
    for (const std::string &word : words) text += (text.empty() ? "" : ", ") + word;
    return text;
}

void choose_backends(const std::string &wanted) {
    std::set<std::string> present;
    for (const armnn::BackendId &id : runtime->GetDeviceSpec().GetSupportedBackends()) present.insert(id.Get());
    if (!present.count(wanted))
        unsupported("the back end %s is not in this build or does not start here. It has: %s", wanted.c_str(),
                    present.empty() ? "none" : joined(present).c_str());
    backends.push_back(wanted);
    if (wanted == "GpuAcc" && present.count("CpuAcc")) backends.push_back("CpuAcc");
    if (wanted != "CpuRef" && present.count("CpuRef")) backends.push_back("CpuRef");
}

// Before Arm NN had an option for it, the thread count was set in the Compute Library's scheduler.
[[maybe_unused]] void set_scheduler_threads(unsigned threads) {
    const int CPP_SCHEDULER = 1;
    auto type = (int (*)())dlsym(RTLD_DEFAULT, "_ZN11arm_compute9Scheduler8get_typeEv");
    auto scheduler = (void *(*)())dlsym(RTLD_DEFAULT, "_ZN11arm_compute9Scheduler3getEv");
    auto set = (void (*)(void *, unsigned))dlsym(RTLD_DEFAULT, "_ZN11arm_compute12CPPScheduler15set_num_threadsEj");
    if (type && scheduler && set && type() == CPP_SCHEDULER)
        set(scheduler(), threads);
    else
        report_warning("threads ignored: this build of Arm NN chooses its own number of threads.");
}

[[maybe_unused]] bool cpu_has_bf16() {
#ifdef __aarch64__
    const unsigned long BF16 = 1 << 14;
    return getauxval(AT_HWCAP2) & BF16;
#else
    return false;
#endif
}

void set_own_options(armnn::OptimizerOptions &options, const Job *job) {
    options.m_ReduceFp32ToFp16 = option_is_on(job, "fp16");
    if (!option_is_on(job, "fast_math")) return;
#if HAS_FAST_MATH
    for (const char *backend : {"CpuAcc", "GpuAcc"})
        options.m_ModelOptions.push_back(armnn::BackendOptions(backend, {{"FastMathEnabled", true}}));
    if (backends[0].Get() == "CpuAcc" && cpu_has_bf16()) printf("\nckflow-allows: bf16\n");
#else
    report_warning("option ignored: fast_math needs Arm NN 20.11 or later.");
#endif
}

armnn::IOptimizedNetworkPtr optimize(const armnn::INetwork &network, const Job *job) {
    armnn::OptimizerOptions options;
    set_own_options(options, job);
#if HAS_THREAD_OPTION
    options.m_ModelOptions.push_back(armnn::BackendOptions("CpuAcc", {{"NumberOfThreads", unsigned(job->threads)}}));
#else
    if (backends[0].Get() == "CpuAcc") set_scheduler_threads(job->threads);
#endif
#if HAS_PROFILING_OPTION
    options.m_ProfilingEnabled = job->profile_path != nullptr;
#endif
    std::vector<std::string> messages;
    try {
        auto optimized = armnn::Optimize(network, backends, runtime->GetDeviceSpec(), options,
                                         armnn::Optional<std::vector<std::string> &>(messages));
        if (optimized) return optimized;
    } catch (const std::exception &error) {
        messages.push_back(error.what());
    }
    for (const std::string &message : messages)
        if (message.find("any preferred backend") != std::string::npos) unsupported("%s", message.c_str());
    unsupported("%s", messages.empty() ? "the network cannot be optimised" : messages.back().c_str());
}

// A value in a node's label, which reads like "LayerType : Softmax\lBackendID : CpuRef\l".
std::string field(const std::string &line, const std::string &name) {
    size_t start = line.find(name + " : ");
    if (start == std::string::npos) return "";
    start += name.size() + 3;
    return line.substr(start, line.find('\\', start) - start);
}

// Only the graph's drawing tells which back end got each layer.
void report_fallbacks(const armnn::IOptimizedNetwork &network) {
    const std::set<std::string> moves_data = {"Input", "Output", "Constant", "MemCopy", "MemImport"};
    std::stringstream drawing;
    network.SerializeToDot(drawing);
    std::set<std::string> types, others;
    int layers = 0, moved = 0;
    for (std::string line; std::getline(drawing, line);) {
        std::string type = field(line, "LayerType"), backend = field(line, "BackendID");
        if (backend.empty() || moves_data.count(type)) continue;
        layers++;
        if (backend == backends[0].Get()) continue;
        moved++;
        types.insert(type);
        others.insert(backend);
    }
    if (moved)
        report_warning("fallback: %d of %d layers ran on %s and not on %s (%s).", moved, layers, joined(others).c_str(),
                       backends[0].Get().c_str(), joined(types).c_str());
}

// The drawing has no types. armnn.py works them out from its layers and edges.
void report_graph(const armnn::IOptimizedNetwork &network) {
    std::stringstream drawing;
    network.SerializeToDot(drawing);
    for (std::string line; std::getline(drawing, line);) {
        unsigned long long from, to;
        int numbers = sscanf(line.c_str(), " %llu -> %llu", &from, &to);
        if (numbers == 1) printf("\nckflow-node: %llu %s\n", from, field(line, "LayerType").c_str());
        if (numbers == 2) printf("\nckflow-edge: %llu %llu\n", from, to);
    }
}

void bind_tensors(armnnTfLiteParser::ITfLiteParser &parser, Job *job) {
    for (Tensor *input = job->inputs; input < job->inputs + job->input_count; input++) {
        armnn::BindingPointInfo binding = parser.GetNetworkInputBindingInfo(0, input->name);
        if (binding.second.GetNumBytes() != input->bytes)
            unsupported("the input %s cannot have another size than the file's own", input->name);
#if HAS_CONSTANT_INPUTS
        binding.second.SetConstant(true);
#endif
        inputs.emplace_back(binding.first, armnn::ConstTensor(binding.second, input->data));
    }
    for (Tensor *output = job->outputs; output < job->outputs + job->output_count; output++) {
        armnn::LayerBindingId id = parser.GetNetworkOutputBindingInfo(0, output->name).first;
        armnn::TensorInfo info = runtime->GetOutputTensorInfo(network_id, id);
        output->rank = info.GetNumDimensions();
        for (int axis = 0; axis < output->rank; axis++) output->shape[axis] = info.GetShape()[axis];
        output->bytes = info.GetNumBytes();
        output->data = allocate(output->bytes);
        outputs.emplace_back(id, armnn::Tensor(info, output->data));
    }
}

}  // namespace

void runtime_start(Job *job) try {
    std::string library = job->library;
    armnn::IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = library.substr(0, library.rfind('/'));
    runtime = armnn::IRuntime::CreateRaw(options);
    choose_backends(*job->backend ? job->backend : "CpuAcc");
} catch (const std::exception &error) {
    unsupported("the library does not start: %s", error.what());
}

void runtime_load(Job *job) try {
    auto parser = armnnTfLiteParser::ITfLiteParser::Create();
    armnn::INetworkPtr network = parser->CreateNetworkFromBinaryFile(job->model);
    armnn::IOptimizedNetworkPtr optimized = optimize(*network, job);
    if (backends.size() > 1) report_fallbacks(*optimized);
    // Only in the untimed process, so that it adds nothing to load_ms.
    if (job->profile_path && option_is_on(job, "fp16")) report_graph(*optimized);
    std::string message;
    if (runtime->LoadNetwork(network_id, std::move(optimized), message) != armnn::Status::Success)
        unsupported("%s", message.c_str());
    bind_tensors(*parser, job);
} catch (const std::exception &error) {
    unsupported("%s", error.what());
}

// Arm NN reads and writes the job's own memory.
void runtime_set_inputs(Job *) {}
void runtime_get_outputs(Job *) {}

void runtime_run(Job *) try {
    if (runtime->EnqueueWorkload(network_id, inputs, outputs) != armnn::Status::Success) fail("the inference failed");
} catch (const std::exception &error) {
    fail("the inference failed: %s", error.what());
}

void runtime_profile(Job *job) {
    auto profiler = runtime->GetProfiler(network_id);
    profiler->EnableProfiling(true);
    for (int run = 0; run < PROFILED_RUNS; run++) runtime_run(job);
    std::ofstream file(job->profile_path);
    profiler->Print(file);
}
