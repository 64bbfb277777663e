#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace vit {

/// Where and how a model runs.
struct RuntimeOptions {
  std::string device = "auto";     ///< auto, cpu, cuda or cuda:N.
  std::string precision = "auto";  ///< auto, fp32, bf16, or for inference int8.
  int threads = 0;                 ///< For the whole process; 0 for every CPU that it may use.
};

/// Settings, as the command line takes them.
struct ConfigOptions {
  std::string file;                    ///< A YAML file or a bundled recipe; may be empty.
  std::vector<std::string> overrides;  ///< `key=value`, applied in order after the file.
};

/// The library logs to standard error, as the program does. Quiet keeps only the warnings.
void set_quiet(bool quiet);

struct Progress {
  std::string stage;  ///< Such as "Reading images" or "Training".
  int64_t done = 0;
  int64_t total = 0;
  std::string detail;
};

/// Called often, and from one thread at a time.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace vit
