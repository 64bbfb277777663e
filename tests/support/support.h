#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "image/image.h"
#include "vit/error.h"

namespace vit::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Runs each test in an empty working folder of its own, with no features kept beforehand.
class InTempFolder : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  fs::path folder_;
  fs::path previous_;
};

fs::path source_file(const std::string& relative);

/// Below VIT_TEST_DATA; empty if that is not set.
fs::path real_data(const std::string& relative);

/// Makes the folders on the way.
void put(const fs::path& path, std::string_view bytes);

Image noise_image(int64_t width, int64_t height, uint64_t seed, int64_t channels = 3);
std::string png_of(const Image& image);
std::string jpeg_of(const Image& image);

/// A distinct picture of smooth colours, 128 by 96.
Image scene(uint64_t seed);

/// A distinct picture that is reddish, greenish or bluish by `colour`.
std::string tinted_png(int colour, uint64_t seed);

/// Noise with fine stripes, level or upright. Their phase varies, so no linear map of the pixels tells them apart.
std::string striped_png(bool level, uint64_t seed);

/// folder/{red,green,blue}/N.png.
void put_class_folders(const fs::path& folder, int per_class, uint64_t first_seed = 0);

/// A zip, or a tar.gz if the name ends so.
void put_archive(const fs::path& path, const std::map<std::string, std::string>& files);

/// A config for a model that learns put_class_folders in a moment.
extern const char* const kTinyConfig;

template <class Kind = Error, class Work>
std::string message_of(const Work& work) {
  try {
    work();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  nlohmann::json json() const { return nlohmann::json::parse(out); }
};

/// The program, started by a shell in the working folder. `before` is shell text to put in front of it.
class Process {
 public:
  explicit Process(const std::string& arguments, const std::string& before = "", const std::string& launcher = "");
  /// Of those that a launcher started.
  pid_t last_descendant() const;
  void signal(int number) const;
  bool running() const;
  Outcome wait() const;

 private:
  std::string name_;
  pid_t id_;
};

inline Outcome vit(const std::string& arguments, const std::string& before = "") {
  return Process(arguments, before).wait();
}

/// As vit(), and fails the test unless the status is 0.
Outcome vit_ok(const std::string& arguments, const std::string& before = "");

}  // namespace vit::test
