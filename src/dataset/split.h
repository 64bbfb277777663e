#pragma once

#include <span>

#include "dataset/sample.h"

namespace vit {

/// For each sample, a key that it shares with its exact and near duplicates, its burst and its group, and theirs in
/// turn. Keys come from the images' contents, so they do not depend on names or order.
std::vector<uint64_t> family_keys(std::span<const Sample> samples);

/// What becomes of a stratum whose bursts are all much larger than its share.
enum class Coverage : uint8_t {
  every_stratum,  ///< It gives one all the same.
  within_share,   ///< It does so only while the whole stays near `fraction`, since those images are lost to training.
};

/// Moves about `fraction` of each stratum out of `samples`, in whole families, and returns it. Families are taken in an
/// order fixed by `key`, so adding images moves only those at the boundary. Every stratum keeps at least one family.
std::vector<Sample> split_off(std::vector<Sample>& samples, double fraction, uint64_t key,
                              Coverage coverage = Coverage::every_stratum);

/// A fold for each sample, for cross-validation: stratified, in whole families. Small strata all fill the
/// first folds, because one that lacked an image while its rivals had all of theirs would lose to them.
std::vector<int64_t> assign_folds(std::span<const Sample> samples, int64_t folds, uint64_t key);

}  // namespace vit
