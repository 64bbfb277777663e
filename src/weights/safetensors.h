#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace vit {

struct SafeTensor {
  std::string dtype;
  std::vector<int64_t> shape;
  std::string_view bytes;  ///< Within the file.
};

struct SafeTensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, SafeTensor> tensors;
};

/// Reads the header, and checks that its entries tile the rest of the file exactly.
SafeTensors read_safetensors(std::string_view file);

}  // namespace vit
