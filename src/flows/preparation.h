#pragma once

#include "flows/problem.h"
#include "flows/run_writer.h"
#include "train/image_loader.h"

// What comes before the training, in every flow.

namespace vit {

/// Reads the images, and splits them as far as their pixels tell how, or as the resumed run had.
void read_and_split(const Problem& problem, const Settings& settings, ImageCache& cache, const fs::path& run);

/// Of a frozen pass by all the processes together, from a few images for each thread. `load` takes any number.
double seconds_per_image(const Model& model, int64_t per_thread, const std::function<Image(int64_t)>& load,
                         const TrainingContext& context);

/// As of now. It points at the model and the images.
Situation situation_of(const Problem& problem, const Model& model, const ImageLoader& images);

/// Logs what is about to be trained on, and where.
void announce(const Problem& problem, const Model& model, const fs::path& run);

RunHeading heading_of(const Problem& problem, const Settings& settings, const fs::path& run,
                      const std::string& command);

}  // namespace vit
