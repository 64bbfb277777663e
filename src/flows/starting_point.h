#pragma once

#include "flows/training_data.h"
#include "model/architecture.h"
#include "train/context.h"
#include "weights/checkpoint.h"

// The weights that a run starts from: random, pretrained, or its own from before it was stopped.

namespace vit {

/// Nothing if the config names none. Otherwise the config takes the model's own settings.
std::optional<Checkpoint> open_pretrained(Config& config, const TrainingContext& context);

/// Those of `pretrained`, fitted to this model, or else random ones.
Arrays starting_weights(const Architecture& model, const std::optional<Checkpoint>& pretrained, const Classes& classes,
                        int64_t seed);

/// The newest periodic checkpoint in `folder` that is whole. The config takes what the run had settled.
std::optional<Checkpoint> find_resume_point(const fs::path& folder, Config& config, const TrainingContext& context);

/// Refuses to resume the run in `folder` on other training images.
void require_same_data(const Checkpoint& saved, const TrainingData& data, const fs::path& folder);

}  // namespace vit
