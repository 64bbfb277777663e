#include "weights/checkpoint.h"

#include "base/error.h"

namespace vit {

NLOHMANN_JSON_SERIALIZE_ENUM(ListNumbers,  // NOLINT(modernize-avoid-c-arrays)
                             {{ListNumbers::automatic, "auto"},
                              {ListNumbers::labels, "labels"},
                              {ListNumbers::positions, "positions"}})

TensorFile file_of(Checkpoint checkpoint) {
  TensorFile file{{{"format", "vit"},
                   {"format_version", kFormatVersion},
                   {"config", to_json(checkpoint.config.settings)},
                   {"classes", checkpoint.classes.names},
                   {"labels", checkpoint.classes.labels},
                   {"list_numbers", checkpoint.classes.list_numbers},
                   {"summary", checkpoint.summary},
                   {"resume", checkpoint.resume.values}}};
  checkpoint.calibration.for_each_field([&](const char* key, const auto& field) { file.values[key] = field; });
  add_under(file.tensors, "state_dict/", checkpoint.weights);
  add_under(file.tensors, "resume/", checkpoint.resume.tensors);
  const auto& hashes = checkpoint.training_images;
  file.tensors["training_images"] = Array(std::vector<int64_t>(hashes.begin(), hashes.end()));
  return file;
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
    checkpoint.calibration.for_each_field([&](const char* key, auto& field) {
      if (values.contains(key)) values[key].get_to(field);  // One that came later keeps its default.
    });
    checkpoint.summary = values.at("summary");
    checkpoint.resume = {values.at("resume"), under(file.tensors, "resume/")};
  } catch (const Json::exception& error) {
    fail("the checkpoint is incomplete: {}", error.what());
  } catch (const UsageError& error) {
    throw Error(error.what());
  }
  checkpoint.weights = under(file.tensors, "state_dict/");
  if (const auto found = file.tensors.find("training_images"); found != file.tensors.end()) {
    const auto hashes = found->second.integers();
    checkpoint.training_images.assign(hashes.begin(), hashes.end());
  }
  return checkpoint;
}

Checkpoint load_checkpoint(const fs::path& path) {
  const TensorFile file = read_tensor_file(path);
  return with_error_prefix(path.string(), [&] { return checkpoint_of(file); });
}

}  // namespace vit
