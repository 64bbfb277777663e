#pragma once

#include "config/settings.h"
#include "report/observations.h"

namespace vit {

/// What report.html shows: of a run, or of one evaluation.
struct ScorePage {
  std::string title;
  std::string summary;
  std::string command;
  Settings settings;
  bool finished = true;

  std::string html(const Observations& observations) const;
};

}  // namespace vit
