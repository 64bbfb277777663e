#pragma once

#include "engine/events.h"

namespace vit {

/// What report.html shows: of a run, or of one evaluation.
struct ScorePage {
  std::string title;
  std::string summary;
  std::string command;
  Settings settings;
  bool finished = true;
  std::optional<Scores> scores;
  History history;
  std::vector<TrainingView> views;

  std::string html() const;
};

}  // namespace vit
