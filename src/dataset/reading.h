#pragma once

#include <functional>
#include <span>

#include "dataset/sample.h"
#include "image/image.h"

namespace vit {

struct Unreadable {
  Sample sample;
  std::string cause;
};

/// Decodes every sample, on all threads, sets its two hashes, and calls use(sample, picture), with null for one
/// that cannot be read. Those are moved out and returned. The rest are sorted by content, so that nothing later depends
/// on names or listing order.
std::vector<Unreadable> read_samples(std::vector<Sample>& samples, const std::function<Image(std::string_view)>& decode,
                                     const std::function<void(const Sample&, const Image*)>& use);

/// Calls use(i) on all threads, for a first look at some files. One that cannot be read is left for read_samples to
/// report.
void try_each(int64_t count, const std::function<void(int64_t)>& use);

/// The indices of the samples that show the same picture, for each picture that more than one shows.
std::vector<std::vector<int64_t>> sets_of_copies(std::span<const Sample> samples);

}  // namespace vit
