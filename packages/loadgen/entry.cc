// The one function by which a program in C runs a test of LoadGen. ckflow/nn/runtimes/harness/scenario.c calls it.
#include <algorithm>
#include <string>
#include <vector>

#include "loadgen/loadgen.h"
#include "loadgen/query_sample_library.h"
#include "loadgen/system_under_test.h"
#include "loadgen/test_settings.h"

namespace ckflow {

using Infer = void (*)(void *);

// The program holds the samples of one batch in memory throughout, and every inference takes those.
class OneBatch : public mlperf::QuerySampleLibrary {
   public:
    explicit OneBatch(size_t size) : size_(size) {}
    const std::string &Name() override { return name_; }
    size_t TotalSampleCount() override { return size_; }
    size_t PerformanceSampleCount() override { return size_; }
    void LoadSamplesToRam(const std::vector<mlperf::QuerySampleIndex> &) override {}
    void UnloadSamplesFromRam(const std::vector<mlperf::QuerySampleIndex> &) override {}

   private:
    const std::string name_ = "one batch, repeated";
    const size_t size_;
};

// Answers a query on LoadGen's own thread, a batch at a time. A last batch that is not full takes a whole inference.
class Model : public mlperf::SystemUnderTest {
   public:
    Model(size_t batch, Infer infer, void *context) : responses_(batch), infer_(infer), context_(context) {}
    const std::string &Name() override { return name_; }
    void FlushQueries() override {}

    void IssueQuery(const std::vector<mlperf::QuerySample> &samples) override {
        for (size_t first = 0; first < samples.size(); first += responses_.size()) {
            size_t count = std::min(responses_.size(), samples.size() - first);
            for (size_t i = 0; i < count; i++) responses_[i].id = samples[first + i].id;
            infer_(context_);
            mlperf::QuerySamplesComplete(responses_.data(), count);
        }
    }

   private:
    const std::string name_ = "ckflow (unofficial)";
    std::vector<mlperf::QuerySampleResponse> responses_;
    const Infer infer_;
    void *const context_;
};

}  // namespace ckflow

// Writes LoadGen's logs in the current folder. `scenario` is spelt as in mlperf.conf. Gives 0 if the test ran.
// In Offline, `min_queries` counts samples. `inference_ms` should be no more than an inference really takes.
extern "C" __attribute__((visibility("default"))) int ckflow_loadgen_test(const char *scenario, double min_duration_s,
                                                                          double min_queries, double inference_ms,
                                                                          int batch, ckflow::Infer infer,
                                                                          void *context) {
    const std::string name = scenario;
    mlperf::TestSettings settings = mlperf::TestSettings();
    if (name == "SingleStream")
        settings.scenario = mlperf::TestScenario::SingleStream;
    else if (name == "MultiStream")
        settings.scenario = mlperf::TestScenario::MultiStream;
    else if (name == "Offline")
        settings.scenario = mlperf::TestScenario::Offline;
    else
        return 1;
    // The seeds, percentiles and samples in a query that its own mlperf.conf gives to any model.
    if (settings.FromConfig("", "*", name, 0)) return 1;
    settings.mode = mlperf::TestMode::PerformanceOnly;
    settings.min_duration_ms = min_duration_s * 1e3;
    settings.min_query_count = min_queries;
    settings.single_stream_expected_latency_ns = inference_ms * 1e6;
    uint64_t inferences_in_query = (settings.multi_stream_samples_per_query + batch - 1) / batch;
    settings.multi_stream_expected_latency_ns = inferences_in_query * inference_ms * 1e6;
    settings.offline_expected_qps = batch * 1e3 / inference_ms;

    mlperf::LogSettings logs;
    logs.enable_trace = false;  // it would write to the disk during each query
    ckflow::OneBatch samples(batch);
    ckflow::Model model(batch, infer, context);
    const std::string no_audit_file;
    mlperf::StartTest(&model, &samples, settings, logs, no_audit_file);
    return 0;
}
