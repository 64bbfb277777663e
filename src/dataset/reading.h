#pragma once

#include <functional>
#include <span>

#include "base/context.h"
#include "dataset/sample.h"
#include "image/image.h"

namespace vit {

struct Unreadable {
  Sample sample;
  std::string cause;
};

/// Calls inspect(sample) for each, on all threads, which is to set its hashes or throw Error. Those that throw are
/// moved out and returned. The rest are sorted by content, so that nothing later depends on names or listing order.
std::vector<Unreadable> read_samples(std::vector<Sample>& samples, const std::function<void(Sample&)>& inspect,
                                     StageProgress& progress);

/// Calls use(i) on all threads, for a first look at some files. One that cannot be read is left for read_samples to
/// report.
void try_each(int64_t count, const std::function<void(int64_t)>& use);

/// The indices of the samples that show the same picture, for each picture that more than one shows.
std::vector<std::vector<int64_t>> sets_of_copies(std::span<const Sample> samples);

}  // namespace vit
