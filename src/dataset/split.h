#pragma once

#include <span>

#include "dataset/sample.h"

namespace vit {

/// For each sample, a key that it shares with its exact and near duplicates, its burst and its group, and theirs in
/// turn. Keys come from the images' contents, so they do not depend on names or order.
std::vector<uint64_t> family_keys(std::span<const Sample> samples);

/// Moves about `fraction` of each stratum out of `samples`, in whole families, and returns it. Families are taken in an
/// order fixed by `key`, so adding images moves only those at the boundary. Every stratum keeps at least one family.
std::vector<Sample> split_off(std::vector<Sample>& samples, double fraction, uint64_t key);

/// A fold for each sample, for cross-validation: stratified, in whole families.
std::vector<int64_t> assign_folds(std::span<const Sample> samples, int64_t folds, uint64_t key);

}  // namespace vit
