#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "vit/api.h"

namespace vit {

/// Where and how a model runs.
struct RuntimeOptions {
  std::string device = "auto";     ///< auto, cpu, cuda or cuda:N.
  std::string precision = "auto";  ///< auto, fp32, bf16, fp16 on a GPU, or for inference int8.
  int threads = 0;                 ///< For each call; 0 for every CPU that the process may use.
  bool use_cache = true;           ///< Whether training, auditing and embedding read and write the kept features.
};

/// Settings, as the command line takes them.
struct ConfigOptions {
  std::string file;                    ///< A YAML file or a bundled recipe; may be empty.
  std::vector<std::string> overrides;  ///< `key=value`, applied in order after the file.
};

enum class LogLevel : uint8_t { info, warning, detail };

/// Gets each line of the log, with no line break. Without one, the library logs to standard error.
using LogCallback = std::function<void(LogLevel, const std::string&)>;

/// Quiet keeps only the warnings.
VIT_API void set_quiet(bool quiet);
/// Verbose adds the details: what a run has measured and chosen on its way.
VIT_API void set_verbose(bool verbose);

struct Progress {
  std::string stage;  ///< Such as "Reading images" or "Training".
  int64_t done = 0;
  int64_t total = 0;
  std::string detail;
};

/// Called often, and from one thread at a time.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace vit
