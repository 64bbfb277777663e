#include "flows/candidate.h"

#include "flows/plan.h"
#include "flows/starting_point.h"

namespace vit {
namespace {

/// The last block learns from as many images as have their tokens in this much. It is not `data.cache_mb`, which must
/// not change a result.
constexpr int64_t kMostTokenBytes = int64_t{2048} << 20;
/// Each image's features and their copies come out of that, down to half of it.
constexpr int64_t kOtherBytesOfAnImage = 12'000;

/// Decoded images are needed only from their reading to the first pass, and decoding one again costs a tenth of that.
constexpr int64_t kMostImageBytes = int64_t{256} << 20;

}  // namespace

Candidate::Candidate(const Settings& settings, const std::optional<Checkpoint>& pretrained, const Task& task,
                     int64_t image_bytes, const TrainingContext& context)
    : settings_(settings),
      token_bytes_(token_bytes(settings.model, context.machine.precision)),
      token_room_(room_for_tokens(settings, context.machine)),
      model_(make_model(settings, pretrained, task, context.device())),
      image_cache_(image_bytes),
      images_(settings_, image_cache_, context),
      // A GPU is as quick as the disk, and rounds an image by the batch that it is in.
      frozen_(model_, images_, settings.model.depth - 1, context.machine.gpu ? std::nullopt : context.cache, context) {}

std::span<const Sample> Candidate::to_tune_on(std::span<const Sample> samples) const {
  const int64_t room = std::max(kMostTokenBytes / 2, kMostTokenBytes - kOtherBytesOfAnImage * std::ssize(samples));
  return samples.first(trains_last_block(settings_) ? std::min(std::ssize(samples), room / token_bytes_) : 0);
}

Tensor Candidate::features_and_tokens(std::span<const Sample> samples, const std::string& stage) {
  return frozen_.features(samples, room_for(samples), stage);
}

void Candidate::recall_tokens(std::span<const Sample> samples) {
  frozen_.keep_tokens(samples.first(room_for(samples).in_memory), "Frozen blocks");
}

FrozenBlocks::Room Candidate::room_for(std::span<const Sample> samples) const {
  const int64_t wanted = std::ssize(to_tune_on(samples));
  return {std::min(wanted, token_room_ / token_bytes_), wanted};
}

std::unique_ptr<Candidate> survey_candidate(Settings settings, const std::optional<Checkpoint>& pretrained,
                                            const Task& task, const TrainingContext& context) {
  settings.model.image_size = settings.adapt.survey_size;
  if (pretrained) settings.model.depth = pretrained->config.settings.model.depth;
  return std::make_unique<Candidate>(settings, pretrained, task,
                                     std::min(kMostImageBytes, settings.data.cache_mb << 20), context);
}

}  // namespace vit
