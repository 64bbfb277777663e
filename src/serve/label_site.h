#pragma once

#include "vit/labelling.h"

namespace vit::serve {

struct LabelSiteOptions {
  LabelOptions labelling;
  int port = 0;  ///< 0 for a free one.
  /// What to type next, for one class to a photo and for tags.
  std::function<std::vector<std::string>(bool has_tags)> next_commands;
  std::function<void(const std::string& address)> on_ready;
};

/// Serves the labelling page on the loopback address until SIGTERM or SIGINT, with the same proviso as serve().
LabellingStatus serve_labelling(const LabelSiteOptions& options);

}  // namespace vit::serve
