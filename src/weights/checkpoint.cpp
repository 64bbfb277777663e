#include "weights/checkpoint.h"

#include "base/error.h"
#include "weights/positions.h"

namespace vit {

NLOHMANN_JSON_SERIALIZE_ENUM(ListNumbers,  // NOLINT(modernize-avoid-c-arrays)
                             {{ListNumbers::automatic, "auto"},
                              {ListNumbers::labels, "labels"},
                              {ListNumbers::positions, "positions"}})

Array array_of_hashes(const std::vector<uint64_t>& hashes) {
  return Array(std::vector<int64_t>(hashes.begin(), hashes.end()));
}

std::vector<uint64_t> hashes_in(const Arrays& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) return {};
  const auto hashes = found->second.integers();
  return {hashes.begin(), hashes.end()};
}

Calibration calibration_in(const Json& values) {
  Calibration calibration;
  calibration.for_each_field([&](const char* key, auto& field) {
    if (values.contains(key)) values[key].get_to(field);
  });
  return calibration;
}

TensorFile file_of(Checkpoint checkpoint) {
  TensorFile file{{{"format", "vit"},
                   {"format_version", kFormatVersion},
                   {"config", to_json(checkpoint.config.settings)},
                   {"classes", checkpoint.classes.names},
                   {"labels", checkpoint.classes.labels},
                   {"list_numbers", checkpoint.classes.list_numbers},
                   {"centre", checkpoint.classes.centre},
                   {"spread", checkpoint.classes.spread},
                   {"summary", checkpoint.summary},
                   {"resume", checkpoint.resume.values}}};
  checkpoint.calibration.for_each_field([&](const char* key, const auto& field) { file.values[key] = field; });
  add_under(file.tensors, kWeightsPrefix, checkpoint.weights);
  add_under(file.tensors, "resume/", checkpoint.resume.tensors);
  add_under(file.tensors, "int8/", arrays_of(checkpoint.int8));
  if (const auto& familiarity = checkpoint.familiarity)
    add_under(file.tensors, "familiarity/", {{"whitening", familiarity->whitening}, {"offset", familiarity->offset}});
  file.tensors["training_images"] = array_of_hashes(checkpoint.training_images);
  if (!checkpoint.ancestors_images.empty())
    file.tensors["ancestors_images"] = array_of_hashes(checkpoint.ancestors_images);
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
    if (!checkpoint.config.given("preprocess.bands"))  // As the versions without that setting read TIFFs.
      checkpoint.config.set("preprocess.bands", "rendered", "its config");
    checkpoint.config.validate();
    checkpoint.trained_size = checkpoint.config.settings.model.image_size;
    checkpoint.config.settings.data.task = checkpoint.task();  // Format 1 has no other, and may not say so.
    checkpoint.classes = {values.at("classes"), values.at("labels"), values.at("list_numbers"),
                          values.value("centre", 0.0), values.value("spread", 1.0)};
    checkpoint.calibration = calibration_in(values);
    checkpoint.summary = values.at("summary");
    checkpoint.resume = {values.at("resume"), under(file.tensors, "resume/")};
  } catch (const Json::exception& error) {
    fail("the checkpoint is incomplete: {}", error.what());
  } catch (const UsageError& error) {
    throw Error(error.what());
  }
  checkpoint.weights = under(file.tensors, kWeightsPrefix);
  checkpoint.int8 = quantizations_in(under(file.tensors, "int8/"), checkpoint.weights);
  if (const Arrays found = under(file.tensors, "familiarity/"); !found.empty()) {
    const int64_t width = checkpoint.config.settings.model.feature_dim();
    checkpoint.familiarity = {required(found, "whitening", 2).reshaped({width, width}).clone(),
                              required(found, "offset", 1).reshaped({width}).clone()};
  }
  checkpoint.training_images = hashes_in(file.tensors, "training_images");
  checkpoint.ancestors_images = hashes_in(file.tensors, "ancestors_images");
  return checkpoint;
}

Checkpoint load_checkpoint(const fs::path& path) {
  const TensorFile file = read_tensor_file(path);
  return with_error_prefix(path.string(), [&] { return checkpoint_of(file); });
}

}  // namespace vit
