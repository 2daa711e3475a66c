// On these GPUs the taps stay out of shared memory, so registers alone decide whether two workers share a
// multiprocessor. Configs count on that.
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 750 || __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 890)
#define MARGAY_DETAIL_LIMITS __maxnreg__(128)
#endif

#include <cmath>

#include "gpu_packing.cuh"
#include "lenet_gpu.cuh"

// The shipped weights, from model.S.
extern "C" const unsigned char margay_lenet_model;
extern "C" const std::uint64_t margay_lenet_model_bytes;

namespace lenet {
namespace {

template <class Layer>
void load_layer(const margay::Tensors& file, const std::string& name, float scale, Layer& layer) {
  constexpr unsigned kTaps = kWindow * kWindow;
  const std::vector<float> taps =
      file.floats(name + ".weight", {Layer::kOutputs, Layer::kInputs, kWindow, kWindow});
  for (unsigned i = 0; i < taps.size(); ++i) {
    const unsigned output = i / kTaps / Layer::kInputs;
    layer.taps[output / kGang][i / kTaps % Layer::kInputs][i % kTaps * kGang + output % kGang] =
        taps[i] * scale;
  }
  std::ranges::copy(file.floats(name + ".bias", {Layer::kOutputs}), layer.bias);
}

std::vector<Weights> load_weights(margay::Setup& setup) {
  const margay::Tensors file =
      setup.has_arg("weights")
          ? setup.tensors(setup.arg<std::filesystem::path>("weights"))
          : setup.tensors("the shipped model", &margay_lenet_model, margay_lenet_model_bytes);
  std::vector<Weights> one(1);
  Weights& weights = one.front();
  load_layer(file, "conv1", 1.0F / 255, weights.convolutions.first);  // Scaling the taps scales the pixels.
  load_layer(file, "conv2", 1, weights.convolutions.second);
  const std::vector<float> dense = file.floats("fc.weight", {kClasses, Second::kResults});
  std::memcpy(weights.dense, dense.data(), sizeof weights.dense);
  std::ranges::copy(file.floats("fc.bias", {kClasses}), weights.dense_bias);
  return one;
}

}  // namespace

/// Answers a 28x28 grey image with the probabilities of ten classes.
class Kernel {
 public:
  explicit Kernel(margay::Setup& setup) {
    const std::vector<Weights> weights = load_weights(setup);
    if (setup.on_gpu()) {
#ifdef __CUDACC__
      gpu_weights_ = setup.read_only(Packer{weights.front()}.pack());
#endif
      activations_ = setup.on_chip<Activations>(1);
      near_taps_ = setup.on_chip<Taps>(setup.on_chip_room() >= sizeof(Taps) ? 1 : 0);
    } else {
      weights_ = setup.read_only(weights);
      logits_ = setup.on_chip<float>(std::size_t{margay::kMaxBatch} * kClasses);
    }
    setup.reply_room(kClasses * sizeof(float));
    setup.threads(kThreads);
    setup.express(kPixels);
    // Larger batches are no faster an image, and would keep requests from idle workers.
    setup.default_batch(8);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
#if MARGAY_ON_GPU
    const GpuWeights& weights = gpu_weights_[0];
    Activations& activations = batch.own(activations_)[0];
    // Two calls, so that the compiler knows in each which memory holds the taps.
    if (batch.own(near_taps_).empty()) {
      serve_on_gpu(batch, weights, weights.second.taps, activations);
    } else {
      serve_on_gpu(batch, weights, near_taps(batch), activations);
    }
#else
    float* all_logits = batch.own(logits_).data();
    for (const unsigned i : batch.team().share(batch.size())) {
      const auto image = batch[i].request();
      if (image.size() == kPixels)
        logits_on_cpu(weights_[0], image.data(), &all_logits[std::size_t{i} * kClasses]);
    }
    batch.team().sync();
    batch.each([&](margay::Team team, margay::Call call) {
      if (call.request().size() != kPixels) return call.fail();
      softmax(team, &all_logits[std::size_t{call.index()} * kClasses], call.reply_unzeroed<float>(kClasses));
    });
#endif
  }

 private:
  using Taps = SecondProduct::Taps;

  /// The copy in shared memory, on GPUs that have the room. A worker's first batch fills it.
  [[nodiscard]] MARGAY_FN const Taps& near_taps(const margay::Batch& batch) const {
    constexpr unsigned kCount = sizeof(Taps) / sizeof(Left);
    Taps& near = batch.own(near_taps_)[0];
    if (batch.fresh()) {
      batch.team().copy(margay::View{reinterpret_cast<Left*>(&near), kCount},
                        {reinterpret_cast<const Left*>(&gpu_weights_[0].second.taps), kCount});
    }
    return near;
  }

  MARGAY_FN static void softmax(margay::Team team, const float* logits, margay::View<float> probabilities) {
    float largest = logits[0];
    for (unsigned i = 1; i < kClasses; ++i) largest = fmaxf(largest, logits[i]);
    float total = 0;
    for (unsigned i = 0; i < kClasses; ++i) total += expf(logits[i] - largest);
    for (const unsigned i : team.share(kClasses)) probabilities[i] = expf(logits[i] - largest) / total;
  }

  margay::View<const Weights> weights_;
  margay::OnChip<float> logits_;
  margay::View<const GpuWeights> gpu_weights_;
  margay::OnChip<Activations> activations_;
  margay::OnChip<Taps> near_taps_;
};

}  // namespace lenet

MARGAY_KERNEL(lenet, lenet::Kernel)
