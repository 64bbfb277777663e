#pragma once

#include "ops/model.h"
#include "task/task.h"
#include "train/context.h"
#include "weights/checkpoint.h"

// The weights that a run starts from: random, pretrained, or its own from before it was stopped.

namespace vit {

/// Nothing if the config names none. Otherwise the config takes the model's own settings.
std::optional<Checkpoint> open_pretrained(Config& config, const TrainingContext& context);

/// Those of `pretrained`, fitted to this model, or else random ones.
Arrays starting_weights(const Architecture& model, const std::optional<Checkpoint>& pretrained, const Task& task,
                        int64_t seed);

Model make_model(const Settings& settings, const std::optional<Checkpoint>& pretrained, const Task& task,
                 c10::Device device);

/// The newest periodic checkpoint in `folder` that is whole. The config takes what the run had settled.
std::optional<Checkpoint> find_resume_point(const fs::path& folder, Config& config, const TrainingContext& context);

/// The hashes of all that a model and its ancestors were trained on, sorted.
std::vector<uint64_t> images_behind(const Checkpoint& pretrained);

/// Says so if the pretrained model's head is replaced, and warns if that loses some of its classes.
void tell_of_new_head(const Checkpoint& pretrained, const Task& task, const Settings& settings, const Log& log);

/// The side of a square with as many patches as the model has positions for.
int64_t trained_grid_of(const Checkpoint& pretrained);

}  // namespace vit
