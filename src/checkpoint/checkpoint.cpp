#include "checkpoint/checkpoint.h"

#include <ATen/ATen.h>

#include "base/error.h"

namespace vit {

NLOHMANN_JSON_SERIALIZE_ENUM(ListNumbers,  // NOLINT(modernize-avoid-c-arrays)
                             {{ListNumbers::automatic, "auto"},
                              {ListNumbers::labels, "labels"},
                              {ListNumbers::positions, "positions"}})

void save_checkpoint(const fs::path& path, const Checkpoint& checkpoint) {
  TensorFile file{{{"format", "vit"},
                   {"format_version", kFormatVersion},
                   {"config", to_json(checkpoint.config.settings)},
                   {"classes", checkpoint.classes.names},
                   {"labels", checkpoint.classes.labels},
                   {"list_numbers", checkpoint.classes.list_numbers},
                   {"temperature", checkpoint.temperature},
                   {"summary", checkpoint.summary},
                   {"resume", checkpoint.resume.values}}};
  add_under(file.tensors, "state_dict/", checkpoint.weights);
  add_under(file.tensors, "resume/", checkpoint.resume.tensors);
  const auto& hashes = checkpoint.training_images;
  file.tensors["training_images"] = at::tensor(std::vector<int64_t>(hashes.begin(), hashes.end()));
  write_torch_archive(path, file);
}

bool is_own_checkpoint(const TensorFile& file) {
  return file.values.contains("format") && file.values["format"] == "vit";
}

Checkpoint checkpoint_of(const TensorFile& file) {
  const Json& values = file.values;
  Checkpoint checkpoint;
  try {
    if (const int64_t version = values.at("format_version"); version > kFormatVersion) {
      fail("it has format version {}, from a newer vit; this one reads up to {}", version, kFormatVersion);
    }
    checkpoint.config.load(values.at("config"), "its config");
    checkpoint.config.validate();
    checkpoint.classes = {values.at("classes"), values.at("labels"), values.at("list_numbers")};
    checkpoint.temperature = values.at("temperature");
    checkpoint.summary = values.at("summary");
    checkpoint.resume = {values.at("resume"), under(file.tensors, "resume/")};
  } catch (const Json::exception& error) {
    fail("the checkpoint is incomplete: {}", error.what());
  } catch (const UsageError& error) {
    throw Error(error.what());
  }
  checkpoint.weights = under(file.tensors, "state_dict/");
  if (const auto found = file.tensors.find("training_images"); found != file.tensors.end()) {
    const Tensor hashes = found->second.to(at::kLong).contiguous();
    checkpoint.training_images.assign(hashes.const_data_ptr<int64_t>(),
                                      hashes.const_data_ptr<int64_t>() + hashes.numel());
  }
  return checkpoint;
}

Checkpoint load_checkpoint(const fs::path& path) {
  const TensorFile file = read_tensor_file(path);
  return naming(path.string(), [&] { return checkpoint_of(file); });
}

}  // namespace vit
