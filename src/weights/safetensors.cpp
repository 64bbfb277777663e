#include "weights/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace vit {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;

SafeTensors read_entries(std::string_view header, std::string_view data) {
  const auto shallow = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > 3) fail("its safetensors header is nested too deep");
    return true;
  };
  const auto entries = nlohmann::json::parse(header, shallow);
  SafeTensors result;
  std::vector<std::pair<uint64_t, uint64_t>> extents;
  for (const auto& [name, entry] : entries.get_ref<const nlohmann::json::object_t&>()) {
    if (name == "__metadata__") {
      if (!entry.is_null()) entry.get_to(result.metadata);
      continue;
    }
    const auto whole_numbers = [&](const char* key) {
      std::vector<int64_t> numbers;
      for (const auto& number : entry.at(key)) {
        if (!number.is_number_integer() || number.get<int64_t>() < 0) fail("`{}` has a bad {}", name, key);
        numbers.push_back(number.get<int64_t>());
      }
      return numbers;
    };
    const auto offsets = whole_numbers("data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("`{}` has bad data_offsets", name);
    if (offsets[1] > std::ssize(data)) fail("the file is cut off");
    extents.emplace_back(offsets[0], offsets[1]);
    result.tensors[name] = {entry.at("dtype").get<std::string>(), whole_numbers("shape"),
                            data.substr(offsets[0], offsets[1] - offsets[0])};
  }
  std::ranges::sort(extents);
  extents.emplace_back(data.size(), data.size());
  uint64_t reached = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != reached) fail("its tensors overlap or leave gaps");
    reached = end;
  }
  return result;
}

}  // namespace

SafeTensors read_safetensors(std::string_view file) {
  uint64_t length = 0;
  file.remove_prefix(file.copy(reinterpret_cast<char*>(&length), sizeof(length)));
  if (length > kMaxHeaderBytes) fail("its safetensors header is larger than {} bytes", kMaxHeaderBytes);
  if (length > file.size()) fail("the file is cut off");
  try {
    return read_entries(file.substr(0, length), file.substr(length));
  } catch (const nlohmann::json::exception& error) {
    fail("its safetensors header is damaged: {}", error.what());
  }
}

}  // namespace vit
