#pragma once

#include "serve/access.h"
#include "vit/classifier.h"

namespace vit::serve {

struct ServeOptions {
  LoadOptions load;
  Access access;
  int port = 0;  ///< 0 for a free one.
  double min_confidence = 0;
  std::function<void(const std::string& address)> on_ready;
};

/// Until SIGTERM or SIGINT, and then until what is in flight has been answered. No other thread may be running yet,
/// since it would take those signals.
void serve(const ServeOptions& options);

}  // namespace vit::serve
