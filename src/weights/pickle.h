#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

#include "config/fields.h"

namespace vit {

/// Where a pickled tensor's elements lie. Nothing here has been checked against the storage yet.
struct TensorRecord {
  std::string storage_type;  ///< Such as "FloatStorage".
  std::string storage_key;
  int64_t offset = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

struct Pickled {
  Json values;                                  ///< Everything but the tensors.
  std::map<std::string, TensorRecord> tensors;  ///< By their keys, joined with `/`.
};

/// Reads the pickle that torch.save writes. It runs nothing, and passes over all but tensors and plain containers.
Pickled read_pickle(std::string_view bytes);

}  // namespace vit
