#pragma once

// What `vit sort` puts beside the class folders.

namespace vit {

constexpr auto kSortRecordFile = ".sorted.csv";
constexpr auto kUnsureFolder = "_unsure";
constexpr auto kUnfamiliarFolder = "_unfamiliar";
constexpr auto kUntaggedFolder = "_untagged";

}  // namespace vit
